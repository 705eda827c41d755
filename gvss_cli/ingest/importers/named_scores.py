"""Scores given as a list of objects that each have a `name` and a `score`, as DeepEval's `metricsData` is."""

import re

import pyarrow as pa
import pyarrow.compute as pc

# A list under another name may be of things that a detector found, or of a router's candidates.
_COLUMN = re.compile(r"(?i)metric|score|eval|result")
_ITEMS = '[{"name": "VARCHAR", "score": "DOUBLE", "error": "VARCHAR"}]'


def are_in(name: str, values: pa.ChunkedArray) -> bool:
    is_text = values.type == pa.string()
    return bool(is_text and _COLUMN.search(name) and pc.any(pc.starts_with(values, "[")).as_py())


def as_object(text: str) -> str:
    """SQL for such a list as an object, and NULL for anything else. Scores that share a name are averaged."""
    items = f"json_transform({text}, '{_ITEMS}')"
    scores = f"[CASE WHEN coalesce(item.error, '') = '' THEN item.score END FOR item IN {items} IF item.name = label]"
    means = f"""[
        {{key: label, value: CASE WHEN list_count({scores}) = len({scores}) THEN list_avg({scores}) END}}
        FOR label IN list_distinct([item.name FOR item IN {items}])
    ]"""
    is_such = f"list_bool_and([item.name IS NOT NULL FOR item IN {items}]) IS NOT false"
    found = f"try(CASE WHEN {is_such} THEN to_json(map_from_entries({means}))::VARCHAR END)"
    return f"CASE WHEN prefix({text}, '[') THEN {found} END"
