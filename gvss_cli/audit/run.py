"""The whole audit of the selected records."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import combinations, permutations

import numpy as np

from gvss_cli.audit.absences import Absences, cold_start_findings
from gvss_cli.audit.propensities import (
    likewise,
    mismatch_findings,
    outage_findings,
    overlap_findings,
    reweighting_findings,
)
from gvss_cli.audit.results import Audit, AuditFinding, Severity, Standing, TaskMix
from gvss_cli.core.errors import NoEvidenceError, UsageError
from gvss_cli.core.names import Versioned
from gvss_cli.core.own_units import OwnUnits
from gvss_cli.core.question import Confidence, Method, Missing
from gvss_cli.core.results import Notes
from gvss_cli.core.settings import Settings
from gvss_cli.core.table_files import ANY_CELL
from gvss_cli.core.text import listed
from gvss_cli.evidence.contents import label_sources
from gvss_cli.evidence.propensities.draws import is_testable
from gvss_cli.evidence.request_counts import Counts, count_requests
from gvss_cli.evidence.selection.instruments import evaluator_label
from gvss_cli.evidence.selection.reward import Reward
from gvss_cli.evidence.selection.select import Selection, in_traffic
from gvss_cli.evidence.selection.survey import Order, Stratum
from gvss_cli.ope.evaluate import evaluate
from gvss_cli.ope.policies import Policy
from gvss_cli.ope.results import PolicyValue
from gvss_cli.stats.bounds import mean_interval
from gvss_cli.stats.categorical import shares, total_variation
from gvss_cli.stats.histogram import Floats, Histogram, ratio
from gvss_cli.store.schema import INDEPENDENT_LABEL_SOURCES, UNKNOWN_PROVIDER

# Unproven reversals of gaps smaller than this share of the reward's range are noise.
_TIE = 0.01
_SHOWN = 20
# A proven difference smaller than this is not worth a finding.
_MATERIAL = 0.05
# Mixes, the leaderboard, propensities, absences and feedback.
_FAMILIES_OF_TESTS = 5


def corrected_values(
    selection: Selection, counts: Counts, confidence: Confidence, floor: float | None
) -> dict[Versioned, PolicyValue]:
    """Of always choosing each version. The intervals hold all at once."""
    actions = [action for action in counts.actions if action.name != UNKNOWN_PROVIDER]
    policies = [Policy(f"always:{action}", {ANY_CELL: {action: 1.0}}) for action in actions]
    each = replace(confidence, alpha=confidence.alpha / max(len(actions), 1))
    try:
        values = evaluate(selection, policies, each, floor, Notes(), counts.draws())
        return dict(zip(actions, values, strict=True))
    except NoEvidenceError:
        return {}


def leaderboard(
    selection: Selection, counts: Counts, values: dict[Versioned, PolicyValue], distrust: str | None
) -> list[Standing]:
    """`distrust` is a reason to withhold every corrected value."""
    reward = selection.reward
    score, known = (counts.by_pair(name).sum(axis=0) for name in ("score", "known"))
    raw = {
        action: reward.value(score[index] / known[index]) if known[index] else None
        for index, action in enumerate(counts.actions)
        if action.name != UNKNOWN_PROVIDER
    }
    trusted = {} if distrust else values
    corrected = {action: value.estimate for action, value in trusted.items()}
    board = [
        Standing(
            *action,
            raw_mean=mean,
            raw_rank=_rank(raw, action),
            corrected=corrected.get(action),
            corrected_rank=_rank(corrected, action),
            interval=trusted[action].interval if trusted else (reward.value(0), reward.value(1)),
            effective_n=values[action].effective_n if values else 0.0,
            reason=trusted[action].reason if trusted else distrust or "the suite has no prompt ids",
        )
        for action, mean in raw.items()
    ]
    return sorted(board, key=lambda s: (s.corrected_rank or len(board) + 1, s.raw_rank or len(board) + 1))


def reversal_findings(
    board: Sequence[Standing], values: dict[Versioned, PolicyValue], mixes: Sequence[TaskMix], reward: Reward
) -> Iterator[AuditFinding]:
    """Proven by the intervals, or else shown by the estimates where a bias is proven."""
    biased = {Versioned(mix.provider, mix.provider_version) for mix in mixes if mix.differs}
    rated = {Versioned(s.provider, s.provider_version): s for s in board if s.corrected is not None}
    found = []
    for better, worse in permutations(rated, 2):
        ahead, behind = rated[better], rated[worse]
        gap = (ahead.corrected or 0) - (behind.corrected or 0)
        raw_gap = (behind.raw_mean or 0) - (ahead.raw_mean or 0)
        proven = ahead.interval[0] > behind.interval[1] and values[better].period == values[worse].period
        if raw_gap > 0 and (proven or (min(gap, raw_gap) > _TIE * reward.scale and biased & {better, worse})):
            found.append((not proven, -gap, better, worse))
    if not found:
        return
    found.sort(key=lambda entry: entry[:2])
    unproven, _, better, worse = found[0]
    ahead, behind = rated[better], rated[worse]
    doubt = ", though the intervals still overlap" if unproven else ""
    others = likewise(len(found) - 1, "pair")
    is_clear = (ahead.corrected or 0) > behind.interval[1] and (behind.corrected or 0) < ahead.interval[0]
    ahead, behind = _in_own_units([ahead, behind], reward)
    yield AuditFinding(
        "ranking_reversal",
        Severity.WARNING if is_clear else Severity.INFO,
        f"Raw means put {worse} above {better} ({behind.raw_mean:.3f} to {ahead.raw_mean:.3f}); on the same "
        f"traffic {better} leads ({ahead.corrected:.3f} to {behind.corrected:.3f}){doubt}{others}.",
        "Use the corrected leaderboard, and fix any dashboard that ranks by raw means.",
        {"pairs": [{"better": a, "worse": b, "proven": not doubted} for doubted, _, a, b in found[:_SHOWN]]},
    )


def _in_own_units(board: Sequence[Standing], reward: Reward) -> list[Standing]:
    units = OwnUnits.of(reward.definition)
    return [
        replace(
            standing,
            raw_mean=None if standing.raw_mean is None else units.value(standing.raw_mean),
            corrected=None if standing.corrected is None else units.value(standing.corrected),
            interval=units.interval(standing.interval),
        )
        for standing in board
    ]


def _rank(values: dict[Versioned, float | None], action: Versioned) -> int | None:
    own = values.get(action)
    return None if own is None else 1 + sum(v is not None and v > own + 1e-10 for v in values.values())


def audit(selection: Selection, settings: Settings, confidence: Confidence, notes: Notes) -> Audit:
    """The findings that are tests share `confidence.alpha`, over any number of looks. Worst first."""
    counts, floor = count_requests(selection), settings.routing.floor
    alpha = confidence.alpha / _FAMILIES_OF_TESTS
    mismatches = _mismatches(selection, counts, confidence.alpha, floor, notes)
    values = corrected_values(selection, counts, replace(confidence, alpha=alpha), floor)
    is_wrong = any(finding.severity is Severity.ERROR for finding in mismatches)
    board = leaderboard(selection, counts, values, "the propensities are wrong" if is_wrong else None)
    mixes = task_mixes(counts, alpha)
    is_sampled = selection.skips_unscored and selection.survey.scoring.missing is Missing.WORST_CASE
    reweighting = [] if selection.is_suite else list(reweighting_findings(counts))
    absences = list(Absences(counts, alpha, floor, selection.is_suite).findings())
    findings = [
        *reweighting,
        *mismatches,
        *version_findings(selection),
        *reversal_findings(board, values, mixes, selection.reward),
        *bias_findings(mixes, board, [*reweighting, *mismatches, *absences]),
        *absences,
        *feedback_findings(counts, alpha, is_weighted_for=is_sampled and not selection.has_unknown),
        *_label_findings(selection),
    ]
    if not selection.is_suite:
        findings += overlap_findings(counts, floor)
        findings += outage_findings(values.values())
        findings += cold_start_findings(counts, _known_versions(selection, settings))
    method = confidence.method_for(fixed_size=selection.is_suite)
    return Audit(
        sorted(findings, key=lambda finding: finding.severity.rank),
        dict(zip(counts.cells, shares(counts.n.sum(axis=1)).tolist(), strict=True)),
        mixes,
        _in_own_units(board, selection.reward),
        float(counts.least.min()) if counts.sums["with_propensity"].any() else None,
        selection.parameters() | {"alpha": confidence.alpha, "method": method, "floor": floor},
    )


def _mismatches(
    selection: Selection, counts: Counts, alpha: float, floor: float | None, notes: Notes
) -> list[AuditFinding]:
    if selection.is_suite:
        return []
    if not is_testable(selection):
        notes.warn(
            "propensities_untested",
            "Propensities are not tested under --pool-versions, or a --where on what follows the router's choice.",
        )
        return []
    return mismatch_findings(counts, alpha, floor)


def _known_versions(selection: Selection, settings: Settings) -> set[Versioned]:
    """Declared versions with no record at all, and those that have only been run on a suite."""
    strata, pooled = selection.survey.strata, selection.survey.filters.pool_versions
    declared = {Versioned(name, None if pooled else version) for name, version in settings.current.items()}
    tried = {stratum.action for stratum in selection.survey.kept}
    return (declared | tried) - {stratum.action for stratum in strata if stratum.traffic != "suite"}


def _label_findings(selection: Selection) -> list[AuditFinding]:
    try:
        return label_findings(label_sources(selection.records, selection.survey.filters))
    except UsageError:
        # The filter is on a field that only routing records have.
        return []


def task_mixes(counts: Counts, alpha: float) -> list[TaskMix]:
    """A version's mix is that of all traffic exactly when every cell sends it the same share."""
    n, requests = counts.n, counts.n.sum(axis=1)
    low, high = mean_interval(Histogram.binary(n, requests[:, None]), alpha / n.size, Method.ANYTIME)
    own = shares(n.T)
    distance = total_variation(own - shares(requests))
    differs = (low.max(axis=0) > high.min(axis=0)) & (distance > _MATERIAL)
    return [
        TaskMix(
            *action,
            round(n[:, index].sum()),
            dict(zip(counts.cells, own[index].tolist(), strict=True)),
            float(distance[index]),
            bool(differs[index]),
        )
        for index, action in enumerate(counts.actions)
    ]


