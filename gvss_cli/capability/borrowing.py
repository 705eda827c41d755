"""An older version's evidence, lent to the cells in which the new one has none."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from gvss_cli.capability.results import MappedCell
from gvss_cli.core.margin import Margin
from gvss_cli.core.names import Versioned
from gvss_cli.core.question import Confidence, Traffic
from gvss_cli.core.results import Notes
from gvss_cli.evidence.coverage import Support
from gvss_cli.evidence.selection.select import Selection, select
from gvss_cli.evidence.selection.versions import Versions
from gvss_cli.gate.compare import compare
from gvss_cli.gate.results import Rules


@dataclass(frozen=True)
class Loan:
    older: Versioned
    newer: Versioned
    # The largest difference that the user declares; without one, a suite has to prove it.
    declared: float | None


def possible_loans(
    selection: Selection, versions: Versions, in_use: Sequence[Versioned], declared: Mapping[str, float]
) -> list[Loan]:
    """`declared` is by provider."""
    in_suite = {stratum.action for stratum in selection.survey.kept if stratum.traffic == Traffic.SUITE}
    loans = []
    for newer in in_use:
        history = versions.of(newer.name)
        before = history[: history.index(newer)] if newer in history else history
        for older in [action for action in before if action in selection.actions][-1:]:
            if newer.name in declared or (not selection.is_suite and {older, newer} <= in_suite):
                loans.append(Loan(older, newer, declared.get(newer.name)))
    return loans


def lend(
    selection: Selection,
    cells: list[MappedCell],
    loan: Loan,
    margin: Margin,
    confidence: Confidence,
    notes: Notes,
) -> list[MappedCell]:
    sources = {c.task_cell: c for c in cells if c.action == loan.older and c.estimate is not None}
    holes = [c.task_cell for c in cells if c.action == loan.newer and not c.n and c.task_cell in sources]
    if not holes:
        return cells
    if loan.declared is None:
        reward, lent = selection.reward, sources.values()
        mean = sum(cell.n * (cell.estimate or 0) for cell in lent) / sum(cell.n for cell in lent)
        allowed = reward.difference(margin.at((mean - reward.offset) / reward.scale, reward.scale))
        bounds, ground = _proven_bounds(selection, loan, allowed, confidence), "that their suite proves"
    else:
        bounds, ground = dict.fromkeys(holes, loan.declared), "that you assume"
    bounds = {cell: bounds[cell] for cell in holes if cell in bounds}
    if bounds:
        notes.warn(
            "transferred",
            f"Where {loan.newer} has no records it borrows those of {loan.older}, widened by the difference "
            f"of up to {max(bounds.values()):.3g} {ground}.",
        )
    return [
        _borrowed(selection, cell, sources[cell.task_cell], bounds[cell.task_cell])
        if cell.action == loan.newer and cell.task_cell in bounds
        else cell
        for cell in cells
    ]


def _proven_bounds(
    selection: Selection, loan: Loan, margin: float, confidence: Confidence
) -> dict[str, float]:
    survey, pair = selection.survey, (loan.older, loan.newer)
    suite = select(survey.asking(replace(survey.scoring, traffic=Traffic.SUITE)), Notes(), pair)
    if not set(pair) <= set(suite.actions):
        return {}
    found = compare(suite, pair, Rules(Margin(margin, None), plan=False), confidence, Notes())
    bounds = {cell.task_cell: max(map(abs, cell.interval)) for cell in found.cells}
    return {cell: bound for cell, bound in bounds.items() if bound <= margin}


def _borrowed(selection: Selection, hole: MappedCell, source: MappedCell, bound: float) -> MappedCell:
    low, high = source.interval
    return replace(
        hole,
        support=Support.TRANSFERRED,
        estimate=source.estimate,
        interval=(max(low - bound, selection.reward.value(0)), min(high + bound, selection.reward.value(1))),
        reason=None,
        transferred_from=str(source.action),
        transfer_bound=bound,
    )
