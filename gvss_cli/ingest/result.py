"""What an ingest did with each row."""

from collections import Counter, defaultdict
from dataclasses import dataclass

from gvss_cli.ingest.addition import Addition
from gvss_cli.ingest.inputs import Input
from gvss_cli.ingest.preview import Preview
from gvss_cli.ingest.tally import Fault, first_faults
from gvss_cli.store import log
from gvss_cli.store.schema import RECORD_KINDS

_FATES = ("added", "duplicates", "quarantined", "skipped")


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


def result_of(addition: Addition, committed: bool, preview: list[Preview] | None) -> IngestResult:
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
        preview=preview,
    )
