"""What the compared scores do not show. A call that cannot be placed or scored is an unknown score."""

from collections.abc import Iterator
from dataclasses import dataclass
from math import sqrt

import numpy as np

from gvss_cli.core.names import Pair, Versioned
from gvss_cli.core.question import Missing
from gvss_cli.core.results import Cause, Finding, Notes, blocked
from gvss_cli.core.text import case_variants, counted, listed
from gvss_cli.core.votes import VOTES
from gvss_cli.evidence.prompt_text import prompt_sql
from gvss_cli.evidence.selection.reward import FAILED
from gvss_cli.evidence.selection.select import Selection, in_traffic, traffic_sql
from gvss_cli.evidence.selection.survey import action_sql
from gvss_cli.stats.histogram import Floats, ratio
from gvss_cli.store.schema import UNKNOWN_PROVIDER
from gvss_cli.store.sql_text import any_of, literal

# Counts are estimates of rates, so they are moved by this many standard errors toward the worst case.
_ERRORS = 2
# A count that is one of many must be this many standard errors out to be proven unusual.
_PROOF_ERRORS = 4
# A doubt is also measured on this last share of the time, since an average would hide one that began lately.
LATEST_SHARE = 1 / 16
_CONTENT = (
    "task_cell, prompt_id, time, reward, quality_metrics, cost, latency, failure_status, task_context, _extra"
)
# Two runs may agree on scores that hardly vary, but not on this many that differ from the usual one.
_TELLING_RECORDS = 10
_NEARLY_ALL = 0.9


@dataclass(frozen=True)
class Doubt:
    """It widens the interval, and so blocks a verdict only if it is large enough to cross the margin."""

    cause: Cause
    # Completes "... since".
    reason: str
    remedy: str
    # The shares of the baseline's calls and of the candidate's that could have any score: for all rows, or each.
    unknown: tuple[Floats | float, Floats | float] = (0.0, 0.0)
    # How much lower, and how much higher, the change may be besides.
    bias: tuple[Floats | float, Floats | float] = (0.0, 0.0)
    # The share of the candidate's calls that may have failed unseen, which a limit allows for.
    hidden_failures: float = 0.0


def unplaced_calls(selection: Selection, pair: Pair, cells: list[str], slices: int) -> Iterator[Doubt]:
    """Where the version comes from the response, a failed call has none. A steady rate of those is nobody's fault."""
    present = {stratum.action for stratum in selection.survey.kept if in_traffic(stratum, selection.traffic)}
    # A call that names no provider is one of the pair's, if the log has no other.
    is_alone = {action.name for action in present} <= {pair[0].name, pair[1].name, UNKNOWN_PROVIDER}
    unknown, hidden, most = np.zeros((2, 1 + len(cells) + slices)), 0.0, 0.0
    for side, action in enumerate(pair):
        vague = {Versioned(action.name)} if action.version else set()
        vague = (vague | ({Versioned(UNKNOWN_PROVIDER)} if is_alone else set())) & present - {action}
        if not vague:
            continue
        (failed, calls, own), usual, error = _unplaced_counts(selection, pair, action, vague, cells)
        excess = failed - calls * max(usual - _ERRORS * error, 0)
        is_excess = excess > np.append(0, _PROOF_ERRORS * np.sqrt(calls[1:] * failed[0] / calls[0]))
        at_most = is_excess * (failed - calls * usual + _ERRORS * np.sqrt(failed + (calls * error) ** 2))
        shares = ratio(at_most, at_most + own)
        unknown[side] = np.maximum(shares[:2].max(), [0, *shares[2:], *[0] * slices])
        most, hidden = max(most, *excess * is_excess), side * failed[0] / (failed[0] + own[0])
    if most or hidden:
        reason = (
            f"up to {counted(round(most), 'more failed call')} than before it began have no provider_version"
        )
        remedy = "Log provider_version on every call, failed ones too."
        yield Doubt(Cause.UNPLACED_CALLS, reason, remedy, (unknown[0], unknown[1]), hidden_failures=hidden)


