"""Files read as records with no store, for comparing or ranking models."""

import os
import re
import shutil
import weakref
from collections.abc import Collection, Iterable, Sequence
from contextlib import closing
from dataclasses import replace
from pathlib import Path

from gvss_cli.core.errors import InputError, UsageError, suggest
from gvss_cli.core.files import scratch_folder
from gvss_cli.core.results import Notes
from gvss_cli.ingest import values
from gvss_cli.ingest.addition import Addition
from gvss_cli.ingest.advice import warn_of_assumptions
from gvss_cli.ingest.batch import Batch, query
from gvss_cli.ingest.binding import likely_column, locate
from gvss_cli.ingest.frames import Source
from gvss_cli.ingest.inputs import Input, find_inputs
from gvss_cli.ingest.mapping import DecimalMark, Kind, Mapping, Origin
from gvss_cli.ingest.readers import formats
from gvss_cli.ingest.readers.stream import Stream
from gvss_cli.ingest.staging import Reading, Staging
from gvss_cli.ingest.tally import bad_rows_error
from gvss_cli.ingest.wide import score_column
from gvss_cli.store import data_files, log
from gvss_cli.store.database import Database
from gvss_cli.store.records import Records
from gvss_cli.store.schema import ROUTING, field_named, loose
from gvss_cli.store.snapshot import Snapshot

_SCORE_FIELDS = {"reward", "accepted", "quality_metrics"}
# Only live traffic has these, so its prompts are not paired by their text.
_LIVE_FIELDS = {"time", "propensity", "probabilities"}
# Columns of numbers that count rows or repeats, and are no model's scores.
_COUNTERS = re.compile(r"|#|index|row|seed|unnamed:?\d*")


def records_from_files(
    baseline: Source, candidate: Source, mapping: Mapping, notes: Notes
) -> tuple[Records, tuple[str, str]]:
    """Their records, with `_commit` 1 for the baseline's and 2 for the candidate's; and a name for each."""
    records = loose_records({"baseline": baseline, "candidate": candidate}, mapping, notes)
    return records, (_name_of(baseline, "baseline"), _name_of(candidate, "candidate"))


def records_from_file(
    source: Source, names: tuple[str, str], mapping: Mapping, notes: Notes
) -> tuple[Records, str, bool]:
    """One file's records, its name, and whether `names` are its columns, which were then read as providers."""
    (snapshot, folder), host = _empty_store(), Database(threads=1)
    files = find_inputs([source], folder, notes)
    wide = replace(mapping, wide=tuple(dict.fromkeys(names)))
    is_imported = formats.with_importer(replace(mapping, is_loose=True), files).importer
    is_wide = not is_imported and _has_columns(files[0], wide, host)
    if is_wide and (
        mapping.gives("reward") or mapping.gives("provider") or mapping.gives("provider_version")
    ):
        raise UsageError(
            "bad_option",
            f"{names[0]} and {names[1]} are columns of scores, so --map and --set cannot give the reward, the "
            "provider or its version. Leave that out.",
        )
    records = _records(snapshot, folder, [(files, wide if is_wide else mapping)], notes, host)
    return records, _name_of(source, "table"), is_wide


def loose_records(sources: dict[str, Source], mapping: Mapping, notes: Notes) -> Records:
    """A commit for each source, whose key names it in messages if it is not a file.

    Ids are unique within one of them only. `provider` may be NULL, and `traffic` goes by the columns.
    """
    snapshot, folder = _empty_store()
    sides = ((find_inputs([source], folder, notes, label), mapping) for label, source in sources.items())
    return _records(snapshot, folder, sides, notes, Database(threads=1))


def records_of_models(
    sources: Sequence[Source], names: Sequence[str], fields: Collection[str], mapping: Mapping, notes: Notes
) -> tuple[Records, list[str]]:
    """The records of any number of models, and the columns that were read as models' scores.

    Each file may name the model in each row, have a column of scores for each model, or hold the scores of the
    one model that it is named after. `names` are the models asked for, if any. `fields` are columns that options
    name, which are therefore no model's scores.
    """
    (snapshot, folder), host = _empty_store(), Database(threads=1)
    files = find_inputs(sources, folder, notes)
    stems = [Path(file.name).stem for file in files]
    sides = []
    for index, (file, stem) in enumerate(zip(files, stems, strict=True)):
        label = stem if stems.count(stem) == 1 else file.name if file.home else f"{stem} {index + 1}"
        sides.append(([file], _layout(file, label, names, fields, mapping, host)))
    # A file of outcomes belongs to the requests in the other files.
    if any(layout.kind is Kind.OUTCOME for _, layout in sides):
        sides = [(own, replace(layout, id_prefix="1:")) for own, layout in sides]
    columns = list(dict.fromkeys(column for _, layout in sides for column in layout.wide))
    return _records(snapshot, folder, sides, notes, host), columns


