"""A `[sources.NAME]` table of gvss.toml."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class SourceSettings:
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
