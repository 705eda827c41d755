"""How much two equal versions would differ on a prompt, from the suite records in hand."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from gvss_cli.core.errors import NoEvidenceError
from gvss_cli.core.names import Versioned
from gvss_cli.routing.tally import tally
from gvss_cli.routing.units import prompt_scores
from gvss_cli.stats.histogram import PAIR_EDGES, Floats
from gvss_cli.store.selection.select import Selection
from gvss_cli.store.selection.survey import action_sql
from gvss_cli.store.selection.versions import Versions


@dataclass(frozen=True)
class Pilot:
    """`law` is that of (difference + 1) / 2 on PAIR_EDGES. It is symmetric, as between equal versions."""

    law: Floats
    versions: list[str]
    prompts: int
    paired: bool


def default_pilot(selection: Selection, versions: Versions) -> list[Versioned]:
    """The last two versions of the provider whose suite is newest, else the two newest runs."""
    by_age = sorted(
        selection.actions, key=lambda action: selection.order.span(selection.strata_of(action))[1]
    )
    for action in reversed(by_age):
        if len(own := [v for v in versions.of(action.name) if v in selection.actions]) > 1:
            return own[-2:]
    return by_age[-2:]


def pilot_of(selection: Selection, actions: Sequence[Versioned]) -> Pilot:
    """From the prompts that two versions share. With none, as if runs were independent, which is the most."""
    scored = f"(FROM {prompt_scores(selection)} WHERE worst = best)"
    first, last = (f"(FROM {scored} WHERE {action_sql(action)})" for action in (actions[0], actions[-1]))
    pairs = f"""(
        SELECT task_cell, (a.worst - b.worst + 1) / 2 AS worst, (a.worst - b.worst + 1) / 2 AS best,
               1::DOUBLE AS weight, true AS present
        FROM {first} a JOIN {last} b USING (task_cell, prompt_id)
    )"""
    shared = tally(selection.records, pairs, ["task_cell"], PAIR_EDGES) if len(actions) > 1 else None
    if shared and shared.keys:
        mass = shared.weighted.worst.mass.sum(axis=0)
        return Pilot((mass + mass[::-1]) / 2 / mass.sum(), list(map(str, actions)), round(mass.sum()), True)
    alone = tally(selection.records, f"(SELECT *, 1::DOUBLE AS weight FROM {last})", ["task_cell"])
    by_cell = [
        np.convolve(mass, mass[::-1]) / mass.sum() for mass in alone.weighted.worst.mass if mass.sum() > 1
    ]
    if not by_cell:
        raise NoEvidenceError(
            "no_pilot", f"{actions[-1]} has too few scored suite prompts. Ingest a pilot, or give --spread."
        )
    mass = np.sum(by_cell, axis=0)
    return Pilot(mass / mass.sum(), [str(actions[-1])], round(mass.sum()), False)


def declared_pilot(spread: float) -> Pilot:
    """The widest law with this standard deviation: a prompt flips wholly, or not at all."""
    law = np.zeros(len(PAIR_EDGES))
    law[[0, len(law) // 2, -1]] = spread**2 / 2, 1 - spread**2, spread**2 / 2
    return Pilot(law, [], 0, True)
