"""The pages of `gvss plan`: samples to route, prompts or votes to gather, and injections to run."""

from gvss_cli.core.names import Versioned
from gvss_cli.core.results import Json
from gvss_cli.core.text import counted, listed
from gvss_cli.core.votes import EVEN
from gvss_cli.diagnostics.plan import DiagnosticPlan
from gvss_cli.planning.calibration import CalibrationPlan, Certificate
from gvss_cli.planning.suite_size import SuitePlan
from gvss_cli.render import figures
from gvss_cli.render.page import Block, Cell, Page, Table, Tone, Toned, numeric


def calibration_page(plan: CalibrationPlan, unit: str | None) -> Page:
    table = Table(
        ["Cell", "Version", *numeric("Traffic", "In hand", "Add", "Propensity", "Cost")],
        [
            [
                entry.task_cell,
                str(Versioned(entry.provider, entry.provider_version)),
                figures.percent(entry.traffic_share),
                *map(figures.count, (entry.n, entry.samples)),
                *map(figures.number, (entry.propensity, entry.cost)),
            ]
            for entry in plan.allocations
        ],
    )
    cost = f", at a cost of about {plan.cost:,.2f}" if plan.cost else ""
    spent = (
        f"{counted(plan.budget, 'sample')} on {counted(len(plan.allocations), 'pair')} of cell and version"
    )
    answer = (
        f"Spend {spent}{cost}; the choice is still open in {listed(plan.open_cells, most=4)}."
        if plan.open_cells
        else f"Every cell's leader is proven best already; to narrow the estimates, spend {spent}{cost}."
    )
    step = (
        "Take random requests of each cell, and draw their providers by these propensities. Log them with "
        "traffic = calibration and a policy_version for this plan."
    )
    if unit:
        step += f" Each sample is one {unit}: draw once for it, and count it once."
    return Page(
        answer, blocks=[table, _certificate(plan.certificate)], next_steps=[step], records=plan.allocations
    )


def _certificate(certificate: Certificate) -> str:
    needs = (
        f"To certify every estimate to within {certificate.epsilon:g}, each of {counted(certificate.pairs, 'pair')} "
        f"needs {counted(certificate.samples_per_pair, 'random sample')}"
    )
    if not certificate.samples_missing:
        return f"{needs}, and has them."
    now, after = certificate.samples_missing, certificate.samples_missing_after
    return f"{needs}: {now:,} are missing, and {after:,} after this plan."


def suite_page(plan: SuitePlan, parameters: Json) -> Page:
    source, noun = "as given", f"{parameters['unit']} value" if parameters["unit"] else "prompt"
    if plan.pilot_versions:
        source = f"from {counted(plan.pilot_prompts, noun)} of {' and '.join(plan.pilot_versions)}"
    blocks = [f"A {noun}'s difference has a standard deviation of {figures.number(plan.spread)}, {source}."]
    if not plan.paired:
        blocks.append("That takes two runs of a prompt to be unrelated. A paired pilot usually needs fewer.")
    if not plan.prompts:
        return Page(f"There is no plan: {plan.reason}.", Tone.UNSURE, blocks, ["Raise --margin."], [plan])
    if plan.votes:
        blocks.append(
            f"To judge by people's side-by-side votes instead, collect about {plan.votes:,}; "
            "'gvss plan suite --votes' says more."
        )
    return Page(_enough(plan, noun, parameters), blocks=blocks, records=[plan])


def votes_page(plan: SuitePlan, parameters: Json) -> Page:
    if not plan.votes:
        return Page(f"There is no plan: {plan.reason}.", Tone.UNSURE, [], ["Raise --margin."], [plan])
    ties = (
        f"{figures.percent(parameters['ties'])} of the votes to be ties"
        if parameters["ties"]
        else "no vote to be a tie. With ties you need fewer: give their share with --ties"
    )
    blocks = [
        f"The new version must be shown to win more than {100 * (EVEN - parameters['margin']):.3g}% of the time.",
        f"Each vote needs a prompt of its own. This takes {ties}.",
    ]
    step = f"Make the page to vote on: gvss review OLD NEW --prompts {plan.votes}"
    return Page(_enough(plan, "vote", parameters), blocks=blocks, next_steps=[step], records=[plan])


def _enough(plan: SuitePlan, noun: str, parameters: Json) -> str:
    critical = ""
    if plan.prompts_per_critical_cell:
        critical = f", with {plan.prompts_per_critical_cell:,} in each of {listed(parameters['critical'])},"
    method = ", by the approximate normal method" if parameters["method"].is_normal else ""
    return (
        f"About {counted(plan.prompts or 0, noun)}{critical} give an equal version a {parameters['power']:.0%} "
        f"chance of passing at a margin of {parameters['margin']:.3g}{method}."
    )


def injections_page(plan: DiagnosticPlan) -> Page:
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
