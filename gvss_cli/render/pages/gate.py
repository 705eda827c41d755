from collections.abc import Callable, Sequence

from gvss_cli.core.question import Traffic
from gvss_cli.core.results import WORST_FIRST, FindingKind, Json, Verdict
from gvss_cli.core.text import counted, listed
from gvss_cli.core.votes import EVEN, Votes
from gvss_cli.evidence.gate.calls import BeforeAndAfter
from gvss_cli.gate.results import (
    CellDifference,
    CellStatus,
    Comparison,
    Design,
    Difference,
    Mix,
    Proxy,
    SliceDifference,
    deciding,
    overall_finding,
    urgency,
)
from gvss_cli.render import figures
from gvss_cli.render.page import Block, Cell, Column, Details, Page, Table, Tone, Toned, cut, numeric
from gvss_cli.render.pages.review import voter_blocks

# Most urgent first.
STATUS_TONES = {
    CellStatus.WORSE: Tone.BAD,
    CellStatus.SUSPECT: Tone.UNSURE,
    CellStatus.UNDECIDED: Tone.UNSURE,
    CellStatus.NO_WORSE: Tone.PLAIN,
    CellStatus.BETTER: Tone.GOOD,
}
_STATUS_WORDS = {
    CellStatus.WORSE: "WORSE",
    CellStatus.SUSPECT: "suspect",
    CellStatus.UNDECIDED: "undecided",
    CellStatus.NO_WORSE: "no worse",
    CellStatus.BETTER: "better",
}
_PROVEN_LOSS_WORDS = {CellStatus.UNDECIDED: "worse, size in doubt", CellStatus.NO_WORSE: "within margin"}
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
_PAIRS_SHOWN, _ROWS_SHOWN, _SLICES_SHOWN, _SLICES_WITH_EXAMPLES = 4, 25, 8, 3
_PROMPT_WIDTH = 100
_ALONE = {Verdict.PASS: "passed it", Verdict.FAIL: "failed it", Verdict.INCONCLUSIVE: "been inconclusive"}
LOST_PROMPTS = "Prompts that lost most"

# A part of one metric's comparison, with its label.
Row = tuple[Comparison, str, Difference]


def gate_page(comparisons: list[Comparison]) -> Page:
    verdict = overall_finding(comparisons).kind.verdict
    by_pair: dict[tuple[str, str, Traffic], list[Comparison]] = {}
    for found in comparisons:
        by_pair.setdefault((found.baseline, found.candidate, found.traffic), []).append(found)
    groups = list(by_pair.values())
    if len(groups) > _PAIRS_SHOWN:
        groups.sort(key=lambda group: WORST_FIRST.index(overall_finding(group).kind.verdict))
    blocks: list[Block] = []
    for group in groups[:_PAIRS_SHOWN]:
        blocks += _blocks(group) + (cut(_sentences(group)) if len(comparisons) > 1 else [])
    if rest := groups[_PAIRS_SHOWN:]:
        hidden = [block for group in rest for block in (*_blocks(group), *_sentences(group))]
        shown = Page("", blocks=hidden, has_details=True).shown
        more = counted(len(rest), "more comparison")
        count = f"... and {more}, with no worse a verdict; --details shows all."
        blocks.append(Details(shown, Toned(count, Tone.FAINT)))
    alike = [found for found in deciding(comparisons) if found.verdict is verdict]
    alike.sort(key=lambda found: list(FindingKind).index(found.finding.kind))
    # Advice on the first of many is enough to act on. More records serve all of a pair's metrics.
    steps = [
        step
        for found in alike[:_PAIRS_SHOWN]
        for step in (_neediest(found, alike).next_step, found.hint)
        if step
    ]
    passed = {found.question: found.traffic for found in comparisons if found.verdict is Verdict.PASS}
    if verdict is Verdict.INCONCLUSIVE and (traffic := passed.get(alike[0].question)):
        steps.append(
            f"The {'suite' if traffic is Traffic.SUITE else 'live traffic'} alone passes. "
            f"To ask about it alone, use --traffic {traffic}."
        )
    records = [record for found in comparisons for record in _records(found)]
    return Page(_answer(alike), figures.VERDICT_TONES[verdict], blocks, list(dict.fromkeys(steps)), records)


def _neediest(found: Comparison, alike: list[Comparison]) -> Comparison:
    if not found.records_needed:
        return found
    of_pair = [other for other in alike if other.question[:2] == found.question[:2]]
    metrics = [other for other in of_pair if other.traffic is found.traffic]
    return max(metrics, key=lambda other: other.records_needed or 0)


