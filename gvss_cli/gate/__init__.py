"""Is the new version safe to ship? docs/methods.md has the outline of the method, and this has the details.

Each comparison finds its design from counts and times alone, forms sets, bounds the sets' mean difference overall
and in each cell, and turns the bounds into findings.

Sets (design.py, stats/matched_sets.py)
    Paired: a set is one prompt or, under a unit, the mean of the unit's prompts.

    Concurrent: each cell's records are put in order of time and cut into groups of 32. A group with 3 candidate
    records and 29 baseline records gives 3 sets, each with one of the former and 9 or 10 of the latter. A group that
    lacks either version gives none, so records from when only one ran are left out. Averaging by unit would erase
    time, so each request is first measured against the baseline's mean in its group.

    Before and after: the baseline is its four weeks nearest the candidate, or less if it changed in them. Sets are
    formed within the cell, the weekday and the quarter of the day. Where the baseline lacks those times, they fall
    back on weekends and working days, then on the time of day, then on the cell alone. The interval is widened for
    the number of days on each side (stats/days.py), and for a clear slope in the baseline going on. So with one day
    of each version, only a clear gain passes and only a large loss fails.

    A fixed hash acts as a lottery in four places (evidence/gate/table.py). It matches undated records within a cell.
    Between two providers, it thins a cell whose propensities vary until each request had the same chance. It picks
    the one cell in which a unit counts toward the overall. And it thins a very long log.

The interval (statuses.py, mix.py)
    A difference lies in [-1, 1], so the bounds on a mean apply to (difference + 1) / 2. If the true difference changes
    over time, the interval is about its average. A margin of 10% sets the candidate against 0.9 times the baseline.

    The mix of cells is the declared one; else the baseline's traffic before the candidate began, if that is 1,000 dated
    records and lacks no cell that matters; else the compared traffic. The overall is the plain mean of the sets if two
    tests find that they fell among the cells as a random sample would, and the cells with no set hold no more traffic
    than the margin. On a small sample, those tests cannot tell a canary that was kept from a few rare cells from one
    that has not met them yet. If they fail, cells with too many sets are scaled down, and what the others lack counts
    as the worst case. That is exact at one look, and approximate over many, because the scaling changes between looks.

    The overall has the error level alpha, and each of L cells has alpha / L, half of it on the losing side. A record is
    copied into each of its slices, which count as cells however much they overlap. Only the lower end can pass a bad
    version. Where the bound is exact that end spends all of alpha, so `deciding_interval` can start above `interval`.

Other findings
    Small cells (stats/small_cells.py): a paired cell of up to 300 prompts is worse if it lost more than the margin, and
    both the sign-flip test and the pooled test reject at alpha / 2L. Signs alone would fail a version that loses a
    little on most prompts and gains a lot on a few. A cell that only the pooled test rejects is suspect.

    A late drop (latest.py): the versions are compared on the lowest-looking latest stretch, overall and in each cell,
    with each unit's recent requests. Records from after the baseline stopped are checked as a cut-over. Requests too
    young to settle are set against older ones at the same age; a loss there also blocks `--require-gain` and `stale`.

    Counts (evidence/gate/calls.py): if a version's sum of 1 / propensity is proven short, the missing calls count as
    unknown scores. Unplaced, lost and very slow calls are also counted on the last sixteenth of the time, so that a
    long healthy run cannot hide them.

    Raters: within each cell, the differences are regressed on who rated each side. This covers the 40 busiest raters
    who gave at least 5 scores. An imbalance that cannot be measured counts as the worst case.

    Votes (people.py): each prompt's votes are averaged first. With one vote a prompt, even sides and no ties, the win
    rate's interval is Clopper and Pearson's.

    Records needed (findings.py): the sets in hand are scaled up, cells that are empty only by chance fill, and the
    estimate moves as far as its standard error suggests, until a verdict has an even chance.
"""
