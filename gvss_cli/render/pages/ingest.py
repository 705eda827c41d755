"""The page of `gvss ingest`."""

from gvss_cli.core.results import plain
from gvss_cli.core.text import counted, listed
from gvss_cli.ingest.result import IngestResult, Preview
from gvss_cli.render.figures import as_text, count, shortened
from gvss_cli.render.page import Cell, Page, Table, Tone, Toned, numeric

_VALUE_WIDTH = 40


def ingest_page(result: IngestResult) -> Page:
    blocks: list[Table | Cell] = [
        table for preview in result.preview or () for table in _preview_tables(preview)
    ]
    if len(result.files) > 1:
        rows = [
            [file.file, *map(count, (file.read, file.added, file.duplicates, file.quarantined, file.skipped))]
            for file in result.files
        ]
        blocks.append(
            Table(["file", *numeric("read", "added", "duplicates", "quarantined", "skipped")], rows)
        )
    if result.failure_words:
        words = listed(f"{word} ({rows:,})" for word, rows in result.failure_words.items())
        blocks.append(f"Counted as failures: {words}.")
    blocks += [Toned(str(fault), Tone.UNSURE) for fault in result.bad_rows]
    steps = [
        f"If these columns are those fields, add {' '.join(preview.suggested_options)}"
        for preview in result.preview or ()
        if preview.suggested_options
    ]
    if result.quarantined and result.committed:
        steps.append('gvss sql "SELECT * FROM quarantine" shows the rows that were set aside.')
    if "quarantined_before" in result.skipped_reasons:
        steps.append("To read quarantined rows again, 'gvss retract' their commit first; see 'gvss status'.")
    tone = Tone.UNSURE if result.quarantined else Tone.PLAIN
    return Page(_answer(result), tone, blocks, steps, result.files)


def _answer(result: IngestResult) -> str:
    kinds = [counted(rows, f"{kind} record") for kind, rows in result.added_by_kind.items() if rows]
    sentence = f"{'Added' if result.preview is None else 'Would add'} {', '.join(kinds) or 'no records'}"
    if result.committed:
        sentence += f" in commit {result.commit}"
    reasons = ", ".join(
        f"{rows:,} {reason.replace('_', ' ')}" for reason, rows in result.skipped_reasons.items()
    )
    others = [
        counted(result.duplicates, "duplicate") if result.duplicates else "",
        f"{result.quarantined:,} quarantined" if result.quarantined else "",
        f"{result.skipped:,} skipped ({reasons})" if result.skipped else "",
    ]
    if any(others):
        return f"{sentence}; of {counted(result.read, 'row')} read, {', '.join(filter(None, others))}."
    return f"{sentence}." if result.read else f"{sentence}: the input holds none."


def _preview_tables(preview: Preview) -> list[Table]:
    names = dict.fromkeys(name for record in preview.records for name in record)
    records = Table(
        ["field", *(f"record {number + 1}" for number in range(len(preview.records)))],
        [
            [
                Toned(f"{name} (extra)", Tone.FAINT) if name in preview.extra_fields else name,
                *(_value(record.get(name)) for record in preview.records),
            ]
            for name in names
        ],
        title=f"The first {preview.kind} records, as they would be read",
    )
    commands = Table(
        ["command", "could these records answer it?"],
        [
            [item.command, Toned("yes", Tone.GOOD) if item.ready else f"no: needs {', '.join(item.needs)}"]
            for item in preview.commands
        ],
    )
    return [records, commands] if preview.commands else [records]


def _value(value: object) -> str:
    return "" if (value := plain(value)) is None else shortened(as_text(value), _VALUE_WIDTH)
