"""The `[events]` table of gvss.toml."""

from dataclasses import dataclass


@dataclass(frozen=True)
class EventSettings:
    rewards: dict[str, float]
    within: str = "1h"
    otherwise: float = 0.0
