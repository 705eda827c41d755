"""Whether routing by cell beats sending everything to one provider.

Half of the records choose both, and the other half compare them. Choosing and comparing on the same records would
credit the cells with their own noise.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import StrEnum

import numpy as np

from gvss_cli.core.errors import NoEvidenceError
from gvss_cli.core.names import Versioned
from gvss_cli.core.results import Interval, Notes
from gvss_cli.core.table_files import ANY_CELL
from gvss_cli.evidence.conditions import Condition, of_encoder
from gvss_cli.evidence.model_records import held_back, surveyed_like
from gvss_cli.evidence.pair_scores import pair_scores
from gvss_cli.evidence.periods import live_span, shared_span
from gvss_cli.evidence.selection.candidates import current_versions
from gvss_cli.evidence.selection.select import Selection, select
from gvss_cli.evidence.selection.versions import Versions
from gvss_cli.models.contract import Inquiry
from gvss_cli.ope.evaluate import evaluate
from gvss_cli.ope.policies import Policy
from gvss_cli.stats.histogram import ratio

_HELD_OUT = 0.5


class Worth(StrEnum):
    BETTER = "better"
    WORSE = "worse"
    # The half of the records that chooses puts one provider first in every cell, so there is nothing to compare.
    SAME = "same"
    UNDECIDED = "undecided"
    UNIDENTIFIED = "unidentified"


@dataclass(frozen=True)
class CellRouting:
    """`gain` is what routing by `choices` earns on a request beyond `best_single`."""

    status: Worth
    best_single: str | None = None
    choices: dict[str, str] = field(default_factory=dict)
    gain: float | None = None
    interval: Interval | None = None
    held_out: int = 0
    # Why there is no gain to give, and what would give one.
    reason: str | None = None
    next_step: str | None = None


def cell_routing(inquiry: Inquiry, selection: Selection, shares: Mapping[str, float]) -> CellRouting:
    declared = inquiry.settings.current
    current = current_versions(selection, Versions(selection.survey, declared), declared)
    actions = [action for action in current if action in selection.actions]
    if len(shares) < 2:
        return _unidentified("every record is in one cell", None)
    if len(actions) < 2:
        return _unidentified("there is only one provider", "Send a second provider some requests at random.")
    unit = selection.unit.name if selection.unit else None
    held = held_back(inquiry.records, _HELD_OUT, unit, is_suite=selection.is_suite)
    try:
        single, choices = _chosen(_part(selection, ~held), actions, shares)
        found = CellRouting(Worth.SAME, str(single), {cell: str(choices[cell]) for cell in shares})
        moved = {cell: action for cell, action in choices.items() if action != single}
        return _compared(inquiry, selection, held, single, moved, found) if moved else found
    except NoEvidenceError as error:
        if error.code == "no_records":
            return _unidentified("there are too few records to hold half of them out", "Ingest more records.")
        return _unidentified("some records cannot be compared", error.message)


def _unidentified(reason: str, next_step: str | None) -> CellRouting:
    return CellRouting(Worth.UNIDENTIFIED, reason=reason, next_step=next_step)


def _part(whole: Selection, condition: Condition) -> Selection:
    """The records that meet the condition, with the same population, evaluator and encoder as the whole."""
    survey = surveyed_like(whole)
    if not survey.filters.pool_versions:
        condition &= of_encoder(whole.encoder_version)
    return select(survey.keeping(condition, "holdout"), Notes())


def _chosen(
    selection: Selection, actions: Sequence[Versioned], shares: Mapping[str, float]
) -> tuple[Versioned, dict[str, Versioned]]:
    """The best single provider; and each cell's, which is another only where it leads by a standard error."""
    scores = pair_scores(selection).at([(cell, action) for cell in shares for action in actions])
    mean, square, n = (
        values.reshape(len(shares), len(actions))
        for values in (scores.mean, scores.mean_square, scores.effective_n)
    )
    if np.count_nonzero(n.sum(axis=0)) < 2:
        raise NoEvidenceError(
            "no_scores", f"Fewer than two providers have scores. {selection.unknown_advice}"
        )
    # Where a provider has no scores, its mean elsewhere stands in, and the comparison then finds no support.
    mean = np.where(n > 0, mean, ratio((n * mean).sum(axis=0), n.sum(axis=0), -1.0))
    single = int(np.argmax(np.array(list(shares.values())) @ mean))
    # Add one unit of the largest possible variance, so that a few lucky scores cannot take the lead.
    variance = ratio(n * np.maximum(square - mean**2, 0) + 0.25, n**2, np.inf)
    lead = mean - mean[:, [single]] - np.sqrt(variance + variance[:, [single]])
    lead = np.where(n[:, [single]] > 0, lead, np.where(n > 0, 1 + mean, -np.inf))
    best = np.where(lead.max(axis=1) > 0, lead.argmax(axis=1), single)
    return actions[single], {cell: actions[column] for cell, column in zip(shares, best, strict=True)}


def _compared(
    inquiry: Inquiry,
    whole: Selection,
    held: Condition,
    single: Versioned,
    moved: Mapping[str, Versioned],
    found: CellRouting,
) -> CellRouting:
    """Compares routing by cell with the single provider, on the held-back records.

    Each is bounded at half of the error level. In cells where they agree, both keep the logged choice.
    """
    span = shared_span(live_span(whole, action) for action in {single, *moved.values()})
    if span is None:
        reason, step = "the providers never ran at the same time", "Run them side by side, at random."
        return replace(found, status=Worth.UNIDENTIFIED, reason=reason, next_step=step)
    selection, notes = _part(whole, held & span.condition(whole)), Notes()
    policies = [
        Policy(name, {ANY_CELL: None} | {cell: {action: 1.0} for cell, action in table.items()})
        for name, table in (("Routing by cell", moved), (str(single), dict.fromkeys(moved, single)))
    ]
    confidence = replace(inquiry.confidence, alpha=inquiry.confidence.alpha / 2)
    routed, plain = evaluate(selection, policies, confidence, inquiry.settings.routing.floor, notes)
    found = replace(found, held_out=sum(stratum.n for stratum in selection.strata))
    if routed.gain.estimate is None or plain.gain.estimate is None:
        lacking = routed if routed.reason else plain
        reason = lacking.reason or "too many rewards are unknown"
        step = lacking.next_step or selection.unknown_advice
        return replace(found, status=Worth.UNIDENTIFIED, reason=reason, next_step=step)
    low = routed.gain.interval[0] - plain.gain.interval[1]
    high = routed.gain.interval[1] - plain.gain.interval[0]
    status = Worth.BETTER if low > 0 else Worth.WORSE if high < 0 else Worth.UNDECIDED
    gain = routed.gain.estimate - plain.gain.estimate
    return replace(found, status=status, gain=gain, interval=(low, high))
