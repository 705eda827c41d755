"""What a store holds: its providers, versions and cells, and what gvss.toml has something to say about."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from gvss_cli.core.names import Versioned
from gvss_cli.core.question import Filters, Scoring
from gvss_cli.core.settings import Settings
from gvss_cli.evidence.conditions import Condition
from gvss_cli.evidence.injections.names import Names, few_reports, read_names
from gvss_cli.evidence.prompt_text import prompt_sql
from gvss_cli.evidence.selection.select import Selection, survey_routing
from gvss_cli.evidence.selection.versions import Versions
from gvss_cli.store.events import event_names
from gvss_cli.store.fields import keys_of
from gvss_cli.store.records import Records
from gvss_cli.store.schema import EXTRA, ROUTING
from gvss_cli.store.sql_text import equals, literal

MOST_LISTED = 40
_EXAMPLES = 3
# A prompt may be in many records, so more are drawn than are shown.
_DRAWN = 30


def has_any(records: Records, kind: str, condition: Condition) -> bool:
    return bool(records.count(kind) and records.rows(f"SELECT 1 FROM {kind} WHERE {condition} LIMIT 1"))


def providers_of(records: Records, kind: str) -> set[str]:
    """The providers' names. An injection record that names none gives an empty one."""
    query = f"SELECT DISTINCT provider FROM {kind}"
    return {name or "" for (name,) in records.rows(query)} if records.count(kind) else set()


def label_sources(records: Records, filters: Filters) -> dict[str, int]:
    """How many injection records have a label, by its source."""
    rows = records.rows(f"""
        SELECT label_source, count(*) FROM injection
        WHERE coalesce(failure_label, next_label) IS NOT NULL AND {records.filter_sql("injection", filters)}
        GROUP BY ALL ORDER BY ALL
    """)
    return dict(rows)


def every_cell(records: Records) -> set[str]:
    return {cell for (cell,) in records.rows("SELECT DISTINCT task_cell FROM routing")}


def cells_of(selection: Selection) -> list[str]:
    rows = selection.records.rows(f"SELECT DISTINCT task_cell FROM {selection.relation}")
    return [cell for (cell,) in rows]


def versions_that_worked(records: Records, condition: Condition, filters: Filters) -> list[Versioned]:
    rows = records.rows(f"""
        SELECT DISTINCT provider, provider_version FROM routing
        WHERE {condition} AND {records.filter_sql("routing", filters)} AND failure_status IS NULL ORDER BY ALL
    """)
    return [Versioned(provider or "", version) for provider, version in rows]


def versions_named(records: Records) -> list[Versioned]:
    query = "SELECT DISTINCT provider, provider_version FROM routing WHERE provider IS NOT NULL ORDER BY ALL"
    return [Versioned(*row) for row in records.rows(query)]


def fields_naming(records: Records, names: Sequence[str]) -> dict[str, list[Condition]]:
    """The fields that have each of `names` among their values, with a condition for each, and one for no value."""
    found = {}
    for column in ("provider", "provider_version", *keys_of(records.snapshot, ROUTING, EXTRA)):
        conditions = [Condition(equals(records.field_sql(ROUTING, column), name)) for name in (*names, None)]
        if all(records.rows(f"SELECT {', '.join(f'bool_or({c})' for c in conditions[:-1])} FROM routing")[0]):
            found[column] = conditions
    return found


def field_holding(records: Records, patterns: Sequence[str]) -> tuple[str, str] | None:
    """The first field in whose values each pattern is found, with a value that holds the first."""
    for column in (*keys_of(records.snapshot, ROUTING, EXTRA), "provider", "id", "prompt_id"):
        value = records.field_sql(ROUTING, column)
        holders = ", ".join(f"min({value}) FILTER (regexp_matches({value}, {literal(p)}))" for p in patterns)
        if all(examples := records.rows(f"SELECT {holders} FROM routing")[0]):
            return column, examples[0]
    return None


@dataclass(frozen=True)
class CellContents:
    task_cell: str
    n: int
    share: float
    examples: list[str]


def cell_contents(selection: Selection) -> list[CellContents]:
    """Each cell with random examples: in the rules' order, empty ones too, or with no rules the largest first."""
    records, rules = selection.records, selection.records.cell_rules
    rows = records.rows(f"""
        SELECT task_cell, count(*), arg_min(_prompt, _draw, {_DRAWN}) FILTER (_prompt IS NOT NULL)
        FROM (SELECT *, {prompt_sql(records) or "NULL::VARCHAR"} AS _prompt FROM {selection.relation})
        GROUP BY 1 ORDER BY 2 DESC, 1
    """)
    total = sum(n for _, n, _ in rows)
    names = rules.names if rules and selection.encoder_version == rules.version else []
    cells = {name: CellContents(name, 0, 0.0, []) for name in names}
    for cell, n, prompts in rows:
        cells[cell] = CellContents(cell, n, n / total, list(dict.fromkeys(prompts or ()))[:_EXAMPLES])
    return list(cells.values())


@dataclass(frozen=True)
class ProviderVersions:
    name: str
    current: str
    versions: list[str]


@dataclass(frozen=True)
class Inventory:
    providers: list[ProviderVersions] = field(default_factory=list)
    # The busiest cells' shares of live traffic, or of the suite where there is none.
    shares: dict[str, float] = field(default_factory=dict)
    cells: int = 0
    least_propensity: float | None = None
    # The least and greatest value of cost, latency and each quality metric.
    ranges: dict[str, tuple[float, float]] = field(default_factory=dict)
    names: Names | None = None
    reports: list[str] = field(default_factory=list)
    events: list[str] = field(default_factory=list)


def take_inventory(records: Records) -> Inventory:
    """What the records hold, whatever gvss.toml says."""
    inventory = _of_routing(records) if records.count("routing") else Inventory()
    inventory = replace(inventory, events=list(event_names(records))[:MOST_LISTED])
    if not records.count("injection"):
        return inventory
    return replace(inventory, names=read_names(records), reports=few_reports(records))


def _of_routing(records: Records) -> Inventory:
    survey = survey_routing(records, Settings(settle="0s"), Filters(), Scoring())
    versions = Versions(survey, {})
    providers = [
        ProviderVersions(name, current, [action.version for action in versions.of(name) if action.version])
        for name in versions.providers[:MOST_LISTED]
        if (current := versions.current(name).version)
    ]
    is_live = any(stratum.traffic != "suite" for stratum in survey.kept)
    busiest = records.rows(f"""
        SELECT task_cell, count(*) / sum(count(*)) OVER (), count(*) OVER () FROM {survey.relation}
        WHERE _left_out IS NULL AND (traffic <> 'suite' OR {not is_live})
        GROUP BY 1 ORDER BY 2 DESC, 1 LIMIT {MOST_LISTED}
    """)
    propensities = [stratum.least_propensity for stratum in survey.strata if stratum.least_propensity]
    return Inventory(
        providers,
        {cell: share for cell, share, _ in busiest},
        busiest[0][2] if busiest else 0,
        min(propensities, default=None),
        _ranges(records),
    )


def _ranges(records: Records) -> dict[str, tuple[float, float]]:
    columns = {name: f"quality_metrics[{literal(name)}]" for name in records.metric_names()[:MOST_LISTED]}
    columns |= {"cost": "cost", "latency": "latency"}
    extremes = ", ".join(f"(min({sql}), max({sql}))" for sql in columns.values())
    ends = records.rows(f"SELECT {extremes} FROM routing")
    return {name: pair for name, pair in zip(columns, ends[0], strict=True) if pair[0] is not None}
