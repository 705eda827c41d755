"""The pages and signals of `gvss drift-test`: its scans, and the diagnostic rows that moved."""

from collections.abc import Collection, Sequence

from gvss_cli.changes.rewards import RewardChange, RewardScan
from gvss_cli.core.results import Verdict
from gvss_cli.core.text import counted, listed
from gvss_cli.core.times import iso
from gvss_cli.diagnostics.comparisons import DiagnosticComparison, RowScan
from gvss_cli.diagnostics.row_changes import RowChange, RowStatus
from gvss_cli.diagnostics.silent_changes import SilentChange
from gvss_cli.evidence.injections.rows import OBSERVATION, SHIFT_LEGEND
from gvss_cli.gate.drift_test import Drift, blind_scans
from gvss_cli.gate.refitted import RefittedChange
from gvss_cli.gate.results import EVERY_CELL, CellStatus, Comparison, Difference
from gvss_cli.render import figures
from gvss_cli.render.page import Block, Cell, Column, Details, Page, Table, Tone, Toned, cut, numeric
from gvss_cli.render.pages.gate import gate_page, status_of
from gvss_cli.render.signals import Signals

_ROW_TONES = {
    RowStatus.CHANGED: Tone.BAD,
    RowStatus.WORSE: Tone.BAD,
    RowStatus.UNDECIDED: Tone.UNSURE,
    RowStatus.BETTER: Tone.GOOD,
}
_MOST_ROWS = 15
_ALARMS_SHOWN, _MOVES_SHOWN = 4, 12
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


def drift_page(drift: Drift) -> Page:
    pages = [gate_page(drift.rewards)] if drift.rewards else []
    pages += map(_comparison_page, drift.rows)
    if len(pages) == 1:
        return pages[0]
    deciding = next(page for page in pages if page.tone is figures.VERDICT_TONES[drift.verdict])
    return Page(
        deciding.answer,
        deciding.tone,
        [block for page in pages for block in (*page.blocks, Toned(page.answer, page.tone))],
        deciding.next_steps,
        [record for page in pages for record in page.records],
    )


def scan_page(
    scans: Sequence[RewardScan | RowScan], refitted: Sequence[RefittedChange], given: Collection[str]
) -> Page:
    """`given` names the options that were given, which the advice does not repeat."""
    alarms, blind = [scan for scan in scans if scan.changes], blind_scans(scans)
    calm = sorted((scan for scan in scans if not scan.changes), key=lambda scan: scan not in blind)
    blocks: list[Block] = [block for scan in alarms[:_ALARMS_SHOWN] for block in _scan_blocks(scan)]
    if rest := alarms[_ALARMS_SHOWN:]:
        count = Toned(f"... and {counted(len(rest), 'more alarm')}; --details shows them all.", Tone.FAINT)
        blocks.append(Details([block for scan in rest for block in _scan_blocks(scan)], count))
    blocks += cut([line for scan in calm for line in _scan_blocks(scan) if isinstance(line, Cell)])
    blocks += cut(
        [
            f"{change.provider} changed around {iso(change.change_time)[:10]}, and has been refitted since, as "
            f"{change.model}."
            for change in refitted
        ]
    )
    if not alarms and blind:
        answer = f"Too many rewards of {listed(dict.fromkeys(s.provider for s in blind))} are unknown to show a change."
        at_random = "" if "missing" in given else ", or use --missing random if the scored calls are typical"
        step = f"Score more calls, or log rating_probability if scores are sampled{at_random}."
        return Page(answer, Tone.UNSURE, blocks, [step], scans)
    if not alarms:
        answer = f"No {'new ' if refitted else ''}alarm. That does not prove that nothing changed."
        return Page(answer, Tone.PLAIN, blocks, records=scans)
    changed = listed(dict.fromkeys(map(_alarm_clause, alarms)), 3)
    answer = f"ALARM: something changed under one version: {changed}."
    return Page(answer, Tone.BAD, blocks, [_after_an_alarm(alarms, given)], scans)


