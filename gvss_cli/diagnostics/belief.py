"""The belief over failure states after a sequence of actions and reports, with bounds."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from gvss_cli.core.results import Interval, Notes
from gvss_cli.core.text import listed
from gvss_cli.diagnostics.control import note_planning, note_repeats, solvable_horizon
from gvss_cli.diagnostics.kernels import Costs, Kernels, Model
from gvss_cli.diagnostics.policy_search import Planner
from gvss_cli.diagnostics.vocabulary import place_of
from gvss_cli.evidence.injections.names import binned
from gvss_cli.evidence.injections.rows import OBSERVATION, TRANSITION, Row
from gvss_cli.stats.categorical import Bounds, extreme_mean, shares
from gvss_cli.stats.histogram import Floats, ratio

# A report is rare below this chance, and makes a belief fragile where the one-step bound is above that.
_RARE, _FRAGILE = 0.1, 0.2

# An action's place, and its report's if it gave one.
Step = tuple[int, int | None]


@dataclass(frozen=True)
class Update:
    """`one_step_bound` is GVSS-07's T8: the error that this step adds if the belief before it was exact."""

    action: str
    report: str | None
    probability: float | None
    one_step_bound: float | None


@dataclass(frozen=True)
class Diagnosis:
    prior: dict[str, float]
    steps: list[Update]
    belief: dict[str, float] | None
    belief_bounds: dict[str, Interval]
    likeliest: str | None
    # Whether the likeliest state's lower bound is above every other's upper bound.
    separated: bool
    next_action: str | None
    horizon: int
    reason: str | None


def parse_step(text: str, model: Model, bins: Sequence[float]) -> Step:
    """ACTION=REPORT, or ACTION alone. A score is binned as it was in the fit."""
    action, has_report, report = (part.strip() for part in text.partition("="))
    place = place_of("action", action, model.vocabulary.actions)
    return place, place_of("report", binned(report, bins), model.reports) if has_report else None


def diagnose(
    model: Model, costs: Costs | None, prior: Floats, steps: Sequence[Step], horizon: int | None, notes: Notes
) -> Diagnosis:
    """With no costs, it gives no next action."""
    planner = Planner(
        model.kernels, costs or Costs(np.zeros(model.kernels.transitions.known.shape), 0 * prior)
    )
    horizon = solvable_horizon(planner, horizon)
    belief, updates, reason = _filtered(model, prior, steps, notes)
    bounds = belief_bounds(_unrefuted(model, steps), prior, steps, model.kernels.start)
    low, high = (np.minimum(model.merged(ends), 1) for ends in bounds)
    best, action = int(model.merged(belief).argmax()), None
    if costs and not reason:
        is_opening = not steps and costs.opening is not None
        action = costs.opening if is_opening else int(planner.best_actions(belief[None], horizon)[0])
    looks = [done for done, report in steps if report is not None or not model.is_probe(done)]
    note_repeats(_repeated_probes(model, [*looks, *([] if action is None else [action])]), notes)
    if costs:
        note_planning(model, costs, prior, notes)
    return Diagnosis(
        prior=model.by_state(prior),
        steps=updates,
        belief=None if reason else model.by_state(model.merged(belief)),
        belief_bounds=model.by_state(np.column_stack([low, high])),
        likeliest=None if reason else model.vocabulary.states[best],
        separated=not reason and bool(low[best] > np.delete(high, best).max(initial=0)),
        next_action=None if action is None else model.action_name(action),
        horizon=horizon,
        reason=reason,
    )


