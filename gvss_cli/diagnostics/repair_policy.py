"""The file that `control --publish` writes, and `gvss.RepairLoop` follows."""

from collections.abc import Mapping

from gvss_cli.core.artifacts import DiagnosticArtifact
from gvss_cli.core.errors import NoEvidenceError
from gvss_cli.core.results import Json, plain
from gvss_cli.core.sealing import FORMAT_VERSION, artifact_id, sealed
from gvss_cli.diagnostics.control import Control
from gvss_cli.diagnostics.kernels import situation_field
from gvss_cli.diagnostics.vocabulary import OK

_FIRST_LOOK = "evaluate"
# A policy from fewer gives up on faults that it has not seen mended, and costs more than trying at random.
_LEAST_REPAIRS = 30


def first_look(artifact: DiagnosticArtifact) -> str:
    """The action whose report a loop starts from. Refuses a model from which no loop could be run."""
    start = artifact.get("start")
    action = start["action"] if start else _FIRST_LOOK
    repairs = sum(row["n"] for row in artifact["transition_rows"] if row["state"] != OK)
    if not any(row["action"] == action and row["estimate"] for row in artifact["observation_rows"]):
        lacking = f"no evidence on the reports of '{action}', with which a repair loop begins"
    elif repairs < _LEAST_REPAIRS:
        lacking = f"{repairs:,.0f} labelled repairs of faulty pictures, and a policy needs {_LEAST_REPAIRS}"
    else:
        return action
    raise NoEvidenceError(
        "nothing_to_publish",
        f"The model has {lacking}. Let the loop run, ingest its log, label some of it with "
        "'gvss review --label', and refit.",
    )


def repair_policy(artifact: DiagnosticArtifact, pooled: Control, situations: Mapping[str, Control]) -> Json:
    content = plain(
        {
            "schema": f"gvss.repair-policy/{FORMAT_VERSION}",
            "model": artifact["id"],
            "version_key": artifact["version_key"],
            "situation": situation_field(artifact),
            "pooled": _certified(pooled),
            "situations": {value: _certified(answer) for value, answer in situations.items()},
        }
    )
    return sealed({"id": artifact_id("repair", content)} | content)


def _certified(answer: Control) -> Json | None:
    """None where no cost holds. A loop then acts as it does with no policy."""
    if answer.refuted_rows:
        return None
    return {
        "expected_cost": answer.expected_cost,
        "worst_case_cost": answer.worst_case_cost,
        "nodes": [{"action": node.action, "next": node.next} for node in answer.policy],
    }