def status_of(part: Difference) -> Toned:
    """In words that follow from the part's deciding interval."""
    words = _STATUS_WORDS | (_PROVEN_LOSS_WORDS if part.deciding_interval[1] < 0 else {})
    return Toned(words[part.status], STATUS_TONES[part.status])


def _answer(alike: list[Comparison]) -> str:
    first, metrics = alike[0], list(dict.fromkeys(found.metric for found in alike))
    others = len({found.question[:2] for found in alike}) - 1
    sentence = _sentence(first)
    if first.verdict is Verdict.PASS and len(metrics) > 1:
        sentence = (
            f"{_label(alike)}: {first.candidate} is no worse than {first.baseline} overall, by the margin, "
            f"on each of {listed(metrics)}."
        )
    elif also := [found.metric for found in alike[1:] if found.question[:2] == first.question[:2]]:
        sentence += f" The verdict is the same on {listed(also)}."
    return f"{sentence[:-1]} (and {others} more with this verdict)." if others else sentence


def _label(alike: Sequence[Comparison]) -> str:
    label = alike[0].verdict.upper()
    return f"{label} (approximate)" if any(found.approximate for found in alike) else label


def _sentence(comparison: Comparison) -> str:
    sentence = f"{_label([comparison])}: {comparison.candidate} {comparison.reason}."
    if comparison.votes and comparison.votes.voters:
        sentence += f" This speaks for {counted(comparison.votes.voters, 'voter')}."
    return sentence


def _sentences(group: list[Comparison]) -> list[Cell]:
    """Indented, so that only the last line of the output starts with a verdict."""
    return [Toned(f"  {_sentence(found)}", figures.VERDICT_TONES[found.verdict]) for found in group]


def _records(comparison: Comparison) -> list[Json]:
    about = {key: getattr(comparison, key) for key in ("baseline", "candidate", "traffic", "verdict")}
    scopes = {"overall": [comparison.overall], "cell": comparison.cells, "slice": comparison.slices}
    return [
        about
        | {"scope": scope, "task_cell": None}
        | {key: value for key, value in vars(part).items() if key != "worst_prompts"}
        | {"metric": comparison.metric}
        for scope, parts in scopes.items()
        for part in parts  # type: ignore[attr-defined]
    ]


def _blocks(group: list[Comparison]) -> list[Block]:
    """For one pair in one population, with a comparison for each metric."""
    if not (group := [found for found in group if found.cells]):
        return []
    blocks: list[Block] = [_changes(group), Details([line for found in group for line in _method(found)])]
    blocks += [line for found in group for line in (*_people_lines(found), *_allowances(found))]
    if any(found.slices for found in group):
        blocks += _slices(group)
    if any(found.limits for found in group):
        blocks.append(_limits(group))
    failed = [found for found in group if found.worst_prompts and found.verdict is Verdict.FAIL]
    tables = [_lost_prompts(found) for found in failed]
    # A slice that failed has shown its own prompts.
    shown = 0 if any(found.slices_that_are(CellStatus.WORSE) for found in group) else 1
    return [*blocks, *tables[:shown], Details(tables[shown:]), *_side_effects(group[0])]


def _allowances(found: Comparison) -> list[Cell]:
    return [
        Toned(
            f"The change may be up to {figures.number(doubt.below)} lower, or {figures.number(doubt.above)} higher, "
            f"since {doubt.reason}. The intervals allow for that.",
            Tone.UNSURE,
        )
        for doubt in found.allowances
    ]


def _side_effects(found: Comparison) -> list[Cell]:
    if not (effects := found.side_effects):
        return []

    def moved(name: str, means: BeforeAndAfter, style: Callable[[float], str]) -> str:
        old = "not logged" if means.baseline is None else style(means.baseline)
        new = "not logged" if means.candidate is None else style(means.candidate)
        return f"{name} {old}" if means.baseline is means.candidate is None else f"{name} {old} -> {new}"

    parts = [
        moved("cost", effects.cost, "{:.3g}".format),
        moved("latency", effects.latency, "{:.3g} s".format),
        moved("failed or refused", effects.failure_rate, figures.percent),
    ]
    return [f"For the average call: {'; '.join(parts)}."]


