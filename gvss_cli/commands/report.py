from pathlib import Path
from typing import Annotated

import typer

from gvss_cli.commands.support.declare import Panel, command
from gvss_cli.commands.support.margins import MarginOptions
from gvss_cli.commands.support.options import (
    CommonOptions,
    IntervalOptions,
    RecordOptions,
    RewardOptions,
    option,
)
from gvss_cli.commands.support.reply import Reply
from gvss_cli.core.errors import Exit, InputError
from gvss_cli.core.files import write_atomically
from gvss_cli.core.results import Notes
from gvss_cli.render.page import Tone

app = typer.Typer()


@command(app, "report", Panel.START, example="gvss report --since 30d --out report.html")
def report(
    common: CommonOptions,
    which: RecordOptions,
    reward: RewardOptions,
    intervals: IntervalOptions,
    margins: MarginOptions,
    out: Annotated[Path, option("The file to write or replace; - for stdout.", "FILE")] = Path(
        "gvss-report.html"
    ),
    title: Annotated[str, option("The page's heading.", "TEXT", None, "--title")] = "gvss report",
    policy: Annotated[
        list[str] | None, option("A policy to value, as in ope; repeatable.", "POLICY", None, "--policy")
    ] = None,
) -> Reply:
    """Put every answer on one HTML page, which needs no network."""
    from gvss_cli.lifecycle.contract import Inquiry
    from gvss_cli.lifecycle.overview import Overview
    from gvss_cli.lifecycle.registry import Registry
    from gvss_cli.render.report.document import report_html, summaries, verdict_page
    from gvss_cli.render.report.sections import sections

    settings, notes = margins.applied_to(common.settings), Notes()
    confidence, records = intervals.confidence(settings), common.open_records(which.as_of)
    registry = Registry(common.store_path, records.commit)
    overview = Overview(
        Inquiry(records, registry, settings, which.filters, confidence, notes), reward.scoring, policy or ()
    )
    parts = sections(overview)
    html = report_html(overview, parts, title)
    for notice in (notice for part in parts for notice in part.notes.warnings):
        notes.warn(notice.code, notice.message)
    notes.absorb(overview.selection.notes)

    exit_code = Exit.OK if any(part.is_answered for part in parts) else Exit.NO_ANSWER
    is_printed, path = str(out) == "-", None
    try:
        if not is_printed:
            write_atomically(out, html)
            path = str(out)
    except InputError as error:
        notes.warn(error.code, error.message)
        exit_code = Exit.BAD_INPUT
    result = {"path": path, "sections": summaries(parts)} | ({"html": html} if is_printed else {})
    page, raw = verdict_page(parts, path), html if is_printed else None
    reply = Reply("report", result, page, records.commit, overview.parameters, notes, exit_code, raw=raw)
    reply.needs_attention = is_printed or page.tone is Tone.BAD
    return reply
