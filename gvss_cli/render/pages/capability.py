from collections.abc import Sequence
from itertools import pairwise

from gvss_cli.capability.results import CapabilityMap, Choice, MappedCell, PriceStep
from gvss_cli.core.names import Versioned
from gvss_cli.core.text import counted, listed
from gvss_cli.evidence.coverage import Support
from gvss_cli.render import figures
from gvss_cli.render.page import Block, Cell, Column, Details, Page, Table, Tone, Toned, cut, numeric
from gvss_cli.render.pages.rank import IMAGES, RUNNING_COSTS, per_thousand, running_costs
from gvss_cli.stats.propensities import REFUTED

_NOTES = {
    Support.OBSERVED_NONRANDOM: "nonrandom",
    Support.TRANSFERRED: "transferred",
    Support.PRIOR_ONLY: "prior only",
    Support.UNSUPPORTED: "unsupported",
}
_BREACHES_SHOWN = 4
_REGRET = Toned("Regret is the most that taking the leader can lose against the true best.", Tone.FAINT)


def capability_page(result: CapabilityMap) -> Page:
    choices = sorted(result.choices, key=lambda choice: -choice.share)
    place = {choice.task_cell: index for index, choice in enumerate(choices)}
    cells = sorted(result.best_first, key=lambda cell: place[cell.task_cell])
    heading = result.parameters.get("by") or "Cell"
    blocks: list[Block] = [
        _estimates(cells, result, heading),
        figures.method_details(result.parameters),
        *_running_costs(cells),
    ]
    breaches = [
        f"{c.action} is ruled out in {c.task_cell}: {c.breach}." for c in cells if c.in_use and c.breach
    ]
    blocks += cut([Toned(breach, Tone.UNSURE) for breach in breaches], _BREACHES_SHOWN)
    if result.has_rivals:
        blocks += [_choices(choices, heading), Details([_REGRET]), *_prices(result.prices, heading)]
    steps = []
    if any(choice.reason == REFUTED for choice in choices):
        steps.append("gvss audit")
    elif any(len(choice.contenders) > 1 for choice in choices):
        steps.append("gvss plan routing --budget 1000")
    if any(not choice.contenders for choice in choices):
        steps.append("Raise the cost cap or the latency limit, or add a provider that meets them.")
    return Page(*_answer(result), blocks, steps, result.cells)


def _estimates(cells: Sequence[MappedCell], result: CapabilityMap, heading: str) -> Table:
    axis, asked = figures.span(cell.interval for cell in cells), result.parameters
    return Table(
        [heading, "Version", *numeric("n", "Estimate", "Interval"), Column("", drawing=True), ""],
        [
            [
                cell.task_cell if not row or cells[row - 1].task_cell != cell.task_cell else "",
                str(cell.action),
                figures.count(cell.n),
                figures.number(cell.estimate),
                figures.interval(cell.interval),
                figures.bar(cell.interval, cell.estimate, axis),
                _note(cell),
            ]
            for row, cell in enumerate(cells)
        ],
        title=f"Mean {asked['metric']} in {asked['traffic']} traffic",
        caption=figures.guarantee(asked),
    )


def _note(cell: MappedCell) -> Cell:
    if not cell.in_use:
        return Toned("not in use", Tone.FAINT)
    if cell.breach:
        return Toned("over limit", Tone.BAD)
    if cell.support is Support.PRIOR_ONLY:
        return Toned(f"prior {cell.prior:.3g}", Tone.UNSURE)
    return Toned(_NOTES.get(cell.support, ""), Tone.UNSURE)


