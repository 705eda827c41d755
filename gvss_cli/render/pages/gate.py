from gvss_cli.core.question import Traffic
from gvss_cli.core.results import Interval, Verdict
from gvss_cli.core.text import listed
from gvss_cli.gate.results import (
    CellDifference,
    CellStatus,
    Comparison,
    Design,
    Mix,
    Overall,
    deciding,
    overall_verdict,
)
from gvss_cli.render import figures
from gvss_cli.render.page import Cell, Column, Page, Table, Tone, Toned, numeric

# Most urgent first.
STATUS_TONES = {
    CellStatus.WORSE: Tone.BAD,
    CellStatus.SUSPECT: Tone.UNSURE,
    CellStatus.UNDECIDED: Tone.UNSURE,
    CellStatus.NO_WORSE: Tone.PLAIN,
    CellStatus.BETTER: Tone.GOOD,
}
_MIX_SOURCES = {
    "declared": "as declared",
    "baseline": "the baseline's traffic",
    "both_versions": "both versions' traffic",
    "baseline_before_candidate": "the baseline's traffic before the candidate",
}
_DESIGNS = {
    Design.PAIRED: "paired {}",
    Design.CONCURRENT: "{}, side by side",
    Design.BEFORE_AFTER: "{}; the versions never ran together",
}
_MIX_CELLS_SHOWN = 6


def gate_page(comparisons: list[Comparison]) -> Page:
    verdict = overall_verdict(comparisons)
    blocks: list[Table | Cell] = []
    for comparison in comparisons:
        blocks += _blocks(comparison)
        if len(comparisons) > 1:
            blocks.append(Toned(_sentence(comparison), figures.VERDICT_TONES[comparison.verdict]))
    alike = [comparison for comparison in deciding(comparisons) if comparison.verdict is verdict]
    answer = _sentence(alike[0])
    if len(alike) > 1:
        answer = f"{answer[:-1]} (and {len(alike) - 1} more with this verdict)."
    records = [
        {key: getattr(comparison, key) for key in ("baseline", "candidate", "traffic", "verdict")}
        | {"scope": "cell" if isinstance(part, CellDifference) else "overall", "task_cell": None}
        | vars(part)
        | {"metric": comparison.metric}
        for comparison in comparisons
        for part in (comparison.overall, *comparison.cells)
    ]
    steps = list(dict.fromkeys(comparison.next_step for comparison in alike if comparison.next_step))
    return Page(answer, figures.VERDICT_TONES[verdict], blocks, steps, records)


def _sentence(comparison: Comparison) -> str:
    label = comparison.verdict.upper() + " (approximate)" * comparison.approximate
    return f"{label}: {comparison.candidate} {comparison.reason}."


def _blocks(comparison: Comparison) -> list[Table | Cell]:
    if not comparison.cells:
        return []
    order = list(CellStatus)
    cells = sorted(
        comparison.cells, key=lambda cell: (order.index(cell.status), not cell.critical, cell.estimate or 0)
    )
    # A small cell's wide interval is cut off, or it would shrink every other bar to a point.
    estimates = [cell.estimate for cell in cells if cell.estimate is not None]
    low, high = figures.span([comparison.overall.interval, estimates], 0, -comparison.margin)
    axis = low - (high - low) / 4, high + (high - low) / 4
    rows = [_row("(overall)", comparison.overall, axis)]
    rows += [_row(cell.task_cell + " (!)" * cell.critical, cell, axis) for cell in cells]
    population = "suite" if comparison.traffic is Traffic.SUITE else f"{comparison.traffic} traffic"
    caption = (
        f"Candidate minus baseline; | is zero. {figures.level(comparison.alpha)} {comparison.method.label} intervals, "
        f"the cells' all at once. n is the candidate's {comparison.unit_noun}s."
    )
    caption += " (!) marks a critical cell." * any(cell.critical for cell in cells)
    if flipped := [c.task_cell for c in cells if c.status is CellStatus.WORSE and c.sign_flip_p is not None]:
        caption += (
            f" In {listed(flipped)}, too many scores fell for it to be chance, wide as the interval is."
        )
    judged = f" on {comparison.metric}" * (comparison.metric != "reward")
    design = _DESIGNS[comparison.design].format(population)
    table = Table(
        ["Cell", *numeric("n", "Change", "Interval"), Column("", drawing=True), "Status"],
        rows,
        title=f"{comparison.baseline} -> {comparison.candidate}{judged}: {design}",
        caption=" ".join([caption, *_means(comparison.overall), *_mix(comparison.mix)]),
    )
    lost = (
        [_lost_prompts(comparison)] if comparison.worst_prompts and comparison.verdict is Verdict.FAIL else []
    )
    return [table, *([_limits(comparison)] if comparison.limits else []), *lost]


def _limits(comparison: Comparison) -> Table:
    return Table(
        [f"Limits on {comparison.candidate}", *numeric("Limit", "Estimate", "Interval"), "Verdict"],
        [
            [
                limit.meaning,
                figures.number(limit.limit),
                figures.number(limit.estimate),
                figures.interval(limit.interval),
                Toned(limit.verdict, figures.VERDICT_TONES[limit.verdict]),
            ]
            for limit in comparison.limits
        ],
    )


def _row(label: str, part: Overall | CellDifference, axis: Interval) -> list[Cell]:
    return [
        label,
        figures.count(part.n_candidate),
        figures.number(part.estimate, signed=True, beside=axis[1] - axis[0]),
        figures.interval(part.interval, signed=True),
        figures.bar(part.interval, part.estimate, axis, mark=0),
        Toned(
            part.status.upper() if part.status is CellStatus.WORSE else part.status,
            STATUS_TONES[part.status],
        ),
    ]


def _means(overall: Overall) -> list[str]:
    if overall.candidate_mean is None:
        return []
    return [f"Mean: {figures.number(overall.baseline_mean)} -> {figures.number(overall.candidate_mean)}."]


def _mix(mix: Mix | None) -> list[str]:
    if mix is None or len(mix.shares) < 2:
        return []
    largest = sorted(mix.shares, key=lambda cell: -mix.shares[cell])
    shares = listed(
        (f"{cell} {figures.percent(mix.shares[cell])}" for cell in largest), most=_MIX_CELLS_SHOWN
    )
    return [f"Mix ({_MIX_SOURCES[mix.source]}): {shares}."]


def _lost_prompts(comparison: Comparison) -> Table:
    return Table(
        ["Prompt", "Cell", *numeric("Baseline", "Candidate")],
        [
            [lost.prompt_id, lost.task_cell, figures.number(lost.baseline), figures.number(lost.candidate)]
            for lost in comparison.worst_prompts
        ],
        title="Prompts that lost most",
    )
