"""What an answer from a diagnostic model rests on, as warnings."""

from collections.abc import Iterable

import numpy as np

from gvss_cli.core.artifacts import DiagnosticArtifact
from gvss_cli.core.results import Notes
from gvss_cli.core.text import counted, listed
from gvss_cli.diagnostics.kernels import Costs, Model
from gvss_cli.diagnostics.vocabulary import inferred_probes_message
from gvss_cli.evidence.injections.rows import OBSERVATION, TRANSITION, Identification, saved_rows
from gvss_cli.stats.histogram import Floats

_LEAST_RETRIES = 30


def note_basis(artifact: DiagnosticArtifact, notes: Notes) -> None:
    if artifact["version_key"]["evidence"] == "synthetic":
        notes.warn(
            "synthetic_evidence",
            "The model's evidence is synthetic: real failures may differ. See 'gvss transfer'.",
        )
    if len(artifact["states"]) == 1:
        notes.warn(
            "one_state",
            f"Every label is '{artifact['states'][0]}', so the model knows no other state, and its certainty "
            "means nothing. Label other states too, and refit.",
        )
    if artifact["inferred_probes"]:
        notes.warn("probe_inferred", inferred_probes_message(artifact["inferred_probes"]) + " Then refit.")
    statuses = [Identification(row["identification"]) for row in saved_rows(artifact).values()]
    if borrowed := statuses.count(Identification.TRANSFERRED):
        gap = artifact["parameters"]["assume_gap"]
        notes.warn(
            "gap_assumed", f"The bounds assume a gap of {gap:g} in {counted(borrowed, 'borrowed row')}."
        )
    if inferred := statuses.count(Identification.LATENT):
        notes.warn("latent_rows", f"Estimates use {counted(inferred, 'latent row')}; bounds use labels only.")
    if coarse := artifact["validation"]["states_to_split"]:
        notes.warn("taxonomy_too_coarse", f"The model's rows for {listed(coarse)} mix unlike cases.")
    for doubt in artifact["validation"]["doubts"]:
        notes.warn(doubt["code"], doubt["message"])
    if artifact["parameters"]["pool_versions"]:
        notes.warn("versions_pooled", "The model pools versions, and may be true of none of them.")


def note_planning(model: Model, costs: Costs, prior: Floats, notes: Notes) -> None:
    """Why the action that the planner finds best may not be."""
    if not np.ptp(costs.stopping):
        notes.warn(
            "equal_stop_costs", "Stopping costs the same in every state. Set control.stop_costs in gvss.toml."
        )
    untried = []
    for action in range(len(model.vocabulary.actions)):
        table = OBSERVATION if model.is_probe(action) else TRANSITION
        states = np.flatnonzero((prior > 0) & ~model.kernels.table(table).known[action])
        untried += [model.row(table, action, int(state)) for state in states]
    if untried:
        notes.warn(
            "untried_actions",
            f"There is no evidence on {listed(untried, 3)}, so a better action may exist. See 'gvss plan "
            "diagnostic'.",
        )


def note_retries(model: Model, repairs: Iterable[str], notes: Notes) -> None:
    """`repairs` are run on an image that an earlier repair may have failed to mend."""
    if names := sorted(name for name in repairs if model.history.retries.get(name, 0) < _LEAST_RETRIES):
        notes.warn(
            "retries_untested",
            f"The costs assume that a retry of {listed(names)} works as often as a first attempt, and the fit "
            "tested too few retries to tell. Label whole loops, with episode_id and step, and refit.",
        )


def note_repeats(probes: Iterable[str], notes: Notes) -> None:
    """`probes` are run again on an image that nothing has changed."""
    if names := sorted(set(probes)):
        notes.warn(
            "repeated_probe",
            f"This counts a repeat of {listed(names)} on the same image as an independent look, in the "
            "bounds too. An evaluator that always says the same of one image adds nothing by saying it twice.",
        )
