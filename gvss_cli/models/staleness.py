"""Whether the fitted models still hold, for every kind of model."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Any

from gvss_cli.core.artifacts import Artifact
from gvss_cli.core.errors import Exit, NoEvidenceError, UsageError, suggest
from gvss_cli.core.names import Versioned
from gvss_cli.core.results import Json
from gvss_cli.core.text import listed
from gvss_cli.core.times import iso, now
from gvss_cli.evidence.injections.keys import VERSION_FIELDS
from gvss_cli.evidence.model_records import have_rules_changed, last_policy_version
from gvss_cli.models.contract import Check, Inquiry, Kind, ModelVerdict, Status

Kinds = Mapping[str, Kind[Any]]


@dataclass(frozen=True)
class ModelStatus:
    id: str
    kind: str
    name: str
    version_key: Json
    status: Status
    reason: str
    next_step: str | None
    later_records: int
    bound: float | None
    evidence: Json


def check_models(check: Check, references: Sequence[str], kinds: Kinds) -> list[ModelStatus]:
    """The models named, else the newest of each kind and name. They share one error level."""
    models = [check.registry.load(reference) for reference in references] or _newest_models(check, kinds)
    if not models:
        raise NoEvidenceError("no_models", "There is no model to judge. Run 'gvss fit' first.")
    _require_known_fields(check, models)
    share = replace(check, confidence=replace(check.confidence, alpha=check.confidence.alpha / len(models)))
    return [
        ModelStatus(
            model["id"],
            model["kind"],
            model["name"],
            dict(model["version_key"]),
            **vars(judge_model(share, model, kinds)),
        )
        for model in models
    ]


def exit_code(models: Sequence[ModelStatus]) -> Exit:
    statuses = {model.status for model in models}
    if statuses & {Status.STALE, Status.INVALIDATED}:
        return Exit.FINDING
    return Exit.NO_ANSWER if Status.UNIDENTIFIED in statuses else Exit.OK


def _newest_models(check: Check, kinds: Kinds) -> list[Artifact]:
    """A canary's model can be newer than the current version's, which is the one in use."""
    chosen = []
    for kind, name in sorted({(entry.kind, entry.name) for entry in check.registry.entries}):
        if kind == "policy" and (served := served_policy_id(check, name)):
            chosen.append(check.registry.load(served))
            continue
        by_key: dict[str, Artifact] = {}
        for model in check.registry.newest_first(kind, name):
            by_key.setdefault(str(model["version_key"]), model)
        newest, *older = by_key.values()
        current = (model for model in by_key.values() if kinds[kind].is_current(check, model))
        chosen.append(next(current, newest) if older else newest)
    return chosen


def served_policy_id(check: Inquiry, name: str) -> str | None:
    """The one that was published last or, if it is newer, the one that chose the log's last request."""
    served = check.registry.snapshot.published.get(name), last_policy_version(check.records)
    own = [entry.id for entry in check.registry.entries if entry.name == name and entry.id in served]
    return own[-1] if own else None


def _require_known_fields(check: Check, models: Sequence[Artifact]) -> None:
    keys: list[Json] = [dict(model["version_key"]) for model in models]
    known = {*VERSION_FIELDS, *check.settings.diagnostic.version_fields}
    known |= {field for key in keys for field in key} | {key.get("provider") or "provider" for key in keys}
    known |= {Versioned.parse(name).name for key in keys for name in key.get("providers", ())}
    for field in sorted(check.current.keys() - known):
        raise UsageError(
            "unknown_field", f"--current: '{field}' is no version field or provider. {suggest(field, known)}"
        )
    policies = [model["id"] for model in models if model["kind"] == "policy"]
    if "provider_version" in check.current and policies:
        message = (
            f"--current provider_version does not apply to {listed(policies)}, since a policy has several "
            f"providers. Name the one that changes: --current PROVIDER={check.current['provider_version']}."
        )
        if len(policies) == len(models):
            raise UsageError("bad_option", message)
        check.notes.warn("current_ignored", message)


def judge_model(check: Check, model: Artifact, kinds: Kinds) -> ModelVerdict:
    if check.registry.holds(model) and (retracted := check.registry.retracted_commits(model)):
        reason = f"Records that it was fitted on were retracted (commit {listed(retracted)})."
        return ModelVerdict(
            Status.STALE, reason, "Run 'gvss fit'.", evidence={"retracted_commits": retracted}
        )
    if model["kind"] != "diagnostic" and have_rules_changed(
        check.records, model["version_key"]["encoder_version"]
    ):
        reason = "The cell rules have changed since it was fitted, so its cells are not today's."
        command = "savings --publish FILE" if "savings" in model else f"fit {model['kind']}"
        return ModelVerdict(Status.STALE, reason, f"Run 'gvss {command}'.")
    judgement = kinds[model["kind"]].judge(check, model)
    # A model is as old as its newest record: refitting old records does not make it young.
    ends = model["validity_interval"][1], model["created_at"]
    dated = min(datetime.fromisoformat(end) for end in ends if end)
    holds = judgement.status in (Status.VALID, Status.TRANSFERRED)
    if holds and check.max_age is not None and now() - dated > check.max_age:
        reason = (
            f"Its evidence ends at {iso(dated.replace(microsecond=0))}, longer ago than --max-age allows."
        )
        return replace(
            judgement,
            status=Status.STALE,
            reason=reason,
            next_step="Ingest newer records, then run 'gvss fit'.",
        )
    return judgement
