"""The belief over failure states."""

from gvss_cli.diagnostics.belief import Diagnosis, Update
from gvss_cli.render import figures
from gvss_cli.render.page import Block, Cell, Column, Details, Page, Table, Tone, numeric


def diagnosis_page(result: Diagnosis, alpha: float) -> Page:
    belief, bounds = result.belief or {}, result.belief_bounds
    states = sorted(bounds, key=lambda state: (-belief.get(state, 0), -bounds[state][1]))
    lines: list[list[Cell]] = [
        [
            state,
            figures.number(result.prior[state]),
            figures.number(belief.get(state)),
            figures.interval(bounds[state]),
            figures.bar(bounds[state], belief.get(state), (0, 1)),
        ]
        for state in states
    ]
    columns: list[Column | str] = ["state", *numeric("prior", "belief", f"{figures.level(alpha)} bounds")]
    blocks: list[Block] = [Table([*columns, Column("", drawing=True)], lines)]
    if result.steps:
        caption = "one-step bound: the most that this step's model error moves an exact belief."
        steps = [_line(step) for step in result.steps]
        blocks.insert(
            0, Details([Table(["step", *numeric("chance", "one-step bound")], steps, caption=caption)])
        )
    records = [
        {"state": state, "prior": result.prior[state], "belief": belief.get(state), "bounds": bounds[state]}
        for state in states
    ]
    if result.likeliest is None:
        advice = [
            "Gather samples where 'gvss plan diagnostic' says, and refit; or check the --prior.",
            "--posterior gives a belief that leans on the model's prior where evidence is missing.",
        ]
        return Page(f"No belief, only bounds. {result.reason}", Tone.UNSURE, blocks, advice, records)
    doubt = "" if result.separated else ", though the bounds allow another"
    answer = (
        f"The likeliest state is {result.likeliest} ({figures.percent(belief[result.likeliest])}){doubt}. "
        f"The best next action is {result.next_action}."
    )
    return Page(answer, Tone.PLAIN if result.separated else Tone.UNSURE, blocks, records=records)


def _line(step: Update) -> list[Cell]:
    done = step.action if step.report is None else f"{step.action}={step.report}"
    return [done, figures.number(step.probability), figures.number(step.one_step_bound)]
