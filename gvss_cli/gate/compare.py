"""The one path of every comparison: the table, its design, the bounds, and the findings that give the verdict."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain, islice
from typing import Any

import numpy as np

from gvss_cli.core.names import Pair
from gvss_cli.core.privacy import image_reference
from gvss_cli.core.question import Confidence, Method, Traffic
from gvss_cli.core.results import Cause, Finding, Interval, Notes, Verdict, blocked
from gvss_cli.core.runs import EARLY_SHARE
from gvss_cli.core.text import counted
from gvss_cli.core.votes import VOTES
from gvss_cli.evidence.contents import cells_of
from gvss_cli.evidence.gate.calls import Calls
from gvss_cli.evidence.gate.doubts import (
    Doubt,
    edited_prompts,
    set_aside_calls,
    split_cells,
    unfit_records,
    unplaced_calls,
)
from gvss_cli.evidence.gate.prompt_list import PromptList
from gvss_cli.evidence.gate.prompt_pairs import LostPrompt, note_merged_rows, worst_prompts
from gvss_cli.evidence.gate.recency import low_baseline
from gvss_cli.evidence.gate.slices import FEWEST_IN_A_SLICE, Slicer, has_prompts
from gvss_cli.evidence.injected import note_blind_spots
from gvss_cli.evidence.outputs import telling_outputs
from gvss_cli.evidence.runs import Progress
from gvss_cli.evidence.selection.reward import Reward
from gvss_cli.evidence.selection.select import Selection
from gvss_cli.evidence.tally import UNKNOWN_TOLERANCE, optional
from gvss_cli.gate.design import Matching, match
from gvss_cli.gate.findings import ScoreCheck, TopUp
from gvss_cli.gate.latest import LatestCheck
from gvss_cli.gate.limits import check_limits, limit_findings
from gvss_cli.gate.results import (
    EVERY_CELL,
    Allowance,
    CellDifference,
    CellStatus,
    Comparison,
    Design,
    Difference,
    Rules,
    SliceDifference,
    urgency,
)
from gvss_cli.gate.statuses import ErrorLevels, RowStatuses, row_statuses
from gvss_cli.gate.weighing import Estimates, weigh
from gvss_cli.stats.bounds import FEWEST_UNITS
from gvss_cli.stats.differences import Bounds

_EXPLORE = "To look for a loss on one kind of request, run drift-test with --explore."
_TOPICS = (
    "Traits show how a prompt asks, not what it is about. To test subjects such as vehicles, add --topics 16."
)


@dataclass(frozen=True)
class FromPeople:
    """What votes, or ratings of a sample, bring to a comparison besides their scores."""

    # The versions' own records, which votes may lack.
    runs: Selection | None
    doubts: Sequence[Doubt] = ()
    top_up: TopUp | None = None
    # Adds a judge's scores, which only the normal bound can use.
    sharpen: Callable[[Estimates], Estimates] | None = None
    # Live calls beside the suite that people judged. Their failures and their limits count too.
    live: Selection | None = None


def compare(
    selection: Selection,
    pair: Pair,
    rules: Rules,
    confidence: Confidence,
    notes: Notes,
    people: FromPeople | None = None,
) -> Comparison:
    """Both versions must have records in the selection."""
    people, reward = people or FromPeople(selection), selection.reward
    matching = match(selection, pair, rules, confidence.alpha, notes)
    stretches = matching.table.stretches if matching.table else (None, None)
    calls = Calls.of(people.runs, pair, stretches) if people.runs else None
    doubts = [*people.doubts, *_doubts(selection, pair, matching, calls, confidence.alpha)]
    if people.live:
        doubts += Calls.of(people.live, pair, (None, None)).more_failures()
    estimates = weigh(matching, rules.margin, reward.scale, doubts)
    levels = _error_levels(selection, estimates, rules, confidence, notes)
    if people.sharpen and levels.method.is_normal:
        estimates = people.sharpen(estimates)
    _note_assumptions(selection, pair, estimates, rules, notes)
    note_blind_spots(selection.records, selection.evaluator, confidence.alpha, notes)

    rows, cells = row_statuses(estimates, levels), matching.cells
    if matching.pairs and selection.count_of(pair[1]) != matching.n_candidate[0]:
        # Pairs have only the baseline's cells.
        cells = cells_of(selection)
    found = replace(
        _measured(selection, pair, estimates, rows, rules, levels),
        split_cells=split_cells(selection, pair, cells, notes),
        limits=check_limits(
            selection,
            people.live or people.runs,
            pair[1],
            estimates,
            (rules.floor, rules.limits),
            levels,
            notes,
        ),
        side_effects=calls.side_effects() if calls else None,
    )
    scores = ScoreCheck(found, estimates, levels, rows, selection.unknown_advice, rules.plan, people.top_up)
    recent = LatestCheck(found, estimates, selection, pair, rules, levels)
    latest = [] if CellStatus.WORSE in rows.statuses else list(recent.findings())
    findings = [
        *unfit_records(selection, pair, found.split_cells),
        *(finding for finding, _ in latest),
        *scores.findings(),
        *limit_findings(found),
    ]
    findings = [*_unfinished(rules.run, is_clear=not findings), *findings]
    since = next((time for _, time in latest if time), None)
    found = replace(found, findings=findings or [scores.passing()], worse_since=since)
    found = replace(found, hint=_hint(found, selection, pair, rules))
    return _with_examples(found, selection, pair, matching, rules, people.runs)


def _doubts(
    selection: Selection, pair: Pair, matching: Matching, calls: Calls | None, alpha: float
) -> Iterator[Doubt]:
    parts = matching.cells, len(matching.slices)
    yield from unplaced_calls(selection, pair, *parts)
    yield from set_aside_calls(selection, pair)
    if matching.pairs and selection.is_suite and not selection.survey.scoring.is_sample:
        yield from low_baseline(selection, pair, None)
        yield from edited_prompts(selection, pair, matching.pairs.table)
    elif matching.design is Design.BEFORE_AFTER and matching.table and (used := matching.table.stretches[0]):
        yield from low_baseline(selection, pair, used)
    if not (calls and calls.selection is selection):
        return
    if matching.table:
        yield from calls.in_new_cells(matching.table, matching.parts)
    is_concurrent, is_reweighted = matching.design is not Design.BEFORE_AFTER, bool(matching.reweighted_cells)
    periods = [calls, *calls.lately(is_concurrent=is_concurrent)]
    hidden = [doubt for own in periods for doubt in own.beyond_range(*parts)]
    yield from sorted(hidden, key=lambda doubt: np.ravel(doubt.bias[0])[0])[-1:]
    lost = (
        own.miscounted(alpha, is_concurrent=is_concurrent, is_reweighted=is_reweighted) for own in periods
    )
    yield from islice(chain.from_iterable(lost), 1)


def _error_levels(
    selection: Selection, estimates: Estimates, rules: Rules, confidence: Confidence, notes: Notes
) -> ErrorLevels:
    method, fail_share = confidence.method_for(fixed_size=selection.is_suite), 1.0
    if run := rules.run:
        if run.plan.every_look or not run.is_finished:
            method = Method.NORMAL_ANYTIME if method.is_normal else Method.ANYTIME
        if not run.plan.every_look and not (run.is_finished and run.plan.stop == "never"):
            fail_share = 1 - EARLY_SHARE if run.is_finished else EARLY_SHARE
    if method.is_normal and estimates.change.pairs.worst.n[0] < FEWEST_UNITS:
        method = method.exact
        notes.warn(
            "normal_refused",
            f"--method normal needs {FEWEST_UNITS} units or more, so the intervals are the exact ones.",
        )
    cells = enumerate(estimates.matching.cells, 1)
    critical = [row for row, cell in cells if {cell, EVERY_CELL} & set(rules.critical)]
    return ErrorLevels(critical, confidence.alpha, method, rules.comparisons, fail_share)


def _unfinished(run: Progress | None, *, is_clear: bool) -> list[Finding]:
    """A run can pass before its end only if that was its rule from the start."""
    if not run or run.is_finished or (is_clear and run.plan.stop == "verdict"):
        return []
    reason = f"has run only {run.prompts:,} of its {counted(run.plan.prompts, 'prompt')}"
    return [blocked(Cause.MISSING_PROMPTS, reason, "Give 'gvss run' the same options again, and it goes on.")]


def _note_assumptions(
    selection: Selection, pair: Pair, estimates: Estimates, rules: Rules, notes: Notes
) -> None:
    reward, matching = selection.reward, estimates.matching
    mean, shift = estimates.baseline_mean[0], estimates.rater_shift[0]
    # Votes are meant to share prompts, and the baseline's mean in them is whatever the candidate did not win.
    if reward.name == VOTES:
        return
    if matching.pairs:
        # Where the unit is the prompt and every row made one, there is nothing to look for.
        prompts = (0, 0) if selection.unit else (matching.n_baseline[0], matching.n_candidate[0])
        merged = [action for action, n in zip(pair, prompts, strict=True) if selection.count_of(action) != n]
        note_merged_rows(selection, pair, merged, rules.slicing.metrics, rules.slicing.by, notes)
    if estimates.margin[0] > mean / 2:
        notes.warn(
            "wide_margin",
            f"The margin of {rules.margin} is over half of the baseline's mean {reward.name} "
            f"({reward.value(mean):.3g}), so a large loss could pass. A margin such as 10% is a share of that mean.",
        )
    if abs(shift) > UNKNOWN_TOLERANCE:
        notes.warn(
            "raters_differ",
            f"The candidate met {'harsher' if shift > 0 else 'kinder'} raters than the baseline, so its change is "
            f"corrected by {reward.difference(shift):+.3f}. Give each rater the same share of both versions.",
        )


def _measured(
    selection: Selection,
    pair: Pair,
    estimates: Estimates,
    rows: RowStatuses,
    rules: Rules,
    levels: ErrorLevels,
) -> Comparison:
    reward, matching = selection.reward, estimates.matching
    cells = [
        CellDifference(task_cell=cell, critical=row in levels.critical, **_part(estimates, rows, row, reward))
        for row, cell in enumerate(matching.cells, 1)
    ]
    unseen = Difference.unknown(reward.scale, "neither version has records here")
    cells += [
        CellDifference(**vars(unseen), task_cell=cell, interval_alone=unseen.interval, critical=True)
        for cell in sorted(set(rules.critical) - {*matching.cells, EVERY_CELL})
    ]
    slices = []
    for row, found in enumerate(matching.slices, 1 + len(matching.cells)):
        part = _part(estimates, rows, row, reward)
        slices.append(SliceDifference(n=min(part["n_baseline"], part["n_candidate"]), **vars(found), **part))
    usual_unit = "prompt" if matching.pairs or selection.is_suite else "record"
    return Comparison(
        baseline=str(pair[0]),
        candidate=str(pair[1]),
        metric=reward.name,
        range=(span[0], span[1]) if (span := (reward.definition or {}).get("range")) else None,
        traffic=selection.traffic,
        design=matching.design,
        unit=selection.unit.name if selection.unit else usual_unit,
        alpha=levels.alpha,
        method=levels.method,
        approximate=levels.method.is_normal,
        margin=reward.difference(estimates.margin[0]),
        relative_margin=rules.margin.share if estimates.is_relative[0] else None,
        overall=Difference(**_row(estimates, rows, 0, reward)),
        cells=cells,
        slices=sorted(slices, key=urgency),
        mix=matching.mix,
        allowances=[
            Allowance(doubt.cause, doubt.reason, reward.difference(below[0]), reward.difference(above[0]))
            for doubt, below, above in estimates.doubts
            if below[0] + above[0] > 0
        ],
    )


def _hint(found: Comparison, selection: Selection, pair: Pair, rules: Rules) -> str | None:
    slicing = rules.slicing
    if slicing.explore and not slicing.topics and not found.slices_that_are(CellStatus.WORSE):
        return _TOPICS if has_prompts(selection) else None
    is_uncut = rules.plan and len(found.cells) == 1 and not slicing.is_asked_for
    slicer = Slicer(selection, pair[1], slicing, is_paired=found.design is Design.PAIRED)
    is_large = found.overall.n_candidate >= 2 * FEWEST_IN_A_SLICE
    return _EXPLORE if is_uncut and is_large and slicer.has_something_to_explore() else None


def _with_examples(
    found: Comparison,
    selection: Selection,
    pair: Pair,
    matching: Matching,
    rules: Rules,
    runs: Selection | None,
) -> Comparison:
    """Lists the prompts that lost most where the loss is, with their text and their images."""
    worst: list[LostPrompt] = []
    if matching.pairs and (rules.lists_losses or found.verdict is Verdict.FAIL):
        cells = found.cells_that_are(CellStatus.WORSE)
        in_slices = [
            lost for part in found.slices if part.status is CellStatus.WORSE for lost in part.worst_prompts
        ]
        if in_slices and not cells and found.overall.status is not CellStatus.WORSE:
            worst = list(dict.fromkeys(in_slices))
        else:
            cells = cells or found.cells_that_are(CellStatus.SUSPECT)
            worst = worst_prompts(selection, matching.pairs.table, cells)
    every = [*worst, *(lost for part in found.slices for lost in part.worst_prompts)]
    keys = list(dict.fromkeys((lost.task_cell, lost.prompt_id) for lost in every))
    runs = runs or selection
    outputs = telling_outputs(runs.survey, pair, keys, is_live=runs.traffic is not Traffic.SUITE)

    def told(lost: LostPrompt) -> LostPrompt:
        if not (own := outputs.get((lost.task_cell, lost.prompt_id))):
            return lost
        old, new = image_reference(own.baseline.image), image_reference(own.candidate.image)
        return replace(lost, prompt=own.prompt or lost.prompt, baseline_image=old, candidate_image=new)

    if matching.pairs and rules.lists_losses:
        tables, names = (matching.pairs.table, matching.slice_pairs), [part.name for part in matching.slices]
        found = replace(found, prompt_list=PromptList(selection, runs, pair, tables, names))
    slices = [replace(part, worst_prompts=list(map(told, part.worst_prompts))) for part in found.slices]
    return replace(found, worst_prompts=list(map(told, worst)), slices=slices)


def _interval(bounds: Bounds, row: int, reward: Reward) -> Interval:
    return reward.difference(bounds[0][row]), reward.difference(bounds[1][row])


def _row(estimates: Estimates, rows: RowStatuses, row: int, reward: Reward) -> dict[str, Any]:
    estimate, baseline = np.round(estimates.estimate[row], 11), estimates.baseline_mean[row]
    has_unknown = estimates.unknown[row] > UNKNOWN_TOLERANCE
    reason = "too many rewards are unknown" if has_unknown else "the versions had different raters"
    if np.isnan(estimates.at_best[row]):
        reason = "the versions have no records in common"
    return {
        "estimate": optional(reward.difference(estimate)),
        "interval": _interval(rows.together, row, reward),
        "deciding_interval": _interval(rows.deciding, row, reward),
        "status": rows.statuses[row],
        "baseline_mean": optional(reward.value(baseline)),
        "candidate_mean": optional(round(reward.value(baseline + estimate), 12)),
        "n_baseline": int(estimates.matching.n_baseline[row]),
        "n_candidate": int(estimates.matching.n_candidate[row]),
        "reason": reason if np.isnan(estimate) else None,
    }


def _part(estimates: Estimates, rows: RowStatuses, row: int, reward: Reward) -> dict[str, Any]:
    return _row(estimates, rows, row, reward) | {
        "interval_alone": _interval(rows.alone, row, reward),
        "margin": reward.difference(estimates.margin[row]),
        "sign_flip_p": optional(rows.sign_flip_p[row]),
        "pooled_p": optional(rows.pooled_p[row]),
    }
