"""The records of one population that answer a question, with their scores and weights."""

from collections import Counter
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from functools import cached_property
from typing import Any, TypeVar

from gvss_cli.core.errors import NoEvidenceError, UsageError, suggest
from gvss_cli.core.names import Versioned
from gvss_cli.core.question import Filters, Missing, Scoring, Traffic
from gvss_cli.core.results import Json, Notes
from gvss_cli.core.settings import Settings
from gvss_cli.core.text import counted, listed
from gvss_cli.evidence.conditions import Condition
from gvss_cli.evidence.selection import instruments
from gvss_cli.evidence.selection.reward import Reward, reward_for
from gvss_cli.evidence.selection.scores import ScoreWeights, unknown_reward_advice, warn_of_events
from gvss_cli.evidence.selection.survey import Order, Side, Stratum, Survey, action_sql, with_default_settle
from gvss_cli.evidence.selection.unanswered import unanswered_calls
from gvss_cli.evidence.selection.unit import Unit, unit_of
from gvss_cli.store.records import Records
from gvss_cli.store.schema import ROUTING, UNKNOWN_PROVIDER
from gvss_cli.store.sql_text import all_of, any_of, equals, literal, one_of
from gvss_cli.store.views import stored_view

# A propensity this close to 1 left no other provider a chance.
CERTAIN = 1 - 1e-9
_MANY_CALLS = 20

Result = TypeVar("Result")


@dataclass(frozen=True)
class Selection:
    """`relation` has the routing columns, and `score` (in [0, 1], NULL if unknown) and `weight`."""

    survey: Survey
    relation: str
    traffic: Traffic
    strata: list[Stratum]
    evaluator: Versioned | None
    encoder_version: str | None
    # Whether any weight is not 1, whether scored records stand for unscored ones, and whether a score stays unknown.
    is_weighted: bool
    skips_unscored: bool
    has_unknown: bool
    # None where each request, or in a suite each prompt, counts once.
    unit: Unit | None = None
    # The survey's totals of these records. The key is the relation, so a narrower selection cannot use them.
    totals: Mapping[str, str] = field(default_factory=dict)

    @property
    def records(self) -> Records:
        return self.survey.records

    @property
    def reward(self) -> Reward:
        return self.survey.reward

    @property
    def is_suite(self) -> bool:
        return self.traffic is Traffic.SUITE

    @property
    def has_propensities(self) -> bool:
        return any(stratum.with_propensity for stratum in self.strata)

    @property
    def is_randomized(self) -> bool:
        return any((stratum.least_propensity or 1) < CERTAIN for stratum in self.strata)

    @property
    def assumes_random(self) -> bool:
        return self.skips_unscored and self.survey.scoring.missing is Missing.RANDOM

    @property
    def unknown_advice(self) -> str:
        return unknown_reward_advice(self.survey, self.strata)

    @property
    def settled_before(self) -> datetime | None:
        scoring = self.survey.scoring
        return None if scoring.is_settle_default and self.is_suite else scoring.settled_before

    @cached_property
    def order(self) -> Order:
        return Order.of(self.strata)

    @cached_property
    def actions(self) -> list[Versioned]:
        return sorted({stratum.action for stratum in self.strata}, key=Versioned.sort_key)

    def where(self, condition: Condition | str) -> "Selection":
        """Some of its records, with the same weights. `strata` still describes them all."""
        return replace(self, relation=f"(FROM {self.relation} WHERE {condition})")

    def unweighted(self) -> "Selection":
        """The selection without propensities, so that no request stands for those that were sent elsewhere."""
        return replace(self, strata=[replace(stratum, with_propensity=0) for stratum in self.strata])

    def between(self, first: int, last: int) -> "Selection":
        """Its records at these places in its order, and those between them."""
        return self.where(f"{self.order.sql} BETWEEN {first} AND {last}")

    def once(self, name: str, work: Callable[[], Result]) -> Result:
        """The result of `work` on these records, worked out once, since several models may ask for it."""
        return self.records.once((name, self.relation), work)

    def strata_of(self, action: Versioned) -> list[Stratum]:
        return [stratum for stratum in self.strata if stratum.action == action]

    def count_of(self, action: Versioned) -> int:
        return sum(stratum.n for stratum in self.strata_of(action))

    def parameters(self) -> Json:
        filters, scoring = self.survey.filters, self.survey.scoring
        return filters.parameters() | {
            "traffic": self.traffic,
            "metric": self.reward.name,
            "utility": self.reward.definition,
            "evaluator": self.evaluator if self.evaluator and any(self.evaluator) else None,
            "encoder_version": self.encoder_version,
            "settled_before": self.settled_before,
            "missing": scoring.missing,
            "unit": self.unit and self.unit.name,
        }