def bias_findings(
    mixes: Sequence[TaskMix], board: Sequence[Standing], obstacles: Sequence[AuditFinding]
) -> Iterator[AuditFinding]:
    """`obstacles` are the findings on propensities and absences, which say why nothing is corrected."""
    biased = {Versioned(mix.provider, mix.provider_version): mix.distance for mix in mixes if mix.differs}
    if not biased:
        return
    is_corrected = any(standing.corrected is not None for standing in board)
    # A young log has holes by chance, and more traffic will fill them.
    is_young = any(f.code == "support_hole" for f in obstacles) and all(
        f.severity is Severity.INFO for f in obstacles
    )
    yield AuditFinding(
        "selection_bias",
        Severity.INFO if is_corrected or is_young else Severity.WARNING,
        f"The task mix of {listed(biased)} differs from that of all traffic (by up to "
        f"{max(biased.values()):.0%} of requests), so raw means are not comparable.",
        "Compare providers with 'gvss ope' or 'gvss capability', and not by their means."
        if is_corrected
        else "Compare providers within each cell, with 'gvss capability'.",
        {"distances": {str(action): distance for action, distance in biased.items()}},
    )


def feedback_findings(counts: Counts, alpha: float, *, is_weighted_for: bool) -> Iterator[AuditFinding]:
    """`is_weighted_for`: logged rating probabilities account for every unscored request."""
    worked = counts.n - counts.by_pair("failed")
    cuts = (("provider", 0, list(map(str, counts.actions))), ("cell", 1, counts.cells))
    for column, verb in (("evaluated", "scored"), ("reviewed", "reviewed by a person")):
        for cut, axis, names in cuts:
            hits, trials = counts.by_pair(column).sum(axis=axis), worked.sum(axis=axis)
            if extremes := _proven_extremes(hits, trials, alpha / 4):
                (least, most), rates = extremes, ratio(hits, trials)
                yield AuditFinding(
                    "selective_feedback",
                    Severity.INFO if is_weighted_for and column == "evaluated" else Severity.WARNING,
                    f"Whether a request is {verb} depends on its {cut}: {rates[most]:.0%} for {names[most]}, "
                    f"and {rates[least]:.0%} for {names[least]}.",
                    "Pick requests for feedback at random, and log that chance as `rating_probability`; if "
                    "feedback comes late, add --settle.",
                    {"feedback": column, "by": cut, "rates": dict(zip(names, rates.tolist(), strict=True))},
                )


