"""Matches a batch's columns to the fields of a kind of record, and guesses at those that a user meant."""

import difflib
import json
import re
import shlex
import unicodedata
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from gvss_cli.core.errors import InputError, UsageError
from gvss_cli.core.text import listed
from gvss_cli.ingest.batch import Batch
from gvss_cli.ingest.mapping import ANOTHER_RATING, Mapping, Origin
from gvss_cli.ingest.values import NULL_MARKERS, unit_named
from gvss_cli.store.schema import (
    EVENT,
    INJECTION,
    NUMBER,
    OUTCOME,
    RECORD_KINDS,
    ROUTING,
    TEXT,
    TIME,
    field_named,
    loose,
)
from gvss_cli.store.sql_text import json_pointer, literal

# Only columns with such names give metrics. Other lists of scores may be of detected objects, or of candidates.
_SCORES_COLUMN = re.compile(r"(?i)metric|score|eval|result")
_SCORE_ITEMS = '[{"name": "VARCHAR", "score": "DOUBLE", "error": "VARCHAR"}]'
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
OBJECT_FIELDS = ("task_context", "probabilities", "quality_metrics")
# A record needs one field of each list.
_REQUIRED = {
    ROUTING: [["provider"]],
    INJECTION: [["action"], ["report", "next_label"]],
    OUTCOME: [["routing_id"]],
}


class Column(NamedTuple):
    """An expression over the batch."""

    sql: str
    type: str = TEXT

    @property
    def is_whole(self) -> bool:
        """Whether it is one of the batch's own columns, and not a value inside one or a constant."""
        return self.sql[0] == "c" and self.sql[1:].isdecimal()

    @property
    def text(self) -> str:
        return self.sql if self.type == TEXT else f"{self.sql}::VARCHAR"


@dataclass
class Binding:
    kind: str
    # A field has several columns where a file spells it in several ways.
    fields: dict[str, list[Column]] = field(default_factory=lambda: defaultdict(list))
    # Columns such as `quality_metrics.clip`, by object and key.
    members: dict[str, dict[str, Column]] = field(default_factory=lambda: defaultdict(dict))
    extras: dict[str, Column] = field(default_factory=dict)
    other_ratings: list[Column] = field(default_factory=list)
    # The names in --recode that some column gives.
    recoded: set[str] = field(default_factory=set)
    # The seconds in one unit of the latency's column.
    latency_unit: float = 1.0

    def add(self, name: str, column: Column) -> None:
        name = composed(name.encode(errors="replace").decode())  # A command line need not be UTF-8.
        head, _, key = name.partition(".")
        if known := field_named(self.kind, name):
            self.fields[known].append(column)
        elif name.startswith(ANOTHER_RATING) and field_named(self.kind, "reward"):
            self.other_ratings.append(column)
        elif key and (parent := field_named(self.kind, head)) in OBJECT_FIELDS:
            self.members[str(parent)][key] = column
        else:
            while name in self.extras:
                name += "_"
            self.extras[name] = column

    def filled(self, *names: str) -> str:
        """SQL for whether a row has any of these fields."""
        columns = [column for name in names for column in self.fields.get(name, ())]
        return "(" + " OR ".join([*(f"coalesce({c.text}, '') != ''" for c in columns), "false"]) + ")"


def composed(text: str) -> str:
    """The text in the Unicode form in which names are stored: é is one character, not e and an accent."""
    return unicodedata.normalize("NFC", text)


def path_steps(path: str) -> list[str]:
    """The steps of a path such as `a.b.0` or `$.a.b[0]`, without any `~PATTERN`."""
    return re.sub("~.*[(].*", "", path).removeprefix("$.").replace("[", ".").replace("]", "").split(".")


def locate(batch: Batch, path: str) -> Column | None:
    """The column of this name, or else the value at this dotted path inside one. `PATH~PATTERN` is a part of it."""
    if places := _indexes(batch, path):
        return _column(batch, places[0])
    name, _, pattern = path.partition("~")
    if pattern and (whole := locate(batch, name)):
        return _part(whole, pattern)
    steps = path_steps(path)
    for count in range(len(steps), 0, -1):
        if places := _indexes(batch, ".".join(steps[:count])):
            outer = _column(batch, places[0])
            inside = f"try(json_extract_string({outer.text}, {json_pointer(steps[count:])}))"
            return Column(inside) if steps[count:] else outer
    return None


