"""Ranks models by side-by-side votes, with ratings on the arenas' scale."""

from collections.abc import Mapping, Sequence
from math import log

import numpy as np

from gvss_cli.core.errors import UsageError
from gvss_cli.core.margin import Margin
from gvss_cli.core.names import Versioned
from gvss_cli.core.votes import EVEN, VOTES
from gvss_cli.evidence.prices import Prices
from gvss_cli.ranking.ranks import Contest, Pick, RankedModel, Ranking, first_connected
from gvss_cli.stats.bradley_terry import Battles, Strengths

# The average model has 1,000 points, and a lead of 400 wins ten votes for each that it loses.
_AVERAGE, _POINTS = 1000, 400 / log(10)


def rank_votes(
    names: Sequence[str], groups: Mapping[str | None, Battles], alpha: float, margin: Margin, prices: Prices
) -> Ranking:
    """The margin is on the win rate against the leader, as in the gate, and each pick gives it in points."""
    if (loss := margin.at(EVEN)) >= EVEN:
        raise UsageError(
            "bad_option", "With --votes the margin is on a win rate of one half, so keep it below 0.5."
        )
    prices.check(map(Versioned.parse, names))
    allowed = log((EVEN + loss) / (EVEN - loss))
    found = [
        _ranked(names, group, votes, alpha / len(groups), allowed, prices)
        for group, votes in sorted(groups.items(), key=lambda item: -len(item[1].share))
    ]
    parameters = {"metric": VOTES, "alpha": alpha} | margin.parameters()
    return Ranking([model for own, _ in found for model in own], [pick for _, pick in found], parameters)


def _ranked(
    names: Sequence[str], group: str | None, votes: Battles, alpha: float, allowed: float, prices: Prices
) -> tuple[list[RankedModel], Pick]:
    voted_on, counts = np.unique([votes.left, votes.right], return_counts=True)
    (left, right), count = np.searchsorted(voted_on, [votes.left, votes.right]), len(voted_on)
    met, beats, near = np.zeros((3, count, count), bool)
    met[left, right] = True
    sets, figures = first_connected(met), np.zeros((3, count))
    for first in np.unique(sets):
        members, own = np.flatnonzero(sets == first), sets[left] == first
        sides = np.searchsorted(members, left[own]), np.searchsorted(members, right[own])
        fit = Strengths(Battles(*sides, votes.share[own], votes.prompt[own], votes.voter[own]), len(members))
        figures[:, members] = fit.estimate, *fit.intervals(alpha / 2 / count)
        beats[np.ix_(members, members)] = fit.least_leads(alpha / (count * (count - 1))) > 0
        near[np.ix_(members, members)] = fit.least_leads(alpha / (count - 1)) > -allowed
    models = [
        RankedModel(names[model], rating, (low, high) if np.isfinite(low) else None, n=int(n), group=group)
        for model, n, (rating, low, high) in zip(
            voted_on, counts, (_AVERAGE + _POINTS * figures.T).tolist(), strict=True
        )
    ]
    contest = Contest(models, figures[0], beats, met)
    return contest.ranked(near[:, contest.order()[0]], _POINTS * allowed, prices)
