from gvss_cli.attribution.credit import Attribution, Basis, StageCredit
from gvss_cli.core.names import Versioned
from gvss_cli.core.text import counted
from gvss_cli.render import figures
from gvss_cli.render.page import Block, Cell, Page, Table, Tone, Toned, numeric

_BASES: dict[Basis, Cell] = {
    Basis.SHAPLEY: "Shapley",
    Basis.ABLATION: "ablation",
    Basis.DELTA: Toned("descriptive", Tone.UNSURE),
    Basis.UNKNOWN: Toned("unknown", Tone.UNSURE),
}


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
