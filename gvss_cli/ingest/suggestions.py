"""Guesses at the column or the importer that a user meant."""

import difflib
import shlex

from gvss_cli.core.errors import InputError
from gvss_cli.core.text import listed
from gvss_cli.ingest.batch import Batch
from gvss_cli.ingest.mapping import Origin
from gvss_cli.store.schema import loose

# What other logs call a field. These are only ever suggested.
_USUAL_NAMES = {
    "provider": (
        "model",
        "modelname",
        "modelid",
        "engine",
        "vendor",
        "backend",
        "generator",
        "action",
        "arm",
    ),
    "provider_version": ("version", "modelversion"),
    "time": ("timestamp", "ts", "date", "datetime", "createdat"),
    "reward": ("score", "rating", "meanrating"),
    "latency": ("latencyms", "durationms", "duration", "elapsed"),
    "task_cell": ("cell", "category", "task"),
    "prompt_id": ("item", "prompt"),
    "routing_id": ("requestid", "id"),
}
_SIGNS = {
    Origin.LITELLM: {"call_type", "startTime"},
    Origin.OTEL: {"resourceSpans"},
    Origin.DSJSON: {"EventId", "a", "p"},
    Origin.OBD: {"item_id", "click", "propensity_score"},
    Origin.REPLICATE: {"model", "status", "input", "created_at"},
}


def missing_field_error(file: str, name: str, kind: str, batch: Batch) -> InputError:
    column = shlex.quote(f"{name}={likely_column(name, batch.names) or 'COLUMN'}")
    fix = f"Name one with --map {column}, or give every record a value with --set {name}=VALUE."
    if wrapper := _wrapper(batch):
        fix = f"If the records are the list under '{wrapper}', add --records {shlex.quote(wrapper)}."
    elif name == "provider" and batch.is_sheet and column.endswith("COLUMN"):
        fix += " If each provider has a column of scores, name each with --wide COLUMN."
    fix += " For another program's log, see --from."
    if origin := next((origin for origin, signs in _SIGNS.items() if signs <= set(batch.names)), None):
        fix = f"It looks like another program's log: try --from {origin}."
    return InputError(
        "missing_field",
        f"{file}: no column gives '{name}', which {kind} records need. Columns found: {listed(batch.names, 30)}. {fix}",
        file=file,
        field=name,
    )


def likely_column(name: str, columns: list[str], cutoff: float = 0.75) -> str | None:
    by_loose_name = {loose(column): column for column in columns}
    guesses = [usual for usual in _USUAL_NAMES.get(name, ()) if usual in by_loose_name]
    guesses += difflib.get_close_matches(loose(name), by_loose_name, 1, cutoff)
    return by_loose_name[guesses[0]] if guesses else None


def _wrapper(batch: Batch) -> str | None:
    """The key under which the first record, such as an API's reply, holds a list of objects."""
    values = {name: str(batch.table[f"c{index}"][0]) for index, name in enumerate(batch.names)}
    return next((n for n, value in values.items() if value.startswith('[{"')), None)
