"""How large a loss has to be to matter."""

import math
from dataclasses import dataclass

from gvss_cli.core.results import Json

_RULE = "must be at least 0 and below 1, such as 0.05 for five points, or a percentage, such as 10%"


@dataclass(frozen=True)
class Margin:
    """The lesser of a fixed amount, in the reward's units, and a share of the baseline's mean.

    The default has both, since a loss of 0.05 would rule nothing out for a click rate of 0.02.
    """

    fixed: float | None = 0.05
    share: float | None = 0.2

    @classmethod
    def parse(cls, text: str) -> "Margin":
        """Raises ValueError with the end of a sentence about the option or key."""
        is_relative = text.strip().endswith("%")
        try:
            amount = float(text.strip().removesuffix("%")) / (100 if is_relative else 1)
        except ValueError:
            amount = math.nan
        # A margin of 1 would let anything pass, and is more likely a percentage.
        if not 0 <= amount < 1:
            raise ValueError(f"{_RULE}, and is '{text}'")
        return cls(None, amount) if is_relative else cls(amount, None)

    def at(self, baseline: float, scale: float = 1.0) -> float:
        """On the 0 to 1 scale of scores, for a baseline with this mean score. `scale` is the reward's range."""
        if self.share is not None and self.is_relative_at(baseline, scale):
            return self.share * (1.0 if math.isnan(baseline) else baseline)
        return (self.fixed or 0.0) / scale

    def is_relative_at(self, baseline: float, scale: float = 1.0) -> bool:
        return self.share is not None and (self.fixed is None or self.share * baseline < self.fixed / scale)

    @property
    def largest(self) -> float:
        """At a baseline of 1: for where no mean is at hand."""
        return self.at(1.0)

    def parameters(self) -> Json:
        return {"margin": self.largest, "relative_margin": self.share}

    def __str__(self) -> str:
        return f"{100 * (self.share or 0):g}%" if self.fixed is None else f"{self.fixed:g}"
