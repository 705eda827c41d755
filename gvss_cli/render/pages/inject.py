"""The page of `gvss inject`."""

from gvss_cli.core.results import Json
from gvss_cli.core.text import counted, listed
from gvss_cli.evidence.injected import CatchRate, Injected
from gvss_cli.render import figures
from gvss_cli.render.figures import dollars
from gvss_cli.render.page import Block, Column, Page, Table, Tone, Toned, numeric


def inject_page(found: Injected, asked: Json) -> Page:
    blocks: list[Block] = []
    if found.planned is not None:
        blocks.append(f"The plan: {', '.join(f'{count:,} {name}' for name, count in found.planned.items())}.")
    rest = f"at most {counted(found.calls_left, 'call')} to the judge, for about {dollars(found.cost_left)}"
    if asked["dry_run"]:
        return Page(f"It would make {rest}. No call was made.", blocks=blocks)
    blocks.append(
        f"The judge {found.judge} passed {found.passed:,} of {counted(found.pictures, 'picture')}. This made "
        f"{counted(found.judged, 'call')} to it, and spent {dollars(found.spent)}."
    )
    steps = [
        f"The budget ran out. The rest would take {rest}. Run this again to go on."
    ] * found.out_of_budget
    if found.useless:
        answer = "The judge passed no picture, so it is useless here: it would fail a good one too."
        return Page(answer, Tone.BAD, blocks, ["Check the judge, and --threshold."], found.faults)
    if not any(rate.n for rate in found.faults):
        return Page("No broken picture was judged.", Tone.UNSURE, blocks, steps, found.faults)
    columns: list[Column | str] = [
        "Fault",
        *numeric("n", "Caught", "Interval"),
        Column("", drawing=True),
        "Status",
    ]
    caption = f"Caught is the share of broken pictures that scored below {asked['threshold']:g}. "
    blocks.append(Table(columns, list(map(_row, found.faults)), caption=caption + figures.guarantee(asked)))
    steps = steps or ["To put these rates into a diagnostic model, run 'gvss fit diagnostic'."]
    if found.blind:
        answer = f"The judge is blind to {listed(found.blind, most=12)}: it is proven to catch under half."
        return Page(answer, Tone.BAD, blocks, steps, found.faults)
    if open_ones := [rate.name for rate in found.faults if rate.interval[0] <= 0.5]:
        answer = (
            f"The judge is not proven blind to any fault, nor proven to catch most of {listed(open_ones)}."
        )
        steps = (
            steps if found.out_of_budget else ["Break more pictures: run more prompts, or raise --prompts."]
        )
        return Page(answer, Tone.UNSURE, blocks, steps, found.faults)
    return Page(
        "The judge is proven to catch more than half of each fault.", Tone.GOOD, blocks, steps, found.faults
    )


def _row(rate: CatchRate) -> list[str | Toned]:
    status = Toned("catches most", Tone.GOOD) if rate.interval[0] > 0.5 else Toned("undecided", Tone.UNSURE)
    return [
        rate.name,
        figures.count(rate.n),
        figures.NOT_IDENTIFIED if rate.caught is None else f"{rate.caught:.0%}",
        "[{:.0%}, {:.0%}]".format(*rate.interval),
        figures.bar(rate.interval, rate.caught, (0, 1), 0.5),
        Toned("BLIND", Tone.BAD) if rate.blind else status,
    ]
