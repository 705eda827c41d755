from dataclasses import replace
from typing import Annotated

import typer

from gvss_cli.commands.support.ci_files import CiOptions
from gvss_cli.commands.support.declare import Panel, command
from gvss_cli.commands.support.margins import MarginOptions
from gvss_cli.commands.support.options import (
    CommonOptions,
    IntervalOptions,
    RecordOptions,
    assignment,
    option,
)
from gvss_cli.commands.support.reply import Reply
from gvss_cli.commands.support.saving import OutOption, saved
from gvss_cli.core.errors import Exit
from gvss_cli.core.question import Method
from gvss_cli.core.results import Notes
from gvss_cli.core.times import now, parse_age

app = typer.Typer()


@command(app, "stale", Panel.MODELS, example="gvss stale --max-age 30d --max-silence 24h --quiet")
def stale(
    common: CommonOptions,
    which: RecordOptions,
    intervals: IntervalOptions,
    margins: MarginOptions,
    ci: CiOptions,
    models: Annotated[
        list[str] | None, typer.Argument(help="Ids or files; by default the newest of each.", metavar="MODEL")
    ] = None,
    current: Annotated[
        list[str] | None, option("Take this version as current, such as flux=1.2; repeatable.", "FIELD=VALUE")
    ] = None,
    max_age: Annotated[str | None, option("A model whose evidence is older is stale.", "AGE")] = None,
    max_silence: Annotated[
        str | None, option("Report a log or provider with no record this recent.", "AGE")
    ] = None,
    settle: Annotated[str | None, option("Leave out records too young to have feedback.", "AGE")] = None,
    out: OutOption = None,
) -> Reply:
    """Do the fitted models still hold?"""
    from gvss_cli.lifecycle.contract import Check
    from gvss_cli.lifecycle.registry import Registry
    from gvss_cli.lifecycle.silence import arrivals
    from gvss_cli.lifecycle.staleness import check_models, exit_code
    from gvss_cli.render.monitors.stale import stale_signals
    from gvss_cli.render.pages.stale import stale_page

    settings, notes = margins.applied_to(common.settings), Notes()
    confidence = intervals.confidence(settings)
    confidence = replace(confidence, method=confidence.method or Method.ANYTIME)
    check = Check(
        records=common.open_records(which.as_of),
        registry=Registry(common.store_path, which.as_of),
        settings=settings,
        filters=which.filters,
        confidence=confidence,
        notes=notes,
        current=dict(assignment(text, "--current") for text in current or ()),
        max_age=parse_age(max_age, "--max-age") if max_age else None,
        settled_before=now() - parse_age(settle, "--settle") if settle else None,
        unit=intervals.unit,
    )
    heard = (
        arrivals(check.records, which.filters, parse_age(max_silence, "--max-silence")) if max_silence else []
    )
    is_silent = any(arrival.silent for arrival in heard)
    # Silence is worth reporting even before there is a model.
    judged = check_models(check, models or []) if models or check.registry.entries or not is_silent else []
    parameters = which.filters.parameters() | vars(confidence)
    parameters |= settings.gate.margin.parameters() | {"tv_margin": settings.gate.tv_margin}
    parameters |= {"current": check.current, "max_age": max_age, "max_silence": max_silence, "settle": settle}
    reply = Reply(
        "stale",
        {"models": judged, "arrivals": heard},
        stale_page(judged, heard),
        check.records.commit,
        parameters,
        notes,
        Exit.FINDING if is_silent else exit_code(judged),
        signals=stale_signals(judged, heard),
    )
    return saved(reply, out)
