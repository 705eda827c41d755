"""What a store holds. The log answers; records are scanned only for a filter, or to match outcomes."""

from dataclasses import dataclass

from gvss_cli.core.cell_rules import CellRules
from gvss_cli.core.locations import Location
from gvss_cli.core.names import Versioned
from gvss_cli.core.question import Filters
from gvss_cli.store import log
from gvss_cli.store.contents import Contents, survey
from gvss_cli.store.data_files import check_quickly
from gvss_cli.store.schema import EXTRA, FIELDS, OUTCOME, QUARANTINE, RECORD_KINDS, ROUTING
from gvss_cli.store.snapshot import Snapshot, read_snapshot, summary_of


@dataclass(frozen=True)
class TableStatus:
    kind: str
    records: int
    first_time: str | None
    last_time: str | None
    fields: list[str]
    extra_fields: list[str]


@dataclass(frozen=True)
class ProviderStatus:
    provider: str
    provider_version: str | None
    records: int


@dataclass(frozen=True)
class CommitStatus:
    """`rows` were added by an ingest, or removed by a retraction."""

    commit: int
    time: str
    operation: str
    retracted: bool
    rows: int
    files: list[str]
    retracts: list[int]
    model: str | None


@dataclass(frozen=True)
class Status:
    store: str
    records: dict[str, int]
    quarantined: int
    unmatched_outcomes: int
    task_cells: int
    models: int
    files: int
    bytes: int
    tables: list[TableStatus]
    providers: list[ProviderStatus]
    commits: list[CommitStatus]


def read_status(
    store: Location, as_of: int | None, filters: Filters, commits: int, cells: CellRules
) -> tuple[int, Status]:
    """The commit that was read, and the status with the last `commits` commits."""
    snapshot = read_snapshot(store, as_of)
    contents, unmatched = _contents(snapshot, filters, cells)
    providers = {Versioned.parse(name): rows for name, rows in contents[ROUTING].providers.items()}
    return snapshot.commit, Status(
        store=str(store),
        records={kind: contents[kind].rows for kind in RECORD_KINDS},
        quarantined=contents[QUARANTINE].rows,
        unmatched_outcomes=unmatched,
        task_cells=len(contents[ROUTING].cells),
        models=len(snapshot.models),
        files=len(snapshot.files),
        bytes=sum(file.size for file in snapshot.files.values()),
        tables=[_table(kind, contents[kind]) for kind in RECORD_KINDS],
        providers=[
            ProviderStatus(*name, providers[name]) for name in sorted(providers, key=Versioned.sort_key)
        ],
        commits=_commits(snapshot, commits),
    )


def _contents(snapshot: Snapshot, filters: Filters, cells: CellRules) -> tuple[dict[str, Contents], int]:
    """Each table's contents, and the number of outcomes that match no request."""
    needs_scan = bool(filters.since or filters.until or filters.where or cells)
    if not needs_scan and not snapshot.contents[OUTCOME].rows:
        check_quickly(snapshot.path, snapshot.files.values())
        return snapshot.contents, 0
    from gvss_cli.store.browsing import conditions
    from gvss_cli.store.records import Records
    from gvss_cli.store.views import stored_view

    records = Records(snapshot).cut_by(cells)
    wanted = conditions(records, filters)
    outcomes = f"(FROM {OUTCOME} WHERE {wanted[OUTCOME]}) o"
    unmatched = records.rows(
        f"SELECT count(*) FROM {outcomes} ANTI JOIN {stored_view(ROUTING)} r ON routing_id = r.id"
    )
    if not needs_scan:
        return snapshot.contents, unmatched[0][0]
    views = {ROUTING: records.routing_sql()} if cells else {}
    return {
        kind: survey(records, kind, f"(FROM {views.get(kind, kind)} WHERE {sql})")
        for kind, sql in wanted.items()
    }, unmatched[0][0]


def _table(kind: str, contents: Contents) -> TableStatus:
    first, last = contents.times or (None, None)
    filled = [name for name in FIELDS[kind] if name in contents.columns]
    return TableStatus(kind, contents.rows, first, last, filled, contents.keys_of(EXTRA))


def _commits(snapshot: Snapshot, count: int) -> list[CommitStatus]:
    wanted = range(max(snapshot.commit - count, 0) + 1, snapshot.commit + 1)
    known = {summary["commit"]: summary for summary in snapshot.recent}
    older = log.read_entries(snapshot.path, [commit for commit in wanted if commit not in known])
    known |= {entry["commit"]: summary_of(entry) for entry in older}
    return [CommitStatus(**known[commit], retracted=commit in snapshot.retracted) for commit in wanted]
