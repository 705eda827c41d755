"""The whole audit of the selected records."""

from dataclasses import replace

from gvss_cli.audit.absences import Absences, cold_start_findings
from gvss_cli.audit.instruments import label_findings, version_findings
from gvss_cli.audit.leaderboard import corrected_values, leaderboard, reversal_findings
from gvss_cli.audit.propensities import (
    mismatch_findings,
    outage_findings,
    overlap_findings,
    reweighting_findings,
)
from gvss_cli.audit.rates import bias_findings, feedback_findings, task_mixes
from gvss_cli.audit.results import Audit, AuditFinding, Severity
from gvss_cli.core.errors import UsageError
from gvss_cli.core.names import Versioned
from gvss_cli.core.question import Confidence, Missing
from gvss_cli.core.results import Notes
from gvss_cli.core.settings import Settings
from gvss_cli.evidence.contents import label_sources
from gvss_cli.evidence.propensities.draws import is_testable
from gvss_cli.evidence.request_counts import Counts, count_requests
from gvss_cli.evidence.selection.select import Selection
from gvss_cli.stats.categorical import shares

# Mixes, the leaderboard, propensities, absences and feedback.
_FAMILIES_OF_TESTS = 5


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
        *reversal_findings(board, values, mixes, selection.reward.scale),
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
        board,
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
