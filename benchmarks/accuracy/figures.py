"""Measured figures with their sampling errors, and Markdown tables of them."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

_RESAMPLES = 400


@dataclass(frozen=True)
class Figure:
    """`error` is one standard error."""

    value: float
    error: float
    style: str

    def __str__(self) -> str:
        return f"{self.value:{self.style}} ± {self.error:{self.style}}".replace("% ±", " ±")


def rate(events: ArrayLike) -> Figure:
    happened = np.asarray(events, dtype=bool)
    share = float(happened.mean())
    return Figure(share, float(np.sqrt(share * (1 - share) / happened.size)), ".1%")


def mean(values: ArrayLike, style: str) -> Figure:
    runs = np.asarray(values)
    return Figure(float(runs.mean()), float(runs.std() / np.sqrt(len(runs))), style)


def median(values: ArrayLike, style: str = ",.0f") -> Figure:
    return Figure(float(np.median(np.asarray(values))), float(_resampled_medians(values).std()), style)


def median_ratio(top: ArrayLike, bottom: ArrayLike) -> Figure:
    """Of two figures from the same runs, which are resampled together."""
    ratios = _resampled_medians(top) / _resampled_medians(bottom)
    return Figure(median(top).value / median(bottom).value, float(ratios.std()), ".2f")


def outcome(is_met: bool) -> str:
    return "met" if is_met else "MISSED"


def table(title: str, header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    lines = [f"| {' | '.join(map(str, row))} |" for row in (header, *rows)]
    return "\n".join([f"### {title}", "", lines[0], "|---" * len(header) + "|", *lines[1:]])


def _resampled_medians(values: ArrayLike) -> np.ndarray:
    runs = np.asarray(values, dtype=float)
    return np.asarray(np.median(np.random.default_rng(0).choice(runs, (_RESAMPLES, len(runs))), axis=1))
