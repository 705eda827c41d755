"""gvss.toml: one dataclass per table."""

import tomllib
from dataclasses import dataclass, field, replace
from decimal import Decimal
from pathlib import Path
from typing import Any

from gvss_cli.core.cell_rules import CellRules
from gvss_cli.core.cell_settings import read_cells
from gvss_cli.core.errors import UsageError, suggest
from gvss_cli.core.event_settings import EventSettings
from gvss_cli.core.gate_settings import GateSettings, LatencyLimit, Limits
from gvss_cli.core.locations import is_url
from gvss_cli.core.question import Method, Missing
from gvss_cli.core.times import parse_age
from gvss_cli.core.typed_tables import TableError, read_table, require

DEFAULT_FILE = Path("gvss.toml")
LARGEST_ALPHA = 0.5
SMALLEST_ALPHA = 1e-9


@dataclass(frozen=True)
class RoutingSettings:
    floor: float | None = None

    def __post_init__(self) -> None:
        require(self.floor is None or 0 < self.floor <= 1, "'routing.floor' must be in (0, 1].")


@dataclass(frozen=True)
class Utility:
    version: str | None = None
    weights: dict[str, float] = field(default_factory=lambda: {"reward": 1.0})
    ranges: dict[str, tuple[float, float]] = field(default_factory=dict)
    max_cost: float | None = None
    max_latency: LatencyLimit | None = None

    def __post_init__(self) -> None:
        require(any(self.weights.values()), "'utility.weights' needs a weight that is not 0.")
        require(self.max_cost is None or self.max_cost >= 0, "'utility.max_cost' must be at least 0.")
        for name, (low, high) in self.ranges.items():
            require(low < high, f"'utility.ranges.{name}' must be [low, high], with low below high.")
        for name in ("cost", "latency"):
            require(
                not self.weights.get(name) or name in self.ranges,
                f"'utility.ranges.{name}' is required. Add ranges = {{ {name} = [0, HIGH] }}.",
            )


@dataclass(frozen=True)
class ModelSettings:
    """A `[models.NAME]` table: how to call a model or a judge, and what one call costs in dollars."""

    call: str | None = None
    price: float | None = None
    api_base: str | None = None
    parameters: dict[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        require(self.price is None or self.price >= 0, "A 'price' under [models] must be at least 0.")


@dataclass(frozen=True)
class SourceSettings:
    """A `[sources.NAME]` table."""

    from_: str | None = None
    kind: str | None = None
    map: dict[str, str] = field(default_factory=dict)
    set: dict[str, str] = field(default_factory=dict)
    reward_scale: tuple[float, float] | None = None
    drop: list[str] = field(default_factory=list)
    decimal: str | None = None
    dates: str | None = None
    encoding: str | None = None
    sheet: str | None = None
    records: str | None = None
    wide: list[str] = field(default_factory=list)
    recode: dict[str, dict[str, str]] = field(default_factory=dict)


@dataclass(frozen=True)
class DiagnosticSettings:
    states: list[str] = field(default_factory=list)
    actions: list[str] = field(default_factory=list)
    reports: list[str] = field(default_factory=list)
    probes: list[str] = field(default_factory=list)
    correct: dict[str, str] = field(default_factory=dict)
    version_fields: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class ControlSettings:
    action_costs: dict[str, float] = field(default_factory=dict)
    stop_costs: dict[str, float] = field(default_factory=dict)


@dataclass(frozen=True)
class Settings:
    store: str = ".gvss"
    alpha: float = 0.05
    unit: str | None = None
    method: str | None = None
    missing: str | None = None
    settle: str | None = None
    cells: CellRules = field(default_factory=CellRules)
    current: dict[str, str] = field(default_factory=dict)
    gate: GateSettings = field(default_factory=GateSettings)
    routing: RoutingSettings = field(default_factory=RoutingSettings)
    utility: Utility | None = None
    events: EventSettings | None = None
    models: dict[str, ModelSettings] = field(default_factory=dict)
    sources: dict[str, SourceSettings] = field(default_factory=dict)
    aliases: dict[str, str] = field(default_factory=dict)
    diagnostic: DiagnosticSettings = field(default_factory=DiagnosticSettings)
    control: ControlSettings = field(default_factory=ControlSettings)

    def __post_init__(self) -> None:
        require(
            SMALLEST_ALPHA <= self.alpha <= LARGEST_ALPHA,
            f"'alpha' is the error level, above 0 and at most {LARGEST_ALPHA}; 0.05 gives 95% intervals.",
        )
        for key, value, choices in (("method", self.method, Method), ("missing", self.missing, Missing)):
            known = set(map(str, choices))
            require(
                value is None or value in known, f"'{key}' cannot be '{value}'. {suggest(value or '', known)}"
            )
        try:
            parse_age(self.settle or "0s", "'settle'")
        except UsageError as error:
            raise TableError(error.message) from None

    @property
    def prices(self) -> dict[str, float]:
        return {name: model.price for name, model in self.models.items() if model.price is not None}

    def routing_limits(self, max_cost: float | None = None) -> Limits:
        """The flag, else the constraints of `[utility]`."""
        utility = self.utility or Utility()
        largest = utility.ranges.get("cost", (0, None))[1]
        return Limits(utility.max_cost if max_cost is None else max_cost, largest, utility.max_latency)

    def gate_limits(self, max_cost: float | None = None) -> Limits:
        """The flag, else `[gate]`, else the constraints of `[utility]`."""
        gate = self.gate
        usual = self.routing_limits(gate.max_cost if max_cost is None else max_cost)
        largest, latency = gate.largest_cost or usual.largest_cost, gate.max_latency or usual.max_latency
        return Limits(usual.max_cost, largest, latency, gate.max_failure_rate)


def load_settings(path: Path | None) -> Settings:
    """Read `path`, or gvss.toml if it is there. A relative `store` is relative to the file."""
    if path is None and not DEFAULT_FILE.exists():
        return Settings()
    path = path or DEFAULT_FILE
    try:
        table = tomllib.loads(path.read_text(encoding="utf-8-sig"), parse_float=Decimal)
        cells = read_cells(table.pop("cells", []))
        settings = replace(read_table(Settings, table), cells=cells)
    except OSError as error:
        raise UsageError("bad_config", f"{path}: {error.strerror}. Check --config and GVSS_CONFIG.") from None
    except UnicodeDecodeError:
        raise UsageError("bad_config", f"{path} is not UTF-8 text. Save it as UTF-8.") from None
    except (tomllib.TOMLDecodeError, TableError) as error:
        raise UsageError("bad_config", f"{path}: {error}{_hint(str(error))}") from None
    if "store" not in table or is_url(settings.store):
        return settings
    try:
        return replace(settings, store=str(path.parent / Path(settings.store).expanduser()))
    except RuntimeError:
        raise UsageError(
            "bad_config", f"{path}: '{settings.store}' names no home folder. Give the full path."
        ) from None


def _hint(fault: str) -> str:
    """For the faults whose cause is a rule of TOML's that few people know."""
    if fault.startswith(("Unescaped", "Invalid hex")):
        return ". Put text that has a backslash in 'single quotes'."
    if fault.startswith("unknown key") and ".cells'" in fault:
        return ' Put cells = "traits" at the top of the file, before the first [table].'
    return ""
