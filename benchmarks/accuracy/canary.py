"""Two versions' simulated records, reduced in numpy to the evidence that the gate's queries would give."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from benchmarks.accuracy.world import cell_names, draw_rewards
from gvss_cli.routing.gate.evidence import Evidence, Figures
from gvss_cli.routing.gate.matched_pairs import Ints, MatchedPairs, Queues, draw_cells, match
from gvss_cli.routing.gate.results import Mix
from gvss_cli.stats.histogram import PAIR_EDGES, SCORE_EDGES, Floats, Histogram, Sample, ratio
from gvss_cli.stats.two_sample import Paired, Unpaired


@dataclass(frozen=True)
class Served:
    """One version's records, nearest in time to the candidate's first record first."""

    cell: Ints
    reward: Floats
    cells: int

    @classmethod
    def draw(cls, rng: np.random.Generator, n: int, shares: Floats, means: Floats, kind: str) -> "Served":
        cell = rng.choice(len(shares), n, p=shares / shares.sum())
        return cls(cell, draw_rewards(rng, means[cell], kind), len(shares))

    def first(self, n: int) -> "Served":
        return self if n >= len(self.cell) else Served(self.cell[:n], self.reward[:n], self.cells)

    def at_looks(self, looks: Ints) -> Histogram:
        """By look and cell, the records so far."""
        seen = self.first(looks[-1])
        look = np.searchsorted(looks, np.arange(len(seen.cell)), side="right")
        edges = SCORE_EDGES if (seen.reward % 1).any() else np.array([0.0, 1.0])
        slot, slots = look * self.cells + seen.cell, len(looks) * self.cells
        added = Histogram.of(seen.reward, 1, edges, sample=slot, samples=slots)
        return Histogram(added.mass.reshape(len(looks), self.cells, -1).cumsum(axis=0), edges)

    @cached_property
    def by_cell(self) -> Histogram:
        return Histogram.of(self.reward, sample=self.cell, samples=self.cells)

    @cached_property
    def queues(self) -> Queues:
        order = np.argsort(self.cell.astype(np.uint16), kind="stable")
        return Queues(self.reward[order], np.bincount(self.cell, minlength=self.cells))


@dataclass(frozen=True)
class Canary:
    """A candidate that follows its baseline. Their names seed the gate's draws, so each run has its own."""

    old: Served
    new: Served
    names: str

    @classmethod
    def named(cls, rng: np.random.Generator, old: Served, new: Served) -> "Canary":
        return cls(old, new, f"flux@{rng.integers(10**9)}\nflux@new")

    def at(self, n: int, *, both: bool = False) -> "Canary":
        """When the candidate has n records; with `both`, when each version has."""
        return Canary(self.old.first(n) if both else self.old, self.new.first(n), self.names)

    @property
    def mix(self) -> Floats:
        return np.asarray(self.old.queues.lengths / len(self.old.cell))

    @cached_property
    def pairs(self) -> MatchedPairs:
        draws = draw_cells(self.mix, min(len(self.old.cell), len(self.new.cell)), self.names)
        return match(draws, self.old.queues, self.new.queues)

    def evidence(self) -> Evidence:
        old, new = self.old.by_cell, self.new.by_cell
        counts = self.old.queues.lengths.astype(float), self.new.queues.lengths.astype(float)
        seen = np.minimum(*counts) > 0
        by_cell = np.where(seen, new.mean - old.mean, np.nan)
        overall = np.atleast_1d(difference_at_mix(old, new))
        cells, unseen_share = cell_names(self.old.cells), float(self.mix[~seen].sum())
        return Evidence(
            cells=cells,
            by_cell=Unpaired(Sample.known(old), Sample.known(new)),
            cell_figures=_figures(by_cell, *counts),
            overall=self.pairs,
            overall_figures=_figures(overall, *(n.sum(keepdims=True) for n in counts)),
            mix=Mix("baseline", dict(zip(cells, self.mix.tolist(), strict=True)), [], unseen_share),
        )


def difference_at_mix(old: Histogram, new: Histogram) -> Floats:
    shares = old.n * (new.n > 0)
    return ratio((shares * (new.mean - old.mean)).sum(axis=-1), shares.sum(axis=-1), np.nan)


def suite_evidence(differences: Floats, cells: int = 1) -> Evidence:
    """From each prompt's new score minus its old one. Prompts take the cells in turn."""
    cell = np.arange(len(differences)) % cells
    by_cell = Histogram.of((differences + 1) / 2, 1, PAIR_EDGES, sample=cell, samples=cells)
    total = Histogram(by_cell.mass.sum(axis=0, keepdims=True), PAIR_EDGES)
    return Evidence(
        cells=cell_names(cells),
        by_cell=Paired(Sample.known(by_cell)),
        cell_figures=_figures(2 * by_cell.mean - 1, by_cell.n, by_cell.n),
        overall=Paired(Sample.known(total)),
        overall_figures=_figures(2 * total.mean - 1, total.n, total.n),
    )


def _figures(estimate: Floats, n_baseline: Floats, n_candidate: Floats) -> Figures:
    # No verdict reads the baseline's mean.
    return Figures(estimate, estimate, np.full_like(estimate, np.nan), n_baseline, n_candidate)
