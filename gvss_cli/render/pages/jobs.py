"""The pages of `fallback` and `attribute`."""

from collections.abc import Sequence

from gvss_cli.attribution.credit import Attribution, Basis, StageCredit
from gvss_cli.core.names import Versioned
from gvss_cli.core.text import counted
from gvss_cli.fallback.value import FallbackPair, Fallbacks, Worth
from gvss_cli.render import figures
from gvss_cli.render.page import Block, Cell, Column, Page, Table, Tone, Toned, numeric

_BASES: dict[Basis, Cell] = {
    Basis.SHAPLEY: "Shapley",
    Basis.ABLATION: "ablation",
    Basis.DELTA: Toned("descriptive", Tone.UNSURE),
    Basis.UNKNOWN: Toned("unknown", Tone.UNSURE),
}
_VERDICTS = {
    Worth.WORTHWHILE: Toned("yes", Tone.GOOD),
    Worth.NOT_WORTHWHILE: Toned("no", Tone.BAD),
    Worth.INCONCLUSIVE: Toned("unsure", Tone.UNSURE),
}
_CELL_ROWS = 12


def fallback_page(result: Fallbacks) -> Page:
    asked = result.parameters
    pairs, cells = (
        sorted(found, key=lambda pair: -pair.interval[0]) for found in (result.pairs, result.cells)
    )
    source = "a suite" if result.source == "suite" else "retries"
    blocks: list[Block] = [
        Table(
            ["Failed > then tried", *_headings(pairs)],
            [[_sequence([pair.primary, pair.fallback]), *_figures(pair)] for pair in pairs],
            title=f"Success ({asked['success']}) after a failure, from {source}",
            caption=f"{figures.guarantee(asked)} 'If first' is the fallback's rate when it is tried first.",
        ),
        figures.method_details(asked),
    ]
    if len({pair.task_cell for pair in cells}) > 1:
        rows = [[f"{p.task_cell}: {_sequence([p.primary, p.fallback])}", *_figures(p)] for p in cells]
        blocks.append(Table(["By cell", *_headings(cells)], rows, most_rows=_CELL_ROWS))
    if result.attempts:
        rows = [
            [*map(figures.count, (a.attempt, a.n, a.successes)), figures.number(a.rate)]
            for a in result.attempts
        ]
        blocks.append(Table(numeric("Attempt", "n", "Successes", "Rate"), rows))
    if result.chains:
        blocks.append(_chains(result))
    steps = []
    if asked["loss"] is None:
        steps.append("Add --loss COST, what a failed job costs, to see whether a fallback pays.")
    elif any(pair.cost is None for pair in pairs):
        steps.append("Log `cost`, or give an attempt's cost with --cost.")
    if any(pair.conditional is None for pair in pairs):
        steps.append("Score every attempt, or use --missing random if the scored ones are typical.")
    return Page(*_answer(pairs), blocks, steps, [*result.pairs, *result.cells])


def _sequence(providers: Sequence[str]) -> str:
    return " > ".join(providers)


def _headings(pairs: Sequence[FallbackPair]) -> list[str | Column]:
    return [*numeric("n", "Rate", "Interval", "If first"), *(["Pays"] if pairs[0].verdict else [])]


def _figures(pair: FallbackPair) -> list[Cell]:
    return [
        figures.count(pair.n),
        figures.number(pair.conditional),
        figures.interval(pair.interval),
        figures.number(pair.marginal),
        *([_VERDICTS[pair.verdict]] if pair.verdict else []),
    ]


def _chains(result: Fallbacks) -> Table:
    return Table(
        ["Cell", "Chain", *numeric("Success", "At least", "Cost")],
        [
            [
                "(every cell)" if chain.task_cell is None else chain.task_cell,
                _sequence(chain.providers),
                *map(figures.number, (chain.success, chain.success_at_least, chain.expected_cost)),
            ]
            for chain in result.chains
        ],
        title="The best chain that the evidence supports",
    )


def _answer(pairs: Sequence[FallbackPair]) -> tuple[str, Tone]:
    best = max(pairs, key=lambda pair: (pair.verdict is Worth.WORTHWHILE, pair.interval[0], pair.n))
    rate = f"{figures.number(best.conditional)} " if best.conditional is not None else "somewhere in "
    marginal = (
        f", against {figures.number(best.marginal)} when it goes first" if best.marginal is not None else ""
    )
    rate += figures.interval(best.interval)
    found = f"After {best.primary} fails, {best.fallback} succeeds at a rate of {rate}{marginal}"
    if best.break_even is None:
        return f"{found}.", Tone.PLAIN
    paying = sum(pair.verdict is Worth.WORTHWHILE for pair in pairs)
    verdict = (
        f"{paying:,} of {counted(len(pairs), 'fallback')} {'is' if paying == 1 else 'are'} proven to pay"
    )
    return (
        f"{found}; it needs {figures.number(best.break_even)}, and {verdict}.",
        Tone.GOOD if paying else Tone.UNSURE,
    )


def attribution_page(result: Attribution) -> Page:
    asked, stages = result.parameters, [stage for stage in result.stages if len(stage.path) > 1]
    paths = Table(
        ["Path", *numeric("n", "Estimate", "Interval")],
        [
            [" > ".join(p.path), figures.count(p.n), figures.number(p.estimate), figures.interval(p.interval)]
            for p in result.paths
        ],
        title=f"Mean final {asked['metric']}, on the jobs that each path had",
        caption=figures.guarantee(asked),
    )
    credited = sum(stage.contribution is not None and not stage.descriptive for stage in stages)
    described = sum(stage.descriptive for stage in stages)
    answer = f"The records show what {credited:,} of {counted(len(stages), 'stage')} add to their paths"
    answer += f". For {described:,} they show only how the score moved." if described else "."

    if not stages:
        return Page(
            "Every job has one stage, which earned its reward.", blocks=[paths], records=result.stages
        )
    blocks: list[Block] = [paths, _stages(stages), figures.method_details(asked)]
    if credited == len(stages):
        return Page(answer, Tone.GOOD, blocks, records=result.stages)
    steps = ["Run some jobs, picked at random, with one stage left out."]
    return Page(answer, Tone.UNSURE, blocks, steps, result.stages)


def _stages(stages: list[StageCredit]) -> Table:
    caption = "Descriptive is the change in score at the stage, which the stage need not have caused."
    return Table(
        ["Path", "Stage", *numeric("Adds", "Interval"), "Basis"],
        [
            [
                " > ".join(stage.path) if stage.stage == 1 else "",
                str(Versioned(stage.provider, stage.provider_version)),
                figures.number(stage.contribution, signed=True),
                figures.interval(stage.interval, signed=True),
                _BASES[stage.basis],
            ]
            for stage in stages
        ],
        title="What each stage contributes",
        caption=caption if any(stage.descriptive for stage in stages) else "",
    )
