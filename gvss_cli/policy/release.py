"""Whether a policy that was just fitted is good enough to serve."""

from dataclasses import replace

from gvss_cli.core.artifacts import PolicyArtifact
from gvss_cli.core.gate_settings import Limits
from gvss_cli.core.question import Scoring
from gvss_cli.core.results import Notes
from gvss_cli.core.times import iso
from gvss_cli.evidence.conditions import EVERY_RECORD
from gvss_cli.evidence.confounding import BEFORE_CHANGE
from gvss_cli.evidence.model_records import since_change
from gvss_cli.evidence.selection.select import select
from gvss_cli.models.contract import Inquiry
from gvss_cli.policy.present_gain import judge_gains
from gvss_cli.policy.records import saved_changes
from gvss_cli.policy.values import JudgedPolicy

# The share of the records that is kept back for this, unless another is asked for.
HOLDOUT = 0.3


def judge_for_release(
    inquiry: Inquiry, scoring: Scoring, artifact: PolicyArtifact, limits: Limits, required: float
) -> JudgedPolicy:
    """On the records that its fit held back, from the last change that the fit found.

    Earlier ones would credit a provider with what it no longer earns. The fit never saw these records, so they
    had no say in where that change was put.
    """
    survey = inquiry.survey(scoring, by_cell=False)
    if cuts := set(saved_changes(artifact).values()):
        recent = EVERY_RECORD
        for cut in cuts:
            recent &= since_change(cut)
        survey = survey.keeping(recent, BEFORE_CHANGE)
        last = max((cut.time for cut in cuts if cut.time), default=None)
        since = f"from {iso(last)}" if last else "that came later"
        inquiry.notes.warn(
            "judged_since_change", f"Scores have changed, so the gain is on the records {since}."
        )
    # What the fit left out is counted already.
    judging, name = replace(inquiry, notes=Notes()), artifact["id"]
    (value,) = judge_gains(judging, select(survey, Notes()), [name], limits, required)
    for notice in judging.notes.warnings:
        inquiry.notes.warn(notice.code, notice.message)
    return value
