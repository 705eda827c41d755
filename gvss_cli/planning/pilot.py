"""How much two equal versions would differ on a prompt, from the suite records in hand."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from gvss_cli.core.errors import NoEvidenceError
from gvss_cli.core.names import Versioned
from gvss_cli.evidence.pilot_scores import own_prompts, shared_prompts
from gvss_cli.evidence.selection.select import Selection
from gvss_cli.evidence.selection.versions import Versions
from gvss_cli.stats.histogram import PAIR_EDGES, Floats


@dataclass(frozen=True)
class Pilot:
    """`law` is that of (difference + 1) / 2 on PAIR_EDGES. It is symmetric, as between equal versions."""

    law: Floats
    versions: list[str]
    prompts: int
    paired: bool
    # The baseline's mean score, for a margin that is a share of it.
    mean: float = 1.0
    # With --unit, the field whose values are counted in place of prompts.
    unit: str | None = None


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
    unit = selection.unit.name if selection.unit else None
    shared = shared_prompts(selection, actions[0], actions[-1]) if len(actions) > 1 else None
    if shared and shared.keys:
        mass, mean = shared.weighted.worst.mass[0], float(shared.mean("baseline")[0])
        law = (mass + mass[::-1]) / 2 / mass.sum()
        return Pilot(law, list(map(str, actions)), round(mass.sum()), True, mean, unit)
    alone = own_prompts(selection, actions[-1])
    by_cell = [
        np.convolve(mass, mass[::-1]) / mass.sum() for mass in alone.weighted.worst.mass if mass.sum() > 1
    ]
    if not by_cell:
        raise NoEvidenceError(
            "no_pilot", f"{actions[-1]} has too few scored suite prompts. Ingest a pilot, or give --spread."
        )
    mass = np.sum(by_cell, axis=0)
    return Pilot(
        mass / mass.sum(),
        [str(actions[-1])],
        round(mass.sum()),
        False,
        float(alone.total().mean("worst")[0]),
        unit,
    )


def declared_pilot(spread: float) -> Pilot:
    """The widest law with this standard deviation: a prompt flips wholly, or not at all."""
    law = np.zeros(len(PAIR_EDGES))
    law[[0, len(law) // 2, -1]] = spread**2 / 2, 1 - spread**2, spread**2 / 2
    return Pilot(law, [], 0, True)