def _changes(group: list[Comparison]) -> Table:
    first = group[0]
    cells = [(found, cell) for found in group if len(found.cells) > 1 for cell in found.cells]
    cells.sort(key=lambda item: (urgency(item[1])[0], not item[1].critical, urgency(item[1])[1]))
    rows: list[Row] = [(found, "(overall)", found.whole) for found in group]
    rows += [
        (found, f"{cell.task_cell} (!)" if cell.critical else cell.task_cell, cell) for found, cell in cells
    ]
    population = "suite" if first.traffic is Traffic.SUITE else f"{first.traffic} traffic"
    judged = f" on {first.metric}" if len(group) == 1 and first.metric != "reward" else ""
    title = f"{first.baseline} -> {first.candidate}{judged}: {_DESIGNS[first.design].format(population)}"
    change = "how far the candidate's win rate is from 50%" if first.votes else "candidate minus baseline"
    about = "about " if any(found.approximate for found in group) else ""
    caption = [
        f"Change is {change}. With {about}{figures.level(first.alpha)} confidence, each true "
        f"change is inside its interval. n counts the candidate's {first.unit_noun}s."
    ]
    if len({found.margin for found in group} | {cell.margin or found.margin for found, cell in cells}) == 1:
        caption.append(f"The margin is {first.margin_text}.")
    if any(cell.critical for _, cell in cells):
        caption.append("(!) marks a critical cell.")
    caption += [
        f"{found.metric} from {found.range[0]:g} to {found.range[1]:g} counts as 0 to 1."
        for found in group
        if found.range and found.range != (0, 1)
    ]
    if len(group) == 1 and not first.votes and (overall := first.overall).candidate_mean is not None:
        old, new = figures.number(overall.baseline_mean), figures.number(overall.candidate_mean)
        caption.append(f"Mean: {old} -> {new}.")
    return _table("Cell", rows, len(group) > 1, title, caption, _ROWS_SHOWN)


def _slices(group: list[Comparison]) -> list[Block]:
    slices = [(found, part) for found in group for part in found.slices]
    slices.sort(key=lambda item: urgency(item[1]))
    caption = ["Slices may overlap. The intervals allow for how many were tested."]
    rows: list[Row] = [(found, part.name, part) for found, part in slices]
    lines: list[Cell] = []
    for found, part in slices[:_SLICES_WITH_EXAMPLES]:
        if part.status in (CellStatus.WORSE, CellStatus.SUSPECT) and part.examples:
            meaning = f" (prompts that {part.meaning})" if part.meaning else ""
            metric = f", on {found.metric}" if len(group) > 1 else ""
            lines.append(f"Worst in {part.name}{meaning}{metric}:")
            lines += [f"  {_shortened(example)}" for example in part.examples]
    if lines and len(group) > 1:
        lines.append("")
    return [_table("Slice", rows, len(group) > 1, "Slices, worst first", caption, _SLICES_SHOWN), *lines]


def _table(
    heading: str, rows: list[Row], names_metrics: bool, title: str, caption: list[str], most: int
) -> Table:
    margins = [getattr(part, "margin", None) or found.margin for found, _, part in rows]
    estimates = [part.estimate for _, _, part in rows if part.estimate is not None]
    # A small cell's wide interval is cut off, or it would shrink every other bar to a point.
    overall = [found.whole.deciding_interval for found, _, _ in rows]
    low, high = figures.span([*overall, estimates], 0, -max(margins))
    axis = low - (high - low) / 4, high + (high - low) / 4
    columns: list[Column | str] = [
        *(["Metric"] if names_metrics else []),
        heading,
        *numeric("n", "Change", "Interval"),
        Column("Margin", numeric=True, detail=len(set(margins)) == 1),
        Column("", drawing=True),
        "Status",
    ]
    lines = [
        [
            *([found.metric] if names_metrics else []),
            label,
            figures.count(part.n_candidate),
            figures.number(part.estimate, signed=True, beside=axis[1] - axis[0]),
            figures.interval(part.deciding_interval, signed=True),
            figures.number(margin),
            figures.bar(part.deciding_interval, part.estimate, axis, mark=0),
            status_of(part),
        ]
        for (found, label, part), margin in zip(rows, margins, strict=True)
    ]
    if any(part.status is CellStatus.SUSPECT for _, _, part in rows):
        note = "A suspect row lost more than the margin, but among so many that could be chance."
        caption = [*caption, note]
    return Table(columns, lines, title, " ".join(caption), most)  # type: ignore[arg-type]


