"""gvss diagnose"""

from typing import Annotated

import typer

from gvss_cli.commands.support.declare import Panel, command
from gvss_cli.commands.support.diagnostic_options import BeliefOptions, ModelArgument
from gvss_cli.commands.support.options import CommonOptions, option
from gvss_cli.commands.support.reply import Reply
from gvss_cli.core.errors import Exit
from gvss_cli.core.results import Notes

app = typer.Typer()


@command(app, "diagnose", Panel.DIAGNOSIS, example="gvss diagnose model.json evaluate=artifact resample=pass")
def diagnose(
    common: CommonOptions,
    beliefs: BeliefOptions,
    model: ModelArgument,
    steps: Annotated[
        list[str] | None,
        typer.Argument(
            help="What was done and reported, in order. Leave out =REPORT if there was none.",
            metavar="ACTION=REPORT...",
        ),
    ] = None,
    horizon: Annotated[
        int | None, option("Steps left, for the next action; 3 by default.", "H", min=1)
    ] = None,
) -> Reply:
    """What is probably wrong with this image?

    Gives each state's probability, with bounds, and the best next action under the costs in gvss.toml.
    Exits 3 where the model has no evidence for a step, or holds its report impossible.
    """
    from gvss_cli.diagnostics import belief
    from gvss_cli.diagnostics.caveats import note_basis
    from gvss_cli.diagnostics.kernels import Model
    from gvss_cli.lifecycle.registry import Registry
    from gvss_cli.render.pages.diagnose import diagnosis_page

    artifact, notes = Registry(common.store_path).load(model, "diagnostic"), Notes()
    note_basis(artifact, notes)
    fitted = Model.of(artifact, posterior=beliefs.posterior)
    taken = [belief.parse_step(text, fitted, artifact["parameters"]["report_bins"]) for text in steps or ()]
    prior = fitted.prior(beliefs.prior_weights(), notes)
    result = belief.diagnose(fitted, fitted.costs(common.settings.control), prior, taken, horizon, notes)
    alpha = artifact["parameters"]["alpha"]
    return Reply(
        "diagnose",
        {"model": artifact["id"], "evidence": artifact["version_key"]["evidence"]} | vars(result),
        diagnosis_page(result, alpha),
        parameters={"alpha": alpha, "posterior": beliefs.posterior},
        notes=notes,
        exit_code=Exit.NO_ANSWER if result.belief is None else Exit.OK,
    )
