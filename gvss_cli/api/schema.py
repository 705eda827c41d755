"""The JSON Schemas of records, artifacts and results."""

import json
import re
from dataclasses import dataclass, field
from importlib import import_module
from pkgutil import iter_modules
from typing import Annotated

from gvss_cli import api
from gvss_cli.api.operation import Option, operation
from gvss_cli.api.result import Result
from gvss_cli.api.workspace import Workspace
from gvss_cli.core.artifacts import CapabilityArtifact, DiagnosticArtifact, PolicyArtifact, Provenance
from gvss_cli.core.errors import Exit, UsageError, suggest
from gvss_cli.core.results import Json
from gvss_cli.render.page import Page, Table
from gvss_cli.store import schema as stored
from gvss_cli.store.schema import INJECTION, OUTCOME, RECORD_KINDS, ROUTING

_TYPES = {
    stored.TEXT: ["string"],
    stored.NUMBER: ["number"],
    stored.INTEGER: ["integer"],
    stored.BOOLEAN: ["boolean"],
    stored.TIME: ["string", "number"],
    stored.SCORES: ["object"],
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
    **{name: {"enum": [*choices, None]} for name, choices in stored.CHOICES.items()},
    **{name: {"minimum": least} for name, least in stored.LEAST.items()},
}
_DIALECT = "https://json-schema.org/draft/2020-12/schema"
_ARTIFACTS = {
    "capability-model": CapabilityArtifact,
    "diagnostic-model": DiagnosticArtifact,
    "policy-model": PolicyArtifact,
}


@dataclass(frozen=True)
class Described:
    kind: str
    describes: str


class SchemasResult(Result):
    KIND = "schemas"
    schemas: list[Described]


class SchemaResult(Result):
    KIND = "schema"
    title: str
    definition: Json = field(repr=False)

    def to_dict(self) -> Json:
        """Validators ignore unknown keywords, so this document is still the schema."""
        return super().to_dict() | self.definition


@dataclass(frozen=True)
class DemoStep:
    story: str
    command: str
    exit_code: Exit = Exit.OK
    output: str = ""


class DemoResult(Result):
    """`gvss demo` is a tour of the command line, so it has a schema and no function here."""

    KIND = "demo"
    steps: list[DemoStep]


@operation
def schema(
    _store: Workspace,
    kind: Annotated[
        str | None, Option("A record, artifact or result; leave it out to list them.", "KIND")
    ] = None,
) -> SchemaResult | SchemasResult:
    """Print the JSON Schema of a record, a model artifact or a command's result."""
    if kind is not None:
        found = json_schema(kind)
        text = json.dumps(found, indent=2) + "\n"
        return SchemaResult.of(Page(found["title"]), verbatim=text, title=found["title"], definition=found)
    listing = [Described(*item) for item in kinds().items()]
    table = Table(["Kind", "Describes"], list(kinds().items()), most_rows=None)
    return SchemasResult.of(
        Page("Print one with 'gvss schema KIND'.", blocks=[table], records=listing), schemas=listing
    )


def kinds() -> dict[str, str]:
    records, artifacts = dict.fromkeys(RECORD_KINDS, "record"), dict.fromkeys(_ARTIFACTS, "artifact")
    return records | artifacts | dict.fromkeys(sorted(result_classes()), "result")


def result_classes() -> dict[str, type[Result]]:
    modules = [import_module(f"{api.__name__}.{module.name}") for module in iter_modules(api.__path__)]
    return {
        item.KIND: item
        for module in modules
        for item in vars(module).values()
        if isinstance(item, type) and issubclass(item, Result) and "KIND" in vars(item)
    }


def json_schema(name: str) -> Json:
    """The schema with this name, which may be a document's own `schema` value, such as gvss.ope/1."""
    known, bare = kinds(), re.sub(r"^gvss\.|/\d+$", "", name)
    kind = next((k for k in (bare, f"{bare}-model", bare.removesuffix("-record")) if k in known), None)
    if kind is None:
        raise UsageError(
            "unknown_schema",
            f"There is no schema '{name}'. {suggest(bare, known)} 'gvss schema' lists them all.",
        )
    heading = {"$schema": _DIALECT, "title": f"gvss {kind} {known[kind]}"}
    if kind in RECORD_KINDS:
        return heading | record_schema(kind)
    # pydantic is slow to load, and nothing else needs it.
    from gvss_cli.api.class_schema import class_schema

    body = class_schema(_ARTIFACTS.get(kind) or result_classes()[kind])
    body["required"] = list(dict.fromkeys(["schema", *body["required"]]))
    if kind == "model":
        # The artifact's keys are repeated at the top.
        shared, kinds_of_model = class_schema(Provenance), body["properties"]["model"]["anyOf"]
        others: Json = {key: {} for schema in kinds_of_model for key in schema["properties"]}
        others |= {"kind": {"type": "string"}, "version_key": {"type": "object"}}
        body["properties"] = others | shared["properties"] | body["properties"]
        body["required"] = list(
            dict.fromkeys([*body["required"], "kind", "version_key", *shared["required"]])
        )
    version = 1 if kind in _ARTIFACTS else result_classes()[kind].SCHEMA_VERSION
    body["properties"]["schema"] = {"const": f"gvss.{kind}/{version}"}
    return heading | body


def record_schema(kind: str) -> Json:
    """The schema of a record in its plain form. `ingest` reads other spellings too."""
    properties = {
        name: {"type": [*_TYPES[type_name], "null"]} | _DETAILS.get(name, {})
        for name, type_name in stored.FIELDS[kind].items()
    }
    if kind == OUTCOME:
        properties[stored.EVENT] = {"type": ["string", "null"]}
    properties |= {alias: properties[name] for alias, name in stored.ALIASES[kind].items()}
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
