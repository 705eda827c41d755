"""A path's value, and a stage's contribution only where the records identify one (GVSS-10 N6)."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from itertools import combinations
from math import comb
from typing import NamedTuple

import numpy as np

from gvss_cli.core.errors import NoEvidenceError
from gvss_cli.core.names import Versioned
from gvss_cli.core.question import Confidence, Method, Missing
from gvss_cli.core.results import Interval, Json, Notes
from gvss_cli.evidence.jobs import Path, PathScores, job_records, path_scores
from gvss_cli.evidence.selection.reward import Reward
from gvss_cli.evidence.selection.survey import Survey
from gvss_cli.evidence.tally import UNKNOWN_TOLERANCE, optional
from gvss_cli.stats.bounds import mean_interval
from gvss_cli.stats.histogram import Floats

_MOST_PLAYERS = 10


class Basis(StrEnum):
    DIRECT = "direct_single_stage"
    PATH_LEVEL = "path_level"
    DELTA = "intermediate_delta"
    ABLATION = "counterfactual_ablation"
    SHAPLEY = "shapley_or_game_rule"
    UNKNOWN = "unknown"


@dataclass(frozen=True)
class PathValue:
    path: list[str]
    n: int
    estimate: float | None
    interval: Interval
    basis: Basis
    reason: str | None


@dataclass(frozen=True)
class StageCredit:
    path: list[str]
    stage: int
    provider: str
    provider_version: str | None
    contribution: float | None
    interval: Interval | None
    basis: Basis
    # True where the figure says what happened at the stage, and not what the stage caused.
    descriptive: bool = False
    reason: str | None = None


@dataclass(frozen=True)
class Attribution:
    paths: list[PathValue]
    stages: list[StageCredit]
    parameters: Json = field(repr=False)


class _Mean(NamedTuple):
    n: float
    estimate: float
    low: float
    high: float
    failed: float


def attribute(survey: Survey, confidence: Confidence, notes: Notes) -> Attribution:
    """The paths' intervals hold all at once, and so do the stages'."""
    jobs = job_records(survey, "later_stage", notes)
    scores, method = path_scores(jobs, notes), confidence.method_for(fixed_size=jobs.is_suite)
    if not scores.finals.keys:
        raise NoEvidenceError(
            "no_pipelines",
            "No job has stages. Log one record for each, with the job's `lineage_id` and `stage` 1, 2, ...",
            excluded=notes.excluded,
        )
    credit = Credit(scores, survey.reward, confidence.alpha, method)
    paths = sorted(credit.path_values(), key=lambda value: -value.n)
    stages = [stage for value in paths for stage in credit.stages(value)]
    if any(stage.basis in (Basis.ABLATION, Basis.SHAPLEY) for stage in stages):
        notes.warn(
            "assumes_comparable_paths",
            "Contributions compare paths within each cell. They are causal only if a job's path was fixed in "
            "advance, at random or on the same prompts, and not chosen from an earlier stage's result.",
        )
    if survey.scoring.missing is Missing.RANDOM:
        notes.warn(
            "missing_at_random", "This assumes that the scored jobs are a random share of those that worked."
        )
    return Attribution(paths, stages, jobs.parameters() | {"alpha": confidence.alpha, "method": method})


class Credit:
    def __init__(self, scores: PathScores, reward: Reward, alpha: float, method: Method) -> None:
        self._scores, self._reward, self._alpha, self._method = scores, reward, alpha, method
        finals, changes = scores.finals, scores.changes
        bounds = mean_interval(finals.sample, alpha / 2 / len(finals.keys), method)
        self._by_cell: dict[Path, dict[object, _Mean]] = defaultdict(dict)
        for (path, cell), *mean in zip(
            finals.keys, finals.n, finals.estimate(), *bounds, finals.mean("failed"), strict=True
        ):
            self._by_cell[self._path(path)][cell] = _Mean(*mean)
        # A final reward that was copied to every stage says nothing of them.
        self._changes: dict[tuple[Path, object], Floats] = {}
        if changes.keys:
            halves = np.column_stack(
                [changes.estimate(), *mean_interval(changes.sample, alpha / 2 / len(changes.keys), method)]
            )
            self._changes = {
                (self._path(path), stage): 2 * half - 1
                for (path, stage), half, varied in zip(
                    changes.keys, halves, changes.sums["varied"], strict=True
                )
                if varied and not np.isnan(half[0])
            }

    def path_values(self) -> list[PathValue]:
        finals, values = self._scores.pooled or self._scores.finals, []
        for path in self._by_cell:
            pooled = finals.at([key for key in finals.keys if self._path(key[0]) == path]).total()
            low, high = mean_interval(pooled.sample, self._alpha / len(self._by_cell), self._method)
            estimate = optional(self._reward.value(pooled.estimate()[0]))
            values.append(
                PathValue(
                    list(path),
                    round(pooled.n[0]),
                    estimate,
                    (self._reward.value(low[0]), self._reward.value(high[0])),
                    Basis.PATH_LEVEL if len(path) > 1 else Basis.DIRECT,
                    "too many final rewards are unknown" if estimate is None else None,
                )
            )
        return values

    def stages(self, value: PathValue) -> list[StageCredit]:
        path, credits = tuple(value.path), []
        for index, name in enumerate(path):
            place = (value.path, index + 1, *Versioned.parse(name))
            if len(path) == 1:
                credits.append(
                    StageCredit(*place, value.estimate, value.interval, Basis.DIRECT, reason=value.reason)
                )
            elif found := self._contribution(path, index):
                basis, (estimate, low, high) = found[0], map(self._reward.difference, found[1])
                credits.append(StageCredit(*place, estimate, (low, high), basis, basis is Basis.DELTA))
            else:
                reason = "a final reward does not say which stage earned it"
                credits.append(StageCredit(*place, None, None, Basis.UNKNOWN, reason=reason))
        return credits

    def _contribution(self, path: Path, index: int) -> tuple[Basis, Floats] | None:
        rules = {Basis.ABLATION: {path: 1.0, path[:index] + path[index + 1 :]: -1.0}}
        if len(path) <= _MOST_PLAYERS:
            rules = {Basis.SHAPLEY: shapley_weights(path, index)} | rules
        for basis, weights in rules.items():
            if (found := self._combined(path, weights)) is not None:
                return basis, found
        change = self._changes.get((path, index + 1))
        return None if change is None else (Basis.DELTA, change)

    def _combined(self, path: Path, weights: Mapping[Path, float]) -> Floats | None:
        """A weighted sum of paths' values at this path's mix of cells: estimate, low and high."""
        cells = self._by_cell[path]
        jobs, total, covered = sum(mean.n for mean in cells.values()), np.zeros(3), 0.0
        for cell, own in cells.items():
            means = {other: mean for other in weights if (mean := self._usable(other, cell, path))}
            if len(means) == len(weights):
                covered += own.n / jobs
                for other, mean in means.items():
                    ends = sorted(weights[other] * end for end in (mean.low, mean.high))
                    total += own.n / jobs * np.array([weights[other] * mean.estimate, *ends])
        if covered < 1 - UNKNOWN_TOLERANCE:
            return None
        return np.array([total[0] / covered, total[1] - (1 - covered), total[2] + (1 - covered)]).clip(-1, 1)

    def _usable(self, other: Path, cell: object, path: Path) -> _Mean | None:
        """The mean of the path `other` in this cell, or None if it is unknown or failures could have biased it.

        A job that ended early because a call failed looks like a shorter path, and is missing from the longer one.
        """
        mean = self._by_cell.get(other, {}).get(cell)
        is_start = other != path and other == path[: len(other)]
        if mean is None or np.isnan(mean.estimate) or (is_start and mean.failed > UNKNOWN_TOLERANCE):
            return None
        starts = (self._by_cell.get(other[:length], {}).get(cell) for length in range(1, len(other)))
        lost = sum(start.n * start.failed for start in starts if start)
        return mean if lost <= UNKNOWN_TOLERANCE * mean.n else None

    def _path(self, number: object) -> Path:
        return self._scores.paths[int(str(number))]


def shapley_weights(path: Path, index: int) -> dict[Path, float]:
    """The stage's Shapley value as a sum over sub-paths. The empty one makes no image, and is worth 0."""
    others = [place for place in range(len(path)) if place != index]
    weights: dict[Path, float] = defaultdict(float)
    for size in range(len(path)):
        share = 1 / (len(path) * comb(len(others), size))
        for coalition in combinations(others, size):
            weights[tuple(path[place] for place in sorted((*coalition, index)))] += share
            weights[tuple(path[place] for place in coalition)] -= share
    del weights[()]
    return dict(weights)
