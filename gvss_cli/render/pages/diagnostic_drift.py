"""Diagnostic rows that moved, or did not."""

from gvss_cli.core.results import Verdict
from gvss_cli.core.text import counted, listed
from gvss_cli.core.times import iso
from gvss_cli.diagnostics.comparisons import DiagnosticComparison, RowScan
from gvss_cli.diagnostics.row_changes import RowChange, RowStatus
from gvss_cli.evidence.injections.rows import row_name
from gvss_cli.render import figures
from gvss_cli.render.page import Block, Cell, Page, Table, Tone, Toned, numeric

SHIFT_LEGEND = "Shift is the share of outcomes that moved, from 0 to 1."
_TONES = {
    RowStatus.CHANGED: Tone.BAD,
    RowStatus.WORSE: Tone.BAD,
    RowStatus.UNDECIDED: Tone.UNSURE,
    RowStatus.BETTER: Tone.GOOD,
}
_MOST_ROWS = 15


def comparison_page(comparison: DiagnosticComparison) -> Page:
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


def scan_blocks(scan: RowScan) -> list[Table | Cell]:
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
            lines.append([row_name(row.table, row.action, row.state), move, figures.number(row.tv)])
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
        row_name(*row.row),
        figures.count(min(row.baseline_n, row.candidate_n)),
        f"{name} {move:+z.2f}" if row.estimate else figures.NOT_IDENTIFIED,
        figures.number(row.tv),
        figures.number(row.tv_bound),
        Toned(status, _TONES.get(row.status, Tone.PLAIN)),
    ]


def _answer(comparison: DiagnosticComparison, rows: list[RowChange]) -> tuple[str, list[str]]:
    margin, everything = f"{comparison.tv_margin:g}", counted(len(rows), "row")
    refit = ["The old model does not describe the candidate: fit a new one with 'gvss fit diagnostic'."]
    if comparison.verdict is Verdict.FAIL:
        failed = [row.row for row in rows if _TONES.get(row.status) is Tone.BAD]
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