def _after_an_alarm(alarms: Sequence[RewardScan | RowScan], given: Collection[str]) -> str:
    lasted = any(change.lasted for scan in alarms for change in scan.changes)
    refit = "Run 'gvss fit'" + (", which leaves out the records from before the change" if lasted else "")
    if "since_fit" in given:
        return f"{refit}. This alarm then stops."
    day = max(iso(scan.changes[-1].change_time)[:10] for scan in alarms)
    later = f"start the scan at {day}" if "since" in given else f"with --since {day}"
    return f"{refit}. To stop this alarm from repeating, then scan with --since-fit, or {later}."


def _scan_blocks(scan: RewardScan | RowScan) -> list[Table | Cell]:
    return _row_scan_blocks(scan) if isinstance(scan, RowScan) else _reward_scan_blocks(scan)


def _alarm_clause(scan: RewardScan | RowScan) -> str:
    """The largest move in the last change that lasted, or else in the first that did not."""
    changes: Sequence[RewardChange | SilentChange] = scan.changes
    change = next((change for change in reversed(changes) if change.lasted), changes[0])
    if isinstance(change, SilentChange):
        row = change.rows[0]
        name, size = row.largest_move
        subject = f"{scan.provider}'s share of '{name}'"
        place, others = str(row.row), len(change.rows) - 1
    else:
        cell = max(change.cells, key=lambda cell: (cell.task_cell is None, abs(cell.estimate)))
        metric = scan.metric if isinstance(scan, RewardScan) else "reward"
        subject, size = scan.provider if metric == "reward" else f"{scan.provider}'s {metric}", cell.estimate
        place = "all cells together" if cell.task_cell is None else f"the cell {cell.task_cell}"
        place = "" if cell.task_cell == EVERY_CELL else place
        others = 0 if cell.task_cell is None else len(change.cells) - 1
    clause = f"{subject} {'rose' if size > 0 else 'fell'} by {figures.number(abs(size))}"
    if place:
        clause += f" in {place}"
    if others:
        clause += f" (and {counted(others, 'other')} moved)"
    clause += f" around {iso(change.change_time)[:10]}"
    return clause if change.lasted else f"{clause} and came back"


def _reward_scan_blocks(scan: RewardScan) -> list[Table | Cell]:
    watched = f"{'rewards' if scan.metric == 'reward' else scan.metric} of {scan.provider}"
    if scan.days < 2:
        return [Toned(f"Nothing to scan in the {watched}: that needs two days.", Tone.UNSURE)]
    if scan.is_blind:
        return [Toned(f"{scan.unknown_share:.0%} of the {watched} are unknown.", Tone.UNSURE)]
    if not scan.alarm:
        return [f"No alarm in the {watched} over {counted(scan.days, 'day')}."]
    rows = [
        [
            cell.task_cell or "(overall)",
            iso(change.change_time)[:10],
            iso(change.first_alarm)[:10],
            figures.number(cell.estimate, signed=True),
        ]
        for change in scan.changes
        for cell in change.cells
    ]
    cells = Column("Cell", detail=all(row[0] == EVERY_CELL for row in rows))
    columns: list[Column | str] = [cells, "Likeliest day", "First alarm", *numeric("Change")]
    return [Table(columns, rows, title=f"Changes in the {watched}", most_rows=_MOVES_SHOWN)]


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
        message = f"{_alarm_clause(scan)}." if scan.alarm else ""
        verdict, alarm = (Verdict.FAIL, 1) if scan.alarm else (Verdict.PASS, 0)
        is_blind = isinstance(scan, RewardScan) and scan.is_blind
        if is_blind:
            verdict, message = Verdict.INCONCLUSIVE, "Too many rewards are unknown to show a change."
        name = _metric_label(scan).get("metric", scan.kind)
        signals.check(subject, f"{name} scan", verdict, message)
        labels = {"provider": subject, "kind": scan.kind} | _metric_label(scan)
        meaning = "1 if the scan proved a change under one version."
        signals.gauge("drift_alarm", meaning, None if is_blind else alarm, labels)
    return signals


