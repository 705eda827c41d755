"""Whether a policy that was just fitted may be served and, where the test cannot tell, how far to move toward it."""

from dataclasses import dataclass, replace
from math import floor

from gvss_cli.capability.limits import Eligibility, Place
from gvss_cli.core.gate_settings import Limits
from gvss_cli.core.question import Scoring
from gvss_cli.core.results import Notes, Verdict
from gvss_cli.core.times import iso
from gvss_cli.evidence.conditions import EVERY_RECORD
from gvss_cli.evidence.confounding import BEFORE_CHANGE
from gvss_cli.evidence.model_records import since_change
from gvss_cli.evidence.selection.select import Selection, select
from gvss_cli.evidence.selection.versions import Versions
from gvss_cli.models.artifact import Draft
from gvss_cli.models.contract import Inquiry
from gvss_cli.models.registry import Fitted
from gvss_cli.policy.baseline import baseline_of
from gvss_cli.policy.present_gain import judge_gains
from gvss_cli.policy.records import Changes, saved_changes
from gvss_cli.policy.table import Table
from gvss_cli.policy.values import JudgedPolicy, as_policy

# The share of the records that is kept back to judge a release, unless another is asked for.
HOLDOUT = 0.3
# A smaller step would hide that nothing is being learned.
_LEAST_STEP = 0.05
_MOST_TRIES = 4


@dataclass(frozen=True)
class Release:
    """`policy` is the one that was judged: the fit or, with a `step` below 1, its mixture with the live one."""

    policy: Fitted
    judged: JudgedPolicy
    step: float


def judge_release(
    inquiry: Inquiry, scoring: Scoring, fitted: Fitted, draft: Draft, limits: Limits, required: float
) -> Release:
    """A mixture gains its step times what the fit does, so the fit's bound says how long a step is proven."""
    artifact = inquiry.registry.load(fitted.id, "policy")
    table = Table.saved_in(artifact)
    selection = _since_changes(inquiry, scoring, saved_changes(artifact))
    baseline = baseline_of(inquiry, selection, _ruled_out(table))

    def judged_at(step: float) -> tuple[JudgedPolicy, Notes]:
        # What the fit left out is counted already.
        judging, partly = replace(inquiry, notes=Notes()), baseline and replace(baseline, step=step)
        return judge_gains(judging, selection, [fitted.id], limits, required, partly)[0], judging.notes

    whole = judged, notes = judged_at(step := 1.0)
    for _ in range(_MOST_TRIES if baseline and baseline.table else 0):
        least = min(judged.gain.interval[0], judged.least_gain)
        if judged.verdict is not Verdict.INCONCLUSIVE or not least < required < 0:
            break
        if (step := floor(100 * step * required / least) / 100) < _LEAST_STEP:
            break
        judged, notes = judged_at(step)
    if baseline and step < 1 and judged.verdict is Verdict.PASS:
        new = as_policy(artifact, Versions(selection.survey, inquiry.settings.current))
        mixed = table.with_shares(replace(baseline, step=step).toward(new))
        # It may still route to a provider that the fit was told to leave out.
        used = {name for row in (*mixed.probabilities.values(), mixed.default) for name in row}
        key = draft.version_key | {"providers": sorted(used.union(draft.version_key["providers"]))}
        parameters = draft.parameters | {"step": step, "step_from": baseline.name}
        mixture = replace(draft, version_key=key, parameters=parameters, tables=draft.tables | vars(mixed))
        fitted = inquiry.registry.save(mixture)
        judged = replace(judged, policy=fitted.id)
    else:
        (judged, notes), step = whole, 1.0
    for notice in notes.warnings:
        inquiry.notes.warn(notice.code, notice.message)
    return Release(fitted, judged, step)


def _since_changes(inquiry: Inquiry, scoring: Scoring, changes: Changes) -> Selection:
    """Records from before the fit's last change would credit a provider with what it no longer earns.

    The fit never saw those that it held back, so they had no say in where that change was put.
    """
    survey = inquiry.survey(scoring, by_cell=False)
    if cuts := set(changes.values()):
        recent = EVERY_RECORD
        for cut in cuts:
            recent &= since_change(cut)
        survey = survey.keeping(recent, BEFORE_CHANGE)
        last = max((cut.time for cut in cuts if cut.time), default=None)
        since = f"from {iso(last)}" if last else "that came later"
        inquiry.notes.warn(
            "judged_since_change", f"Scores have changed, so the gain is on the records {since}."
        )
    return select(survey, Notes())


def _ruled_out(table: Table) -> Eligibility:
    """By the fit, so that what it had to give up for a limit is never counted as its loss."""
    breaches: dict[Place, str | None] = {(cell.task_cell, cell.action): cell.breach for cell in table.cells}
    for cell in table.cells:
        if cell.breach and str(cell.action) not in table.default:
            breaches[None, cell.action] = cell.breach
    return Eligibility(breaches)
