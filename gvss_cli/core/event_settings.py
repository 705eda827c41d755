"""The `[events]` table of gvss.toml."""

import unicodedata
from dataclasses import dataclass
from datetime import timedelta

from gvss_cli.core.errors import UsageError
from gvss_cli.core.names import Versioned
from gvss_cli.core.sealing import digest
from gvss_cli.core.times import parse_age
from gvss_cli.core.typed_tables import TableError, require

EVENTS = "events"
EXAMPLE = "[events] rewards = { download = 1, regenerate = 0 }"


@dataclass(frozen=True)
class EventSettings:
    rewards: dict[str, float]
    within: str = "1h"
    otherwise: float = 0.0

    def __post_init__(self) -> None:
        named = {f"rewards.{name}": reward for name, reward in self.rewards.items()}
        for key, reward in (named | {"otherwise": self.otherwise}).items():
            require(0 <= reward <= 1, f"'events.{key}' must be from 0, the worst, to 1, the best.")
        require(
            len(self.worth) == len(self.rewards),
            "'events.rewards' names an event twice. Case does not tell events apart.",
        )
        require(
            any(reward != self.otherwise for reward in self.rewards.values()),
            f"'events.rewards' needs an event whose reward differs from 'otherwise', which is {self.otherwise:g}, "
            "or every request would score the same.",
        )
        try:
            require(bool(self.window), "'events.within' must be longer than 0.")
        except UsageError as error:
            raise TableError(error.message) from None

    @property
    def worth(self) -> dict[str, float]:
        """The rewards, by the names as they are compared."""
        return {unicodedata.normalize("NFC", name).strip().lower(): r for name, r in self.rewards.items()}

    @property
    def window(self) -> timedelta:
        return parse_age(self.within, "'events.within'")

    @property
    def evaluator(self) -> Versioned:
        """Its version changes with the table, so a model that was fitted on other rewards goes stale."""
        definition = [sorted(self.worth.items()), self.window.total_seconds(), self.otherwise]
        return Versioned(EVENTS, digest(definition)[:8])