def _opened(signals: Signals, comparison: Comparison | DiagnosticComparison) -> tuple[str, dict[str, str]]:
    labels = {"baseline": comparison.baseline, "candidate": comparison.candidate}
    labels |= {"traffic": str(comparison.traffic)} | _metric_label(comparison)
    signals.state("drift_verdict", "1 for the comparison's verdict.", "verdict", comparison.verdict, labels)
    within = ", ".join([labels["traffic"], *_metric_label(comparison).values()])
    return f"{comparison.baseline} -> {comparison.candidate} ({within})", labels


def _metric_label(judged: Comparison | DiagnosticComparison | RewardScan | RowScan) -> dict[str, str]:
    """The plain reward has none, so its series stay as they have always been."""
    metric = judged.metric if isinstance(judged, Comparison | RewardScan) else "reward"
    return {} if metric == "reward" else {"metric": metric}


def _add_rewards(signals: Signals, comparison: Comparison) -> None:
    group, labels = _opened(signals, comparison)
    overall = comparison.overall
    _check_change(signals, group, "overall", overall)
    signals.estimate("drift_change", _CHANGE, overall, labels)
    signals.gauge(
        "drift_records_needed", "More units that would decide it.", comparison.records_needed, labels
    )
    for cell in comparison.cells:
        _check_change(signals, group, f"cell {cell.task_cell}", cell)
        signals.estimate("drift_cell_change", f"{_CHANGE} in a cell", cell, labels | {"cell": cell.task_cell})
    for part in comparison.slices:
        _check_change(signals, group, f"slice {part.name}", part)
        signals.estimate("drift_slice_change", f"{_CHANGE} in a slice", part, labels | {"slice": part.name})
    for finding in comparison.findings:
        if finding.cause:
            message = f"{comparison.candidate} {finding.reason}."
            signals.check(group, f"doubt {finding.cause}", finding.kind.verdict, message)
    for limit in comparison.limits:
        kind = "floor" if limit.is_floor else "limit"
        message = (
            f"The {limit.meaning} is in {figures.interval(limit.interval)}; the {kind} is {limit.limit:g}."
        )
        signals.check(group, f"{kind} {limit.name}", limit.verdict, message)
        limit_labels = labels | {"limit": "floor" if limit.is_floor else limit.name}
        signals.estimate("drift_limited", "What a limit measures", limit, limit_labels)


def _check_change(signals: Signals, group: str, name: str, part: Difference) -> None:
    change = figures.number(part.estimate, signed=True)
    bounds = figures.interval(part.deciding_interval, signed=True)
    message = f"{status_of(part).text.lower()}: {change} {bounds}"
    signals.check(group, name, _CELL_VERDICTS.get(part.status, Verdict.INCONCLUSIVE), message)


def _add_rows(signals: Signals, comparison: DiagnosticComparison) -> None:
    group, labels = _opened(signals, comparison)
    for row in comparison.rows:
        name = f"{'Q' if row.table == OBSERVATION else 'T'} {row.action}/{row.state}"
        verdict = _ROW_VERDICTS.get(row.status, Verdict.PASS)
        signals.check(group, name, verdict, f"{row.status}: TV {figures.number(row.tv)}")
        signals.gauge(
            "drift_row_tv", "How far a row moved, in total variation.", row.tv, labels | {"row": name}
        )


def _comparison_page(comparison: DiagnosticComparison) -> Page:
    order = list(RowStatus)
    rows = sorted(comparison.rows, key=lambda row: (order.index(row.status), -(row.tv or 0)))
    design = "paired by fixture" if comparison.paired else "not paired"
    blocks: list[Block] = (
        [f"Version: {listed(comparison.version_changes)}"] if comparison.version_changes else []
    )
    if rows:
        blocks.append(
            Table(
                ["row", *numeric("n"), "largest move", *numeric("shift", "at most"), "status"],
                [_line(row) for row in rows],
                title=f"{comparison.baseline} -> {comparison.candidate}",
                caption=f"{comparison.traffic.capitalize()} evidence, {design}; "
                f"the bounds hold together with {figures.level(comparison.alpha)} confidence. "
                f"n counts the smaller side. {SHIFT_LEGEND}",
                most_rows=_MOST_ROWS,
            )
        )
    answer, steps = _answer(comparison, rows)
    sides = {"baseline": comparison.baseline, "candidate": comparison.candidate}
    return Page(
        answer, figures.VERDICT_TONES[comparison.verdict], blocks, steps, [sides | vars(row) for row in rows]
    )


