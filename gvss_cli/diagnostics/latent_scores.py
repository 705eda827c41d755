"""What each episode's slopes say of a latent fit: how firm its rows are, and whether earlier steps matter."""

from dataclasses import dataclass

import numpy as np

from gvss_cli.diagnostics.baum_welch import Batch, Laws, batches_of
from gvss_cli.evidence.injections.episodes import UNKNOWN, Episodes
from gvss_cli.evidence.injections.rows import OBSERVATION, TRANSITION
from gvss_cli.stats.categorical import Flags, Indices
from gvss_cli.stats.histogram import Floats

# In a direction that the data leave free, the standard error comes out as 1 / sqrt(_RIDGE).
_RIDGE = 0.01
_SLOPES_AT_ONCE = 2_000_000


@dataclass(frozen=True)
class Scores:
    # Each row's largest standard error. It is huge where the score matrix lacks rank in the row's direction.
    errors: dict[str, Floats]
    # Normal scores: that a report repeats the one before, and for each state that it resists a second repair.
    repeating: float
    resisting: Floats


def score_fit(episodes: Episodes, laws: Laws, probes: Flags) -> Scores:
    """The normal scores are Neyman's C(alpha) tests: they count only what other rows could not explain."""
    tables = list(vars(laws).values())
    sizes = [table.size for table in tables]
    own, size = sum(sizes), sum(sizes) + 1 + len(laws.initial)
    information, total = _RIDGE * np.eye(size), np.zeros(size)
    repaired = follows_a_repair(episodes, probes)
    for batch in batches_of(episodes, max(_SLOPES_AT_ONCE // size, 1)):
        slopes = batch.slopes(laws)
        slopes.transitions[:, probes] = 0
        # A row sums to 1, so only slopes that differ from their mean can move it.
        centred = [slope - slope.mean(axis=-1, keepdims=True) for slope in vars(slopes).values()]
        parts = [*centred, history_slopes(batch, laws, probes, repaired)]
        scores = np.hstack([part.reshape(len(batch.weights), -1) for part in parts])
        total += batch.weights @ scores
        scores *= np.sqrt(batch.weights)[:, None]
        information += scores.T @ scores
    covariance = np.linalg.inv(information[:own, :own])
    normal = _unexplained(total, information, tables)
    errors = [
        # The direction that changes a row's sum is free, and no part of the model.
        np.sqrt(np.abs(part.reshape(table.shape) - 1 / (_RIDGE * table.shape[-1]))).max(axis=-1)
        for part, table in zip(np.split(np.diag(covariance), np.cumsum(sizes)[:-1]), tables, strict=True)
    ]
    return Scores({TRANSITION: errors[1], OBSERVATION: errors[2]}, float(normal[0]), normal[1:])


def _unexplained(total: Floats, information: Floats, tables: list[Floats]) -> Floats:
    """Normal scores of the slopes that come after the tables' own, less what moving the tables explains.

    The tables move in log odds, with the weight of one sample against it. So a probability of 0, whose slope
    does not average 0 even under the true model, stays where it is.
    """
    moves, own = np.eye(len(total)), 0
    for law in (law for table in tables for law in table.reshape(-1, table.shape[-1])):
        moves[own : own + len(law), own : own + len(law)] = np.diag(law) - np.outer(law, law)
        own += len(law)
    total, information = moves @ total, moves @ information @ moves
    explained = np.linalg.solve(information[:own, :own] + np.eye(own), information[:own, own:]).T
    spread = np.diag(information[own:, own:] - explained @ information[:own, own:])
    return np.asarray((total[own:] - explained @ total[:own]) / np.sqrt(np.maximum(spread, _RIDGE)))


def history_slopes(batch: Batch, laws: Laws, probes: Flags, repaired: Flags) -> Floats:
    """Each episode's slope of log-likelihood in chances that the model takes to be 0.

    The first is that a step which leaves the state alone repeats the last report. The others are, for each
    state, that a repair which follows another does nothing. `repaired` marks the steps that follow one.
    """
    steps, starts = batch.episodes.steps, batch.episodes.starts
    places, emissions = starts + batch.episodes.lengths, laws.emissions
    found = np.zeros((len(starts), 1 + len(laws.initial)))

    def visit(action: int, report: int, episodes: Indices, before: Floats, later: Floats) -> None:
        places[episodes] -= 1
        here, moves, chances = places[episodes], laws.transitions[action], emissions[action, report]
        if report != UNKNOWN:
            last = np.where(here > starts[episodes], steps[here - 1, 1], UNKNOWN)
            gain = before * later * np.diag(moves) * ((last == report)[:, None] - chances)
            found[episodes, 0] += (last != UNKNOWN) * gain.sum(axis=1)
        if not probes[action]:
            arrival = later * chances
            found[episodes, 1:] += repaired[here, None] * before * (arrival - arrival @ moves.T)

    batch.backward(laws, batch.forward(laws), np.ones(len(starts)), visit)
    return found


def follows_a_repair(episodes: Episodes, probes: Flags) -> Flags:
    repairs: Flags = ~probes[episodes.steps[:, 0]]
    earlier: Indices = np.cumsum(repairs) - repairs
    places = episodes.places
    found = np.zeros(len(repairs), dtype=bool)
    found[places] = earlier[places] > np.repeat(earlier[episodes.starts], episodes.lengths)
    return found
