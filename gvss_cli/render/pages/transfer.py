"""The gap between synthetic and real rows."""

from collections.abc import Sequence

from gvss_cli.core.text import counted, listed
from gvss_cli.diagnostics.transfer import GapStatus, TransferRow
from gvss_cli.evidence.injections.rows import Row
from gvss_cli.render import figures
from gvss_cli.render.page import Block, Cell, Page, Table, Tone, Toned, numeric

_TONES = {GapStatus.DIFFERS: Tone.BAD, GapStatus.UNDECIDED: Tone.UNSURE, GapStatus.CLOSE: Tone.GOOD}
_LABEL = "Have people label real failures, and ingest them with label_source 'human'."


def transfer_page(rows: Sequence[TransferRow], margin: float, alpha: float) -> Page:
    order = list(GapStatus)
    measured = sorted(
        (r for r in rows if r.gap is not None), key=lambda r: (order.index(r.status), -(r.gap or 0))
    )
    unbounded = [row for row in rows if row.status is GapStatus.NO_REAL]
    if not measured:
        answer = "No row has both synthetic and real evidence, so the gap has no bound."
        step = _LABEL if unbounded or not rows else "Inject known failures, and ingest them."
        return Page(answer, Tone.UNSURE, next_steps=[step], records=rows)
    blocks: list[Block] = [
        Table(
            [
                "row",
                *numeric("synthetic", "real", "gap", "at most"),
                *numeric("loss can move by", detail=True),
                "status",
            ],
            [_line(row) for row in measured if row.version == version],
            title=version,
        )
        for version in dict.fromkeys(row.version for row in measured)
    ]
    legend = f"The gap is the share of outcomes that differ; its bound holds with {figures.level(alpha)} confidence."
    blocks.append(Toned(legend, Tone.FAINT))
    if unbounded:
        blocks.append(
            Toned(f"No real evidence, and so no bound, for {counted(len(unbounded), 'row')}.", Tone.UNSURE)
        )
    everything = counted(len(measured), "measured row")
    if differing := [Row(r.table, r.action, r.state) for r in measured if r.status is GapStatus.DIFFERS]:
        answer = f"Injected failures are unlike real ones in {len(differing)} of {everything}"
        answer += f": {listed(differing, 3)}."
        steps = ["Make those injections more like real failures, or use 'gvss fit --evidence real'."]
        return Page(answer, Tone.BAD, blocks, steps, rows)
    widest = figures.number(max(row.gap_bound or 0 for row in measured))
    if all(row.status is GapStatus.CLOSE for row in measured):
        assume = f"To assume the same of the other rows: gvss fit diagnostic --assume-gap {widest}"
        steps = [assume] if unbounded else []
        return Page(f"The gap is at most {widest} in {everything}.", Tone.GOOD, blocks, steps, rows)
    answer = f"No gap is proven, but it may be as large as {widest}, against a margin of {margin:g}."
    return Page(
        answer, Tone.UNSURE, blocks, ["Gather more samples on the smaller side of each undecided row."], rows
    )


def _line(row: TransferRow) -> list[Cell]:
    return [
        str(Row(row.table, row.action, row.state)),
        *map(figures.count, (row.synthetic_n, row.real_n)),
        *map(figures.number, (row.gap, row.gap_bound, row.loss_bound)),
        Toned(row.status, _TONES[row.status]),
    ]
