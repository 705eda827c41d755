"""Options of the commands that choose among providers."""

import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from gvss_cli.commands.support.options import option, within
from gvss_cli.core.names import Versioned

_CHOICE = "Which providers"


def at_least_zero(value: float | None, flag: str) -> float | None:
    return None if value is None else within(value, 0, flag, 0, sys.float_info.max)


@dataclass
class LimitOptions:
    max_cost: Annotated[
        float | None, option("Rule out a provider where its mean cost is above this.", "COST", _CHOICE)
    ] = None

    def __post_init__(self) -> None:
        at_least_zero(self.max_cost, "--max-cost")


@dataclass
class CandidateOptions:
    provider: Annotated[
        list[str] | None,
        option("Choose only among these, which may be new; repeatable.", "NAME[@VERSION]", _CHOICE),
    ] = None
    priors: Annotated[
        Path | None, option("JSON or TOML: expected rewards by cell and provider.", "FILE", _CHOICE)
    ] = None

    @property
    def providers(self) -> list[Versioned]:
        return [Versioned.parse(name) for name in dict.fromkeys(self.provider or ())]
