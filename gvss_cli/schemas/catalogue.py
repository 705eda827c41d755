"""Every schema, by name."""

from gvss_cli.core.errors import UsageError, suggest
from gvss_cli.core.results import Json
from gvss_cli.schemas import models, results
from gvss_cli.schemas.records import record_schema
from gvss_cli.schemas.reflection import object_schema
from gvss_cli.store.schema import RECORD_KINDS

KINDS = (
    dict.fromkeys(RECORD_KINDS, "record")
    | dict.fromkeys(models.TABLES, "artifact")
    | dict.fromkeys(results.REQUIRED, "result")
)
_DIALECT = "https://json-schema.org/draft/2020-12/schema"


def json_schema(name: str) -> Json:
    """Takes a document's own `schema` value too, such as gvss.ope/1."""
    kind = _kind_named(name)
    heading = {"$schema": _DIALECT, "title": f"gvss {kind} {KINDS[kind]}"}
    if kind in RECORD_KINDS:
        return heading | record_schema(kind)
    if kind in models.TABLES:
        body = object_schema(models.EVERY_MODEL | models.TABLES[kind])
    else:
        body = object_schema(results.ENVELOPE | results.REQUIRED[kind], results.OPTIONAL.get(kind))
    body["properties"]["schema"] = {"const": f"gvss.{kind}/1"}
    return heading | body


def _kind_named(name: str) -> str:
    kind = name.removeprefix("gvss.").removesuffix("/1")
    for spelling in (kind, f"{kind}-model", kind.removesuffix("-record")):
        if spelling in KINDS:
            return spelling
    raise UsageError(
        "unknown_schema", f"There is no schema '{name}'. {suggest(kind, KINDS)} 'gvss schema' lists them all."
    )
