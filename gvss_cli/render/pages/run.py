"""What `gvss run` made and spent, around the page of the gate or of the ranking."""

from collections.abc import Sequence
from dataclasses import replace
from shlex import join

from gvss_cli.core.results import Interval
from gvss_cli.core.runs import RunSummary
from gvss_cli.core.text import counted
from gvss_cli.render import figures
from gvss_cli.render.figures import dollars
from gvss_cli.render.page import Block, Page, Tone


def progress_line(images: int, wanted: int, spent: float, interval: Interval | None) -> tuple[str, float]:
    change = f", change {figures.interval(interval, signed=True)}" if interval else ""
    return f"{images:,} of {wanted:,} images, {dollars(spent)}{change}", images / wanted


def how_to_go_on(*, fresh: bool) -> str:
    return f"What was made is kept. To go on, run the command again{' without --fresh' if fresh else ''}."


def recorded_page(run: RunSummary, names: Sequence[str], *, is_dry: bool) -> Page:
    """For a run that ends in no comparison."""
    if is_dry:
        return Page(f"A full run would {_rest(run)}. No call was made.", records=[run])
    if run.out_of_budget:
        answer = f"The budget ran out after {run.prompts:,} of {counted(run.planned, 'prompt')}."
        return Page(answer, Tone.UNSURE, records=[run])
    answer = f"Recorded {counted(run.planned, 'prompt')}" + ("." if run.judge else ", with no scores.")
    steps = [
        "To compare it, name a second model. To look for a change over time, run 'gvss drift-test --scan'."
    ]
    if not run.judge:
        review = join(["gvss", "review", *(names if len(names) > 1 else ["--label", *names])])
        steps = [f"To have people judge the pictures, run '{review}'. Or run this again with --judge."]
    return Page(answer, next_steps=steps, records=[run])


def with_run(page: Page, run: RunSummary, budget: float, *, is_dry: bool, fresh: bool) -> Page:
    if is_dry:
        lines: list[Block] = [
            f"{counted(run.planned, 'prompt')}. The store has {run.reused:,} of their images."
        ]
        over = [f"That is over the budget of {dollars(budget)}. Raise it with --budget."] * (
            run.cost_left > budget
        )
        return replace(page, blocks=lines, next_steps=over)
    lines = [
        f"Generated {counted(run.generated, 'image')}, reused {run.reused:,}, judged {run.judged:,}, and spent "
        f"{dollars(run.spent)}."
    ]
    if not (run.generated or run.judged or run.out_of_budget):
        lines = [
            f"Nothing new was made: all {run.reused:,} images were in the store. To generate again, add --fresh."
        ]
    lines += [
        f"{name} was dropped after {counted(prompts, 'prompt')}, since a model that costs no more is proven better."
        for name, prompts in run.dropped.items()
        if prompts < run.planned
    ]
    if run.maybe_spent:
        lines.append(f"Calls that went wrong may have cost up to {dollars(run.maybe_spent)} more.")
    steps = list(page.next_steps)
    if run.out_of_budget:
        steps = [
            f"The budget of {dollars(budget)} ran out after {run.prompts:,} of {counted(run.planned, 'prompt')}. The "
            f"rest would {_rest(run)}. {how_to_go_on(fresh=fresh)}"
        ]
    elif run.stopped_early and run.prompts < run.planned:
        saved = f", which saved about {dollars(run.cost_left)}" if run.cost_left else ""
        lines.append(
            f"The verdict was proven after {run.prompts:,} of {counted(run.planned, 'prompt')}{saved}."
        )
    return replace(page, blocks=[*lines, *page.blocks], next_steps=steps)


def _rest(run: RunSummary) -> str:
    calls = f" and make {counted(run.judge_calls_left, 'call')} to the judge" if run.judge else ""
    return f"generate {counted(run.images_left, 'image')}{calls}, for about {dollars(run.cost_left)}"
