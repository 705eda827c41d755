from collections.abc import Callable
from dataclasses import field, replace
from datetime import datetime
from pathlib import Path
from typing import Annotated, TypeVar, Unpack

from gvss_cli.api import values
from gvss_cli.api.audit import audit
from gvss_cli.api.capability import capability
from gvss_cli.api.coverage import CoverageOptions, coverage
from gvss_cli.api.drift_test import drift_test
from gvss_cli.api.ope import ope
from gvss_cli.api.operation import IGNORED, Option, only, operation
from gvss_cli.api.options import (
    FileOption,
    IntervalOptions,
    MarginOptions,
    PriceOptions,
    QuestionOptions,
    RecordOptions,
)
from gvss_cli.api.rank import rank
from gvss_cli.api.result import SOMETIMES, Result
from gvss_cli.api.stale import stale
from gvss_cli.api.workspace import Workspace
from gvss_cli.changes.rewards import RewardScan
from gvss_cli.core.errors import Exit, InputError, NoEvidenceError, UsageError
from gvss_cli.core.files import write_atomically
from gvss_cli.core.results import Notes
from gvss_cli.core.times import iso
from gvss_cli.evidence.timeline import reward_timeline
from gvss_cli.gate.drift_test import Drift
from gvss_cli.models.registry import lineages
from gvss_cli.policy.fit import DEFAULT_NAME
from gvss_cli.policy.published import served_policy
from gvss_cli.render.page import Page, Tone
from gvss_cli.render.report.document import SectionSummary, report_html, summaries, verdict_page
from gvss_cli.render.report.sections import Overview, Part, sections

Answer = TypeVar("Answer", bound=Result)
Drawn = TypeVar("Drawn")


class ReportOptions(PriceOptions, MarginOptions, QuestionOptions):
    pass


class ReportResult(Result):
    KIND = "report"
    path: str | None
    sections: list[SectionSummary]
    # With out="-".
    html: str | None = field(default=None, metadata=SOMETIMES)


@operation
def report(
    store: Workspace,
    *,
    out: Annotated[
        FileOption, Option("The file to write or replace; - for stdout.", "FILE")
    ] = "gvss-report.html",
    title: Annotated[str, Option("The page's heading.", "TEXT")] = "gvss report",
    policy: Annotated[
        values.Names | None, Option("A policy to value, as in ope; repeatable.", "POLICY")
    ] = None,
    **options: Unpack[ReportOptions],
) -> ReportResult:
    """Put every answer on one HTML page, which needs no network."""
    overview, excluded = _overview(store, values.names(policy), options)
    parts, notes = sections(overview), Notes(excluded=excluded)
    html = report_html(overview, parts, title)
    for notice in (notice for part in parts for notice in part.notes.warnings):
        notes.warn(notice.code, notice.message)

    exit_code = Exit.OK if any(part.is_answered for part in parts) else Exit.NO_ANSWER
    printed, path = html if str(out) == "-" else None, None
    try:
        if not printed:
            write_atomically(Path(out), html)
            path = str(Path(out))
    except InputError as error:
        notes.warn(error.code, error.message)
        exit_code = Exit.BAD_INPUT
    page = verdict_page(parts, path)
    return ReportResult.of(
        page,
        overview.commit,
        overview.parameters,
        notes,
        exit_code=exit_code,
        verbatim=printed,
        needs_attention=bool(printed) or page.tone is Tone.BAD,
        path=path,
        sections=summaries(parts),
        html=printed,
    )


def _overview(
    store: Workspace, policies: list[str], options: ReportOptions
) -> tuple[Overview, dict[str, int]]:
    """Each command's answer, from one opening of the store. Also the records that are left out."""
    store.confidence(options)
    store = store.pinned(options.get("as_of"))
    # A method of normal in gvss.toml is not for the report.
    store.settings = replace(store.settings, method=store.confidence({}).method)
    scoring = store.scoring(options)
    inquiry = store.inquiry(options)
    question = only(options, QuestionOptions)
    covered = _part(
        store,
        lambda: coverage(store, **only(options, CoverageOptions)),
        lambda found: (found.cells, found.rows),
    )
    # A mistyped metric, field or policy is wrong for the whole page, not for one part of it.
    if isinstance(covered.fault, UsageError):
        raise covered.fault
    try:
        selection = inquiry.select(scoring)
        parameters = inquiry.parameters(selection)
    except (NoEvidenceError, UsageError):
        selection, parameters = None, inquiry.filters.parameters() | vars(inquiry.confidence)
    gated = only(options, MarginOptions, QuestionOptions)
    scans = _part(store, lambda: drift_test(store, scan=True, **gated), lambda found: found.scans or [])
    # Records from before a change say who was best then.
    changes = (c for scan in scans.result or [] if isinstance(scan, RewardScan) for c in scan.changes)
    changed = max((change.change_time for change in changes if change.lasted), default=None)
    present = question | ({"since": iso(changed)} if changed else {})
    valued = _part(store, lambda: ope(store, policy=policies, **present), lambda found: found.policies)
    mapped = _part(store, lambda: capability(store, **present), lambda found: found)
    if policies and selection and isinstance(valued.fault, UsageError):
        raise valued.fault
    has_costs = store.prices(options) or any(
        cell.cost is not None for cell in (covered.result or ([], []))[0]
    )
    priced = present | only(options, "price", "margin")
    if selection:
        priced["traffic"] = selection.traffic.value
    ranked = _part(store, lambda: rank(store, **priced), lambda found: found) if has_costs else None
    if ranked and selection and isinstance(ranked.fault, UsageError):
        raise ranked.fault
    checks = only(options, MarginOptions, RecordOptions, IntervalOptions, "settle")
    statuses = _part(store, lambda: stale(store, **checks), lambda found: found.models)
    overview = Overview(
        commit=inquiry.commit,
        parameters=parameters,
        filters=inquiry.filters,
        scoring=scoring,
        strata=selection.strata if selection else [],
        injections=inquiry.records.count("injection"),
        coverage=covered,
        gate=_part(store, lambda: drift_test(store, **gated), lambda found: Drift(found.reward_comparisons)),
        policies=_dated(valued, changed),
        is_saving="savings" in (served_policy(inquiry, DEFAULT_NAME) or {}),
        capability=_dated(mapped, changed),
        ranking=ranked,
        audit=_part(store, lambda: audit(store, **question), lambda found: found),
        scans=scans,
        statuses=statuses,
        timeline=reward_timeline(selection) if selection else None,
        lineages=lineages(inquiry.registry, {status.id for status in statuses.result or ()}),
    )
    return overview, inquiry.notes.excluded


def _dated(part: Part[Drawn], changed: datetime | None) -> Part[Drawn]:
    if changed is None:
        return part
    answer = f"Since the change on {changed:%Y-%m-%d}: {part.page.answer}"
    return replace(part, page=replace(part.page, answer=answer))


def _part(store: Workspace, answer: Callable[[], Answer], drawn: Callable[[Answer], Drawn]) -> Part[Drawn]:
    """A damaged store is not caught: no part of the page could be trusted."""
    try:
        found = answer()
    except (NoEvidenceError, UsageError) as fault:
        return Part(None, fault, Page(fault.message, Tone.FAINT), _for_the_page(store.last_notes))
    return Part(drawn(found), None, found.page, _for_the_page(found))


def _for_the_page(noted: Notes | Result) -> Notes:
    """An option that one part has no use for serves another."""
    return Notes([notice for notice in noted.warnings if notice.code != IGNORED], noted.excluded)
