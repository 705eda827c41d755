"""The tests of propensities. Each is a martingale under any router, so it holds over any number of looks.

With right propensities 1{chosen}/propensity has a mean of 1 where the provider is on offer, and of 0 elsewhere.
A mean above 1 refutes them. One below 1 is a shortfall, which an outage or lost records explain as well.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray

from gvss_cli.core.text import counted
from gvss_cli.stats.betting import log_wealth
from gvss_cli.stats.histogram import Floats, Histogram, ratio

Ints = NDArray[np.intp]

# A group of draws must lie within one bin of log2(propensity), and a group of offers within one band of probability.
BINS_PER_DOUBLING = 4
BAND_SQL = "(value >= 0.1)::INT + (value >= 0.5)::INT"
_BANDS = 3
# Logs round their probabilities, so an excess must be above this factor, and a shortfall above this share.
ROUNDING = 1.02
MATERIAL_SHORTFALL = 0.05
# For contradictions, and again for shortfalls: together, one of the audit's five families of tests.
_SHARE_OF_ALPHA = 0.1
_TILTS = 2.0 ** np.arange(-6, 3)


@dataclass(frozen=True)
class Offered:
    """What `probabilities` said, in groups of one cell, key and band: draws, their total chance, times chosen."""

    keys: list[str]
    cell: Ints
    key: Ints
    band: Ints
    n: Floats
    chance: Floats
    chosen: Floats


@dataclass(frozen=True)
class Draws:
    """The router's draws, in groups of one cell, version and bin. A unit's requests add up to one draw."""

    cells: list[str]
    actions: list[str]
    cell: Ints
    action: Ints
    # Those with a propensity, and their sum of 1/propensity.
    n: Floats
    inverse: Floats
    # A failure that lost its propensity was still a draw.
    unplaced: Floats
    offered: Offered | None = None


@dataclass(frozen=True)
class Mismatch:
    """The cell None is all of them."""

    task_cell: str | None
    provider: str
    chosen: int
    expected: float


@dataclass(frozen=True)
class Refutation:
    """The places where the choices contradict the logged probabilities, the plainest first."""

    mismatches: list[Mismatch]

    def __str__(self) -> str:
        first, others = self.mismatches[0], len(self.mismatches) - 1
        where = f" in {first.task_cell}" if first.task_cell is not None else ""
        likewise = f"; likewise for {counted(others, 'other place')}" if others else ""
        return (
            f"{first.provider} was chosen {counted(first.chosen, 'time')}{where}, where the logged probabilities "
            f"allow about {first.expected:,.0f}{likewise}"
        )


REFUTED = "the logged propensities contradict the logged choices"
FIX = (
    "Draw from the very probabilities that you log, after every override and filter, and log failed requests "
    "too. If the router draws once for many requests, name what they share with --unit."
)


def refute(draws: Draws, alpha: float) -> Refutation | None:
    """One wrong place discredits the whole log: the same code logged the others, where there is less to go on."""
    error = _SHARE_OF_ALPHA * alpha / (2 if draws.offered else 1)
    found = _miscounted(draws, draws.offered, error) if draws.offered else []
    found = found or _overweighted(draws, error)
    return Refutation(found) if found else None


def is_overweight(weights: Histogram, alpha: float) -> bool:
    """The test of `refute`, for the weights of one policy, which may rest on a column or a part of the log."""
    return bool(_rejected(_excess_evidence(weights), _SHARE_OF_ALPHA * alpha))


def shortfalls(
    reach: Floats, requests: Floats, least: ArrayLike, alpha: float, material: float = MATERIAL_SHORTFALL
) -> NDArray[np.bool_]:
    """Where `reach`, a sum of 1/propensity, is proven to stand for too few of the `requests`.

    The arrays have a row for each cell and a column for each provider. A provider's cells that prove nothing
    alone are then tested together. This assumes that no chance was below `least`, other than none.
    """
    least = np.broadcast_to(least, reach.shape)
    error = _SHARE_OF_ALPHA * alpha / max(reach.size + reach.shape[1] * (len(reach) > 1), 1)

    def proven(reach: Floats, requests: Floats, least: Floats) -> NDArray[np.bool_]:
        short = reach < (1 - material) * requests
        # Times the least propensity, the weights lie in [0, 1]. Treating them as all 0 or 1 is the cautious case.
        scale = np.minimum(least[short], 0.999)
        missed = Histogram.binary(requests[short] - reach[short] * scale, requests[short])
        short[short.copy()] = log_wealth(missed.mass, missed.points, 1 - scale)[0] >= -np.log(error)
        return short

    alone = proven(reach, requests, least)
    rest = ~alone & (requests > 0)
    together = proven(
        (reach * rest).sum(axis=0), (requests * rest).sum(axis=0), least.min(axis=0, where=rest, initial=1)
    )
    return np.asarray(alone | (together & rest & (reach < (1 - material) * requests)))


def _overweighted(draws: Draws, error: float) -> list[Mismatch]:
    used, shape = draws.n > 0, (len(draws.cells), len(draws.actions))
    if not used.any():
        return []
    slot, values = (draws.cell * shape[1] + draws.action)[used], ratio(draws.inverse, draws.n)[used]
    edges = np.append(0, 2 ** (np.arange(np.log2(values.max()) * BINS_PER_DOUBLING + 2) / BINS_PER_DOUBLING))
    table = Histogram.of(values, draws.n[used], edges, sample=slot, samples=shape[0] * shape[1]).mass
    table = table.reshape(*shape, -1)
    chosen = table.sum(axis=2)
    table[..., 0] += np.bincount(draws.cell, draws.n + draws.unplaced, shape[0])[:, None] - chosen
    rows, chosen = Histogram(_with_totals(table).reshape(-1, len(edges)), edges), _with_totals(chosen).ravel()
    return [
        _mismatch(draws.cells, draws.actions, row, chosen[row], chosen[row] / rows.mean[row])
        for row in _rejected(_excess_evidence(rows), error)
    ]


def _excess_evidence(weights: Histogram) -> Floats:
    """The log wealth against each row's mean weight being ROUNDING. Rows whose mean is no higher get 0."""
    rows = weights.as_rows()
    evidence, above = np.zeros(len(rows.mass)), rows.mean > ROUNDING
    evidence[above] = log_wealth(rows.mass[above], rows.points, np.full(above.sum(), ROUNDING))[0]
    return evidence


