"""Point estimates of a policy's value, on the 0 to 1 scale of scores."""

from dataclasses import dataclass

from gvss_cli.evidence.ope.weighted_groups import UNKNOWN_BIN, Log
from gvss_cli.ope.target import Target
from gvss_cli.stats.histogram import Floats, ratio


@dataclass(frozen=True)
class PointEstimates:
    ips: float
    snips: float | None
    dm: float | None
    dr: float | None
    logged: float
    effective_n: float
    mean_weight: float
    # The shares of the target's and of the logger's traffic whose score is unknown.
    unknown_share: float
    logged_unknown_share: float


def estimate(target: Target) -> PointEstimates:
    """A few unknown scores are filled in with their cell and version's mean; the caller refuses many."""
    log, groups = target.log, target.log.groups
    total, is_unknown = groups.weight.sum(), groups.score_bin == UNKNOWN_BIN
    means = _pair_means(log, ~is_unknown)
    filled = is_unknown * means[groups.cell, groups.action]
    r = groups.r + filled * groups.weight
    w = target.scale * groups.u + target.fixed * groups.weight
    wr = target.scale * (groups.ur + filled * groups.u) + target.fixed * r
    w_squared = (target.scale**2 * groups.u_squared + target.fixed * groups.weight_squared).sum()

    dm = dr = None
    if not target.policy.column:
        as_logged = (target.fixed * r).sum()
        dm = float(target.cell_shares() @ (target.probability * means).sum(axis=1) + as_logged / total)
        corrected = as_logged
        # Each fold is judged by means fitted on the other, so that the model cannot fit its own noise.
        for fold in (0, 1):
            own = (groups.fold == fold) * (1 - target.fixed)
            fitted = _pair_means(log, ~is_unknown & (groups.fold != fold))
            corrected += log.by_cell(own * groups.weight) @ (target.probability * fitted).sum(axis=1)
            corrected += (own * (wr - w * fitted[groups.cell, groups.action])).sum()
        dr = float(corrected / total)
    return PointEstimates(
        ips=float(wr.sum() / total),
        snips=float(wr.sum() / w.sum()) if w.any() else None,
        dm=dm,
        dr=dr,
        logged=float(r.sum() / total),
        effective_n=float(ratio(w.sum() ** 2, w_squared)),
        mean_weight=float(w.sum() / total),
        unknown_share=float(ratio((w * is_unknown).sum(), w.sum())),
        logged_unknown_share=float((groups.weight * is_unknown).sum() / total),
    )


def _pair_means(log: Log, used: Floats) -> Floats:
    """Mean scores by cell and action; where a pair has none, its action's, else the log's."""
    scores, weights = log.by_pair(used * log.groups.r), log.by_pair(used * log.groups.weight)
    overall = ratio(scores.sum(), weights.sum(), 0.5)
    return ratio(scores, weights, ratio(scores.sum(axis=0), weights.sum(axis=0), overall))