def survey_routing(
    records: Records,
    settings: Settings,
    filters: Filters,
    scoring: Scoring,
    sides: Sequence[Side] = (),
    *,
    by_cell: bool = True,
    **more: Any,
) -> Survey:
    """`more` are further fields of the survey."""
    records.unanswered = unanswered_calls(records)
    reward = reward_for(records, scoring, settings.utility)
    if reward.from_evaluator:
        scoring = with_default_settle(records, settings, scoring, reward)
    # Scored records stand for unscored ones within their cells.
    by_cell = by_cell or scoring.missing is Missing.RANDOM
    return Survey(
        records, filters, scoring, reward, sides, unit=settings.unit, by_cell=by_cell, **more
    ).taken()


def in_traffic(stratum: Stratum, traffic: Traffic) -> bool:
    return stratum.traffic != Traffic.SUITE if traffic is Traffic.LIVE else stratum.traffic == traffic


def traffic_sql(traffic: Traffic) -> str:
    return "traffic <> 'suite'" if traffic is Traffic.LIVE else f"traffic = {literal(traffic.value)}"


def select(
    survey: Survey, notes: Notes, compared: Collection[Versioned] = (), *, any_encoder: bool = False
) -> Selection:
    """Live records where the question has any, else suite records; of one encoder and one evaluator.

    `compared` narrows the question to those provider versions; the caller, who may ask several such
    questions, then calls `exclude_uncompared`. Raises NoEvidenceError if nothing is left.
    """
    asked = [stratum for stratum in survey.kept if not compared or stratum.action in compared]
    is_live = any(in_traffic(stratum, Traffic.LIVE) for stratum in asked)
    traffic = survey.scoring.traffic or (Traffic.LIVE if is_live else Traffic.SUITE)
    scope = _Scope()
    if compared:
        scope.narrow("not_compared", _among(survey, compared), lambda s: s.action in compared)
    scope.narrow("other_traffic", traffic_sql(traffic), lambda stratum: in_traffic(stratum, traffic))
    if not scope.strata(survey):
        raise _nothing_selected(survey, scope)

    _warn_of_unread_fields(survey.records, notes)
    encoder = None if any_encoder else _narrow_to_encoder(survey, scope, notes, comparing=bool(compared))
    survey, evaluators, rescored = instruments.settle_evaluators(
        survey, scope.strata(survey), scope.sql(survey), comparing=bool(compared)
    )

    for reason, count in scope.left_out(survey).items():
        if not compared or reason == "other_encoder":
            notes.exclude(reason, count)
    strata = scope.strata(survey)
    _check_scores(survey, strata, notes)
    warn_of_events(survey, strata, notes)
    is_suite, in_scope = traffic is Traffic.SUITE, f"(FROM {survey.relation} WHERE {scope.sql(survey)})"
    unit = unit_of(survey, in_scope, strata, notes, is_suite=is_suite)
    scored = ScoreWeights(survey, strata, evaluators, is_suite, rescored, unit)
    relation, is_weighted, skips, has_unknown = scored.relation(scope.sql(survey), notes)
    evaluator = evaluators[0] if len(evaluators) == 1 else None
    totals = scored.totals(scope.sql(survey))
    return Selection(
        survey,
        relation,
        traffic,
        scored.strata,
        evaluator,
        encoder,
        is_weighted,
        skips,
        has_unknown,
        unit,
        {relation: totals} if totals else {},
    )


