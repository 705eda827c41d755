from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from gvss_cli.core.text import counted, listed
from gvss_cli.core.times import iso
from gvss_cli.evidence.arrivals import Arrival
from gvss_cli.models.contract import Status
from gvss_cli.models.staleness import ModelStatus
from gvss_cli.render.page import Cell, Column, Page, Table, Tone, Toned
from gvss_cli.render.pages.models import described

# Most urgent first.
_TONES = {
    Status.INVALIDATED: Tone.BAD,
    Status.STALE: Tone.BAD,
    Status.UNIDENTIFIED: Tone.UNSURE,
    Status.TRANSFERRED: Tone.GOOD,
    Status.VALID: Tone.GOOD,
}


def stale_page(models: Sequence[ModelStatus], arrivals: Sequence[Arrival] = ()) -> Page:
    page = _models_page(models) if models else Page("There is no model to judge.")
    silent = [arrival for arrival in arrivals if arrival.silent]
    if not silent:
        return page
    return replace(
        page,
        answer=f"Records have stopped arriving from {listed(arrival.subject for arrival in silent)}. {page.answer}",
        tone=Tone.BAD,
        blocks=[*page.blocks, *(Toned(silence_sentence(arrival), Tone.BAD) for arrival in silent)],
        next_steps=[
            "Check the logging and the ingest job. Leave out a retired provider with --since.",
            *page.next_steps,
        ],
    )


def silence_sentence(arrival: Arrival) -> str:
    since = f"since {iso(arrival.last_seen.replace(microsecond=0))}" if arrival.last_seen else "ever"
    return f"Nothing from {arrival.subject} {since}."


def _models_page(models: Sequence[ModelStatus]) -> Page:
    ranked = sorted(models, key=lambda model: list(_TONES).index(model.status))
    table = Table(
        [Column("Model", whole=True), "Of", Column("Status", whole=True)],
        [[m.id, described(m.name, m.version_key), Toned(m.status, _TONES[m.status])] for m in ranked],
    )
    blocks: list[Table | Cell] = [table, *(f"{m.id}: {m.reason}" for m in ranked[: Table.most_rows])]
    counts = Counter(model.status for model in ranked)
    if len(models) == 1:
        answer = f"The model is {ranked[0].status.replace('_', ' ')}."
    else:
        tally = listed(
            f"{count} {'is' if count == 1 else 'are'} {status.replace('_', ' ')}"
            for status, count in counts.items()
        )
        answer = f"Of {counted(len(models), 'model')}, {tally}."
    steps = list(dict.fromkeys(model.next_step for model in ranked if model.next_step))
    return Page(answer, _TONES[ranked[0].status], blocks, steps, models)