def _proven_extremes(hits: Floats, trials: Floats, alpha: float) -> tuple[int, int] | None:
    if not hits.any() or np.isclose(hits.sum(), trials.sum(), rtol=1e-12):
        return None
    low, high = mean_interval(Histogram.binary(hits, trials), alpha / len(hits), Method.ANYTIME)
    least, most, rates = int(np.argmin(high)), int(np.argmax(low)), ratio(hits, trials)
    is_material = rates[most] - rates[least] > _MATERIAL or rates[most] > 2 * rates[least]
    return (least, most) if low[most] > high[least] and is_material else None


def version_findings(selection: Selection) -> Iterator[AuditFinding]:
    """From the records as they were before one evaluator and one encoder were chosen."""
    strata = [stratum for stratum in selection.survey.kept if in_traffic(stratum, selection.traffic)]
    for kind in ("evaluator", "encoder"):
        used: dict[Versioned, set[str]] = {}
        for stratum in strata:
            if kind == "encoder":
                used.setdefault(stratum.action, set()).add(stratum.encoder_version or "(unnamed)")
            elif stratum.evaluator:
                used.setdefault(stratum.action, set()).add(evaluator_label(stratum.evaluator))
        if len(names := sorted(set().union(*used.values()))) > 1:
            yield _mixed(kind, names, used, strata, is_suite=selection.is_suite)