def _row_scan_blocks(scan: RowScan) -> list[Table | Cell]:
    about = f"the diagnostic rows of {scan.version}"
    if scan.days < 2:
        return [Toned(f"Nothing to scan in {about}: that needs labelled records from two days.", Tone.UNSURE)]
    if not scan.alarm:
        return [
            f"No alarm in {about} over {counted(scan.days, 'day')}. That does not prove that nothing changed."
        ]
    blocks: list[Table | Cell] = []
    for change in scan.changes:
        began, proven = iso(change.change_time)[:10], iso(change.first_alarm)[:10]
        blocks.append(
            Toned(f"ALARM: {about} changed around {began}; the first alarm was on {proven}.", Tone.BAD)
        )
        lines = []
        for row in change.rows:
            name, size = row.largest_move
            move = f"{name} {figures.number(size, signed=True)}"
            lines.append([str(row.row), move, figures.number(row.tv)])
        blocks.append(
            Table(
                ["row", "largest move", *numeric("shift")], lines, caption=SHIFT_LEGEND, most_rows=_MOST_ROWS
            )
        )
    return blocks


def _line(row: RowChange) -> list[Cell]:
    name, move = row.largest_move
    status = "within" if row.status is RowStatus.WITHIN_MARGIN else row.status.replace("_", " ")
    return [
        str(row.row),
        figures.count(min(row.baseline_n, row.candidate_n)),
        f"{name} {move:+z.2f}" if row.estimate else figures.NOT_IDENTIFIED,
        figures.number(row.tv),
        figures.number(row.tv_bound),
        Toned(status, _ROW_TONES.get(row.status, Tone.PLAIN)),
    ]


def _answer(comparison: DiagnosticComparison, rows: list[RowChange]) -> tuple[str, list[str]]:
    margin, everything = f"{comparison.tv_margin:g}", counted(len(rows), "row")
    refit = ["The old model does not describe the candidate: fit a new one with 'gvss fit diagnostic'."]
    if comparison.verdict is Verdict.FAIL:
        failed = [row.row for row in rows if _ROW_TONES.get(row.status) is Tone.BAD]
        return (
            f"FAIL: {len(failed)} of {everything} changed by more than {margin}: {listed(failed, 3)}.",
            refit,
        )
    if comparison.verdict is Verdict.PASS:
        if any(row.correct_report for row in rows):
            answer = f"PASS: no row is worse by {margin} or more, judged by the declared right reports."
            return answer, refit if any(row.changed for row in rows) else []
        return f"PASS: every row that the baseline identifies is proven within {margin} ({everything}).", []
    if not rows:
        return "INCONCLUSIVE: the baseline has no independently labelled record.", [
            "Inject or label known failures: labels from a model or an evaluator do not count."
        ]
    open_rows = [row for row in rows if row.status is RowStatus.UNDECIDED]
    steps = []
    if untried := [row.row for row in open_rows if not row.candidate_n]:
        steps.append(f"The candidate has no labelled sample for: {listed(untried, 3)}. Inject those.")
    if needs := [row.samples_needed for row in open_rows if row.samples_needed]:
        span = f"{min(needs):,}" + (f" to {max(needs):,}" if min(needs) < max(needs) else "")
        steps.append(f"Bring each undecided row to about {span} samples on both sides.")
    answer = (
        f"INCONCLUSIVE: {len(open_rows)} of {everything} can be proven neither changed nor within {margin}."
    )
    return answer, steps or ["The difference is too near the margin to settle. Choose another --tv-margin."]
