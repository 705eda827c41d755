from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from gvss_cli.core.results import Verdict
from gvss_cli.core.text import counted, listed
from gvss_cli.core.times import iso
from gvss_cli.evidence.arrivals import Arrival
from gvss_cli.models.contract import Status
from gvss_cli.models.staleness import ModelStatus
from gvss_cli.render.page import Column, Page, Table, Tone, Toned, cut
from gvss_cli.render.pages.models import described
from gvss_cli.render.signals import Signals

# Most urgent first.
_STATUSES = {
    Status.INVALIDATED: Toned("invalidated", Tone.BAD),
    Status.STALE: Toned("stale", Tone.BAD),
    Status.UNIDENTIFIED: Toned("unidentified", Tone.UNSURE),
    Status.TRANSFERRED: Toned("transferred with bound", Tone.GOOD),
    Status.VALID: Toned("valid", Tone.GOOD),
}
_UNTESTED = Toned("untested")
_REASONS_SHOWN = 12
_VERDICTS = {
    Status.STALE: Verdict.FAIL,
    Status.INVALIDATED: Verdict.FAIL,
    Status.UNIDENTIFIED: Verdict.INCONCLUSIVE,
}


def stale_page(models: Sequence[ModelStatus], arrivals: Sequence[Arrival]) -> Page:
    page = _models_page(models) if models else Page("There is no model to judge.")
    silent = [arrival for arrival in arrivals if arrival.silent]
    if not silent:
        return page
    return replace(
        page,
        answer=f"Records have stopped arriving from {listed(arrival.subject for arrival in silent)}. {page.answer}",
        tone=Tone.BAD,
        blocks=[*page.blocks, *cut([Toned(_silence_sentence(arrival), Tone.BAD) for arrival in silent])],
        next_steps=[
            "Check the logging and the ingest job. Leave out a retired provider with --since.",
            *page.next_steps,
        ],
    )


def _silence_sentence(arrival: Arrival) -> str:
    since = f"since {iso(arrival.last_seen.replace(microsecond=0))}" if arrival.last_seen else "ever"
    return f"Nothing from {arrival.subject} {since}."


def status_words(model: ModelStatus) -> Toned:
    """A status for the table. A model with no later records is shown as untested, though the JSON says `valid`."""
    if model.status is Status.VALID and not model.later_records:
        return _UNTESTED
    return _STATUSES[model.status]


def _models_page(models: Sequence[ModelStatus]) -> Page:
    order = [*_STATUSES.values()]
    order.insert(order.index(_STATUSES[Status.TRANSFERRED]), _UNTESTED)
    ranked = sorted(models, key=lambda model: order.index(status_words(model)))
    table = Table(
        [Column("Model", whole=True), "Of", Column("Status", whole=True)],
        [[model.id, described(model.name, model.version_key), status_words(model)] for model in ranked],
    )
    counts = Counter(status_words(model).text for model in ranked)
    if len(models) == 1:
        answer = f"The model is {status_words(ranked[0]).text}."
    else:
        tally = listed(f"{count} {'is' if count == 1 else 'are'} {words}" for words, count in counts.items())
        answer = f"Of {counted(len(models), 'model')}, {tally}."
    steps = list(dict.fromkeys(model.next_step for model in ranked if model.next_step))
    if not steps and _UNTESTED.text in counts:
        steps = ["Run this again once newer records have been ingested."]
    reasons = cut([f"{model.id}: {model.reason}" for model in ranked], _REASONS_SHOWN)
    return Page(answer, status_words(ranked[0]).tone, [table, *reasons], steps[:_REASONS_SHOWN], models)


def stale_signals(models: Sequence[ModelStatus], arrivals: Sequence[Arrival]) -> Signals:
    signals = Signals()
    for model in models:
        verdict = _VERDICTS.get(model.status, Verdict.PASS)
        signals.check(model.kind, model.name, verdict, f"{model.id} is {model.status}: {model.reason}")
        labels = {"kind": model.kind, "name": model.name, "id": model.id}
        signals.state("model_status", "1 for the model's status.", "status", model.status, labels)
    for arrival in arrivals:
        verdict = Verdict.FAIL if arrival.silent else Verdict.PASS
        signals.check("arrivals", arrival.subject, verdict, _silence_sentence(arrival))
        source = {"log": arrival.log, "provider": arrival.provider}
        seen = arrival.last_seen.timestamp() if arrival.last_seen else None
        signals.gauge("silent", "1 if records have stopped arriving.", int(arrival.silent), source)
        signals.gauge("last_record_timestamp_seconds", "The newest record's time.", seen, source)
    return signals
