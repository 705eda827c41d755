"""The value of each policy that `ope` is asked about: a fitted one on records that it has not seen."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from pathlib import Path

import numpy as np

from gvss_cli.capability.limits import Eligibility, eligibility
from gvss_cli.core.artifacts import PolicyArtifact
from gvss_cli.core.cell_rules import is_of_rules
from gvss_cli.core.errors import NoEvidenceError
from gvss_cli.core.gate_settings import Limits
from gvss_cli.core.names import Versioned
from gvss_cli.core.results import Cause, Finding, FindingKind, Notes, Verdict, blocked, worst_finding
from gvss_cli.core.table_files import ANY_CELL, read_table_file
from gvss_cli.core.text import counted, listed
from gvss_cli.evidence.model_records import surveyed_like
from gvss_cli.evidence.ope.choices import chosen_by_column
from gvss_cli.evidence.savings.words import cut_by_words
from gvss_cli.evidence.selection.select import Selection, in_traffic, select
from gvss_cli.evidence.selection.versions import Versions
from gvss_cli.models.contract import Inquiry
from gvss_cli.models.registry import names_a_model
from gvss_cli.ope.evaluate import evaluate
from gvss_cli.ope.policies import LOGGED, UNIFORM, Policy, parse_policy, table_policy
from gvss_cli.ope.results import Estimators, Gain, PolicyValue
from gvss_cli.policy.baseline import Baseline

FITTED_ON, OTHER_POLICY = "fitted_on", "other_policy"


@dataclass(frozen=True)
class Breach:
    task_cell: str
    provider: str
    provider_version: str | None
    reason: str


@dataclass(frozen=True)
class JudgedPolicy(PolicyValue):
    # Whether it keeps to the cost cap and the latency constraint.
    # None for the logging router, and for a column where there are no limits.
    eligible: bool | None = None
    breaches: list[Breach] = field(default_factory=list)
    # Left out of this policy's value alone.
    records_fitted_on: int = 0
    # The gain differs from this time on. Only --require-gain looks for that.
    differs_since: datetime | None = None
    # With --require-gain, the `policy_version` that is live, if the log says. The gain is then over that policy.
    baseline: str | None = None
    # The least that its latest records, or its average request, allow the gain to be, if less than the interval does.
    least_gain: float = field(default=np.inf, repr=False)
    # With --require-gain: what stands against a pass, or else the pass.
    findings: list[Finding] = field(default_factory=list)

    @property
    def finding(self) -> Finding:
        return worst_finding(self.findings)

    @property
    def verdict(self) -> Verdict:
        return self.finding.kind.verdict


def judge_policies(
    inquiry: Inquiry,
    selection: Selection,
    names: Sequence[str],
    limits: Limits,
    required: float | None = None,
    baseline: Baseline | None = None,
) -> list[JudgedPolicy]:
    """Leaving records out for a fitted policy never changes the records of another. `required` is a gain."""
    versions, notes = Versions(selection.survey, inquiry.settings.current), inquiry.notes
    artifacts = {name: artifact for name in names if (artifact := _artifact(inquiry, name))}
    policies = {
        name: as_policy(artifacts[name], versions)
        if name in artifacts
        else parse_policy(name, versions, selection.actions)
        for name in names
    }
    together = [] if baseline else [name for name in names if name not in artifacts]
    plain, floor = [policies[name] for name in together], inquiry.settings.routing.floor
    found = evaluate(selection, plain, inquiry.confidence, floor, notes) if together else []
    values = {name: JudgedPolicy(**vars(value)) for name, value in zip(together, found, strict=True)}
    for name in (name for name in names if name not in together):
        values[name] = _on_own_records(inquiry, selection, policies[name], artifacts.get(name), baseline)
        if values[name].records_fitted_on and len(names) > 1:
            notes.warn(
                "different_records",
                f"{policies[name].name} is judged without the {counted(values[name].records_fitted_on, 'record')} "
                "that it may have been fitted on. Each other policy keeps its own records.",
            )
    notes.exclude(FITTED_ON, max(value.records_fitted_on for value in values.values()))
    allowed = eligibility(selection, limits, notes)
    judged = []
    for name in names:
        policy = _as_table(policies[name], selection, limits)
        value = _with_breaches(values[name], policy, allowed)
        findings = [] if required is None else list(_findings(value, policy, selection, allowed, required))
        judged.append(replace(value, findings=findings))
    return judged


def _findings(
    value: JudgedPolicy, policy: Policy, selection: Selection, allowed: Eligibility, required: float
) -> Iterator[Finding]:
    """The bounds take the worst case for whatever keeps an estimate from being given, so they alone decide."""
    (low, high), actions = value.gain.interval, policy.actions or selection.actions
    if value.breaches:
        yield Finding(FindingKind.FAIL, "breaks a limit")
    if unchecked := [action for action in policy.actions if action in allowed.unchecked]:
        measure = allowed.unchecked[unchecked[0]]
        reason = f"routes to {listed(unchecked)}, whose {measure} is not logged"
        remedy = f"Log `{measure}` for {listed(unchecked)}, so that its limit can be checked."
        yield blocked(Cause.LIMIT_UNCHECKED, reason, remedy)
    # A cost or latency beyond its range counts as that range's end, which flatters whoever is far beyond it.
    clipped_off = {
        action: selection.reward.difference(sum(s.clipped_off for s in selection.strata_of(action)) / n)
        for action in selection.actions
        if (n := selection.count_of(action))
    }
    logged = float(np.average(list(clipped_off.values()), weights=list(map(selection.count_of, clipped_off))))
    hidden = [clipped_off.get(action, 0.0) - logged for action in actions if not policy.is_logged] or [0.0]
    if low + min(*hidden, 0) >= required:
        yield Finding(FindingKind.PASS, f"gains at least {required:g}")
    elif high + max(*hidden, 0) < required:
        yield Finding(FindingKind.FAIL, f"does not gain {required:g}")
    elif low >= required or high < required:
        remedy = "Widen the range of cost or latency, so that the dearest and slowest calls count in full."
        reason = "routes to calls that are beyond the range of cost or latency"
        yield blocked(Cause.BEYOND_RANGE, reason, remedy)
    else:
        yield Finding(FindingKind.OPEN, f"may or may not gain {required:g}", value.next_step)


def _artifact(inquiry: Inquiry, name: str) -> PolicyArtifact | None:
    if name.startswith(("always:", "column:")):
        return None
    path = Path(name)
    if name.lower().endswith((".json", ".toml")) or path.is_file():
        table = read_table_file(path, "policy")
        is_model = isinstance(table, dict) and "provenance_hash" in table
    else:
        is_model = names_a_model(name)
        if not is_model and name not in (LOGGED, UNIFORM) and ":" not in name:
            return inquiry.registry.newest("policy", name)
    return inquiry.registry.load(name, "policy") if is_model else None


def as_policy(artifact: PolicyArtifact, versions: Versions) -> Policy:
    return table_policy(artifact["id"], {ANY_CELL: artifact["default"]} | artifact["probabilities"], versions)


def _on_own_records(
    inquiry: Inquiry,
    whole: Selection,
    policy: Policy,
    artifact: PolicyArtifact | None,
    baseline: Baseline | None,
) -> JudgedPolicy:
    """Those that a fitted policy has not seen, and on which it can be set against the live one."""
    # It brings the test for change with it, which only a fitted policy needs.
    from gvss_cli.policy.records import unseen_by

    encoder = artifact["version_key"]["encoder_version"] if artifact else whole.encoder_version
    if encoder != whole.encoder_version and (is_of_rules(encoder) or is_of_rules(whole.encoder_version)):
        reason = "its cells come from other rules than those of these records"
        return replace(_unjudged(whole, policy, 0), reason=reason, next_step="Run 'gvss fit policy' again.")
    # The same population and evaluator as the other policies have.
    survey, own = surveyed_like(whole), Notes()
    if artifact:
        survey = survey.keeping(unseen_by(inquiry, artifact), FITTED_ON)
    fitted_on = sum(s.n for s in survey.strata if s.left_out == FITTED_ON and in_traffic(s, whole.traffic))
    if artifact:
        survey = cut_by_words(survey, artifact)
    if baseline:
        policy, comparable = baseline.against(policy, whole)
        survey = survey.keeping(comparable, OTHER_POLICY)
    try:
        selection = select(survey, Notes())
    except NoEvidenceError:
        return _unjudged(whole, policy, fitted_on)
    # A unit that was found in the whole is one in any part of it.
    selection = replace(selection, unit=whole.unit or selection.unit)
    (value,) = evaluate(selection, [policy], inquiry.confidence, inquiry.settings.routing.floor, own)
    for notice in own.warnings:
        # A fitted table may well have cells that these records lack.
        if notice.code != "unknown_cell" or not (artifact or policy.baseline):
            inquiry.notes.warn(notice.code, notice.message)
    return JudgedPolicy(
        **vars(value), records_fitted_on=fitted_on, baseline=baseline.name if baseline else None
    )


def _unjudged(selection: Selection, policy: Policy, records: int) -> JudgedPolicy:
    reward = selection.reward
    return JudgedPolicy(
        policy=policy.name,
        supported=False,
        estimate=None,
        interval=(reward.value(0), reward.value(1)),
        estimators=Estimators(),
        n=0,
        effective_n=0.0,
        unsupported=[],
        unsupported_mass=1.0,
        gain=Gain(None, (-reward.scale, reward.scale)),
        reason="it may have been fitted on all of these records, which would flatter it"
        if records
        else "no settled record of the live policy, or none with a prompt, can judge it",
        next_step="Ingest later records, or keep some back with 'gvss fit policy --holdout 0.3'.",
        providers=list(map(str, policy.actions)),
        records_fitted_on=records,
    )


def _as_table(policy: Policy, selection: Selection, limits: Limits) -> Policy:
    """For the limits, which ask only where a policy may route: a column does so wherever it is above 0."""
    if not (policy.column and limits):
        return policy
    table: dict[str, dict[Versioned, float]] = {}
    for cell, action in chosen_by_column(selection, policy.column):
        table.setdefault(cell, {})[action] = 1.0
    return Policy(policy.name, table)


def _with_breaches(value: JudgedPolicy, policy: Policy, allowed: Eligibility) -> JudgedPolicy:
    if not policy.actions:
        return value
    cells = sorted({cell for cell, _ in allowed.breaches if cell is not None})
    breaches = [
        Breach(cell, *action, reason)
        for cell in cells
        for action in policy.table.get(cell, policy.table.get(ANY_CELL)) or ()
        if (reason := allowed.breach(cell, action))
    ]
    return replace(value, eligible=not breaches, breaches=breaches)