def _method(comparison: Comparison) -> list[Cell]:
    parts: list[CellDifference | SliceDifference] = [*comparison.cells, *comparison.slices]
    lines = [
        f"{comparison.metric}: {comparison.method.label} intervals. They hold for all rows at once, but where "
        "a row is no worse or suspect only when taken alone, its own narrower interval is shown."
    ]
    flipped = [part for part in parts if part.status is CellStatus.WORSE and part.sign_flip_p is not None]
    if flipped:
        names = listed(part.task_cell if isinstance(part, CellDifference) else part.name for part in flipped)
        lines.append(f"The upper end for {names} is from the sign-flip test.")
    return [Toned(line, Tone.FAINT) for line in (*lines, *_mix(comparison.mix))]


def _limits(group: list[Comparison]) -> Table:
    rows: list[list[Cell]] = []
    for limit in (limit for found in group for limit in found.limits):
        floor = " (floor)" if limit.is_floor else ""
        since = f", since {limit.since:%Y-%m-%d %H:%M}" if limit.since else ""
        numbers = figures.number(limit.limit), figures.number(limit.estimate)
        verdict = Toned(limit.verdict, figures.VERDICT_TONES[limit.verdict])
        rows.append([limit.meaning + floor + since, *numbers, figures.interval(limit.interval), verdict])
    columns = numeric("Limit", "Estimate", "Interval")
    return Table([f"Limits on {group[0].candidate}", *columns, "Verdict"], rows)


def _mix(mix: Mix | None) -> list[str]:
    if mix is None or len(mix.shares) < 2:
        return []
    largest = sorted(mix.shares, key=lambda cell: -mix.shares[cell])
    shares = [f"{cell} {figures.percent(mix.shares[cell])}" for cell in largest]
    return [f"Mix ({_MIX_SOURCES[mix.source]}): {listed(shares, most=_MIX_CELLS_SHOWN)}."]


def _lost_prompts(comparison: Comparison) -> Table:
    id_column, cell_column = Column("Id", detail=True), Column("Cell", detail=len(comparison.cells) == 1)
    rows: list[list[Cell]] = []
    for lost in comparison.worst_prompts:
        scores = figures.number(lost.baseline), figures.number(lost.candidate)
        rows.append([_shortened(lost.prompt or lost.prompt_id), lost.prompt_id, lost.task_cell, *scores])
    title = LOST_PROMPTS if comparison.metric == "reward" else f"{LOST_PROMPTS} on {comparison.metric}"
    return Table(["Prompt", id_column, cell_column, *numeric("Baseline", "Candidate")], rows, title=title)


def _shortened(prompt: str) -> str:
    words = " ".join(prompt.split())
    return words if len(words) <= _PROMPT_WIDTH else f"{words[: _PROMPT_WIDTH - 3]}..."


def _people_lines(found: Comparison) -> list[Block]:
    lines = [_votes(found, found.votes), *voter_blocks(found.candidate, found.votes)] if found.votes else []
    return [*lines, *(_proxy(found, found.proxy) if found.proxy else [])]


def _votes(found: Comparison, votes: Votes) -> str:
    tally = (
        f"{found.candidate} won {counted(votes.wins, 'vote')}, lost {votes.losses:,} and tied {votes.ties:,}."
    )
    if found.win_rate is None:
        return tally
    low, high = votes.interval
    return (
        f"{tally} Its win rate is {found.win_rate:.1%} (between {low:.1%} and {high:.1%}), with a tie as half. "
        f"To pass, it must be shown to be above {100 * (EVEN - found.margin):.3g}%."
    )


def _proxy(found: Comparison, proxy: Proxy) -> list[Cell]:
    sample = (
        f"People judged {counted(proxy.n_rated, 'prompt')}, and {proxy.metric} scored {proxy.n_judged:,}."
    )
    if proxy.correlation is not None:
        sample += (
            f" Their changes have a correlation of {proxy.correlation:z.2f}, where 0 is no relation and 1 is full "
            "agreement. Even a judge that follows people closely can miss one kind of loss."
        )
    if proxy.narrowed:
        sample += f" The scores of {proxy.metric} narrow the interval."
    change = (
        "" if proxy.estimate is None else f", with a change of {figures.number(proxy.estimate, signed=True)}"
    )
    alone = f"By itself, {proxy.metric} would have {_ALONE[proxy.verdict]}{change}."
    disagree = {proxy.verdict, found.verdict} == {Verdict.PASS, Verdict.FAIL}
    return [
        sample,
        Toned(f"{alone} People disagree, so do not gate on it alone.", Tone.BAD) if disagree else alone,
    ]
