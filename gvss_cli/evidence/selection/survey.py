"""One scan that says who served, who scored and when: all that choosing records needs."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from math import sqrt

from gvss_cli.core.names import Versioned
from gvss_cli.core.question import Filters, Scoring
from gvss_cli.core.settings import Settings
from gvss_cli.core.times import from_micros
from gvss_cli.evidence.conditions import Condition, of_version
from gvss_cli.evidence.runs import OTHER_RUN, superseded_sql
from gvss_cli.evidence.selection.reward import FAILED, Reward
from gvss_cli.store.records import Records, is_events
from gvss_cli.store.schema import UNKNOWN_PROVIDER
from gvss_cli.store.sql_text import any_of, literal
from gvss_cli.store.views import stored_view

DAY_MICROS = 86_400_000_000
# Sorts before every real time.
_UNDATED = -(2**62)
# A request has settled at the age by which this share of the outcomes have come.
_SETTLED_SHARE = 0.95
_SAMPLED_REQUESTS = 200_000
# If more than this share of the calls that worked have no cell, `all` is a cell like any other.
_STRAY_SHARE = 0.05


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
    clipped_off: float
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
    dated: int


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

    @property
    def ends_sql(self) -> tuple[str, str]:
        """SQL for the first and last place in this order, over rows of `totals_sql`."""
        if not self.by_time:
            return "min(first_seq)", "max(last_seq)"
        first = f"min(CASE WHEN dated < records THEN {_UNDATED} ELSE epoch_us(earliest) END)"
        return first, f"coalesce(epoch_us(max(latest)), {_UNDATED})"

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
    # Whether the scan also sums by cell. That costs a third more, and spares the scan of `pair_summary`.
    by_cell: bool = True
    # More keys and sums for `totals`, which would otherwise take a scan of their own.
    also: str = ""
    # SQL for the version that is charged with a failed call that names none.
    charged: str = ""

    @cached_property
    def relation(self) -> str:
        """The records with `score`, `_left_out` (a reason, or NULL) and `_evaluated`."""
        # A file that is read with no store need not name every record's provider.
        provider = f"coalesce(provider, '{UNKNOWN_PROVIDER}')" if self.records.commit is None else "provider"
        version = "NULL::VARCHAR" if self.filters.pool_versions else "provider_version"
        charged = (
            f"coalesce(provider_version, CASE {self.charged} END)" if self.charged else "provider_version"
        )
        cell = _placed_cell_sql(self.records) if self.cell == "task_cell" else self.cell
        if self.sides:
            provider, version = (
                "CASE "
                + " ".join(f"WHEN {side.condition} THEN {literal(side.label[part])}" for side in self.sides)
                + " ELSE '' END::VARCHAR"
                for part in (0, 1)
            )
        return f"""(
            SELECT * REPLACE ({provider} AS provider, {version} AS provider_version, {cell} AS task_cell),
                   {self.reward.sql}::DOUBLE AS score,
                   {self.reward.out_of_range_sql} AS _out_of_range, {self.reward.clipped_off_sql} AS _clipped_off,
                   {self.reward.sql} IS NOT NULL AND NOT {FAILED} AS _evaluated,
                   {f"CASE {self.cases} END" if self.cases else "NULL::VARCHAR"} AS _left_out
            FROM (
                SELECT * REPLACE ({charged} AS provider_version), provider_version IS NULL AS _names_no_version
                FROM {self.records.routing_sql(self.evaluator, with_events=self.by_events)} WHERE {self.only}
            )
        )"""

    @property
    def by_events(self) -> bool:
        return is_by_events(self.records, self.reward, self.evaluator or self.scoring.evaluator)

    @cached_property
    def cases(self) -> str:
        return " ".join(f"WHEN {condition} THEN '{reason}'" for reason, condition in self._reasons().items())

    @cached_property
    def totals(self) -> str:
        """The one scan, as a table with the columns that choose records, and sums over each group."""
        records, key = self.records, self.records.key_sql
        named = records.has("routing", "evaluator") or records.has("routing", "evaluator_version")
        judge = "CASE WHEN _evaluated THEN {} END" if named and self.reward.from_evaluator else "NULL"
        chance = "CASE WHEN _evaluated THEN rating_probability END"
        rated = f"count({chance})", f"sum(1 / {chance})", f"sum((1 - {chance}) / {chance} ^ 2)"
        rated = rated if records.has("routing", "rating_probability") else ("0", "0", "0")
        return records.table(f"""
            SELECT {"" if self.cases else "NULL::VARCHAR AS"} _left_out, {key("encoder_version")}, _evaluated,
                   {judge.format("evaluator")}::VARCHAR AS evaluator,
                   {judge.format("evaluator_version")}::VARCHAR AS evaluator_version,
                   {"0" if self.reward.out_of_range_sql == "false" else "count_if(_out_of_range)"} AS out_of_range,
                   {"0" if self.reward.clipped_off_sql == "0" else "sum(_clipped_off)"} AS clipped_off,
                   {rated[0]} AS rated, {rated[1]} AS rated_weight, {rated[2]} AS rated_variance,
                   {totals_sql(records, by_cell=self.by_cell)}, {self.also}
            FROM {self.relation} GROUP BY ALL
        """)

    @property
    def unsettled(self) -> str:
        is_live = "traffic <> 'suite'" if self.scoring.is_settle_default else "true"
        return f"coalesce(time >= {literal(self.scoring.settled_before)} AND {is_live}, false)"

    def _reasons(self) -> dict[str, str]:
        records, filters, settled_before = self.records, self.filters, self.scoring.settled_before
        reasons = {}
        if filters.since or filters.until or (settled_before and not self.scoring.is_settle_default):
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
        if superseded := superseded_sql(records, filters):
            reasons[OTHER_RUN] = superseded
        if settled_before:
            reasons["unsettled"] = self.unsettled
        if self.by_events and records.events and records.events.begins:
            reasons["before_events"] = records.events.too_early_sql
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

    def with_unsettled(self) -> "Survey":
        """The survey with the young records put back, if only the default of --settle left them out."""
        if not self.scoring.is_settle_default:
            return self
        return self.asking(replace(self.scoring, settled_before=None, is_settle_default=False)).taken()

    def seen_by(self, evaluator: Versioned) -> "Survey":
        return replace(self, evaluator=evaluator).taken()

    def keeping(self, condition: Condition | str, reason_for_others: str) -> "Survey":
        dropped = {reason_for_others: f"NOT coalesce({condition}, false)"}
        return replace(self, leaving_out={**self.leaving_out, **dropped}).taken()

    def taken(self) -> "Survey":
        # When two files are compared, a call's file already says which version made it.
        is_told = self.sides and self.records.commit is None
        if self.records.has("routing", "failure_status") and not (self.charged or is_told):
            whole = replace(self, sides=()) if self.sides else self
            if charged := " ".join(_charged_versions(_strata(whole))):
                return replace(self, charged=charged).taken()
        return replace(self, strata=_strata(self))


def _placed_cell_sql(records: Records) -> str:
    """SQL for the cell. A live call that failed before it got one takes that of a random call that worked.

    That call is of the same version and day.
    """
    contents = records.snapshot.contents["routing"]
    has_both = contents.may_have_cell("all") and len(contents.cells) > 1
    if not (has_both and records.has("routing", "failure_status")):
        return "task_cell"
    live = """(SELECT *, coalesce(time::DATE, 'epoch') AS day FROM routing WHERE traffic <> 'suite')"""
    drawn = records.table(f"""
        SELECT _seq AS _placed, cell AS _cell FROM (
            SELECT _seq, provider, coalesce(provider_version, '') AS version, day, (_draw >> 32) / 2 ^ 32 AS lot
            FROM {live} WHERE task_cell = 'all' AND {FAILED}
        ) ASOF JOIN (
            SELECT provider, version, day, cell, (sum(n) OVER (own ORDER BY cell) - n) / sum(n) OVER own AS lot FROM (
                SELECT provider, version, day, task_cell AS cell, count(*) AS n
                FROM {live}, unnest([provider_version, '']) _(version) WHERE NOT {FAILED} GROUP BY ALL
            ) WINDOW own AS (PARTITION BY provider, version, day)
            QUALIFY sum(n * (cell = 'all')::INT) OVER own < {_STRAY_SHARE} * sum(n) OVER own
        ) USING (provider, version, day, lot)
    """)
    return f"coalesce((SELECT _cell FROM {drawn} WHERE _placed = _seq), task_cell)"


def is_by_events(records: Records, reward: Reward, evaluator: Versioned | None) -> bool:
    """Whether events give the scores. They say nothing of a metric, which keeps its own evaluator."""
    uses_reward = reward.name == "reward" or "reward" in (reward.definition or {}).get("weights", ())
    return records.has_event_rewards and uses_reward and is_events(evaluator)


def with_default_settle(records: Records, settings: Settings, scoring: Scoring, reward: Reward) -> Scoring:
    """Leaves out the requests whose outcomes are still to come, going by how long the others' took.

    That is only where the young requests have fewer outcomes: a log that was scored all at once is complete.
    With events, it is the requests whose windows are still open.
    """
    if (events := records.events) and is_by_events(records, reward, scoring.evaluator):
        given = scoring.settled_before
        if not (events.has_closed and events.open_from) or (given and given < events.open_from):
            return scoring
        is_off = settings.settle is not None and not given
        return (
            scoring if is_off else replace(scoring, settled_before=events.open_from, is_settle_default=True)
        )
    is_timed = all(records.has(kind, "time") for kind in ("routing", "outcome"))
    if settings.settle is not None or scoring.settled_before or not is_timed:
        return scoring
    every = records.count("routing") // _SAMPLED_REQUESTS + 1
    ((since, young, old, young_share, old_share),) = records.rows_once(f"""
        WITH requests AS MATERIALIZED (
            SELECT epoch_us(request.time) AS sent, epoch_us(max(outcome.time)) AS scored
            FROM {stored_view("routing")} request LEFT JOIN (
                FROM outcome WHERE reward IS NOT NULL OR accepted IS NOT NULL OR quality_metrics IS NOT NULL
            ) outcome ON request.id = routing_id
            WHERE request.time IS NOT NULL AND traffic IS DISTINCT FROM 'suite' AND request._draw % {every} = 0
            GROUP BY request._seq, sent
        )
        SELECT min(since), count_if(sent >= since), count_if(sent < since),
               avg((scored IS NOT NULL)::INT) FILTER (sent >= since),
               avg((scored IS NOT NULL)::INT) FILTER (sent < since)
        FROM requests, (
            SELECT greatest(max(sent), max(scored)) - quantile_disc(scored - sent, {_SETTLED_SHARE}) AS since
            FROM requests
        )
    """)
    if not (young and old):
        return scoring
    share = (young * young_share + old * old_share) / (young + old)
    if old_share - young_share <= 2 * sqrt(share * (1 - share) * (1 / young + 1 / old)):
        return scoring
    return replace(scoring, settled_before=from_micros(since), is_settle_default=True)


def _charged_versions(strata: Sequence[Stratum]) -> Iterator[str]:
    """SQL cases that charge a failed call with no version to the only version that its provider had in use."""
    for name in sorted({s.action.name for s in strata if s.action.version is None and s.failed}):
        own = [s for s in strata if s.action.name == name and (s.action.version or s.failed < s.n)]
        versions, live = {s.action.version for s in own}, [s for s in own if s.traffic != "suite"]
        if None in versions:
            continue
        if len(versions) == 1:
            yield f"WHEN provider = {literal(name)} THEN {literal(versions.pop())}"
        elif (order := Order.of(live)).by_time:
            in_use = {s.action.version for s in live}
            spans = sorted((order.span(s for s in live if s.action.version == v), v) for v in in_use)
            # An older version that goes on alone may be beside a newer one whose calls all fail.
            for index, ((first, last), version) in enumerate(spans):
                first = max([first, *(span[1] for span, _ in spans[:index])])
                if index + 1 < len(spans):
                    last = min(last, spans[index + 1][0][0])
                elif first <= last:
                    last = -_UNDATED
                during = f"traffic <> 'suite' AND epoch_us(time) BETWEEN {first} AND {last}"
                yield f"WHEN provider = {literal(name)} AND {during} THEN {literal(version)}"


def totals_sql(records: Records, *, by_cell: bool = True, share: str | None = None) -> str:
    """Keys and sums, to GROUP BY ALL. In `draws` and `reach` a request counts by its `share`."""

    def of(column: str, total: str = "count") -> str:
        """SQL for a column's total. It is a constant if no record fills the column, which is quicker."""
        nothing = "0" if total == "count" else "NULL::DOUBLE"
        return f"{total}({column})" if records.has("routing", column) else nothing

    totals = f"""
        {records.key_sql("traffic")}, provider, provider_version, count(*) AS records, count(score) AS scored,
        {of("failure_status")} AS failed, count(propensity) AS with_propensity, min(propensity) AS low,
        count(time) AS dated, min(time) AS earliest, max(time) AS latest,
        min(_seq) AS first_seq, max(_seq) AS last_seq"""
    draws = f"sum({share} * (propensity IS NOT NULL)::INT)" if share else "count(propensity)"
    of_cells = f""",
        task_cell, {records.key_sql("policy_version")}, max(propensity) AS high,
        {draws} AS draws, sum({share or 1} / propensity) AS reach, {of("cost")} AS with_cost,
        {of("cost", "sum")} AS total_cost, {of("latency")} AS with_latency, {of("latency", "sum")} AS total_latency"""
    return totals + of_cells if by_cell else totals


def _strata(source: Source) -> list[Stratum]:
    rows = source.records.rows_once(f"""
        SELECT _left_out, traffic, provider, provider_version, encoder_version, _evaluated, evaluator,
               evaluator_version, sum(records), sum(failed), sum(records - scored), sum(out_of_range),
               sum(clipped_off)::DOUBLE, sum(with_propensity), min(low), sum(rated),
               coalesce(sum(rated_weight), 0)::DOUBLE, coalesce(sum(rated_variance), 0)::DOUBLE,
               epoch_us(min(earliest)), epoch_us(max(latest)), min(first_seq), max(last_seq), sum(dated)
        FROM {source.totals} GROUP BY ALL ORDER BY ALL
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
