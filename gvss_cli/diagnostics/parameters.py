"""The choices that shape a diagnostic fit."""

from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import timedelta

# The situation that is no field: the number of earlier repairs in the episode.
TRIES = "tries"


@dataclass(frozen=True)
class LatentSearch:
    restarts: int = 5
    seed: int = 0
    iterations: int = 500
    # Told where the fit has got to, and "" when it is over.
    progress: Callable[[str], None] = field(default=lambda _: None, repr=False)


@dataclass(frozen=True)
class FitParameters:
    evidence: str | None = None
    assume_gap: float | None = None
    latent: LatentSearch | None = None
    dirichlet: float = 1.0
    prior_model: str | None = None
    prior_weight: float = 20.0
    # Both are measured back from the newest record, so that a fit does not move with the clock.
    window: timedelta | None = None
    half_life: timedelta | None = None
    report_bins: tuple[float, ...] = ()
    split_by: tuple[str, ...] = ()
    # At most one field, and TRIES.
    situation: tuple[str, ...] = ()
