"""Why a comparison has its verdict, and what to do when it has none."""

import math
from dataclasses import replace

from gvss_cli.core.results import Verdict
from gvss_cli.core.text import counted, listed
from gvss_cli.routing.gate.results import EVERY_CELL, CellStatus, Comparison

_OPEN = (CellStatus.UNDECIDED, CellStatus.SUSPECT)


def explained(
    comparison: Comparison, growth: float | None, *, unsteady: bool, unknown_advice: str | None
) -> Comparison:
    """`growth` is how many times the present evidence would give an even chance of a verdict."""
    if comparison.verdict is Verdict.FAIL:
        places = ["overall"] * (comparison.overall.status is CellStatus.WORSE)
        if worse := comparison.cells_that_are(CellStatus.WORSE):
            places = (
                ["overall"]
                if worse == [EVERY_CELL] and len(comparison.cells) == 1
                else [*places, f"in {listed(worse)}"]
            )
        return replace(comparison, reason=f"is worse than {comparison.baseline} {', and '.join(places)}")
    if comparison.verdict is Verdict.PASS:
        reason = f"is no worse than {comparison.baseline} overall, by the margin of {comparison.margin:g}"
        if undecided := comparison.cells_that_are(CellStatus.UNDECIDED):
            reason += f"; undecided, and not promised: {listed(undecided)}"
        return replace(comparison, reason=reason)

    open_cells = [
        cell.task_cell
        for cell in comparison.cells
        if cell.status is CellStatus.SUSPECT or (cell.critical and cell.status in _OPEN)
    ]
    places = ["overall"] * (comparison.overall.status in _OPEN or not open_cells)
    places += [f"in {listed(open_cells)}"] * bool(open_cells)
    reason = (
        f"may or may not be worse than {comparison.baseline} by {comparison.margin:g} {', and '.join(places)}"
    )
    if growth is None:
        return replace(comparison, reason=reason, next_step=_remedy(comparison, unsteady, unknown_advice))
    needed, whose = _shortfall(comparison, growth)
    step = f"Add about {counted(needed, f'more {comparison.unit}')} {whose}, for an even chance of a verdict."
    return replace(comparison, reason=reason, records_needed=needed, next_step=step)


def _shortfall(comparison: Comparison, growth: float) -> tuple[int, str]:
    """How many more units, and of which version: more of the larger sample would not help."""
    overall = comparison.overall
    if comparison.paired:
        return _rounded_up((growth - 1) * overall.n_candidate), "on both versions"
    sizes = [(overall.n_candidate, comparison.candidate), (overall.n_baseline, comparison.baseline)]
    (fewer, short), (more, other) = sorted(sizes, key=lambda size: size[0])
    whose = f"of {short}" + f", and enough of {other} to match" * (more < growth * fewer)
    return _rounded_up((growth - 1) * fewer), whose


def _remedy(comparison: Comparison, unsteady: bool, unknown_advice: str | None) -> str:
    """For a comparison that more of the same records would not decide."""
    overall, mix = comparison.overall, comparison.mix
    empty = [c.task_cell for c in comparison.cells if c.critical and not (c.n_baseline and c.n_candidate)]
    if unsteady:
        return "Compare one steady period, with --since or --until."
    if comparison.paired and not overall.n_candidate:
        return "The versions share no prompt. Run both on the same prompts, with the same prompt_id and cell."
    if empty:
        return f"Run both versions in the critical cells that one of them lacks: {listed(empty)}."
    if comparison.paired and overall.n_candidate < overall.n_baseline:
        lacking = counted(overall.n_baseline - overall.n_candidate, "prompt")
        return f"Run {comparison.candidate} on the {lacking} that it lacks."
    if mix and mix.unseen_cells:
        return (
            f"Send both versions traffic in {listed(mix.unseen_cells)}: {mix.unseen_share:.1%} of the mix "
            "has not been compared."
        )
    if unknown_advice:
        return f"Too many rewards are unknown. {unknown_advice}"
    return "The difference is too near the margin to say how much more would decide it. Add records, and look again."


def _rounded_up(count: float) -> int:
    """To two digits, since it is a forecast."""
    step = 10 ** max(math.floor(math.log10(max(count, 1))) - 1, 0)
    return int(max(math.ceil(count / step), 1) * step)