def belief_bounds(
    kernels: Iterable[Kernels], prior: Floats, steps: Sequence[Step], start: Bounds | None = None
) -> Bounds:
    """They hold for every model inside the boxes, which `kernels` gives for each step, and `start` for the prior.

    Two sound bounds are carried and intersected: one on the unnormalised belief, which is exact for probes,
    and one on the belief itself, which does not widen without end.
    """
    least, most = low, high = start or (prior, prior)
    for (action, report), boxes in zip(steps, kernels, strict=True):
        moves, reports = boxes.transitions, boxes.observations
        least, most = least @ moves.low[action], most @ moves.high[action]
        low, high = (
            -extreme_mean(low, high, -moves.low[action].T),
            extreme_mean(low, high, moves.high[action].T),
        )
        if report is not None:
            rarest, commonest = reports.low[action, :, report], reports.high[action, :, report]
            least, most = least * rarest, most * commonest
            low, high = _normalised(low * rarest, high * commonest)
        scale = most.max() or 1
        least, most = least / scale, most / scale
        other_low, other_high = _normalised(least, most)
        low, high = np.maximum(low, other_low), np.minimum(high, other_high)
    return np.clip(np.minimum(low, high), 0, 1), np.clip(high, 0, 1)


def one_step_bound(kernels: Kernels, belief: Floats, action: int, report: int) -> float:
    """(2 e_T + e_Q) / zeta, where zeta is the least chance that the boxes allow the report; at most 1."""
    moves, reports = kernels.transitions, kernels.observations
    point, low, high = (table[action, :, report] for table in (reports.point, reports.low, reports.high))
    reachable = belief @ moves.high[action] > 0
    error = (
        2 * moves.radius[action][belief > 0].max() + np.maximum(high - point, point - low)[reachable].max()
    )
    least_chance = belief @ -extreme_mean(moves.low[action], moves.high[action], -low)
    return float(error / least_chance) if error < least_chance else 1.0


def _unrefuted(model: Model, steps: Sequence[Step]) -> Iterator[Kernels]:
    """At each step, a row that the model's own episodes refute there may be anything."""
    for place in range(len(steps)):
        kernels = model.kernels
        for found in model.refuted_after([action for action, _ in steps[:place]]):
            kernels = kernels.opened(found.table, *model.place(found.row))
        yield kernels


def _repeated_probes(model: Model, actions: Sequence[int]) -> Iterator[str]:
    run: set[int] = set()
    for action in actions:
        if action in run:
            yield model.action_name(action)
        run = run | {action} if model.is_probe(action) else set()


def _normalised(least: Floats, most: Floats) -> Bounds:
    others = 1 - np.eye(len(least))
    return ratio(least, least + others @ most), ratio(most, most + others @ least)


def _filtered(
    model: Model, prior: Floats, steps: Sequence[Step], notes: Notes
) -> tuple[Floats, list[Update], str | None]:
    """Bayes' rule on the point estimates, as far as it goes; and why it stopped, if it did."""
    kernels, belief, updates, reason = model.kernels, prior, [], None
    for action, report in steps:
        name, said = model.action_name(action), None if report is None else model.reports[report]
        predicted = belief @ kernels.transitions.point[action]
        holes = _holes(model, TRANSITION, action, belief)
        holes += [] if report is None else _holes(model, OBSERVATION, action, predicted)
        if holes and not reason:
            reason = f"The belief depends on rows with no evidence: {listed(holes, 3)}."
        if reason or report is None:
            belief = predicted
            updates.append(Update(name, said, None, None))
            continue
        joint = predicted * kernels.observations.point[action, :, report]
        chance, bound = float(joint.sum()), one_step_bound(kernels, belief, action, report)
        updates.append(Update(name, said, chance, bound))
        if not chance:
            reason = f"The model holds {name}={said} impossible here: no sample of a possible state gave it."
        elif chance < _RARE and bound > _FRAGILE:
            notes.warn(
                "rare_report",
                f"{name}={said} had a chance of only {chance:.2g}, so small errors in the model can move the "
                "belief far. Go by its bounds.",
            )
        belief = shares(joint)
    return belief, updates, reason


def _holes(model: Model, table: str, action: int, belief: Floats) -> list[Row]:
    unknown = (belief > 0) & ~model.kernels.table(table).known[action]
    return [model.row(table, action, int(state)) for state in np.flatnonzero(unknown)]
