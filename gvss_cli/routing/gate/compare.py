"""One comparison of two versions in one population, from the selected records to the result."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from gvss_cli.core.names import Versioned
from gvss_cli.core.question import Confidence
from gvss_cli.core.results import Interval, Notes, Verdict
from gvss_cli.core.settings import Limits
from gvss_cli.core.text import listed
from gvss_cli.routing.confounding import confounded_cells
from gvss_cli.routing.gate import evidence as queries
from gvss_cli.routing.gate.evidence import Evidence, Figures
from gvss_cli.routing.gate.explain import explained
from gvss_cli.routing.gate.forecast import growth_needed
from gvss_cli.routing.gate.results import EVERY_CELL, CellDifference, CellStatus, Comparison, Overall
from gvss_cli.routing.gate.verdict import Bounds, Standard, judge
from gvss_cli.routing.tally import optional
from gvss_cli.store.selection.reward import Reward
from gvss_cli.store.selection.select import Selection


@dataclass(frozen=True)
class Rules:
    margin: float
    critical: list[str] = field(default_factory=list)
    mix: dict[str, float] = field(default_factory=dict)
    pair_live: bool = False
    limits: Limits = field(default_factory=Limits)
    # Whether to work out how many more records an inconclusive comparison needs.
    plan: bool = True
    # Whether to match unpaired records by lot even where they have times.
    shuffle: bool = False


def compare(
    selection: Selection,
    baseline: Versioned,
    candidate: Versioned,
    rules: Rules,
    confidence: Confidence,
    notes: Notes,
) -> Comparison:
    """Both versions must have records in the selection."""
    evidence = _gather(selection, baseline, candidate, rules, notes)
    reward = selection.reward
    critical = [i for i, cell in enumerate(evidence.cells) if {cell, EVERY_CELL} & set(rules.critical)]
    method = confidence.method_for(fixed_size=selection.is_suite)
    standard = Standard(rules.margin / reward.scale, critical, confidence.alpha, method)
    finding = judge(evidence, standard)

    cells = [
        CellDifference(
            task_cell=cell,
            interval=_interval(finding.together, row, reward),
            interval_alone=_interval(finding.alone, row, reward),
            status=finding.statuses[row],
            critical=row in critical,
            **_figures(evidence.cell_figures, row, reward),
        )
        for row, cell in enumerate(evidence.cells)
    ]
    unseen = sorted(set(rules.critical) - {*evidence.cells, EVERY_CELL})
    verdict = Verdict.INCONCLUSIVE if unseen and finding.verdict is Verdict.PASS else finding.verdict
    overall = Overall(
        interval=_interval(finding.overall, 0, reward),
        status=finding.overall_status,
        **_figures(evidence.overall_figures, 0, reward),
    )
    comparison = Comparison(
        baseline=str(baseline),
        candidate=str(candidate),
        traffic=selection.traffic,
        verdict=verdict,
        reason="",
        paired=evidence.pairs_table is not None,
        unit="prompt" if evidence.pairs_table or selection.is_suite else "record",
        alpha=confidence.alpha,
        method=method,
        margin=rules.margin,
        overall=overall,
        cells=cells + [_unseen_cell(cell, reward) for cell in unseen],
        mix=evidence.mix,
    )
    if verdict is Verdict.FAIL and evidence.pairs_table:
        comparison = replace(comparison, worst_prompts=queries.worst_prompts(selection, evidence.pairs_table))
    if finding.unsteady:
        notes.warn(
            "changed_over_time",
            f"Early and later records of {baseline} or {candidate} disagree, so something changed over time. "
            "The overall interval spans both, and cannot pass.",
        )
    can_plan = rules.plan and verdict is Verdict.INCONCLUSIVE and not unseen and not finding.unsteady
    growth = growth_needed(evidence, standard, finding) if can_plan else None
    advice = selection.unknown_advice if selection.has_unknown else None
    return explained(comparison, growth, unsteady=finding.unsteady, unknown_advice=advice)


def _gather(
    selection: Selection, baseline: Versioned, candidate: Versioned, rules: Rules, notes: Notes
) -> Evidence:
    if selection.is_suite or rules.pair_live:
        if queries.has_prompt_ids(selection, baseline):
            return queries.paired_evidence(selection, baseline, candidate, notes)
        notes.warn(
            "no_prompt_ids",
            f"{baseline}'s records have no prompt_id, so they are not paired and each counts as independent. "
            "Log prompt_id, or use --map prompt_id=COLUMN: pairs need far fewer prompts.",
        )
    elif _looks_like_a_suite(selection, baseline):
        notes.warn(
            "not_paired",
            "These are live records, so prompt_id is not used. If both versions ran one suite, add --paired, "
            "or ingest with --set traffic=suite: pairs need far fewer prompts.",
        )
    reweighted: set[str] = set()
    # A router treats two versions of one provider alike, but may give another provider the easier requests.
    if baseline.name != candidate.name and not selection.is_suite:
        reweighted = confounded_cells(selection)
        if not any((stratum.least_propensity or 1) < 1 for stratum in selection.strata):
            notes.warn(
                "not_randomized",
                "No propensity shows that these requests were assigned at random, so the comparison assumes "
                "that those within a cell are alike.",
            )
    evidence = queries.unpaired_evidence(
        selection, baseline, candidate, rules.mix, reweighted, shuffle=rules.shuffle
    )
    if rules.mix and (unlisted := [cell for cell in evidence.cells if cell not in rules.mix]):
        notes.warn("cells_outside_mix", f"The declared mix gives no share to {listed(unlisted)}.")
    return evidence


def _looks_like_a_suite(selection: Selection, baseline: Versioned) -> bool:
    return not selection.has_propensities and queries.has_prompt_ids(selection, baseline)


def _interval(bounds: Bounds, row: int, reward: Reward) -> Interval:
    return reward.difference(bounds[0][row]), reward.difference(bounds[1][row])


def _figures(figures: Figures, row: int, reward: Reward) -> dict[str, Any]:
    estimate, baseline = np.round(figures.estimate[row], 13), figures.baseline_mean[row]
    is_empty = not (figures.n_baseline[row] and figures.n_candidate[row]) or np.isnan(figures.at_best[row])
    reason = "the versions have no records in common" if is_empty else "too many rewards are unknown"
    return {
        "estimate": optional(reward.difference(estimate)),
        "baseline_mean": optional(reward.value(baseline)),
        "candidate_mean": optional(round(reward.value(baseline + estimate), 12)),
        "n_baseline": int(figures.n_baseline[row]),
        "n_candidate": int(figures.n_candidate[row]),
        "reason": reason if np.isnan(estimate) else None,
    }


def _unseen_cell(cell: str, reward: Reward) -> CellDifference:
    anything = (-reward.scale, reward.scale)
    reason = "neither version has records here"
    return CellDifference(
        cell, None, anything, anything, CellStatus.UNDECIDED, True, None, None, 0, 0, reason
    )
