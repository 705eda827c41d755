from dataclasses import replace
from typing import Annotated, Unpack

from gvss_cli.api import values
from gvss_cli.api.operation import Option, operation
from gvss_cli.api.options import IntervalOptions, MarginOptions, RecordOptions, SavedIn, UnscoredOptions
from gvss_cli.api.result import Savable
from gvss_cli.api.workspace import Workspace
from gvss_cli.capability import staleness as capability
from gvss_cli.core.errors import Exit
from gvss_cli.core.question import Method
from gvss_cli.diagnostics import staleness as diagnostic
from gvss_cli.evidence.arrivals import Arrival, arrivals
from gvss_cli.models.contract import Check
from gvss_cli.models.staleness import Kinds, ModelStatus, check_models, exit_code
from gvss_cli.render.pages.stale import stale_page, stale_signals
from gvss_cli.savings import staleness as savings

_KINDS: Kinds = {"capability": capability.KIND, "diagnostic": diagnostic.KIND, "policy": savings.KIND}
_CURRENT_HELP = "Take this version as current, such as flux=1.2; repeatable."


class StaleOptions(MarginOptions, RecordOptions, UnscoredOptions, IntervalOptions):
    pass


class StaleResult(Savable):
    KIND = "stale"
    models: list[ModelStatus]
    arrivals: list[Arrival]


@operation
def stale(
    store: Workspace,
    *models: Annotated[str, Option("Ids or files; by default those in use.", "MODEL")],
    current: Annotated[values.Assignments | None, Option(_CURRENT_HELP, "FIELD=VALUE")] = None,
    max_age: Annotated[values.Age | None, Option("A model whose evidence is older is stale.", "AGE")] = None,
    max_silence: Annotated[
        values.Age | None, Option("Report a log or provider with no record this recent.", "AGE")
    ] = None,
    out: SavedIn = None,
    **options: Unpack[StaleOptions],
) -> StaleResult:
    """Do the fitted models still hold?"""
    scoring, inquiry = store.scoring(options), store.inquiry(options)
    confidence = replace(inquiry.confidence, method=inquiry.confidence.method or Method.ANYTIME)
    gate = inquiry.settings.gate
    check = Check(
        **vars(replace(inquiry, confidence=confidence)),
        current=dict(values.assignments(current, "--current")),
        max_age=values.age(max_age, "--max-age"),
        settled_before=scoring.settled_before,
        missing=scoring.missing if "missing" in options or store.settings.missing else None,
        unit=options.get("unit"),
    )
    silence = values.age(max_silence, "--max-silence")
    heard = [] if silence is None else arrivals(check.records, check.filters, silence)
    is_silent = any(arrival.silent for arrival in heard)
    # Silence is worth reporting even before there is a model.
    judged = []
    if models or check.registry.entries or not is_silent:
        judged = check_models(check, values.names(models), _KINDS)
    parameters = check.filters.parameters() | vars(confidence) | gate.margin.parameters()
    parameters |= {
        "tv_margin": gate.tv_margin,
        "current": check.current,
        "max_age": max_age,
        "max_silence": max_silence,
    }
    parameters |= {"settle": options.get("settle", store.settings.settle), "missing": check.missing}
    return StaleResult.of(
        stale_page(judged, heard),
        inquiry.commit,
        parameters,
        inquiry.notes,
        exit_code=Exit.FINDING if is_silent else exit_code(judged),
        signals=stale_signals(judged, heard),
        models=judged,
        arrivals=heard,
    ).saved(out)