def _unplaced_counts(
    selection: Selection, pair: Pair, action: Versioned, vague: set[Versioned], cells: list[str]
) -> tuple[Floats, float, float]:
    """Counts of failures that have no version, then their usual share of calls, and that share's standard error.

    The counts have three rows: those failures, the provider's calls, and the version's calls. Their columns are the
    time since the candidate began, the latest part of that time, and each cell.
    """
    survey, order, is_vague = selection.survey, selection.order, any_of(map(action_sql, vague))
    began = order.span(selection.strata_of(pair[1]))[0]
    latest = began + (1 - LATEST_SHARE) * (order.span(survey.kept)[1] - began)
    since = f"coalesce(epoch_us(time) >= {began}, true)" if order.by_time else "true"
    # A low score counts as part of a failure. For example, half the mean score is half a failure.
    blank = "NULL" if survey.scoring.missing is Missing.RANDOM else "0"
    part = f"greatest(1 - coalesce(score, {blank}) / nullif((SELECT avg(score) FROM {selection.relation}), 0), 0)"
    part = "0" if vague & set(pair) else f"CASE WHEN {since} AND {is_vague} THEN {part} END"
    rows = selection.records.rows_once(f"""
        SELECT CASE WHEN NOT {since} THEN time::DATE END, CASE WHEN {since} THEN task_cell END, {order.sql} >= {latest},
               coalesce(sum(CASE WHEN {FAILED} AND ({is_vague} OR _names_no_version AND NOT {since}) THEN 1
                            ELSE {part} END), 0)::DOUBLE, count(*), count_if({action_sql(action)})
        FROM {survey.relation} WHERE _left_out IS NULL AND {traffic_sql(selection.traffic)}
        AND ({is_vague} OR provider = {literal(action.name)}) GROUP BY 1, 2, 3
    """)
    counts = np.zeros((3, 2 + len(cells)))
    for _, cell, is_latest, *own in (row for row in rows if not row[0]):
        counts += np.outer(own, [True, is_latest, *(cell == name for name in cells)])
    failed, calls = np.reshape([row[3:5] for row in rows if row[0]], (-1, 2)).T
    # Leave the days of an outage out of the usual rate.
    expected = calls * ratio(failed.sum(), calls.sum())
    is_usual = failed <= expected + _PROOF_ERRORS * np.sqrt(expected + 1)
    usual, among = failed @ is_usual, calls @ is_usual
    return counts, float(ratio(usual, among)), float(ratio(sqrt(usual), among))


def set_aside_calls(selection: Selection, pair: Pair) -> Iterator[Doubt]:
    """Records of another encoder or evaluator are left out, which is fair only if both versions lose as many."""
    survey, order = selection.survey, selection.order
    strata = [s for s in survey.kept if s.action in pair and in_traffic(s, selection.traffic)]
    has_encoders = len({stratum.encoder_version for stratum in strata}) > 1
    has_evaluators = (
        len({stratum.evaluator for stratum in strata} - {None}) > 1 and not survey.scoring.evaluator
    )
    if survey.filters.pool_versions or not (has_encoders or has_evaluators):
        return
    yield from _loss_set_aside(selection, pair)
    shares = []
    for action in pair:
        # Earlier records are history, and a suite may have been run twice. A failed call is neither.
        ((share,),) = selection.records.rows(f"""
            WITH kept AS (
                SELECT count(*) AS n, min({order.sql}) AS first FROM {selection.relation} WHERE {action_sql(action)}
            )
            SELECT 1 - min(n) / count(*) FROM {survey.relation}, kept
            WHERE _left_out IS NULL AND {traffic_sql(selection.traffic)} AND {action_sql(action)}
                  AND ({FAILED} OR {not selection.is_suite} OR _seq IN (SELECT _seq FROM {selection.relation}))
                  AND {order.sql} >= first
        """)
        shares.append(share or 0.0)
    if excess := shares[1] - shares[0]:
        read = "the prompt" if selection.records.cell_rules.reads_prompt else "encoder_version"
        yield Doubt(
            Cause.UNPLACED_CALLS,
            f"{abs(excess):.1%} more of {pair[excess > 0]}'s calls have no cell or score from the same encoder and "
            "evaluator",
            f"Log {read} on failed calls too, and score both versions with one evaluator.",
            (max(-excess, 0), max(excess, 0)),
        )


def _loss_set_aside(selection: Selection, pair: Pair) -> Iterator[Doubt]:
    """A doubt if the candidate is worse on the records that were left out for their encoder or evaluator.

    The versions are compared only within one encoder's cell and one evaluator's scores.
    """
    is_new, alike = action_sql(pair[1]), "prompt_id" if selection.is_suite else "time::DATE"
    ((lost, variance),) = selection.records.rows(f"""
        SELECT sum(new * (old_mean - new_mean)), sum(new ^ 2 * spread * (1 / old + 1 / new)) FROM (
            SELECT count_if({is_new}) AS new, count_if(NOT {is_new}) AS old, var_samp(score) AS spread,
                   avg(score) FILTER ({is_new}) AS new_mean, avg(score) FILTER (NOT {is_new}) AS old_mean
            FROM {selection.survey.relation} ANTI JOIN (FROM {selection.relation} WHERE score IS NOT NULL) USING (_seq)
            WHERE _left_out IS NULL AND score IS NOT NULL AND {traffic_sql(selection.traffic)}
                  AND {any_of(map(action_sql, pair))}
            GROUP BY encoder_version, task_cell, {alike}, (evaluator, evaluator_version) HAVING new > 0 AND old > 0
        )
    """)
    if lost and lost > _ERRORS * sqrt(variance):
        yield Doubt(
            Cause.UNPLACED_CALLS,
            "it is worse on the records of another encoder or evaluator, which were left out",
            "Judge those records too, with --where encoder_version=VERSION, --evaluator or --pool-versions.",
            bias=((lost + _ERRORS * sqrt(variance)) / selection.count_of(pair[1]), 0.0),
        )


