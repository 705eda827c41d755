"""The injections to run next."""

from gvss_cli.core.text import counted, listed
from gvss_cli.diagnostics.allocation import DiagnosticPlan
from gvss_cli.render import figures
from gvss_cli.render.page import Block, Cell, Page, Table, Tone, Toned, numeric


def plan_page(plan: DiagnosticPlan) -> Page:
    chosen = sorted((row for row in plan.allocations if row.samples), key=lambda row: -row.samples)
    if not chosen:
        return Page(
            f"A budget of {plan.budget:,g} pays for no sample.", Tone.UNSURE, next_steps=["Raise --budget."]
        )
    lines: list[list[Cell]] = [
        [
            row.action,
            row.state,
            figures.count(row.samples),
            figures.count(row.n),
            f"{row.weight:.3g}",
            figures.number(row.radius_before),
            figures.number(row.radius_after),
        ]
        for row in chosen
    ]
    blocks: list[Block] = [
        Table(
            [
                "action",
                "state",
                *numeric("samples", "in hand"),
                *numeric("weight", detail=True),
                *numeric("error now", "after"),
            ],
            lines,
            title=f"Samples to gather: {plan.version}",
            caption="The error is how far any one probability may be off, now and after these samples.",
            most_rows=60,
        )
    ]
    if holes := [f"{row.action} in {row.state}" for row in plan.allocations if row.radius_after is None]:
        blocks.append(Toned(f"Still without evidence afterwards: {listed(holes, 4)}.", Tone.UNSURE))
    answer = f"Run {counted(sum(row.samples for row in chosen), 'sample')} over {counted(len(chosen), 'row')}"
    if any(row.cost != row.samples for row in chosen) or plan.spent != plan.budget:
        answer += f", which costs {plan.spent:,.10g} of {plan.budget:,.10g}"
    steps = ["Use a new fixture for each sample, ingest the records, and run 'gvss fit diagnostic'."]
    return Page(f"{answer}.", Tone.PLAIN, blocks, steps, plan.allocations)
