"""Options of the commands that choose among providers."""

import sys
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from gvss_cli.artifacts.policy import Strategy
from gvss_cli.commands.support.options import option, within
from gvss_cli.core.names import Versioned

if TYPE_CHECKING:
    from gvss_cli.lifecycle.policy import PolicyRequest

_CHOICE, _POLICIES = "Which providers", "Policies"
# An artifact's probabilities have six decimals.
_LEAST_FLOOR = 1e-6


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


@dataclass
class PolicyOptions:
    strategy: Annotated[
        Strategy | None, option("thompson (the default), ucb or greedy.", "NAME", _POLICIES)
    ] = None
    floor: Annotated[
        float | None,
        option("Each provider's least probability; 0.1 shared among them by default.", "P", _POLICIES),
    ] = None
    min_samples: Annotated[
        int | None,
        option("Explore a provider in a cell until it has this many; 30.", "N", _POLICIES, min=0, max=10**9),
    ] = None
    holdout: Annotated[
        float | None, option("Keep this share of the records back, for ope.", "SHARE", _POLICIES)
    ] = None

    def request(self, candidates: CandidateOptions, limits: LimitOptions) -> "PolicyRequest":
        from gvss_cli.lifecycle.policy import PolicyRequest

        return PolicyRequest(
            strategy=self.strategy or Strategy.THOMPSON,
            floor=self.floor and within(self.floor, 0, "--floor, unless 0,", _LEAST_FLOOR, 1),
            min_samples=self.min_samples,
            holdout=within(self.holdout, 0.0, "--holdout", 0, 0.99),
            max_cost=limits.max_cost,
            providers=candidates.providers,
            priors=candidates.priors,
        )
