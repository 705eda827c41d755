"""Records in their plain form. `ingest` reads other spellings too."""

from gvss_cli.core.results import Json
from gvss_cli.store import schema
from gvss_cli.store.schema import INJECTION, OUTCOME, ROUTING

_TYPES = {
    schema.TEXT: ["string"],
    schema.NUMBER: ["number"],
    schema.INTEGER: ["integer"],
    schema.BOOLEAN: ["boolean"],
    schema.TIME: ["string", "number"],
    schema.SCORES: ["object"],
}
_SHARE = {"minimum": 0, "maximum": 1}
_CHANCE = {"exclusiveMinimum": 0, "maximum": 1}
_DETAILS: dict[str, Json] = {
    "time": {"description": "ISO 8601 or Unix time, UTC unless it has an offset."},
    "reward": _SHARE,
    "propensity": _CHANCE,
    "rating_probability": _CHANCE,
    "task_context": {"type": ["object", "null"]},
    "adapters": {"type": ["string", "array", "object", "null"]},
    "probabilities": {"type": ["object", "null"], "additionalProperties": {"type": "number", **_SHARE}},
    "quality_metrics": {"additionalProperties": {"type": ["number", "null"]}},
    **{name: {"enum": [*choices, None]} for name, choices in schema.CHOICES.items()},
    **{name: {"minimum": least} for name, least in schema.LEAST.items()},
}


def record_schema(kind: str) -> Json:
    properties = {
        name: {"type": [*_TYPES[stored], "null"]} | _DETAILS.get(name, {})
        for name, stored in schema.FIELDS[kind].items()
    }
    properties |= {alias: properties[name] for alias, name in schema.ALIASES[kind].items()}
    return {"type": "object", "properties": properties, "allOf": _REQUIREMENTS[kind]}


def _given(*names: str) -> Json:
    """At least one of the fields has a value."""
    return {"anyOf": [{"required": [name], "properties": {name: {"type": "string"}}} for name in names]}


_REQUIREMENTS: dict[str, list[Json]] = {
    ROUTING: [_given("provider", "provider_selected")],
    OUTCOME: [_given("routing_id")],
    INJECTION: [
        _given("action"),
        _given("report", "next_label"),
        {"if": _given("failure_label", "next_label"), "then": _given("label_source")},
    ],
}