def _among(survey: Survey, compared: Collection[Versioned]) -> str:
    """SQL for the compared versions. It names them or the others, whichever list is shorter and so quicker."""
    others = dict.fromkeys(s.action for s in survey.strata if s.action not in compared)
    if len(others) < len(compared):
        return f"NOT {any_of(map(action_sql, others))}"
    # The plain list of providers is quick to test, and spares most records the rest.
    return all_of([one_of("provider", sorted({a.name for a in compared})), any_of(map(action_sql, compared))])


def exclude_uncompared(survey: Survey, used: Collection[tuple[Versioned, Traffic]], notes: Notes) -> None:
    """Count, once, the records that none of several comparisons could use."""
    actions = {action for action, _ in used}
    for stratum in survey.strata:
        if stratum.left_out:
            notes.exclude(stratum.left_out, stratum.n)
        elif not any(stratum.action == action and in_traffic(stratum, traffic) for action, traffic in used):
            notes.exclude("other_traffic" if stratum.action in actions else "not_compared", stratum.n)


class _Scope:
    """Conditions kept both as SQL and as tests of a stratum, so that counting what they drop needs no scan."""

    def __init__(self) -> None:
        self._steps: list[tuple[str, str, Callable[[Stratum], bool]]] = []

    def narrow(self, reason: str, sql: str, keeps: Callable[[Stratum], bool]) -> None:
        self._steps.append((reason, sql, keeps))

    def reason(self, stratum: Stratum) -> str | None:
        return stratum.left_out or next(
            (reason for reason, _, keeps in self._steps if not keeps(stratum)), None
        )

    def strata(self, survey: Survey) -> list[Stratum]:
        return [stratum for stratum in survey.strata if self.reason(stratum) is None]

    def left_out(self, survey: Survey) -> dict[str, int]:
        counts = Notes()
        for stratum in survey.strata:
            if reason := self.reason(stratum):
                counts.exclude(reason, stratum.n)
        return counts.excluded

    def sql(self, survey: Survey) -> str:
        """SQL for the scope. Conditions that drop nothing are left out, since each costs a column to read."""
        needed = [sql for _, sql, keeps in self._steps if not all(map(keeps, survey.kept))]
        return all_of(needed + (["_left_out IS NULL"] if len(survey.kept) < len(survey.strata) else []))


def _warn_of_unread_fields(records: Records, notes: Notes) -> None:
    if records.ruled and (unknown := records.ruled.unknown_fields):
        # A router that uses the rules logs their answer, and need not log what they read.
        is_logged = equals("encoder_version", records.cell_rules.version)
        if not records.rows_once(f"FROM {stored_view(ROUTING)} WHERE {is_logged} LIMIT 1"):
            notes.warn(
                "cells_unread",
                f"The cell rules read {listed(unknown)}, which no record has. Check the spelling in gvss.toml, or "
                f"read the column that holds it with --map {unknown[0]}=COLUMN.",
            )


def _narrow_to_encoder(survey: Survey, scope: _Scope, notes: Notes, *, comparing: bool) -> str | None:
    strata = scope.strata(survey)
    encoders = {stratum.encoder_version for stratum in strata}
    if len(encoders) == 1:
        return encoders.pop()
    if survey.filters.pool_versions:
        return None
    encoder = instruments.choose_encoder(survey, strata, scope.sql(survey), comparing=comparing)
    scope.narrow("other_encoder", equals("encoder_version", encoder), lambda s: s.encoder_version == encoder)
    reads_prompt = survey.records.cell_rules.reads_prompt
    ruled = " The rules cannot cut records that have a cell and no prompt." if reads_prompt else ""
    notes.warn(
        "other_encoders",
        f"Cells come from the encoder version {encoder or '(unnamed)'} only. Choose another with "
        f"--where encoder_version=VERSION, or use --pool-versions if they assign cells alike.{ruled}",
    )
    return encoder


