"""How large a difference has to be to matter."""

from dataclasses import dataclass, replace
from typing import Annotated

from gvss_cli.commands.support.options import option, within
from gvss_cli.core.settings import Settings

# A margin of 1 would let anything pass, and is more likely a percentage.
LARGEST_MARGIN = 0.999


@dataclass
class MarginOptions:
    margin: Annotated[float | None, option("The loss that does not matter; 0.05 by default.", "LOSS")] = None
    tv_margin: Annotated[
        float | None, option("The same for a diagnostic row, in total variation; 0.1 by default.", "TV")
    ] = None

    def applied_to(self, settings: Settings) -> Settings:
        gate = replace(
            settings.gate,
            margin=within(self.margin, settings.gate.margin, "--margin", 0, LARGEST_MARGIN),
            tv_margin=within(self.tv_margin, settings.gate.tv_margin, "--tv-margin", 0, LARGEST_MARGIN),
        )
        return replace(settings, gate=gate)
