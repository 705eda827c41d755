"""gvss control"""

from typing import Annotated

import typer

from gvss_cli.commands.support.declare import Panel, command
from gvss_cli.commands.support.diagnostic_options import BeliefOptions, ModelArgument
from gvss_cli.commands.support.options import CommonOptions, option
from gvss_cli.commands.support.reply import Reply
from gvss_cli.core.errors import Exit
from gvss_cli.core.results import Notes

app = typer.Typer()


@command(app, "control", Panel.DIAGNOSIS, example="gvss control model.json --horizon 4 --robust")
def control(
    common: CommonOptions,
    beliefs: BeliefOptions,
    model: ModelArgument,
    horizon: Annotated[int | None, option("The most actions on one image; 3 by default.", "H", min=1)] = None,
    robust: Annotated[
        bool, option("Lower the worst case, not the expected cost.", None, None, "--robust")
    ] = False,
) -> Reply:
    """What should the repair loop do, and what can it cost at worst?

    Finds the policy with the least expected cost under the costs in gvss.toml, including when to stop,
    and bounds its cost over every model that the intervals allow. Exits 3, with no cost, where the model's
    own episodes refute a row that the policy depends on.
    """
    from gvss_cli.diagnostics import control as controller
    from gvss_cli.diagnostics.caveats import note_basis
    from gvss_cli.diagnostics.kernels import Model, require_evidence
    from gvss_cli.lifecycle.registry import Registry
    from gvss_cli.render.pages.control import control_page

    artifact, notes = Registry(common.store_path).load(model, "diagnostic"), Notes()
    require_evidence(artifact)
    note_basis(artifact, notes)
    fitted = Model.of(artifact, posterior=beliefs.posterior)
    costs, prior = fitted.costs(common.settings.control), fitted.prior(beliefs.prior_weights(), notes)
    result = controller.control(fitted, costs, prior, horizon, notes, robust=robust)
    alpha = artifact["parameters"]["alpha"]
    return Reply(
        "control",
        {"model": artifact["id"], "evidence": artifact["version_key"]["evidence"]} | vars(result),
        control_page(result, alpha),
        parameters={
            "alpha": alpha,
            "posterior": beliefs.posterior,
            "action_costs": dict(zip(fitted.vocabulary.actions, costs.acting[:, 0], strict=True)),
            "stop_costs": fitted.by_state(costs.stopping),
        },
        notes=notes,
        exit_code=Exit.NO_ANSWER if result.refuted_rows else Exit.OK,
    )
