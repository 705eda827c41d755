"""The gate on side-by-side votes. Each version scores its share of a vote, and the prompt is the unit."""

from collections.abc import Sequence
from dataclasses import replace

from gvss_cli.core.errors import UsageError
from gvss_cli.core.gate_settings import Limits
from gvss_cli.core.margin import Margin
from gvss_cli.core.names import Pair, Versioned
from gvss_cli.core.question import Filters
from gvss_cli.core.results import Notes, Verdict
from gvss_cli.core.text import counted, listed
from gvss_cli.core.votes import EVEN, MODEL_A, MODEL_B
from gvss_cli.evidence.conditions import in_commit
from gvss_cli.evidence.gate.votes import (
    SidedVotes,
    VoteFiles,
    as_votes,
    note_unknown_prompts,
    unvoted_shares,
    vote_filters,
)
from gvss_cli.evidence.selection.survey import Side, Survey
from gvss_cli.gate.drift_test import Drift, DriftTest
from gvss_cli.gate.losses import with_outputs
from gvss_cli.gate.results import Comparison, Votes
from gvss_cli.ingest.loose_files import loose_records
from gvss_cli.ingest.mapping import Kind, Mapping
from gvss_cli.stats.sampling_checks import side_effect

# How often voters who favour neither side are said to favour one.
_FALSE_ALARMS = 0.01

Suite = tuple[Survey, Pair]


def spellings(votes: VoteFiles, names: Sequence[Sequence[str]]) -> list[list[str]]:
    """How the votes spell the baseline and the candidate, each of which may go by several names."""
    if len(names) != 2:
        raise UsageError(
            "bad_option", f"--votes needs two names, baseline first. The votes are on {listed(votes.models)}."
        )
    found = [[spelling for name in aliases for spelling in votes.spellings_of(name)] for aliases in names]
    for aliases in (aliases for aliases, own in zip(names, found, strict=True) if not own):
        raise votes.unknown_model(aliases[0])
    if set(found[0]) & set(found[1]):
        raise UsageError("same_version", f"Both names mean {found[0][0]}. Name two versions, baseline first.")
    return found


def gate_votes(
    test: DriftTest,
    votes: VoteFiles,
    names: list[list[str]],
    suite: Suite | None,
    filters: Filters,
    fields: Sequence[str],
) -> Drift:
    """`suite` has the two versions' own records, if there are any. `fields` are those that options name."""
    inquiry, notes = test.inquiry, test.inquiry.notes
    pair = suite[1] if suite else (Versioned.parse(names[0][0]), Versioned.parse(names[1][0]))
    cast = votes.between(names[0], names[1], fields, notes)
    if suite:
        note_unknown_prompts(*suite, cast, notes)
    runs = votes.as_runs(cast, suite, own_cells=not test.proxy)
    if test.rules.slicing.explore and (unread := votes.unread_fields([*fields, *runs[0].column_names])):
        notes.warn(
            "fields_not_explored",
            f"These columns of the votes may tell what came of a vote, so they are not explored: {listed(unread)}. "
            "Name with --by any that describes the prompt.",
        )
    records = loose_records(dict(zip(map(str, pair), runs, strict=True)), Mapping(kind=Kind.ROUTING), Notes())
    if not suite:
        records = records.cut_by(inquiry.settings.cells)

    margin = test.metrics[0].margin.at(EVEN)
    if margin >= EVEN:
        raise UsageError(
            "bad_option", "With --votes the margin is on a win rate of one half, so keep it below 0.5."
        )
    own = Notes()
    on_votes = replace(
        test,
        inquiry=replace(
            inquiry,
            records=records,
            filters=vote_filters(records, filters, suite[0].filters if suite else Filters()),
            notes=own,
        ),
        metrics=[replace(test.metrics[0], margin=Margin(margin, None))],
        rules=replace(test.rules, limits=Limits()),
    )
    sides = [Side(label, in_commit(commit)) for commit, label in enumerate(pair, 1)]
    survey = as_votes(on_votes._survey(sides))
    drift = on_votes._gate(survey, [pair], test._judge(suite[0].sides) if suite else None)
    # These runs were made from the votes: the baseline's mean is whatever the candidate did not win, and ties
    # make the two alike.
    own.warnings = [notice for notice in own.warnings if notice.code not in ("wide_margin", "same_records")]
    notes.absorb(Notes(own.warnings, {reason: count // 2 for reason, count in own.excluded.items()}))

    sided = votes.by_side(cast, survey)
    _warn_of_sides(sided, pair[1], notes)
    lost, won = unvoted_shares(*suite, cast) if suite else (0.0, 0.0)
    judged = [_with_unvoted(_in_votes(found, sided, suite), lost, won) for found in drift.rewards]
    return replace(drift, rewards=judged)


def _with_unvoted(found: Comparison, lost: float, won: float) -> Comparison:
    """A pass must have room to lose every prompt on which only the baseline had an image to show."""
    least = (1 - lost - won) * (EVEN + found.overall.deciding_interval[0]) + won
    if not lost or found.verdict is Verdict.FAIL or least > EVEN - found.margin:
        return found
    if found.verdict is Verdict.INCONCLUSIVE:
        return replace(found, is_fault=found.is_fault or (lost - won) * EVEN > found.margin)
    return replace(
        found,
        verdict=Verdict.INCONCLUSIVE,
        reason=f"has no image for {lost:.1%} of {found.baseline}'s prompts, and the votes say nothing of those",
        next_step=f"Run {found.candidate} on the prompts that it lacks or failed, and vote on a new sample.",
        is_fault=True,
    )


def _warn_of_sides(sided: SidedVotes, candidate: Versioned, notes: Notes) -> None:
    on_left, on_right = sided.counts.sum(axis=1)
    effect, chance = side_effect(sided.counts, sided.shares)
    if on_left + on_right > 1 and not (on_left and on_right):
        notes.warn(
            "sides_not_shuffled",
            f"{candidate} is {MODEL_A if on_left else MODEL_B} in every vote. If voters always saw it on one side, "
            "a liking for that side cannot be told from a better version. Draw the sides at random.",
        )
    elif chance < _FALSE_ALARMS:
        left, right = (sided.shares.sum(axis=1) / [on_left, on_right]).tolist()
        notes.warn(
            "position_bias",
            f"The {'left' if effect > 0 else 'right'} side wins too often: {candidate} won {left:.0%} on the left "
            f"({MODEL_A}), and {right:.0%} on the right. It was on the left in {on_left / (on_left + on_right):.0%} "
            "of the votes. Votes for a side hide a real difference, so check how they were collected.",
        )


def _in_votes(found: Comparison, sided: SidedVotes, suite: Suite | None) -> Comparison:
    step = found.next_step
    if found.records_needed and not found.proxy:
        more = counted(found.records_needed, f"more {found.unit_noun}")
        step = f"Collect votes on about {more}, for an even chance of a pass or a fail."
    change, (low, high) = found.overall.estimate, found.overall.interval
    return replace(
        with_outputs(found, *suite) if suite else found,
        next_step=step,
        win_rate=None if change is None else round(EVEN + change, 12),
        votes=Votes(sided.wins, sided.ties, sided.losses, (EVEN + low, EVEN + high)),
    )