def _layout(
    file: Input, label: str, names: Sequence[str], fields: Collection[str], mapping: Mapping, host: Database
) -> Mapping:
    """The mapping, with what the file's header shows of where its models and its prompts are."""
    named = replace(mapping, constants={"provider": label} | mapping.constants)
    if importer := formats.with_importer(replace(mapping, is_loose=True), [file]).importer:
        return (
            named if importer in (Origin.GENEVAL, Origin.DPG) and not mapping.gives("provider") else mapping
        )
    batch = _first_batch(file, mapping, host)
    if batch is None:
        return mapping
    if locate(batch, "routing_id") and not locate(batch, "provider"):
        return replace(mapping, kind=Kind.OUTCOME)
    given = {field_named(ROUTING, name.partition(".")[0]) for name in (*batch.names, *mapping.columns)}
    given |= {field_named(ROUTING, name) for name in mapping.constants}
    columns = dict(mapping.columns)
    if locate(batch, columns.get("prompt", "prompt")) and not given & {"prompt_id", *_LIVE_FIELDS}:
        text = columns.get("prompt", "prompt")
        columns |= {"prompt_id": text, "prompt": text}
    if "provider" in given or mapping.wide:
        return replace(mapping, columns=columns)
    if column := likely_column("provider", batch.names, cutoff=1):
        return replace(mapping, columns=columns | {"provider": column})
    if not given & _SCORE_FIELDS and not likely_column("reward", batch.names, cutoff=1):
        taken = [*fields, *columns.values(), *mapping.dropped]
        is_named = names and all(score_column(batch, name) for name in names)
        wide = list(dict.fromkeys(names)) if is_named else _number_columns(batch, taken, host)
        if wide:
            return replace(mapping, columns=columns, wide=tuple(wide))
    return replace(named, columns=columns)


def _number_columns(batch: Batch, taken: Collection[str], database: Database) -> list[str]:
    """The columns in which most values are numbers or booleans. A stray word is then refused, with its line."""
    others, marks = set(map(loose, taken)), [values.Locale(mark) for mark in DecimalMark]
    tests = {}
    for index, name in enumerate(batch.names):
        if not (field_named(ROUTING, name) or loose(name) in others or _COUNTERS.fullmatch(loose(name))):
            text = f"nullif(trim(c{index}::VARCHAR), '')"
            readings = [*(values.number(text, mark) for mark in marks), f"({values.boolean(text)})::DOUBLE"]
            tests[name] = f"2 * count(coalesce({', '.join(readings)})) > count({text})"
    if not tests:
        return []
    found = query(database, batch.table.slice(0, 200), f"SELECT [{', '.join(tests.values())}] FROM batch")
    return [name for name, is_score in zip(tests, found[0][0].as_py(), strict=True) if is_score]


def _name_of(source: Source, label: str) -> str:
    return str(source) if isinstance(source, str | os.PathLike) else label


def _empty_store() -> tuple[Snapshot, Path]:
    snapshot = Snapshot(folder := scratch_folder())
    weakref.finalize(snapshot, shutil.rmtree, folder, ignore_errors=True)
    log.create(snapshot.path)
    return snapshot, folder


def _first_batch(file: Input, mapping: Mapping, database: Database) -> Batch | None:
    with closing(Stream(file, mapping.encoding)) as stream:
        piece = next(filter(None, formats.read(stream, mapping, may_grow=False, notes=Notes())), None)
        return piece(database) if piece else None


def _has_columns(file: Input, mapping: Mapping, database: Database) -> bool:
    """Whether the file's first rows have the columns in `mapping.wide`. Having only some is a mistake."""
    if (batch := _first_batch(file, mapping, database)) is None:
        return False
    missing = [name for name in mapping.wide if not score_column(batch, name)]
    if 0 < len(missing) < len(mapping.wide):
        raise InputError(
            "unknown_column", f"{file.name} has no column '{missing[0]}'. {suggest(missing[0], batch.names)}"
        )
    return not missing


def _records(
    store: Snapshot, folder: Path, sides: Iterable[tuple[list[Input], Mapping]], notes: Notes, db: Database
) -> Records:
    """Reads each side's files, with its own mapping, as one commit."""
    for files, mapping in sides:
        reading = Reading(
            replace(mapping, is_loose=True, id_prefix=mapping.id_prefix or f"{store.commit + 1}:")
        )
        staging = Staging(reading, folder, notes, db)
        staging.stage(files, known=None)
        # Against an empty store at the same point, so that ids are not matched across paths.
        addition = Addition(staging, Snapshot(store.path, store.commit, next_seq=dict(store.next_seq)))
        with closing(addition.database):
            if any(tally.bad for tally in addition.tallies):
                raise bad_rows_error(addition.tallies, "the files cannot be compared")
            warn_of_assumptions(addition, staging, notes)
        notes.exclude("duplicate", addition.duplicates.total())
        for tally in addition.tallies:
            for reason, count in tally.skipped.items():
                notes.exclude(reason, count)
        store.try_commit(addition.change([data_files.admit(store.path, d.path) for d in addition.drafts]))
    records = Records(store, db)
    records.commit = None
    return records
