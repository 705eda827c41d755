"""How a file's columns become the fields of records."""

from dataclasses import dataclass, field
from enum import StrEnum

from gvss_cli.core.names import Versioned
from gvss_cli.core.sealing import digest

# `reward#2`, `reward#3` and so on are other raters' columns.
ANOTHER_RATING = "reward#"


class Origin(StrEnum):
    """A file format, or another program's log."""

    JSONL = "jsonl"
    JSON = "json"
    CSV = "csv"
    PARQUET = "parquet"
    LITELLM = "litellm"
    OTEL = "otel"
    DSJSON = "dsjson"
    OBD = "obd"
    REPLICATE = "replicate"

    @property
    def is_importer(self) -> bool:
        return self not in (Origin.JSONL, Origin.JSON, Origin.CSV, Origin.PARQUET)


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
    aliases: dict[str, Versioned] = field(default_factory=dict)
    # A saved mapping has been tried, so a JSON field that one day's log lacks is no mistake.
    is_saved: bool = False
    # Suite results compared as files: `provider` is optional, and `traffic` defaults to suite.
    is_loose: bool = False
    # Keeps one such file's outcomes from matching the other's requests.
    id_prefix: str = ""

    @property
    def importer(self) -> Origin | None:
        return self.origin if self.origin and self.origin.is_importer else None

    def fingerprint(self) -> str:
        """What makes the same bytes a different source. A new alias must not bring a whole log in again."""
        scale = self.reward_scale and [float(end) for end in self.reward_scale]
        return digest([self.importer, self.columns, self.constants, scale, sorted(self.dropped)])[:16]
