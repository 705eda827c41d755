"""diagnose and control: the two uses of a fitted diagnostic model."""

from typing import Annotated, Unpack

from gvss_cli.api.diagnostic_options import BeliefOptions, DiagnosticModel, prior_weights
from gvss_cli.api.operation import Option, operation
from gvss_cli.api.result import Result
from gvss_cli.api.workspace import Workspace
from gvss_cli.core.errors import Exit
from gvss_cli.core.results import Notes
from gvss_cli.diagnostics import belief
from gvss_cli.diagnostics import control as controller
from gvss_cli.diagnostics.kernels import Model, note_basis, require_evidence
from gvss_cli.render.pages.diagnose import control_page, diagnosis_page

_STEPS_HELP = "What was done and reported, in order. Leave out =REPORT if there was none."


class DiagnoseResult(Result, belief.Diagnosis):
    KIND = "diagnose"
    model: str
    evidence: str


class ControlResult(Result, controller.Control):
    KIND = "control"
    model: str
    evidence: str


@operation
def diagnose(
    store: Workspace,
    model: DiagnosticModel,
    *steps: Annotated[str, Option(_STEPS_HELP, "ACTION=REPORT...")],
    horizon: Annotated[
        int | None, Option("Steps left, for the next action; 3 by default.", "H", least=1)
    ] = None,
    **options: Unpack[BeliefOptions],
) -> DiagnoseResult:
    """What is probably wrong with this image?

    Gives each state's probability, with bounds, and the best next action under the costs in gvss.toml.
    Exits 3 where the model has no evidence for a step, or holds its report impossible.
    """
    artifact, notes = store.registry({}).load(str(model), "diagnostic"), Notes()
    note_basis(artifact, notes)
    alpha, posterior = artifact["parameters"]["alpha"], bool(options.get("posterior"))
    fitted = Model.of(artifact, posterior=posterior)
    taken = [belief.parse_step(text, fitted, artifact["parameters"]["report_bins"]) for text in steps]
    prior = fitted.prior(prior_weights(options), notes)
    found = belief.diagnose(fitted, fitted.costs(store.settings.control), prior, taken, horizon, notes)
    return DiagnoseResult.of(
        diagnosis_page(found, alpha),
        None,
        {"alpha": alpha, "posterior": posterior},
        notes,
        exit_code=Exit.NO_ANSWER if found.belief is None else Exit.OK,
        model=artifact["id"],
        evidence=artifact["version_key"]["evidence"],
        **vars(found),
    )


@operation
def control(
    store: Workspace,
    model: DiagnosticModel,
    *,
    horizon: Annotated[
        int | None, Option("The most actions on one image; 3 by default.", "H", least=1)
    ] = None,
    robust: Annotated[bool, Option("Lower the worst case, not the expected cost.")] = False,
    **options: Unpack[BeliefOptions],
) -> ControlResult:
    """What should the repair loop do, and what can it cost at worst?

    Finds the policy with the least expected cost under the costs in gvss.toml, including when to stop,
    and bounds its cost over every model that the intervals allow. Exits 3, with no cost, where the model's
    own episodes refute a row that the policy depends on.
    """
    artifact, notes = store.registry({}).load(str(model), "diagnostic"), Notes()
    require_evidence(artifact)
    note_basis(artifact, notes)
    alpha, posterior = artifact["parameters"]["alpha"], bool(options.get("posterior"))
    fitted = Model.of(artifact, posterior=posterior)
    costs, prior = fitted.costs(store.settings.control), fitted.prior(prior_weights(options), notes)
    found = controller.control(fitted, costs, prior, horizon, notes, robust=robust)
    parameters = {
        "alpha": alpha,
        "posterior": posterior,
        "action_costs": dict(zip(fitted.vocabulary.actions, costs.acting[:, 0], strict=True)),
        "stop_costs": fitted.by_state(costs.stopping),
    }
    basis = {"model": artifact["id"], "evidence": artifact["version_key"]["evidence"]}
    page, exit_code = control_page(found, alpha), Exit.NO_ANSWER if found.refuted_rows else Exit.OK
    return ControlResult.of(page, None, parameters, notes, exit_code=exit_code, **basis, **vars(found))
