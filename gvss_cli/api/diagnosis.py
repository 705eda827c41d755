"""diagnose and control: the two uses of a fitted diagnostic model."""

from dataclasses import field
from typing import Annotated, Unpack

from gvss_cli.api import values
from gvss_cli.api.diagnostic_options import BeliefOptions, DiagnosticModel, prior_weights
from gvss_cli.api.operation import Option, operation
from gvss_cli.api.options import FileOption
from gvss_cli.api.result import SOMETIMES, Result
from gvss_cli.api.workspace import Workspace
from gvss_cli.core.artifacts import DiagnosticArtifact
from gvss_cli.core.errors import Exit, GvssError, UsageError
from gvss_cli.core.locations import located
from gvss_cli.core.results import Notes
from gvss_cli.core.sealing import artifact_text
from gvss_cli.diagnostics import belief
from gvss_cli.diagnostics import control as controller
from gvss_cli.diagnostics.kernels import Costs, Model, note_basis, require_evidence, situation_field
from gvss_cli.diagnostics.parameters import TRIES
from gvss_cli.diagnostics.repair_policy import first_look, repair_policy
from gvss_cli.render.pages.diagnose import control_page, diagnosis_page
from gvss_cli.store.storage import publish_text

_STEPS_HELP = "What was done and reported, in order. Leave out =REPORT if there was none."


class DiagnoseResult(Result, belief.Diagnosis):
    KIND = "diagnose"
    model: str
    evidence: str


class ControlResult(Result, controller.Control):
    KIND = "control"
    model: str
    evidence: str
    # For a model with rows by a field: the answer for each of its values. The other keys are the pooled rows'.
    situations: dict[str, controller.Control] | None = field(default=None, metadata=SOMETIMES)
    # With `publish`: whether the file or object was replaced.
    published: bool | None = field(default=None, metadata=SOMETIMES)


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
    situation = _situation(options)
    fitted = _model(artifact, situation, options)
    taken = [belief.parse_step(text, fitted, artifact["parameters"]["report_bins"]) for text in steps]
    prior = fitted.prior(prior_weights(options), notes)
    try:
        costs = fitted.costs(store.settings.control)
    except UsageError as error:
        if error.code != "costs_needed":
            raise
        # A belief needs no costs.
        costs = None
        notes.warn(error.code, f"There is no next action. {error.message}")
    found = belief.diagnose(fitted, costs, prior, taken, horizon, notes)
    return DiagnoseResult.of(
        diagnosis_page(found, alpha),
        None,
        {"alpha": alpha, "posterior": posterior, "situation": situation},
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
    publish: Annotated[
        FileOption | None,
        Option(
            "Replace this file, or this object in a bucket, with the policy, for gvss.RepairLoop.", "PATH"
        ),
    ] = None,
    **options: Unpack[BeliefOptions],
) -> ControlResult:
    """What should the repair loop do, and what can it cost at worst?

    Finds the policy with the least expected cost under the costs in gvss.toml or the log, including when
    to stop, and bounds its cost over every model that the intervals allow. Exits 3, with no cost, where the
    model's own episodes refute a row that the policy depends on.
    """
    artifact, notes = store.registry({}).load(str(model), "diagnostic"), Notes()
    require_evidence(artifact)
    note_basis(artifact, notes)
    alpha, posterior = artifact["parameters"]["alpha"], bool(options.get("posterior"))
    asked, target = _situation(options), None if publish is None else str(located(publish))
    if target and asked:
        raise UsageError("bad_option", "--publish writes the policy of every situation. Drop --situation.")
    opening = first_look(artifact) if target else None

    def solved(situation: dict[str, str]) -> tuple[Model, Costs, controller.Control]:
        fitted = _model(artifact, situation, options)
        costs, prior = (
            fitted.costs(store.settings.control, opening),
            fitted.prior(prior_weights(options), notes),
        )
        return fitted, costs, controller.control(fitted, costs, prior, horizon, notes, robust=robust)

    fitted, costs, found = solved(asked)
    by, situations = situation_field(artifact), {}
    if by and not set(asked) - {TRIES}:
        situations = {value: solved(asked | {by: value})[2] for value in artifact["situations"]}
    is_certified = not all(answer.refuted_rows for answer in (found, *situations.values()))
    published, fault = None if target is None else is_certified, None
    if target and published:
        try:
            publish_text(target, artifact_text(repair_policy(artifact, found, situations)))
        except GvssError as error:
            published, fault = False, error
    parameters = {
        "alpha": alpha,
        "posterior": posterior,
        "situation": asked,
        "action_costs": dict(zip(fitted.vocabulary.actions, costs.acting[:, 0], strict=True)),
        "stop_costs": fitted.by_state(costs.stopping),
    }
    result = ControlResult.of(
        control_page(found, alpha, by, situations, target, bool(published)),
        None,
        parameters | ({"publish": target} if target else {}),
        notes,
        exit_code=Exit.OK if is_certified else Exit.NO_ANSWER,
        model=artifact["id"],
        evidence=artifact["version_key"]["evidence"],
        situations=situations or None,
        published=published,
        **vars(found),
    )
    return result.despite(fault) if fault else result


def _situation(options: BeliefOptions) -> dict[str, str]:
    pairs = values.assignments(options.get("situation"), "--situation")
    if len(dict(pairs)) < len(pairs):
        raise UsageError("bad_option", "--situation names a field twice. Give each one value.")
    return {name: value.strip() for name, value in pairs}


def _model(artifact: DiagnosticArtifact, situation: dict[str, str], options: BeliefOptions) -> Model:
    posterior, has_prior = bool(options.get("posterior")), bool(prior_weights(options))
    return Model.of(artifact, situation, posterior=posterior, has_prior=has_prior)