def _part(column: Column, pattern: str) -> Column:
    """The part of each value that the pattern captures. A value that does not match is kept whole."""
    try:
        pc.replace_substring_regex("", pattern, r"\1")
    except (pa.ArrowInvalid, UnicodeError):
        raise UsageError(
            "bad_option",
            f"'{pattern}' is not a regular expression with the part to take in brackets, such as (.*)_.",
        ) from None
    return Column(
        f"coalesce(nullif(regexp_extract({column.text}, {literal(pattern)}, 1), ''), {column.text})"
    )


def _bind(batch: Batch, mapping: Mapping, kind: str) -> Binding:
    binding = Binding(kind)
    chosen = {name: locate(batch, path) for name, path in mapping.columns.items()}
    chosen |= {name: Column(literal(value)) for name, value in mapping.constants.items()}
    overruled = {field_named(kind, name) or loose(name) for name in chosen}
    dropped = {field_named(kind, name) or loose(name) for name in mapping.dropped}

    def add(name: str, column: Column) -> None:
        for wanted, codes in mapping.recodes.items():
            if _identity(kind, wanted) == _identity(kind, name):
                binding.recoded.add(wanted)
                column = _recoded(column, codes)
        binding.add(name, column)

    for index, name in enumerate(batch.names):
        column, identity = _column(batch, index), field_named(kind, name) or loose(name)
        if column not in chosen.values() and identity not in dropped:
            name = name.strip() or "unnamed"
            add(f"original_{name}" if identity in overruled else name, _pruned(name, column, mapping))
    for name, found in chosen.items():
        if found:
            add(name, _pruned(name, found, mapping))
        if field_named(kind, name) == "latency" and name in mapping.columns:
            binding.latency_unit = unit_named(mapping.columns[name])
    if field_named(kind, "quality_metrics"):
        _read_listed_scores(binding, batch)
    return binding


def _read_listed_scores(binding: Binding, batch: Batch) -> None:
    """Read lists of named scores as metrics: from `quality_metrics`, or else from the extra fields."""
    given = binding.fields.get("quality_metrics", [])
    for place, column in enumerate(given):
        if not column.is_whole or _may_list_scores("metrics", batch.table[column.sql]):
            given[place] = Column(f"coalesce({_scores_by_name(column.text)}, {column.text})")
    whole = {name: column for name, column in binding.extras.items() if column.is_whole}
    lists = [column for name, column in whole.items() if _may_list_scores(name, batch.table[column.sql])]
    if lists and not given:
        objects = ", ".join(f"coalesce({_scores_by_name(column.text)}, '{{}}')" for column in lists)
        binding.add("quality_metrics", Column(f"json_merge_patch('{{}}', {objects})::VARCHAR"))


def _may_list_scores(name: str, values: pa.ChunkedArray) -> bool:
    is_text = values.type == pa.string()
    return bool(is_text and _SCORES_COLUMN.search(name) and pc.any(pc.starts_with(values, "[")).as_py())


def _scores_by_name(text: str) -> str:
    """SQL for a list of objects with a `name` and a `score`, such as DeepEval's `metricsData`, as one object.

    It is NULL for anything else. Scores that share a name are averaged.
    """
    items = f"json_transform({text}, '{_SCORE_ITEMS}')"
    scores = f"[CASE WHEN coalesce(item.error, '') = '' THEN item.score END FOR item IN {items} IF item.name = label]"
    means = f"""[
        {{key: label, value: CASE WHEN list_count({scores}) = len({scores}) THEN list_avg({scores}) END}}
        FOR label IN list_distinct([item.name FOR item IN {items}])
    ]"""
    is_such = f"list_bool_and([item.name IS NOT NULL FOR item IN {items}]) IS NOT false"
    found = f"try(CASE WHEN {is_such} THEN to_json(map_from_entries({means}))::VARCHAR END)"
    return f"CASE WHEN prefix({text}, '[') THEN {found} END"


def _identity(kind: str, name: str) -> str:
    return "reward" if name.startswith(ANOTHER_RATING) else field_named(kind, name) or loose(composed(name))


def _recoded(column: Column, codes: dict[str, str]) -> Column:
    """Apply all the codes at once, so that two values can swap. Markers such as NULL are blanks by now."""
    text = column.text if column.type != NUMBER else rf"regexp_replace({column.text}, '\.0$', '')"
    spelled = {"" if old in NULL_MARKERS else composed(old): new for old, new in codes.items()}
    if column.type == NUMBER:
        spelled = {re.sub(r"\.0$", "", old): new for old, new in spelled.items()}
    cases = " ".join(f"WHEN {literal(old)} THEN {literal(new)}" for old, new in spelled.items())
    return Column(f"CASE coalesce(nfc_normalize(trim({text})), '') {cases} ELSE {text} END")


