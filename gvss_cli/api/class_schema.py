"""A class as the JSON Schema of what `plain` makes of it. Other keys are allowed: a release may add some."""

from dataclasses import fields
from typing import Any, get_type_hints

from pydantic import ConfigDict, TypeAdapter
from pydantic.json_schema import GenerateJsonSchema

from gvss_cli.api.result import SOMETIMES
from gvss_cli.core.results import Json, plain

_AS_TEXT = {"Versioned": {"type": "string"}, "IsoTime": {"type": "string", "format": "date-time"}}


class _AsPlain(GenerateJsonSchema):
    def dataclass_schema(self, schema: Any) -> Json:
        shown = {item.name: item for item in fields(schema["cls"]) if item.repr}
        types = {item["name"]: item["schema"] for item in schema["schema"]["fields"]}
        # Pydantic leaves out the fields that a class works out for itself.
        hints = get_type_hints(schema["cls"])
        types |= {name: TypeAdapter(hints[name]).core_schema for name, item in shown.items() if not item.init}
        return {
            "type": "object",
            "properties": {name: self.generate_inner(types[name]) for name in shown},
            "required": [name for name, item in shown.items() if item.metadata != SOMETIMES],
        }

    def default_schema(self, schema: Any) -> Json:
        return self.generate_inner(schema["schema"])

    def enum_schema(self, schema: Any) -> Json:
        return {"enum": list(dict.fromkeys(plain(schema["members"])))}

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False

    def handle_invalid_for_json_schema(self, schema: Any, error_info: str) -> Json:
        """Allows any value. Types with no schema occur only in fields that the JSON leaves out."""
        return {}

    def sort(self, value: Json, parent_key: str | None = None) -> Json:
        return value


def class_schema(cls: Any) -> Json:
    # A dataclass takes no configuration from outside, but a list of them does.
    adapter = TypeAdapter(list[cls], config=ConfigDict(arbitrary_types_allowed=True))
    schema = adapter.json_schema(schema_generator=_AsPlain)
    found: Json = _inlined(schema["items"], schema["$defs"] | _AS_TEXT)
    return found


def _inlined(part: Any, definitions: Json) -> Any:
    """Replaces each reference by its definition, so that a key has the same path in the schema as in the document."""
    if isinstance(part, list):
        return [_inlined(item, definitions) for item in part]
    if not isinstance(part, dict):
        return part
    if "$ref" in part:
        named = definitions[part["$ref"].rpartition("/")[2]]
        part = {key: item for key, item in named.items() if key not in ("title", "description")}
    return {key: _inlined(item, definitions) for key, item in part.items()}