def _miscounted(draws: Draws, offered: Offered, error: float) -> list[Mismatch]:
    """Times chosen against the sum of the chances, by a mixture of exponential tilts."""
    n, chance, chosen = np.zeros((3, len(draws.cells), len(offered.keys), _BANDS))
    for table, values in ((n, offered.n), (chance, offered.chance), (chosen, offered.chosen)):
        np.add.at(table, (offered.cell, offered.key, offered.band), values)
    n, chance, chosen = (_with_totals(table).reshape(-1, 1) for table in (n, chance, chosen))
    tilts = np.concatenate([_TILTS, -_TILTS])
    # The cumulant is concave in the chance, so using the mean chance can only lower the evidence.
    mean = np.minimum(ratio(chance, n) * ROUNDING ** np.sign(tilts), 1)
    by_tilt = tilts * chosen - n * np.log1p(mean * np.expm1(tilts))
    evidence = np.logaddexp.reduce(by_tilt, axis=1) - np.log(len(tilts))
    return [
        _mismatch(draws.cells, offered.keys, row // _BANDS, chosen[row, 0], chance[row, 0])
        for row in _rejected(evidence, error)
    ]


def _with_totals(by_cell: Floats) -> Floats:
    return np.concatenate([by_cell, by_cell.sum(axis=0, keepdims=True)]) if len(by_cell) > 1 else by_cell


def _rejected(log_evidence: Floats, error: float) -> list[int]:
    order = np.argsort(-log_evidence.round(6), kind="stable")
    return [int(row) for row in order[log_evidence[order] >= np.log(len(log_evidence) / error)]]


def _mismatch(cells: list[str], names: list[str], row: int, chosen: float, expected: float) -> Mismatch:
    cell, column = divmod(row, len(names))
    return Mismatch(cells[cell] if cell < len(cells) else None, names[column], round(chosen), float(expected))
