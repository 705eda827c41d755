"""The two uses of a diagnostic model: the belief over failure states, and a repair policy with its cost."""

from collections.abc import Mapping
from dataclasses import replace

from gvss_cli.core.text import counted
from gvss_cli.diagnostics.belief import Diagnosis, Update
from gvss_cli.diagnostics.control import Control, GapRow, Node, Outlook
from gvss_cli.render import figures
from gvss_cli.render.page import Block, Cell, Column, Details, Page, Table, Tone, numeric

_MOST_NODES = 12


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
        f"The likeliest state is {result.likeliest} ({figures.percent(belief[result.likeliest])}){doubt}."
    )
    if result.next_action:
        answer += f" The best next action is {result.next_action}."
    return Page(answer, Tone.PLAIN if result.separated else Tone.UNSURE, blocks, records=records)


def _line(step: Update) -> list[Cell]:
    done = step.action if step.report is None else f"{step.action}={step.report}"
    return [done, figures.number(step.probability), figures.number(step.one_step_bound)]


def control_page(
    result: Control,
    alpha: float,
    field: str | None,
    situations: Mapping[str, Control],
    target: str | None,
    is_published: bool,
) -> Page:
    page = _policy_page(result, alpha)
    if field and situations:
        table = Table(
            [field, "first choices", *numeric("expected", "worst case")],
            [[value, _first_choices(own), *_costs(own)] for value, own in situations.items()],
            title=f"A policy for each {field}",
            caption=f"--situation {field}=VALUE shows one in full.",
        )
        page = replace(page, blocks=[*page.blocks, table], answer=f"Where {field} is unknown: {page.answer}")
    if target:
        fate = f"Published to {target}." if is_published else f"{target} is left as it was."
        page = replace(page, answer=f"{page.answer} {fate}")
    return page


def _first_choices(result: Control) -> str:
    """The first action, and what may follow it."""
    then = dict.fromkeys(result.policy[node].action for node in result.policy[0].next.values())
    return f"{result.first_action}, then {' or '.join(then)}" if then else result.first_action


def _policy_page(result: Control, alpha: float) -> Page:
    blocks: list[Block] = []
    if acting := [node for node in result.policy if node.next]:
        blocks.append(
            Table(
                [*numeric("node", "step", "chance"), "action", "next node, by report"],
                [_node(node, result.policy) for node in acting],
                title="Policy",
                most_rows=_MOST_NODES,
            )
        )
    outlooks: dict[str, Outlook] = {"robust": result} if result.nominal else {}
    outlooks["best on the estimates"] = result.nominal or result
    after_look = " after the first look" if result.has_first_look else ""
    blocks.append(
        Table(
            ["policy", "first action", *numeric("expected", "worst case")],
            [[name, outlook.first_action, *_costs(outlook)] for name, outlook in outlooks.items()],
            title=f"Cost over at most {counted(result.horizon, 'action')}{after_look}",
            caption=f"Stopping at once costs {figures.number(result.stop_now_cost)}.",
        )
    )
    if result.gap_rows:
        blocks.append(
            Table(
                ["row", *numeric("may be off by", "adds to the worst case")],
                [[_gap_name(r), *map(figures.number, (r.tv_radius, r.saving))] for r in result.gap_rows],
                title="What widens the worst case most",
                caption="The worst case would fall by that much if the row were known exactly.",
            )
        )
    start = f"Start with {result.first_action}" if acting else "Stop at once"
    if result.worst_case_cost is None:
        answer = f"No cost is certified. {result.reason} The policy shown may not be the best."
        advice = ["Mend what the warning names and refit, or try a shorter --horizon."]
        return Page(answer, Tone.UNSURE, blocks, advice, result.policy)
    worst = f"at most {figures.number(result.worst_case_cost)} at {figures.level(alpha)} confidence"
    narrow = "To narrow the gap: gvss plan diagnostic --weights sensitivity --budget N"
    if result.has_first_look:
        narrow = "To narrow the gap, label more of the loop's pictures: gvss review --label"
    steps = [narrow] if result.gap_rows else []
    if result.expected_cost is None:
        answer = f"{start}: the expected cost is not identified, but is {worst}. {result.reason}"
        steps = ["Inject those rows and refit, or try --robust, which does not count on them."]
        return Page(answer, Tone.UNSURE, blocks, steps, result.policy)
    answer = f"{start}: the expected cost is {figures.number(result.expected_cost)}, and {worst}."
    return Page(answer, Tone.PLAIN, blocks, steps, result.policy)


def _node(node: Node, policy: list[Node]) -> list[Cell]:
    reports: dict[str, list[str]] = {}
    for report, following in node.next.items():
        reports.setdefault(str(following) if policy[following].next else "stop", []).append(report)
    then = "; ".join(f"{', '.join(names)}: {target}" for target, names in reports.items())
    shown = then if len(reports) > 1 else f"any: {next(iter(reports))}"
    return [str(node.node), str(node.step), figures.percent(node.probability), node.action, shown]


def _costs(outlook: Outlook) -> list[Cell]:
    return [figures.number(outlook.expected_cost), figures.number(outlook.worst_case_cost)]


def _gap_name(gap: GapRow) -> str:
    return str(gap.row) if gap.tries is None else f"{gap.row}, try {gap.tries + 1}"
