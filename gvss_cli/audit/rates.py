"""Rates that should not depend on the cell or the provider: being chosen, scored and reviewed."""

from collections.abc import Iterator, Sequence

import numpy as np

from gvss_cli.audit.results import AuditFinding, Severity, Standing, TaskMix
from gvss_cli.core.names import Versioned
from gvss_cli.core.question import Method
from gvss_cli.core.text import listed
from gvss_cli.evidence.request_counts import Counts
from gvss_cli.stats.bounds import mean_interval
from gvss_cli.stats.categorical import shares, total_variation
from gvss_cli.stats.histogram import Floats, Histogram, ratio

# A proven difference smaller than this is not worth a finding.
_MATERIAL = 0.05


def task_mixes(counts: Counts, alpha: float) -> list[TaskMix]:
    """A version's mix is that of all traffic exactly when every cell sends it the same share."""
    n, requests = counts.n, counts.n.sum(axis=1)
    low, high = mean_interval(Histogram.binary(n, requests[:, None]), alpha / n.size, Method.ANYTIME)
    own = shares(n.T)
    distance = total_variation(own - shares(requests))
    differs = (low.max(axis=0) > high.min(axis=0)) & (distance > _MATERIAL)
    return [
        TaskMix(
            *action,
            round(n[:, index].sum()),
            dict(zip(counts.cells, own[index].tolist(), strict=True)),
            float(distance[index]),
            bool(differs[index]),
        )
        for index, action in enumerate(counts.actions)
    ]


def bias_findings(
    mixes: Sequence[TaskMix], board: Sequence[Standing], obstacles: Sequence[AuditFinding]
) -> Iterator[AuditFinding]:
    """`obstacles` are the findings on propensities and absences, which say why nothing is corrected."""
    biased = {Versioned(mix.provider, mix.provider_version): mix.distance for mix in mixes if mix.differs}
    if not biased:
        return
    is_corrected = any(standing.corrected is not None for standing in board)
    # A young log has holes by chance, and more traffic will fill them.
    is_young = any(f.code == "support_hole" for f in obstacles) and all(
        f.severity is Severity.INFO for f in obstacles
    )
    yield AuditFinding(
        "selection_bias",
        Severity.INFO if is_corrected or is_young else Severity.WARNING,
        f"The task mix of {listed(biased)} differs from that of all traffic (by up to "
        f"{max(biased.values()):.0%} of requests), so raw means are not comparable.",
        "Compare providers with 'gvss ope' or 'gvss capability', and not by their means."
        if is_corrected
        else "Compare providers within each cell, with 'gvss capability'.",
        {"distances": {str(action): distance for action, distance in biased.items()}},
    )


def feedback_findings(counts: Counts, alpha: float, *, is_weighted_for: bool) -> Iterator[AuditFinding]:
    """`is_weighted_for`: logged rating probabilities account for every unscored request."""
    worked = counts.n - counts.by_pair("failed")
    cuts = (("provider", 0, list(map(str, counts.actions))), ("cell", 1, counts.cells))
    for column, verb in (("evaluated", "scored"), ("reviewed", "reviewed by a person")):
        for cut, axis, names in cuts:
            hits, trials = counts.by_pair(column).sum(axis=axis), worked.sum(axis=axis)
            if extremes := _proven_extremes(hits, trials, alpha / 4):
                (least, most), rates = extremes, ratio(hits, trials)
                yield AuditFinding(
                    "selective_feedback",
                    Severity.INFO if is_weighted_for and column == "evaluated" else Severity.WARNING,
                    f"Whether a request is {verb} depends on its {cut}: {rates[most]:.0%} for {names[most]}, "
                    f"and {rates[least]:.0%} for {names[least]}.",
                    "Pick requests for feedback at random, and log that chance as `rating_probability`; if "
                    "feedback comes late, add --settle.",
                    {"feedback": column, "by": cut, "rates": dict(zip(names, rates.tolist(), strict=True))},
                )


def _proven_extremes(hits: Floats, trials: Floats, alpha: float) -> tuple[int, int] | None:
    if not hits.any() or np.isclose(hits.sum(), trials.sum(), rtol=1e-12):
        return None
    low, high = mean_interval(Histogram.binary(hits, trials), alpha / len(hits), Method.ANYTIME)
    least, most, rates = int(np.argmin(high)), int(np.argmax(low)), ratio(hits, trials)
    is_material = rates[most] - rates[least] > _MATERIAL or rates[most] > 2 * rates[least]
    return (least, most) if low[most] > high[least] and is_material else None
