"""A quick look for any sign of change, whose scans serve every provider version at once.

It can only clear a version. Whatever it doubts goes on to the gate's own test, which scans for that version alone.
"""

import numpy as np

from gvss_cli.core.margin import Margin
from gvss_cli.core.names import Versioned
from gvss_cli.core.question import Confidence
from gvss_cli.routing.changes import scan_rewards
from gvss_cli.routing.confounding import confounded_cells
from gvss_cli.routing.tally import tally
from gvss_cli.routing.units import PAIR_KEYS, merged_units
from gvss_cli.stats.histogram import ratio
from gvss_cli.stats.two_sample import Unpaired
from gvss_cli.store.selection.select import Selection


def steady_records(
    selection: Selection, action: Versioned, sides: tuple[str, str], confidence: Confidence, margin: float
) -> int | None:
    """The number of later records, if they show no sign of differing from the earlier ones; else None."""
    if selection.is_suite or selection.is_weighted:
        return None
    earlier, later = sides
    reweighted = confounded_cells(selection)
    units = merged_units(selection, reweighted, f"CASE WHEN {earlier} THEN 0 WHEN {later} THEN 1 ELSE 2 END")
    both = tally(selection.records, units, [*PAIR_KEYS, "period"], copies="copies")
    cells = sorted({key[0] for key in both.keys if key[1:3] == action}, key=str)
    old, new = (both.at([(cell, *action, side) for cell in cells]) for side in (0, 1))
    if not old.n.any():
        return None

    shared = old.n * (new.n > 0)
    lowest, highest = new.mean("worst") - old.mean("best"), new.mean("best") - old.mean("worst")
    size = np.maximum(highest, -lowest) * selection.reward.scale
    overall = max(ratio(shared @ highest, shared.sum()), ratio(-shared @ lowest, shared.sum()))
    if overall * selection.reward.scale > margin / 2:
        return None
    if large := np.flatnonzero((size > margin) & (shared > 0)).tolist():
        method = confidence.method_for(fixed_size=False)
        low, high = Unpaired(old.sample, new.sample)[large].interval(confidence.alpha, method)
        if (low > 0).any() or (high < 0).any():
            return None
    since = selection.where(later)
    scans = scan_rewards(since, [action], confidence.alpha, Margin(margin, None), reweighted)
    return None if any(scan.alarm for scan in scans) else int(new.n.sum())
