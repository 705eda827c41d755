"""The prompts of a run: a text file with one on each line, or any table with a `prompt` column."""

import hashlib
import json
import os
import re
from collections.abc import Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

import webencodings

from gvss_cli.core.errors import InputError
from gvss_cli.core.results import Notes
from gvss_cli.core.text import counted, listed
from gvss_cli.ingest.frames import Source
from gvss_cli.ingest.loose_files import loose_records
from gvss_cli.ingest.mapping import Kind, Mapping
from gvss_cli.store.fields import keys_of, known_field_sql
from gvss_cli.store.prompts import prompt_sql
from gvss_cli.store.runs import RUN_FIELD
from gvss_cli.store.schema import EXTRA, FIELDS, ROUTING, loose
from gvss_cli.store.views import stored_view

_DESCRIBE_A_PROMPT = ("id", "prompt_id", "task_cell", "task_context", "encoder_version")
# A run writes these itself.
_WRITTEN = {loose(name) for name in ("prompt", "seed", "image", "routing_id", RUN_FIELD)}
_RESULTS = [name for name in FIELDS[ROUTING] if name not in _DESCRIBE_A_PROMPT]
_HEADER = re.compile(r'(.*[\t,;])?"?prompt"?([\t,;].*)?', re.IGNORECASE)


@dataclass(frozen=True, slots=True)
class Prompt:
    id: str
    text: str
    # The row's other values, which go into the records.
    fields: dict[str, str] = field(default_factory=dict)
    question: str | None = None
    seed: int | None = None


def read_prompts(source: Source | Sequence[str], mapping: Mapping, notes: Notes) -> list[Prompt]:
    """A prompt with no `prompt_id` or `id` is known by a digest of its text, so that it can move in its file."""
    label = str(source) if isinstance(source, str | os.PathLike) else "The table of prompts"
    mapping = replace(mapping, kind=Kind.ROUTING, dropped=(*mapping.dropped, *_RESULTS))
    try:
        records = loose_records({"prompts": _as_table(source, mapping)}, mapping, Notes())
    except InputError as error:
        message = error.message.replace("the files cannot be compared", "nothing was run").replace("'1:", "'")
        raise InputError(error.code, message, **error.details) from None
    with closing(records):
        snapshot = records.snapshot
        if not (text := prompt_sql(snapshot)):
            columns = listed(keys_of(snapshot, ROUTING, EXTRA), most=12)
            advice = f"Name its column with --map prompt=COLUMN: {columns}. " if columns else ""
            raise InputError(
                "no_prompts",
                f"{label} has no prompts. {advice}A plain list, with one on each line, must be a .txt file.",
            )
        question, seed = (known_field_sql(snapshot, ROUTING, name) or "NULL" for name in ("question", "seed"))
        rows = records.rows(f"""
            SELECT coalesce(prompt_id, substr(id, 3)), {text}, {question}, {seed}, task_cell, encoder_version,
                   task_context, {EXTRA}, _line
            FROM {stored_view(ROUTING)} ORDER BY _seq
        """)
    prompts: dict[tuple[str | None, str], Prompt] = {}
    for name, words, asked, first_seed, cell, encoder, context, extras, line in rows:
        if not words:
            raise InputError(
                "no_prompts", f"{label} has no prompt on line {line}. Fill it in, or remove the row."
            )
        if first_seed and not re.fullmatch(r"\d{1,18}(\.0+)?", first_seed):
            raise InputError(
                "bad_seed", f"{label}, line {line}: the seed '{first_seed}' is not a whole number."
            )
        fields = {key: value for key, value in (extras or {}).items() if loose(key) not in _WRITTEN}
        fields |= {"task_cell": cell, "encoder_version": encoder, "task_context": context}
        prompt = Prompt(
            name or f"p{hashlib.sha256(words.encode()).hexdigest()[:11]}",
            words,
            {key: value for key, value in fields.items() if value is not None},
            asked,
            int(first_seed.partition(".")[0]) if first_seed else None,
        )
        if prompts.setdefault((cell, prompt.id), prompt).text != words:
            raise InputError(
                "repeated_id", f"{label}, line {line}: '{name}' is already the id of another prompt."
            )
    if repeated := len(rows) - len(prompts):
        notes.warn(
            "rows_merged",
            f"The prompts of {counted(repeated, 'row')} came earlier in the file, so those rows are not used. "
            "To run them too, give each row its own prompt_id. For more pictures of each prompt, use --repeats.",
        )
    return list(prompts.values())


def _as_table(source: Source | Sequence[str], mapping: Mapping) -> Source:
    if isinstance(source, str | os.PathLike) and Path(source).suffix.lower() == ".json":
        with suppress(ValueError, OSError):
            texts = json.loads(Path(source).read_bytes())
            source = (
                texts if isinstance(texts, list) and all(isinstance(text, str) for text in texts) else source
            )
    if isinstance(source, list | tuple) and all(isinstance(item, str) for item in source):
        lines = list(source)
    elif isinstance(source, str | os.PathLike) and Path(source).suffix.lower() == ".txt":
        try:
            text = webencodings.decode(Path(source).read_bytes(), mapping.encoding or "utf-8", "strict")[0]
        except UnicodeDecodeError:
            raise InputError(
                "bad_encoding", f"{source} is not UTF-8. Name its encoding, as in --encoding windows-1252."
            ) from None
        lines = re.split(r"\r\n?|\n", text)
        # A spreadsheet saves a table as .txt too.
        if _HEADER.fullmatch(lines[0].strip()) or mapping.columns:
            return source
    else:
        return source
    if not (rows := [{"prompt": line} for line in lines if line.strip()]):
        raise InputError("no_prompts", "There are no prompts. Write one on each line.")
    return rows
