"""What an ingest did with each row, and what --dry-run shows of the records."""

import shlex
from collections import Counter, defaultdict
from dataclasses import dataclass

from gvss_cli.core.results import Json
from gvss_cli.ingest.addition import Addition
from gvss_cli.ingest.binding import likely_column
from gvss_cli.ingest.drafts import Draft
from gvss_cli.ingest.inputs import Input
from gvss_cli.ingest.tally import Fault, first_faults
from gvss_cli.store import log
from gvss_cli.store.contents import Contents, survey
from gvss_cli.store.database import Database
from gvss_cli.store.schema import EXTRA, FIELDS, INJECTION, OUTCOME, RECORD_KINDS, ROUTING

_FIRST_RECORDS = 3
_SCORES = ("reward", "accepted", "quality_metrics")

# Each command's needs. A tuple is met by any one of its fields.
_NEEDS: dict[str, dict[str, list[tuple[str, ...]]]] = {
    ROUTING: {
        "coverage": [],
        "audit": [],
        "capability": [_SCORES],
        "drift-test": [_SCORES],
        "ope": [_SCORES, ("propensity",)],
        "fallback": [_SCORES, ("lineage_id",), ("attempt",)],
        "attribute": [_SCORES, ("lineage_id",), ("stage",)],
    },
    INJECTION: {"coverage": [], "fit diagnostic": [("failure_label", "next_label")]},
    OUTCOME: {},
}
_FATES = ("added", "duplicates", "quarantined", "skipped")


@dataclass(frozen=True)
class Readiness:
    command: str
    ready: bool
    needs: list[str]


@dataclass(frozen=True)
class Preview:
    kind: str
    records: list[Json]
    extra_fields: list[str]
    commands: list[Readiness]
    suggested_options: list[str]


@dataclass(frozen=True)
class FileResult:
    file: str
    read: int
    added: int
    duplicates: int
    quarantined: int
    skipped: int


@dataclass(frozen=True)
class IngestResult:
    """`read` is always `added` + `duplicates` + `quarantined` + `skipped`."""

    commit: int | None
    committed: bool
    read: int
    added: int
    duplicates: int
    quarantined: int
    skipped: int
    skipped_reasons: dict[str, int]
    added_by_kind: dict[str, int]
    # The commonest values of failure_status that were counted as failures.
    failure_words: dict[str, int]
    files: list[FileResult]
    bad_rows: list[Fault]
    preview: list[Preview] | None


def result_of(addition: Addition, committed: bool, shown: dict[str, Draft] | None) -> IngestResult:
    """A dry run has `shown`: the staged rows, of which it gives a preview."""
    by_file: dict[Input, Counter[str]] = defaultdict(Counter)
    reasons = Counter[str]()
    for number, tally in enumerate(addition.tallies):
        skipped, repeated, counts = tally.skipped.copy(), addition.duplicates[number], by_file[tally.file]
        if tally.earlier and not tally.is_open_line:
            skipped += Counter(
                quarantined_before=tally.earlier.quarantined, skipped_before=tally.earlier.skipped
            )
            counts.update(duplicates=tally.earlier.records)
        counts.update(
            added=tally.good - repeated, duplicates=repeated, quarantined=tally.bad, skipped=skipped.total()
        )
        reasons += skipped
    total = sum(by_file.values(), Counter[str]())
    return IngestResult(
        commit=addition.snapshot.commit if log.exists(addition.snapshot.path) else None,
        committed=committed,
        read=total.total(),
        added=total["added"],
        duplicates=total["duplicates"],
        quarantined=total["quarantined"],
        skipped=total["skipped"],
        skipped_reasons=dict(sorted(reasons.items())),
        added_by_kind={kind: sum(d.rows for d in addition.drafts if d.kind == kind) for kind in RECORD_KINDS},
        failure_words=addition.failure_words,
        files=[
            FileResult(file.name, c.total(), *(c[fate] for fate in _FATES)) for file, c in by_file.items()
        ],
        bad_rows=first_faults(addition.tallies),
        preview=None if shown is None else [_preview(shown[k]) for k in RECORD_KINDS if shown[k].rows],
    )


def _preview(draft: Draft) -> Preview:
    """The first records as they would be read, and the commands that they could answer."""
    database = Database()
    contents = survey(database, draft.kind, draft.sql)
    names, extras = [name for name in FIELDS[draft.kind] if name in contents.columns], contents.keys_of(EXTRA)
    rows = database.rows(f"SELECT {', '.join([*names, EXTRA])} FROM {draft.sql} LIMIT {_FIRST_RECORDS}")
    guesses = {name: likely_column(name, extras, 0.85) for name in FIELDS[draft.kind] if name not in names}
    return Preview(
        kind=draft.kind,
        records=[dict(zip(names, row, strict=False)) | (row[-1] or {}) for row in rows],
        extra_fields=extras,
        commands=[_readiness(command, needs, contents) for command, needs in _NEEDS[draft.kind].items()],
        suggested_options=[
            f"--map {shlex.quote(f'{name}={column}')}" for name, column in guesses.items() if column
        ],
    )


def _readiness(command: str, needs: list[tuple[str, ...]], contents: Contents) -> Readiness:
    lacking = [fields[0] for fields in needs if contents.columns.isdisjoint(fields)]
    if command == "drift-test" and len(contents.providers) < 2:
        lacking.append("a second provider or version")
    return Readiness(command, not lacking, lacking)
