from collections.abc import Sequence

from gvss_cli.changes.rewards import RewardScan
from gvss_cli.core.results import Verdict
from gvss_cli.diagnostics.comparisons import DiagnosticComparison, RowScan
from gvss_cli.diagnostics.row_changes import RowStatus
from gvss_cli.gate.drift_test import Drift
from gvss_cli.gate.results import CellStatus, Comparison, Difference
from gvss_cli.render import figures
from gvss_cli.render.pages.diagnostic_drift import row_label
from gvss_cli.render.pages.drift import alarm_clause
from gvss_cli.render.pages.gate import status_of
from gvss_cli.render.signals import CheckOutcome, Gauge, Signals, estimate_gauges, state_gauges

_CELL_VERDICTS = {
    CellStatus.WORSE: Verdict.FAIL,
    CellStatus.NO_WORSE: Verdict.PASS,
    CellStatus.BETTER: Verdict.PASS,
}
_ROW_VERDICTS = {
    RowStatus.CHANGED: Verdict.FAIL,
    RowStatus.WORSE: Verdict.FAIL,
    RowStatus.UNDECIDED: Verdict.INCONCLUSIVE,
}
_CHANGE = "The candidate's mean minus the baseline's"


def drift_signals(drift: Drift) -> Signals:
    signals = Signals()
    for comparison in drift.rewards:
        _add_rewards(signals, comparison)
    for rows in drift.rows:
        _add_rows(signals, rows)
    return signals


def scan_signals(scans: Sequence[RewardScan | RowScan]) -> Signals:
    signals = Signals()
    for scan in scans:
        subject = scan.version if isinstance(scan, RowScan) else scan.provider
        message = f"{alarm_clause(scan)}." if scan.alarm else ""
        verdict, alarm = (Verdict.FAIL, 1) if scan.alarm else (Verdict.PASS, 0)
        is_blind = isinstance(scan, RewardScan) and scan.is_blind
        if is_blind:
            verdict, message = Verdict.INCONCLUSIVE, "Too many rewards are unknown to show a change."
        name = _metric_label(scan).get("metric", scan.kind)
        signals.checks.append(CheckOutcome(subject, f"{name} scan", verdict, message))
        labels = {"provider": subject, "kind": scan.kind} | _metric_label(scan)
        meaning = "1 if the scan proved a change under one version."
        signals.gauges.append(Gauge("drift_alarm", meaning, None if is_blind else alarm, labels))
    return signals


def _opened(signals: Signals, comparison: Comparison | DiagnosticComparison) -> tuple[str, dict[str, str]]:
    labels = {
        "baseline": comparison.baseline,
        "candidate": comparison.candidate,
        "traffic": str(comparison.traffic),
    }
    labels |= _metric_label(comparison)
    meaning = "1 for the comparison's verdict."
    signals.gauges.extend(
        state_gauges("drift_verdict", meaning, "verdict", comparison.verdict, list(Verdict), labels)
    )
    within = ", ".join([labels["traffic"], *_metric_label(comparison).values()])
    return f"{comparison.baseline} -> {comparison.candidate} ({within})", labels


def _metric_label(judged: Comparison | DiagnosticComparison | RewardScan | RowScan) -> dict[str, str]:
    """The plain reward has none, so its series stay as they have always been."""
    metric = judged.metric if isinstance(judged, Comparison | RewardScan) else "reward"
    return {} if metric == "reward" else {"metric": metric}


def _add_rewards(signals: Signals, comparison: Comparison) -> None:
    group, labels = _opened(signals, comparison)
    overall = comparison.overall
    signals.checks.append(_change_check(group, "overall", overall))
    signals.gauges.extend(
        estimate_gauges("drift_change", _CHANGE, overall.estimate, overall.interval, labels)
    )
    signals.gauges.append(
        Gauge("drift_records_needed", "More units that would decide it.", comparison.records_needed, labels)
    )
    for cell in comparison.cells:
        signals.checks.append(_change_check(group, f"cell {cell.task_cell}", cell))
        cell_labels = labels | {"cell": cell.task_cell}
        signals.gauges.extend(
            estimate_gauges(
                "drift_cell_change", f"{_CHANGE} in a cell", cell.estimate, cell.interval, cell_labels
            )
        )
    for part in comparison.slices:
        signals.checks.append(_change_check(group, f"slice {part.name}", part))
        slice_labels = labels | {"slice": part.name}
        signals.gauges.extend(
            estimate_gauges(
                "drift_slice_change", f"{_CHANGE} in a slice", part.estimate, part.interval, slice_labels
            )
        )
    for finding in comparison.findings:
        if finding.cause:
            message = f"{comparison.candidate} {finding.reason}."
            signals.checks.append(
                CheckOutcome(group, f"doubt {finding.cause}", finding.kind.verdict, message)
            )
    for limit in comparison.limits:
        kind = "floor" if limit.is_floor else "limit"
        message = (
            f"The {limit.meaning} is in {figures.interval(limit.interval)}; the {kind} is {limit.limit:g}."
        )
        signals.checks.append(CheckOutcome(group, f"{kind} {limit.name}", limit.verdict, message))
        limit_labels = labels | {"limit": "floor" if limit.is_floor else limit.name}
        signals.gauges.extend(
            estimate_gauges(
                "drift_limited", "What a limit measures", limit.estimate, limit.interval, limit_labels
            )
        )


def _change_check(group: str, name: str, part: Difference) -> CheckOutcome:
    change = figures.number(part.estimate, signed=True)
    message = (
        f"{status_of(part).text.lower()}: {change} {figures.interval(part.deciding_interval, signed=True)}"
    )
    return CheckOutcome(group, name, _CELL_VERDICTS.get(part.status, Verdict.INCONCLUSIVE), message)


def _add_rows(signals: Signals, comparison: DiagnosticComparison) -> None:
    group, labels = _opened(signals, comparison)
    for row in comparison.rows:
        name = row_label(row.table, row.action, row.state)
        signals.checks.append(
            CheckOutcome(
                group,
                name,
                _ROW_VERDICTS.get(row.status, Verdict.PASS),
                f"{row.status}: TV {figures.number(row.tv)}",
            )
        )
        signals.gauges.append(
            Gauge("drift_row_tv", "How far a row moved, in total variation.", row.tv, labels | {"row": name})
        )
