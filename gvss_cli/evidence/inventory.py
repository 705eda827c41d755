"""What a store holds that gvss.toml has something to say about."""

from dataclasses import dataclass, field, replace

from gvss_cli.core.question import Filters, Scoring
from gvss_cli.core.settings import Settings
from gvss_cli.evidence.injections.names import Names, few_reports, read_names
from gvss_cli.evidence.selection.select import survey_routing
from gvss_cli.evidence.selection.versions import Versions
from gvss_cli.store.records import Records
from gvss_cli.store.sql_text import literal

MOST_LISTED = 40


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


def take_inventory(records: Records) -> Inventory:
    """From the records alone: no setting has a say."""
    inventory = _of_routing(records) if records.count("routing") else Inventory()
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
