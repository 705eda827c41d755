"""How large a difference has to be to matter."""

from dataclasses import dataclass, replace
from typing import Annotated

from gvss_cli.commands.support.options import option, within
from gvss_cli.core.errors import UsageError
from gvss_cli.core.margin import Margin
from gvss_cli.core.settings import Settings

# A margin of 1 would let anything pass, and is more likely a percentage.
LARGEST_MARGIN = 0.999
MARGIN_HELP = (
    "The loss that does not matter: an amount, or a share of the baseline, such as 10%. "
    "By default 0.05, or 20% if that is less."
)


def margin_of(flag: str | None, settings: Settings) -> Margin:
    try:
        return settings.gate.margin if flag is None else Margin.parse(flag)
    except ValueError as error:
        raise UsageError("bad_option", f"--margin {error}.") from None


@dataclass
class MarginOptions:
    margin: Annotated[str | None, option(MARGIN_HELP, "LOSS")] = None
    tv_margin: Annotated[
        float | None, option("The same for a diagnostic row, in total variation; 0.1 by default.", "TV")
    ] = None

    def applied_to(self, settings: Settings) -> Settings:
        gate = replace(
            settings.gate,
            margin=margin_of(self.margin, settings),
            tv_margin=within(self.tv_margin, settings.gate.tv_margin, "--tv-margin", 0, LARGEST_MARGIN),
        )
        return replace(settings, gate=gate)