def _running_costs(cells: Sequence[MappedCell]) -> list[Table]:
    if not any(cell.cost or cell.latency or cell.failure_rate for cell in cells):
        return []
    rows = []
    for action in sorted({cell.action for cell in cells if cell.n}, key=Versioned.sort_key):
        own = [cell for cell in cells if cell.action == action]
        last = max((cell.last_calibrated for cell in own if cell.last_calibrated), default=None)
        texts = running_costs(*(_mean(own, name) for name in ("cost", "latency", "failure_rate")))
        means = [text or figures.NOT_IDENTIFIED for text in texts]
        rows.append([str(action), *means, f"{last:%Y-%m-%d}" if last else figures.NOT_IDENTIFIED])
    return [
        Table(
            ["Version", *numeric(*RUNNING_COSTS, "Last record")],
            rows,
            title="Over all cells",
            caption="--format csv gives these by cell.",
        )
    ]


def _mean(cells: Sequence[MappedCell], name: str) -> float | None:
    known = [(cell.n, getattr(cell, name)) for cell in cells if getattr(cell, name) is not None]
    return sum(n * value for n, value in known) / sum(n for n, _ in known) if known else None


def _choices(choices: Sequence[Choice], heading: str) -> Table:
    tradeoffs = ["Best for its cost"] if any(len(choice.pareto) > 1 for choice in choices) else []
    is_open = any(len(choice.contenders) > 1 for choice in choices)
    return Table(
        [heading, *numeric("Traffic"), "Leader", "Or maybe", *numeric("Regret", detail=True), *tradeoffs],
        [
            [
                choice.task_cell,
                figures.percent(choice.share),
                Toned(choice.best or "none", Tone.GOOD if choice.separated else Tone.UNSURE),
                listed([name for name in choice.contenders if name != choice.best], most=3),
                figures.number(choice.regret_bound),
                *([listed(choice.pareto, most=3)] if tradeoffs else []),
            ]
            for choice in choices
        ],
        title="The choice in each cell",
        caption="Those under 'Or maybe' are not yet proven worse than the leader." if is_open else "",
    )


def _prices(steps: Sequence[PriceStep], heading: str) -> list[Table]:
    rows = [
        [step.task_cell, before.best, step.best, per_thousand(step.saves), figures.number(step.loses)]
        for before, step in pairwise(steps)
        if before.task_cell == step.task_cell
    ]
    columns: list[Column | str] = [heading, "From", "To", *numeric(f"Saves per {IMAGES:,}", "Loses")]
    caption = "These follow the estimates. 'gvss savings' finds a saving that is proven."
    return [Table(columns, rows, "What a cheaper version would save", caption)] if rows else []


def _only_version(result: CapabilityMap) -> str:
    own = [cell for cell in result.best_first if cell.in_use and cell.estimate is not None]
    answer = f"{Versioned(result.regions[0].provider, result.regions[0].provider_version)} is the only version in use"
    if len(own) < 2:
        return f"{answer}, so there is nothing to choose."
    best, worst = (f"{cell.task_cell} ({figures.number(cell.estimate)})" for cell in (own[0], own[-1]))
    return f"{answer}. It scored best in {best}, and worst in {worst}."


def _answer(result: CapabilityMap) -> tuple[str, Tone]:
    leaders = sorted((region for region in result.regions if region.best), key=lambda region: -region.share)
    if not leaders:
        return f"No cell has a best provider: {result.choices[0].reason}.", Tone.UNSURE
    if not result.has_rivals:
        return _only_version(result), Tone.PLAIN
    total = len(result.choices)
    proven = sum(choice.separated for choice in result.choices)

    def place(cells: Sequence[str]) -> str:
        if total == 1:
            return ""
        return " in every cell" if len(cells) == total else f" in {listed(cells, most=3)}"

    leads = "; ".join(
        f"{Versioned(r.provider, r.provider_version)} leads{place(r.best)}" for r in leaders[:3]
    )
    others = "; others lead elsewhere" if len(leaders) > 3 else ""
    sure = f"The leader is proven best in {proven:,} of {counted(total, 'cell')}"
    if not all(choice.randomized for choice in result.choices):
        return f"{leads}{others}. {sure}, if the router's picks within a cell were fair.", Tone.UNSURE
    return f"{leads}{others}. {sure}.", Tone.GOOD if proven == total else Tone.PLAIN
