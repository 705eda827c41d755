"""The one path of every comparison: design, units, bound, findings, verdict."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from gvss_cli.core.margin import Margin
from gvss_cli.core.names import Versioned
from gvss_cli.core.question import Confidence
from gvss_cli.core.results import Interval, Notes, Verdict
from gvss_cli.core.times import iso
from gvss_cli.evidence.gate.prompt_pairs import worst_prompts
from gvss_cli.evidence.gate.slices import FEWEST_IN_A_SLICE, has_prompts
from gvss_cli.evidence.selection.reward import Reward
from gvss_cli.evidence.selection.select import Selection
from gvss_cli.evidence.tally import UNKNOWN_TOLERANCE, optional
from gvss_cli.gate.design import match
from gvss_cli.gate.findings import Scores, late_drop
from gvss_cli.gate.limits import check_floor, check_limits, limit_findings
from gvss_cli.gate.log_faults import unplaced_failures, unshared_requests
from gvss_cli.gate.losses import with_outputs
from gvss_cli.gate.results import (
    EVERY_CELL,
    CellDifference,
    CellStatus,
    Comparison,
    Design,
    Measured,
    Overall,
    Rules,
    SliceDifference,
    decided,
    urgency,
)
from gvss_cli.gate.row_faults import note_rows, spelling_findings, split_cells
from gvss_cli.gate.slices import can_explore
from gvss_cli.gate.statuses import Judged, Standard, judge
from gvss_cli.gate.weighing import Evidence, weigh
from gvss_cli.stats.differences import Bounds
from gvss_cli.stats.normal import FEWEST_UNITS

_EXPLORE = (
    "An average can hide a loss on one kind of request. To look for one, run drift-test with --explore."
)
_TOPICS = (
    "Traits show how a prompt asks, not what it is about. To test subjects such as vehicles, add --topics 16."
)


def compare(
    selection: Selection,
    baseline: Versioned,
    candidate: Versioned,
    rules: Rules,
    confidence: Confidence,
    notes: Notes,
    sharpen: Callable[[Evidence], Evidence] | None = None,
) -> Comparison:
    """Both versions must have records in the selection. `sharpen` adds what only the normal bound can use."""
    pair, reward = (baseline, candidate), selection.reward
    matching = match(selection, pair, rules, confidence.alpha, notes)
    note_rows(selection, pair, matching, rules.slicing, notes)
    evidence = weigh(matching, rules.margin, reward.scale)
    method = confidence.method_for(fixed_size=selection.is_suite)
    if method.is_normal and evidence.change.pairs.worst.n[0] < FEWEST_UNITS:
        method = method.exact
        notes.warn(
            "normal_refused",
            f"--method normal needs {FEWEST_UNITS} units or more, so the intervals are the exact ones.",
        )
    critical = [row for row, cell in enumerate(matching.cells, 1) if {cell, EVERY_CELL} & set(rules.critical)]
    standard = Standard(critical, confidence.alpha, method, rules.metrics)
    _warn(evidence, rules.margin, reward, notes)
    if sharpen and method.is_normal:
        evidence = sharpen(evidence)
    judged, drop = judge(evidence, standard), late_drop(evidence, standard)
    if drop:
        notes.warn(
            "changed_over_time", f"{candidate} has been worse by more than the margin since {iso(drop[1])}."
        )

    is_paired = matching.design is Design.PAIRED
    unseen = sorted(set(rules.critical) - {*matching.cells, EVERY_CELL})
    measured = Measured(
        baseline=str(baseline),
        candidate=str(candidate),
        metric=reward.name,
        range=(span[0], span[1]) if (span := (reward.definition or {}).get("range")) else None,
        traffic=selection.traffic,
        design=matching.design,
        paired=is_paired,
        unit=selection.unit.name
        if selection.unit
        else "prompt"
        if is_paired or selection.is_suite
        else "record",
        alpha=confidence.alpha,
        method=method,
        approximate=method.is_normal,
        margin=reward.difference(evidence.margin[0]),
        relative_margin=rules.margin.share if evidence.is_relative[0] else None,
        overall=Overall(**_row(evidence, judged, 0, reward)),
        cells=[
            CellDifference(task_cell=cell, critical=row in critical, **_part(evidence, judged, row, reward))
            for row, cell in enumerate(matching.cells, 1)
        ]
        + [_unseen_cell(cell, reward) for cell in unseen],
        slices=sorted(_slices(evidence, judged, reward), key=urgency),
        mix=matching.mix,
        split_cells=split_cells(selection, pair, matching, notes),
        worse_since=drop[1] if drop else None,
        limits=check_floor(selection, candidate, evidence, rules.floor, standard)
        + check_limits(selection, candidate, evidence, rules.limits, confidence, notes),
    )
    advice = selection.unknown_advice if selection.has_unknown else None
    # Scores from unlike requests say nothing either way.
    findings = [] if is_paired else list(unshared_requests(selection, pair))
    findings = findings or list(
        Scores(measured, evidence, standard, judged, drop, advice, rules.plan).findings()
    )
    findings += unplaced_failures(selection, pair, float(judged.room[0][0]), standard)
    comparison = decided(measured, [*spelling_findings(measured), *findings, *limit_findings(measured)])
    is_uncut = rules.plan and len(matching.cells) == 1 and not rules.slicing.is_asked_for
    is_large = measured.overall.n_candidate >= 2 * FEWEST_IN_A_SLICE
    if is_uncut and is_large and can_explore(selection, candidate, rules.slicing, is_paired=is_paired):
        comparison = replace(comparison, hint=_EXPLORE)
    lacks_topics = rules.slicing.explore and not rules.slicing.topics
    if lacks_topics and not comparison.slices_that_are(CellStatus.WORSE) and has_prompts(selection):
        comparison = replace(comparison, hint=_TOPICS)
    if matching.prompts_table and (rules.lists_losses or findings[0].verdict is Verdict.FAIL):
        comparison = replace(comparison, worst_prompts=worst_prompts(selection, matching.prompts_table))
    return with_outputs(comparison, selection.survey, pair)


def _warn(evidence: Evidence, margin: Margin, reward: Reward, notes: Notes) -> None:
    mean, shift = evidence.baseline_mean[0], evidence.change.shift[0]
    if evidence.margin[0] > mean / 2:
        notes.warn(
            "wide_margin",
            f"The margin of {margin} is over half of the baseline's mean {reward.name} ({reward.value(mean):.3g}), "
            "so a large loss could pass. A margin such as 10% is a share of that mean.",
        )
    if abs(shift) > UNKNOWN_TOLERANCE:
        notes.warn(
            "raters_differ",
            f"The candidate met {'harsher' if shift > 0 else 'kinder'} raters than the baseline, so its change is "
            f"corrected by {reward.difference(shift):+.3f}. Give each rater the same share of both versions.",
        )


def _interval(bounds: Bounds, row: int, reward: Reward) -> Interval:
    return reward.difference(bounds[0][row]), reward.difference(bounds[1][row])


def _row(evidence: Evidence, judged: Judged, row: int, reward: Reward) -> dict[str, Any]:
    estimate, baseline = np.round(evidence.estimate[row], 11), evidence.baseline_mean[row]
    if np.isnan(evidence.at_best[row]):
        reason = "the versions have no records in common"
    else:
        reason = (
            "the versions had different raters"
            if evidence.change.slack[row]
            else "too many rewards are unknown"
        )
    return {
        "estimate": optional(reward.difference(estimate)),
        "interval": _interval(judged.together, row, reward),
        "deciding_interval": _interval(judged.deciding, row, reward),
        "status": judged.statuses[row],
        "baseline_mean": optional(reward.value(baseline)),
        "candidate_mean": optional(round(reward.value(baseline + estimate), 12)),
        "n_baseline": int(evidence.matching.n_baseline[row]),
        "n_candidate": int(evidence.matching.n_candidate[row]),
        "reason": reason if np.isnan(estimate) else None,
    }


def _part(evidence: Evidence, judged: Judged, row: int, reward: Reward) -> dict[str, Any]:
    return _row(evidence, judged, row, reward) | {
        "interval_alone": _interval(judged.alone, row, reward),
        "margin": reward.difference(evidence.margin[row]),
        "sign_flip_p": optional(judged.sign_flip_p[row]),
    }


def _slices(evidence: Evidence, judged: Judged, reward: Reward) -> Iterator[SliceDifference]:
    for row, found in enumerate(evidence.matching.slices, 1 + len(evidence.matching.cells)):
        part = _part(evidence, judged, row, reward)
        yield SliceDifference(n=min(part["n_baseline"], part["n_candidate"]), **vars(found), **part)


def _unseen_cell(cell: str, reward: Reward) -> CellDifference:
    anything = (-reward.scale, reward.scale)
    reason = "neither version has records here"
    return CellDifference(
        cell, None, anything, anything, CellStatus.UNDECIDED, True, None, None, 0, 0, reason, anything
    )
