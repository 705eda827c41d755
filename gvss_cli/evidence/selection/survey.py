"""One scan that says who served, who scored and when: all that choosing records needs."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

from gvss_cli.core.names import Versioned
from gvss_cli.core.question import Filters, Scoring
from gvss_cli.evidence.conditions import Condition, of_version
from gvss_cli.evidence.selection.reward import FAILED, Reward
from gvss_cli.store.records import Records
from gvss_cli.store.sql_text import any_of, literal

# Sorts before every real time.
_UNDATED = -(2**62)


@dataclass(frozen=True)
class Side:
    """Records to be treated as one provider version, such as those before a given time."""

    label: Versioned
    condition: Condition | str


@dataclass(frozen=True)
class Stratum:
    """The records that agree on the fields down to `encoder_version`."""

    left_out: str | None
    traffic: str
    action: Versioned
    evaluator: Versioned | None  # None for failed and unscored records
    encoder_version: str | None
    n: int
    failed: int
    unscored: int
    out_of_range: int
    with_propensity: int
    least_propensity: float | None
    # Scored records with a rating_probability q: their count, and the sums of 1/q and (1 - q)/q^2.
    rated: int
    rated_weight: float
    rated_variance: float
    first_time: int | None
    last_time: int | None
    first_seq: int
    last_seq: int


@dataclass(frozen=True)
class Order:
    """Records are ordered by time where every provider version has times, else by ingest."""

    by_time: bool

    @classmethod
    def of(cls, strata: Sequence[Stratum]) -> "Order":
        dated = {stratum.action for stratum in strata if stratum.first_time is not None}
        return cls(all(stratum.action in dated for stratum in strata))

    @property
    def sql(self) -> str:
        return f"coalesce(epoch_us(time), {_UNDATED})" if self.by_time else "_seq"

    def newest_first_sql(self) -> str:
        return "time DESC NULLS LAST, _seq DESC" if self.by_time else "_seq DESC"

    def span(self, strata: Iterable[Stratum]) -> tuple[int, int]:
        ends = [
            end
            for s in strata
            for end in ((s.first_time, s.last_time) if self.by_time else (s.first_seq, s.last_seq))
            if end is not None
        ]
        return min(ends, default=_UNDATED), max(ends, default=_UNDATED)


@dataclass(frozen=True)
class Source:
    """The routing records as one question sees them."""

    records: Records
    filters: Filters
    scoring: Scoring
    reward: Reward
    sides: Sequence[Side] = ()
    # Whose outcomes to prefer, where several evaluators scored a request.
    evaluator: Versioned | None = None
    # SQL for what to treat as the cell, in place of task_cell.
    cell: str = "task_cell"
    # More reasons to leave records out, each with its condition.
    leaving_out: Mapping[str, str] = field(default_factory=dict)
    # Records that fail this are never read, and so are not counted as left out.
    only: str = "true"
    # The field that --unit or gvss.toml names.
    unit: str | None = None

    @cached_property
    def relation(self) -> str:
        """The records with `score`, `_left_out` (a reason, or NULL) and `_evaluated`."""
        renamed = [
            "NULL::VARCHAR AS provider_version" if self.filters.pool_versions else "provider AS provider"
        ]
        if self.sides:
            renamed = [
                "CASE "
                + " ".join(f"WHEN {side.condition} THEN {literal(side.label[part])}" for side in self.sides)
                + f" ELSE '' END::VARCHAR AS {column}"
                for part, column in enumerate(("provider", "provider_version"))
            ]
        return f"""(
            SELECT * REPLACE ({", ".join(renamed)}, {self.cell} AS task_cell),
                   {self.reward.sql}::DOUBLE AS score,
                   {self.reward.out_of_range_sql} AS _out_of_range,
                   {self.reward.sql} IS NOT NULL AND NOT {FAILED} AS _evaluated,
                   {f"CASE {self.cases} END" if self.cases else "NULL::VARCHAR"} AS _left_out
            FROM {self.records.routing_sql(self.evaluator)} WHERE {self.only}
        )"""

    @cached_property
    def cases(self) -> str:
        return " ".join(f"WHEN {condition} THEN '{reason}'" for reason, condition in self._reasons().items())

    def _reasons(self) -> dict[str, str]:
        records, filters, settled_before = self.records, self.filters, self.scoring.settled_before
        reasons = {}
        if filters.since or filters.until or settled_before:
            reasons["no_time"] = "time IS NULL"
        if filters.since or filters.until:
            reasons["outside_time_range"] = (
                f"NOT ({records.filter_sql('routing', replace(filters, where=()))})"
            )
        if filters.where:
            reasons["where"] = f"NOT ({records.filter_sql('routing', Filters(where=filters.where))})"
        for column in ("attempt", "stage"):
            if records.has("routing", column):
                reasons[f"later_{column}"] = f"{column} > 1"
        if settled_before:
            reasons["unsettled"] = f"time >= {literal(settled_before)}"
        if self.sides:
            reasons["not_compared"] = (
                f"NOT coalesce({any_of(str(side.condition) for side in self.sides)}, false)"
            )
        return reasons | dict(self.leaving_out)


@dataclass(frozen=True)
class Survey(Source):
    strata: list[Stratum] = field(default_factory=list)

    @cached_property
    def kept(self) -> list[Stratum]:
        return [stratum for stratum in self.strata if stratum.left_out is None]

    def asking(self, scoring: Scoring) -> "Survey":
        """The same scan for another traffic or evaluator, which are chosen after it."""
        return replace(self, scoring=scoring)

    def seen_by(self, evaluator: Versioned) -> "Survey":
        return replace(self, evaluator=evaluator).taken()

    def keeping(self, condition: Condition | str, reason_for_others: str) -> "Survey":
        dropped = {reason_for_others: f"NOT coalesce({condition}, false)"}
        return replace(self, leaving_out={**self.leaving_out, **dropped}).taken()

    def taken(self) -> "Survey":
        return replace(self, strata=_strata(self))


def _strata(source: Source) -> list[Stratum]:
    records = source.records
    named = records.has("routing", "evaluator") or records.has("routing", "evaluator_version")
    by_evaluator = "CASE WHEN _evaluated THEN {} END" if named and source.reward.from_evaluator else "NULL"
    chance = "CASE WHEN _evaluated THEN rating_probability END"
    chance = chance if records.has("routing", "rating_probability") else "NULL::DOUBLE"
    rows = records.rows_once(f"""
        SELECT {"_left_out" if source.cases else "NULL::VARCHAR"}, {records.key_sql("traffic")},
               provider, provider_version, {records.key_sql("encoder_version")}, _evaluated,
               {by_evaluator.format("evaluator")}::VARCHAR, {by_evaluator.format("evaluator_version")}::VARCHAR,
               count(*), count(failure_status), count(*) - count(score), count_if(_out_of_range),
               count(propensity), min(propensity),
               count({chance}), coalesce(sum(1 / {chance}), 0), coalesce(sum((1 - {chance}) / {chance} ^ 2), 0),
               epoch_us(min(time)), epoch_us(max(time)), min(_seq), max(_seq)
        FROM {source.relation} GROUP BY ALL ORDER BY ALL
    """)
    return [
        Stratum(
            left_out,
            traffic,
            Versioned(provider, version),
            Versioned(judge or "", judge_version) if evaluated else None,
            encoder,
            *totals,
        )
        for left_out, traffic, provider, version, encoder, evaluated, judge, judge_version, *totals in rows
    ]


def action_sql(action: Versioned) -> str:
    return str(of_version(action))