def edited_prompts(selection: Selection, pair: Pair, pairs: str) -> Iterator[Doubt]:
    """A doubt if some prompts have another text under the same id, since easier ones would flatter the candidate.

    If nearly all differ, the new wording is itself the change that is being tested.
    """
    if not (text := prompt_sql(selection.records)):
        return
    old, new = (f"min(lower(trim({text}))) FILTER ({action_sql(action)})" for action in pair)
    ((share, lifted),) = selection.records.rows(f"""
        SELECT avg(is_edited::INT), avg(new_worst - old_worst) - avg(new_worst - old_worst) FILTER (NOT is_edited)
        FROM {pairs} JOIN (
            SELECT task_cell, prompt_id, coalesce({old} <> {new}, false) AS is_edited
            FROM {selection.relation} GROUP BY 1, 2
        ) USING (task_cell, prompt_id) WHERE present
    """)
    if share and share < _NEARLY_ALL and lifted > 0:
        reason = f"{share:.0%} of the prompts have another text under the same prompt_id"
        yield Doubt(
            Cause.MISSING_PROMPTS, reason, "Run both versions on the same prompts.", bias=(lifted, 0.0)
        )


def unfit_records(selection: Selection, pair: Pair, split: list[list[str]]) -> Iterator[Finding]:
    """Records that cannot give a pass, whatever their scores. `split` is from `split_cells`."""
    baseline = pair[0]
    if all(stratum.failed == stratum.n for stratum in selection.strata_of(baseline)):
        reason = f"cannot be compared with {baseline}, since every call to that counts as failed"
        remedy = "If some worked, leave their failure_status empty, or read it with --recode failure_status=WORD:ok."
        yield blocked(Cause.NOT_COMPARABLE, reason, remedy)
    if _is_one_run(selection, pair):
        reason = f"has the same records as {baseline} in every field, so this compares one run with itself"
        remedy = "Check the paths. For two versions in one file, use 'gvss drift-test OLD NEW --file FILE'."
        yield blocked(Cause.NOT_COMPARABLE, reason, remedy)
    if split:
        spellings, (first, *_, last) = listed((" and ".join(names) for names in split), most=3), split[0]
        reason = f"cannot be compared with {baseline} in a cell that they spell differently: {spellings}"
        remedy = (
            f"Spell each cell one way, as with --recode task_cell={first}:{last} when the files are read."
        )
        yield blocked(Cause.NOT_COMPARABLE, reason, remedy)


def split_cells(selection: Selection, pair: Pair, cells: list[str], notes: Notes) -> list[list[str]]:
    """The spellings of each of these cells that the versions spell differently."""
    if not case_variants(cells):
        return []
    is_new, split = action_sql(pair[1]), []
    rows = selection.records.rows_once(
        f"SELECT task_cell, count_if(NOT {is_new}), count_if({is_new}) FROM {selection.relation} GROUP BY 1"
    )
    counts = {cell: (old, new) for cell, old, new in rows}
    for names in case_variants(counts):
        notes.warn(
            "names_differ_in_case", f"The cells {listed(names)} differ only in case, and count as different."
        )
        usual = {max(names, key=lambda name: counts[name][side]) for side in (0, 1)}
        if len(usual) > 1 or any(0 in counts[name] for name in names):
            split.append(names)
    return split


def _is_one_run(selection: Selection, pair: Pair) -> bool:
    records, is_new = selection.records, action_sql(pair[1])
    if selection.reward.name == VOTES or selection.count_of(pair[0]) != selection.count_of(pair[1]):
        return False
    digests = records.rows(f"SELECT sum(hash({_CONTENT})) FROM {selection.relation} GROUP BY {is_new}")
    if len(set(digests)) > 1:
        return False
    ((unusual,),) = records.rows(f"""
        SELECT sum(n) - max(n)
        FROM (SELECT count(*) AS n FROM {selection.relation} WHERE {is_new} GROUP BY score, latency)
    """)
    paths = [source.path for source in records.snapshot.sources if source.path]
    return bool(
        unusual >= _TELLING_RECORDS or (records.commit is None and len(paths) == 2 * len(set(paths)) > 0)
    )
