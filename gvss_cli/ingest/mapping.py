"""How a file's columns become the fields of records."""

import re
from dataclasses import dataclass, field
from enum import StrEnum
from functools import cached_property

from gvss_cli.core.names import Versioned
from gvss_cli.core.sealing import digest
from gvss_cli.store.schema import RECORD_KINDS, ROUTING, field_named, loose

# `reward#2`, `reward#3` and so on are other raters' columns.
ANOTHER_RATING = "reward#"


class Origin(StrEnum):
    """A file format, or another program's log."""

    JSONL = "jsonl"
    JSON = "json"
    CSV = "csv"
    PARQUET = "parquet"
    XLSX = "xlsx"
    LITELLM = "litellm"
    OTEL = "otel"
    DSJSON = "dsjson"
    OBD = "obd"
    REPLICATE = "replicate"
    PROMPTFOO = "promptfoo"
    INSPECT = "inspect"
    GENEVAL = "geneval"
    DPG = "dpg"


class Kind(StrEnum):
    ROUTING = "routing"
    INJECTION = "injection"
    OUTCOME = "outcome"


class DecimalMark(StrEnum):
    POINT = "point"
    COMMA = "comma"


class DateOrder(StrEnum):
    DMY = "dmy"
    MDY = "mdy"


@dataclass(frozen=True)
class Mapping:
    origin: Origin | None = None
    kind: Kind | None = None
    columns: dict[str, str] = field(default_factory=dict)
    constants: dict[str, str] = field(default_factory=dict)
    reward_scale: tuple[float, float] | None = None
    dropped: tuple[str, ...] = ()
    decimal: DecimalMark | None = None
    dates: DateOrder | None = None
    encoding: str | None = None
    sheet: str | None = None
    # The path to the rows inside a JSON document.
    records: str | None = None
    # Columns of scores, each of which stands for a provider.
    wide: tuple[str, ...] = ()
    # For each field, values as they are written and as they are to be read.
    recodes: dict[str, dict[str, str]] = field(default_factory=dict)
    aliases: dict[str, Versioned] = field(default_factory=dict)
    # A saved mapping has been tried, so a JSON field that one day's log lacks is no mistake.
    is_saved: bool = False
    # Suite results compared as files: `provider` is optional, and `traffic` defaults to suite.
    is_loose: bool = False
    # Keeps one such file's outcomes from matching the other's requests.
    id_prefix: str = ""

    @property
    def importer(self) -> Origin | None:
        formats = (Origin.JSONL, Origin.JSON, Origin.CSV, Origin.PARQUET, Origin.XLSX)
        return None if self.origin in formats else self.origin

    def gives(self, name: str) -> bool:
        """Whether --map or --set gives this field of a routing record."""
        return any(field_named(ROUTING, given) == name for given in self.columns | self.constants)

    def wants(self, column: str) -> bool:
        """Whether a column of this name is a field, or is named by an option."""
        return loose(column) in self._named or any(field_named(kind, column) for kind in RECORD_KINDS)

    @cached_property
    def _named(self) -> set[str]:
        paths = [*self.columns.values(), *self.wide]
        return {loose(name) for path in paths for name in (path, re.split(r"[.\[~]", path)[0]) if name}

    def fingerprint(self) -> str:
        """A digest of the options that make the same bytes a different source.

        Aliases are left out, so that a new alias does not bring a whole log in again.
        """
        scale = self.reward_scale and [float(end) for end in self.reward_scale]
        parts: list[object] = [self.importer, self.columns, self.constants, scale, sorted(self.dropped)]
        # Only where given, so that a store knows the sources that it took before there were such options.
        if any(more := [sorted(self.wide), self.recodes]):
            parts += more
        place = [self.sheet and self.sheet.casefold(), self.records]
        return digest(parts)[:16] + (f":{digest(place)[:8]}" if any(place) else "")


def read_other_rows(fingerprint: str, other: str) -> bool:
    """Whether two mappings name different sheets of a file, or different paths in it."""
    places = {mapping.partition(":")[2] for mapping in (fingerprint, other)}
    return len(places - {""}) == 2
