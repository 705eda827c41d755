from collections.abc import Sequence

from gvss_cli.changes.rewards import RewardChange, RewardScan
from gvss_cli.core.text import counted, listed
from gvss_cli.core.times import iso
from gvss_cli.diagnostics.comparisons import RowScan
from gvss_cli.diagnostics.silent_changes import SilentChange
from gvss_cli.evidence.injections.rows import row_name
from gvss_cli.gate.drift_test import Drift, blind_scans
from gvss_cli.render import figures
from gvss_cli.render.page import Cell, Page, Table, Tone, Toned, numeric
from gvss_cli.render.pages.diagnostic_drift import comparison_page, scan_blocks
from gvss_cli.render.pages.gate import gate_page


def drift_page(drift: Drift) -> Page:
    pages = [gate_page(drift.rewards)] if drift.rewards else []
    pages += map(comparison_page, drift.rows)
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


def scan_page(scans: Sequence[RewardScan | RowScan]) -> Page:
    blocks = [
        block
        for scan in scans
        for block in (scan_blocks(scan) if isinstance(scan, RowScan) else _blocks(scan))
    ]
    alarms = [scan for scan in scans if scan.changes]
    if not alarms and (blind := blind_scans(scans)):
        answer = (
            f"Too many rewards of {listed(scan.provider for scan in blind)} are unknown to show a change."
        )
        step = "Log rating_probability if scores are sampled, or use --missing random if they are typical."
        return Page(answer, Tone.UNSURE, blocks, [step], scans)
    if not alarms:
        return Page("No alarm. That does not prove that nothing changed.", Tone.PLAIN, blocks, records=scans)
    day = max(iso(scan.changes[-1].change_time)[:10] for scan in alarms)
    step = f"Scan with --since {day} from now on."
    if any(change.lasted for scan in alarms for change in scan.changes):
        step = f"Run 'gvss fit', which keeps the regimes apart, and scan with --since {day}."
    changed = listed(dict.fromkeys(map(alarm_clause, alarms)), 3)
    return Page(f"ALARM: something changed under one version: {changed}.", Tone.BAD, blocks, [step], scans)


def alarm_clause(scan: RewardScan | RowScan) -> str:
    """The largest move in the last change that lasted, or else in the first that did not."""
    changes: Sequence[RewardChange | SilentChange] = scan.changes
    change = next((change for change in reversed(changes) if change.lasted), changes[0])
    if isinstance(change, SilentChange):
        row = change.rows[0]
        name, size = row.largest_move
        subject = f"{scan.provider}'s share of '{name}'"
        place, others = row_name(row.table, row.action, row.state), len(change.rows) - 1
    else:
        cell = max(change.cells, key=lambda cell: (cell.task_cell is None, abs(cell.estimate)))
        metric = scan.metric if isinstance(scan, RewardScan) else "reward"
        subject, size = scan.provider + f"'s {metric}" * (metric != "reward"), cell.estimate
        place = "all cells together" if cell.task_cell is None else f"the cell {cell.task_cell}"
        others = 0 if cell.task_cell is None else len(change.cells) - 1
    return (
        f"{subject} {'rose' if size > 0 else 'fell'} by {figures.number(abs(size))} in {place}"
        + f" (and {counted(others, 'other')} moved)" * bool(others)
        + f" around {iso(change.change_time)[:10]}"
        + " and came back" * (not change.lasted)
    )


def _blocks(scan: RewardScan) -> list[Table | Cell]:
    if scan.days < 2:
        return [
            Toned(f"Nothing to scan in the rewards of {scan.provider}: that needs two days.", Tone.UNSURE)
        ]
    if scan.is_blind:
        return [
            Toned(f"{scan.unknown_share:.0%} of the rewards of {scan.provider} are unknown.", Tone.UNSURE)
        ]
    if not scan.alarm:
        return [f"No alarm in the rewards of {scan.provider} over {counted(scan.days, 'day')}."]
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
    return [
        Table(
            ["Cell", "Likeliest day", "First alarm", *numeric("Change")],
            rows,
            title=f"Rewards of {scan.provider}",
        )
    ]