def _check_scores(survey: Survey, strata: list[Stratum], notes: Notes) -> None:
    _check_range(survey, strata, notes)
    calls = Counter[str]()
    for stratum in strata:
        calls[stratum.action.name] += stratum.n
    working = {stratum.action.name for stratum in survey.strata if stratum.failed < stratum.n} | {
        UNKNOWN_PROVIDER
    }
    if dead := sorted(name for name, n in calls.items() if n >= _MANY_CALLS and name not in working):
        notes.warn(
            "every_call_failed",
            f"Every call to {listed(dead)} counts as failed. If some worked, leave their failure_status empty or 'ok'.",
        )
    if silent := [
        name for name in calls if survey.records.unanswered and name in survey.records.unanswered.providers
    ]:
        notes.warn(
            "unanswered_calls",
            f"Some calls to {listed(silent)} were chosen and never got a cost, a latency or a score, though others "
            "did. They count as failed. Record every call, also one that times out.",
        )
    versioned = {stratum.action.name for stratum in strata if stratum.action.version}
    unplaced = {s.action.name for s in survey.kept if s.failed and not s.action.version} & versioned
    if unplaced:
        notes.warn(
            "failures_without_version",
            f"Some failed calls to {listed(sorted(unplaced))} have no provider_version, so no version is "
            "charged with them. Log the version on failures too.",
        )


def _check_range(survey: Survey, strata: list[Stratum], notes: Notes) -> None:
    """A score outside its range is a bad row, such as a judge's error code. A cost or a latency may truly be there."""
    reward, outside = survey.reward, sum(stratum.out_of_range for stratum in strata)
    name = reward.name
    if not outside or not (reward.from_evaluator or _is_mostly_clipped(strata)):
        if any(stratum.clipped_off for stratum in strata):
            message = (
                f"The {name} is clipped to its range in some records. Widen the range to count those in full."
            )
            notes.warn("clipped", message)
        return
    fix = f"Check its units, and give the real range with --range {name}=LOW:HIGH."
    if name == "utility":
        name, fix = "score in [utility]", "Give each score's real range under [utility] ranges."
    elif survey.scoring.shares_range:
        fix = f"Give it one of its own, with --range {name}=LOW:HIGH."
    elif not reward.range_is_declared:
        fix = f"The default is 0:1; give the real one with --range {name}=LOW:HIGH."
    if reward.from_evaluator and not _is_mostly_clipped(strata):
        field = "FIELD" if reward.name == "utility" else name
        fix += f" If a value such as -1 means no score, read the file with --recode {field}=-1: to make it unknown."
    raise UsageError(
        "range_needed", f"The {name} is outside its range in {counted(outside, 'record')}. {fix}"
    )


def _is_mostly_clipped(strata: list[Stratum]) -> bool:
    """Whether most records of every version are beyond the range. If only one version's are, it is judged by them."""
    inside = Counter[Versioned]()
    for s in strata:
        if s.evaluator is not None:
            inside[s.action] += s.n - 2 * s.out_of_range
    return bool(inside) and max(inside.values()) < 0


def _nothing_selected(survey: Survey, scope: _Scope) -> NoEvidenceError:
    if not survey.strata:
        return NoEvidenceError(
            "no_records", "There are no routing records. Add some with 'gvss ingest FILE'."
        )
    left_out = scope.left_out(survey)
    reasons = listed(f"{count:,} {reason}" for reason, count in sorted(left_out.items()))
    return NoEvidenceError(
        "no_records",
        f"No routing record is left to answer from (left out: {reasons}). {_unknown_value(survey)}"
        "Loosen --where, --since, --until, --settle or --traffic; 'gvss status' shows what is stored.",
        excluded=left_out,
    )


def _unknown_value(survey: Survey) -> str:
    records = survey.records
    for name, value in survey.filters.where:
        column = records.field_sql("routing", name)
        if column in ("task_cell", "provider", "provider_version"):
            known = {text for (text,) in records.rows(f"SELECT DISTINCT {column} FROM routing") if text}
            if value.strip() not in known:
                return f"No record has the {column} '{value}'. {suggest(value, known)} "
    return ""