def recognise(batch: Batch, mapping: Mapping) -> list[tuple[Binding, str]]:
    """Each kind that the batch may hold, with SQL for its rows. A row is of the first kind that it fits."""
    if mapping.kind:
        return [(_bind(batch, mapping, mapping.kind.value), "true")]
    routing, injection, outcome = (_bind(batch, mapping, kind) for kind in RECORD_KINDS)
    found = []
    signs = ("report", "next_label", "failure_label", "label_source")
    if "action" in injection.fields and injection.fields.keys() & signs:
        found.append((injection, f"{injection.filled('action')} AND {injection.filled(*signs)}"))
    elif injection.fields.keys() & {"action", "failure_label"} and not (
        "provider" in routing.fields or _routing_only(routing)
    ):
        found.append((injection, "true"))
    if "routing_id" in outcome.fields:
        found.append((outcome, outcome.filled("routing_id")))
    shares_provider = found and found[0][0] is injection and not _routing_only(routing)
    if not found or ("provider" in routing.fields and not shares_provider):
        found.append((routing, "true"))
    return [*found[:-1], (found[-1][0], "true")]


def _routing_only(routing: Binding) -> set[str]:
    return routing.fields.keys() & {"reward", "accepted", "propensity", "probabilities", "failure_status"}


def check_named_once(file: str, batch: Batch, paths: Iterable[str]) -> None:
    """An option must not pick one of two columns that have its name, unless they say the same."""
    for path in paths if batch.has_fixed_columns else ():
        places = _indexes(batch, path) or _indexes(batch, path_steps(path)[0])
        if any(batch.table[f"c{index}"] != batch.table[f"c{places[0]}"] for index in places[1:]):
            raise InputError(
                "bad_header",
                f"{file}: '{path}' could be any of the columns {listed(index + 1 for index in places)}, which "
                "differ. Give each a name of its own.",
            )


def _indexes(batch: Batch, name: str) -> list[int]:
    exact = [index for index, other in enumerate(batch.names) if other == name]
    return exact or [index for index, other in enumerate(batch.names) if loose(other) == loose(name)]


def _column(batch: Batch, index: int) -> Column:
    type_ = batch.table.field(f"c{index}").type
    return Column(
        f"c{index}", NUMBER if type_ == pa.float64() else TIME if pa.types.is_timestamp(type_) else TEXT
    )


def _pruned(name: str, column: Column, mapping: Mapping) -> Column:
    """An object without the keys that `--drop NAME.KEY` names."""
    for head, *steps in (path.split(".") for path in mapping.dropped):
        if steps and loose(head) == loose(name):
            patch = "".join(f"{{{json.dumps(step)}:" for step in steps) + "null" + "}" * len(steps)
            is_there = f"try(json_exists({column.text}, {json_pointer(steps)}))"
            pruned = f"json_merge_patch({column.text}, {literal(patch)})::VARCHAR"
            column = Column(f"CASE WHEN {is_there} THEN {pruned} ELSE {column.text} END")
    return column


def missing_field_error(file: str, binding: Binding, batch: Batch, mapping: Mapping) -> InputError | None:
    """The error for a required field that no column gives, or None."""
    kind = binding.kind
    name = next((names[0] for names in _REQUIRED[kind] if not binding.fields.keys() & names), None)
    if not name or (kind == ROUTING and mapping.is_loose):
        return None
    column = shlex.quote(f"{name}={likely_column(name, batch.names) or 'COLUMN'}")
    fix = f"Name one with --map {column}, or give every record a value with --set {name}=VALUE."
    if wrapper := _wrapper(batch):
        fix = f"If the records are the list under '{wrapper}', add --records {shlex.quote(wrapper)}."
    elif name == "provider" and column.endswith("COLUMN") and (request := _request_column(batch)):
        fix += (
            f" If each row is something that a user did, add --map {shlex.quote(f'routing_id={request}')}"
            f"{'' if locate(batch, EVENT) else ', and --map event=COLUMN or --set event=NAME'}."
        )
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


def _request_column(batch: Batch) -> str | None:
    return likely_column("routing_id", [name for name in batch.names if loose(name) != "id"])


def _wrapper(batch: Batch) -> str | None:
    """The key under which the first record, such as an API's reply, holds a list of objects."""
    values = {name: str(batch.table[f"c{index}"][0]) for index, name in enumerate(batch.names)}
    return next((n for n, value in values.items() if value.startswith('[{"')), None)