def _mixed(
    kind: str, names: list[str], used: dict[Versioned, set[str]], strata: list[Stratum], *, is_suite: bool
) -> AuditFinding:
    order = Order.of(strata)
    spans = {action: order.span(s for s in strata if s.action == action) for action in used}

    def of_provider(action: Versioned) -> set[str]:
        return {name for other in used if other.name == action.name for name in used[other]}

    def severity(first: Versioned, second: Versioned) -> Severity:
        together = spans[first][0] <= spans[second][1] and spans[second][0] <= spans[first][1]
        if used[first] & used[second]:
            return Severity.INFO
        if together or is_suite or not order.by_time:
            return Severity.ERROR
        return Severity.INFO if of_provider(first) & of_provider(second) else Severity.WARNING

    pairs = [(severity(*pair), *pair) for pair in combinations(sorted(used, key=Versioned.sort_key), 2)]
    evidence = {"instrument": kind, "versions": {str(action): sorted(own) for action, own in used.items()}}
    for worst, first, second in sorted(pairs, key=lambda pair: pair[0].rank):
        if worst is not Severity.INFO:
            message = (
                f"{first} and {second} share no {kind} ({listed(sorted(used[first]))} against "
                f"{listed(sorted(used[second]))}), so a difference between them may be the {kind}'s."
            )
            return AuditFinding(
                "mixed_versions", worst, message, f"Use one {kind} version for both.", evidence
            )
    message = f"The log has several {kind}s ({listed(names)}), whose records do not mix."
    fix = "gvss uses the current one; --pool-versions uses all, if they work alike."
    return AuditFinding("mixed_versions", Severity.INFO, message, fix, evidence)


def label_findings(sources: dict[str, int]) -> list[AuditFinding]:
    own = sum(n for name, n in sources.items() if name not in INDEPENDENT_LABEL_SOURCES)
    total = sum(sources.values())
    if not own:
        return []
    return [
        AuditFinding(
            "self_labels",
            Severity.ERROR if own == total else Severity.WARNING,
            f"{own:,} of {total:,} diagnostic labels came from the model or evaluator that they would judge, "
            "and count as no evidence.",
            "Label by injection, a benchmark, an ablation or a person, and say so in `label_source`.",
            {"label_sources": sources},
        )
    ]
