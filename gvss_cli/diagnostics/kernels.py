"""A diagnostic artifact as arrays: each row's point estimate and confidence box, with costs and a prior.

Where rows differ by try, the arrays have a block of states for each number of earlier repairs, and a repair
leads to the next block. So beliefs, policies and worst cases need no code of their own for tries.
"""

from collections.abc import Container, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import product
from typing import Literal, cast

import numpy as np

from gvss_cli.core.artifacts import DiagnosticArtifact, SavedCost, SavedRow, SavedStart
from gvss_cli.core.errors import NoEvidenceError, UsageError, suggest
from gvss_cli.core.results import Json, Notes
from gvss_cli.core.settings import ControlSettings
from gvss_cli.core.text import counted, listed
from gvss_cli.diagnostics.history import Dependence, History
from gvss_cli.diagnostics.parameters import TRIES
from gvss_cli.diagnostics.vocabulary import OK, Vocabulary, inferred_probes_message, place_of
from gvss_cli.evidence.injections.rows import OBSERVATION, TRANSITION, Identification, Row, saved_rows, vector
from gvss_cli.stats.categorical import Bounds, Flags, Indices, shares, tv_upper
from gvss_cli.stats.histogram import Floats
from gvss_cli.store.schema import loose

STOP = "stop"
_ACTION_COST, _STOP_COST = 1.0, 10.0
# In stop_costs, every state but ok that is not listed.
_OTHER_FAULTS = "*"
_Point = Literal["estimate", "posterior_mean"]


@dataclass(frozen=True)
class Kernel:
    """Arrays by action, state and category. Where `known` is false, `point` is only a stand-in."""

    point: Floats
    low: Floats
    high: Floats
    known: Flags
    # The blocks into which the categories fall. A row's probabilities all lie in one.
    blocks: int = 1

    @classmethod
    def exact(cls, point: Floats) -> "Kernel":
        return cls(point, point, point, np.ones(point.shape[:2], dtype=bool))

    @property
    def radius(self) -> Floats:
        """Each row's largest distance from its point, in total variation."""
        shape = *self.known.shape, self.blocks, -1
        return tv_upper(*((end - self.point).reshape(shape).sum(axis=2) for end in (self.low, self.high)))


@dataclass(frozen=True)
class Kernels:
    transitions: Kernel
    observations: Kernel
    # The prior's own box, where it was estimated.
    start: Bounds | None = None

    @property
    def steps(self) -> Floats:
        """[a, y, k, j]: the chance that action a takes state k to j and reports y."""
        return self.transitions.point[:, None] * self.observations.point.transpose(0, 2, 1)[:, :, None]

    def table(self, name: str) -> Kernel:
        return self.observations if name == OBSERVATION else self.transitions

    def near_point(self, table: str, action: int, state: int | Indices, slack: float = 0.0) -> "Kernels":
        """With this one row's box set to its point, give or take `slack`."""
        old = self.table(table)
        new = replace(old, low=old.low.copy(), high=old.high.copy())
        new.low[action, state] = np.maximum(old.point[action, state] - slack, 0)
        new.high[action, state] = np.minimum(old.point[action, state] + slack, 1)
        return replace(self, observations=new) if table == OBSERVATION else replace(self, transitions=new)

    def opened(self, table: str, action: int, state: Indices) -> "Kernels":
        """With nothing known of this row."""
        return self.near_point(table, action, state, slack=1.0)

    def at_points(self) -> "Kernels":
        return Kernels(Kernel.exact(self.transitions.point), Kernel.exact(self.observations.point))


@dataclass(frozen=True)
class Costs:
    """`acting[a, k]` for each step; `stopping[k]` once, at the horizon or whenever the loop may stop."""

    acting: Floats
    stopping: Floats
    may_stop: bool = True
    # How much more than `acting` each action may cost on average, where its cost was estimated.
    margins: Floats | None = None
    # The action with which every policy begins, and those that none may choose.
    opening: int | None = None
    barred: tuple[int, ...] = ()


@dataclass(frozen=True)
class Model:
    vocabulary: Vocabulary
    reports: list[str]
    kernels: Kernels
    history: History
    logged_costs: Mapping[str, SavedCost]
    start: SavedStart | None
    # The number of earlier repairs that each block of states stands for. The last block has all later tries.
    tries: Sequence[int | None]

    @classmethod
    def of(
        cls,
        artifact: DiagnosticArtifact,
        situation: Mapping[str, str] = {},
        *,
        posterior: bool = False,
        has_prior: bool = False,
    ) -> "Model":
        """With `has_prior`, the caller will give a prior in place of the one that the model estimated."""
        tables, tried = _in_situation(artifact, situation)
        vocabulary, rows, start = Vocabulary.of(tables), saved_rows(tables), tables.get("start")
        point: _Point = "posterior_mean" if posterior else "estimate"
        # A model of transitions alone has one report, which says nothing.
        reports, states = tables["reports"] or ["none"], vocabulary.states
        moves = _kernel(rows, TRANSITION, vocabulary, states, point)
        looks = _kernel(rows, OBSERVATION, vocabulary, reports, point)
        tries: Sequence[int | None] = [None]
        if by_try := tables.get("transition_rows_by_try"):
            # A try that nobody labelled borrows the pooled estimate, and may be anything.
            unseen = dict.fromkeys(states, (0.0, 1.0))
            by_try = [*by_try[tried:], [row | {"interval": unseen} for row in tables["transition_rows"]]]
            each = [saved_rows(tables | {"transition_rows": saved}) for saved in by_try]
            kernels = [_kernel(own, TRANSITION, vocabulary, states, point) for own in each]
            moves, tries = _in_blocks(kernels, vocabulary), range(tried, tried + len(kernels))
            same = np.tile(np.arange(len(states)), len(tries))
            looks = Kernel(
                looks.point[:, same], looks.low[:, same], looks.high[:, same], looks.known[:, same]
            )
        box = None
        if start and not has_prior:
            ends = np.transpose([start["interval"][name] for name in states])
            low, high = np.pad(ends, ((0, 0), (0, len(states) * (len(tries) - 1))))
            box = low, high
        history = History.of(tables["validation"].get("history") if "validation" in tables else None)
        return cls(
            vocabulary, reports, Kernels(moves, looks, box), history, tables.get("costs", {}), start, tries
        )

    def row(self, table: str, action: int, state: int) -> Row:
        states = self.vocabulary.states
        return Row(table, self.vocabulary.actions[action], states[state % len(states)])

    def action_name(self, action: int) -> str:
        return STOP if action < 0 else self.vocabulary.actions[action]

    def is_probe(self, action: int) -> bool:
        return action >= 0 and self.vocabulary.actions[action] in self.vocabulary.probes

    def refuted_after(self, earlier: Sequence[int]) -> list[Dependence]:
        """The rows that the model's own episodes refute, for a step that follows these actions."""
        repaired = not all(map(self.is_probe, earlier))
        return [
            d for d in self.history.dependences if d.applies(after_step=bool(earlier), after_repair=repaired)
        ]

    def place(self, row: Row, tries: int | None = None) -> tuple[int, Indices]:
        """The row's action, and its state in the block of these tries, or in every block."""
        states = self.vocabulary.states
        blocks = np.flatnonzero([tries in (None, own) for own in self.tries])
        return self.vocabulary.actions.index(row.action), blocks * len(states) + states.index(row.state)

    def merged(self, chances: Floats) -> Floats:
        """By state alone, from chances by try and state."""
        return np.asarray(chances.reshape(len(self.tries), -1).sum(axis=0))

    def by_state(self, values: Floats) -> Json:
        """The values of the first block."""
        return dict(zip(self.vocabulary.states, values.tolist(), strict=False))

    def costs(self, settings: ControlSettings, first_look: str | None = None) -> Costs:
        """An action costs what gvss.toml says, else what was logged. `first_look` opens a model with no start."""
        states, actions = self.vocabulary.states, self.vocabulary.actions
        opening = self.start["action"] if self.start else first_look
        logged = {name: cost for name, cost in self.logged_costs.items() if name not in settings.action_costs}
        acting = {name: cost["mean"] for name, cost in logged.items()} | settings.action_costs
        stopping = dict(settings.stop_costs)
        other_faults = stopping.pop(_OTHER_FAULTS, None)
        for name in acting:
            place_of("action", name, actions, "gvss.toml, control.action_costs: ")
        for name in stopping:
            place_of("state", name, states, "gvss.toml, control.stop_costs: ")
        if other_faults is not None:
            stopping = dict.fromkeys(set(states) - {OK}, other_faults) | stopping
        usual_action, usual_stop = _ACTION_COST, _STOP_COST
        barred = [opening] if opening and not (self.start and self.start["is_repeated"]) else []
        if logged:
            acting = dict.fromkeys(barred, 0.0) | acting
            self._require_money(logged, acting, stopping)
            # What is left was never seen, and gets the highest cost of its kind.
            usual_action, usual_stop = max(acting.values()), max(stopping.values(), default=0)
        by_action = np.array([acting.get(name, usual_action) for name in actions], dtype=float)
        by_state = np.array([stopping.get(s, 0 if s == OK else usual_stop) for s in states], dtype=float)
        if max(np.abs(by_action).max(initial=0), np.abs(by_state).max()) > 1e100:
            raise UsageError("bad_config", "gvss.toml: a cost under [control] is too large to add up.")
        return Costs(
            np.outer(by_action, np.ones(len(states) * len(self.tries))),
            np.tile(by_state, len(self.tries)),
            margins=vector({name: cost["upper"] - cost["mean"] for name, cost in logged.items()}, actions),
            opening=actions.index(opening) if opening else None,
            barred=tuple(map(actions.index, barred)),
        )

    def _require_money(self, logged: Iterable[str], acting: Container[str], stopping: Container[str]) -> None:
        """The default costs have no unit, so they cannot stand beside logged ones."""
        vocabulary = self.vocabulary
        unpriced = [
            name
            for action, name in enumerate(vocabulary.actions)
            if name not in acting
            and self.kernels.table(OBSERVATION if self.is_probe(action) else TRANSITION).known[action].any()
        ]
        faults = [
            s for s in vocabulary.states if s not in (OK, *vocabulary.unused_states) and s not in stopping
        ]
        wanted = []
        if faults:
            wanted.append(
                f"what it costs to stop with a picture that is {listed(faults)}, as in "
                f'stop_costs = {{ "{_OTHER_FAULTS}" = 0.5 }} for every fault'
            )
        if unpriced:
            wanted.append(f"the action_costs of {listed(unpriced)}")
        if wanted:
            raise UsageError(
                "costs_needed",
                f"The log gives the cost of {listed(logged)}. Under [control] in gvss.toml, give in the same "
                f"money {', and '.join(wanted)}.",
            )

    def prior(self, weights: Mapping[str, float], notes: Notes) -> Floats:
        """The given weights, else the states in which the model's loop starts, else equal weights."""
        estimate = None if weights or not self.start else self.start["estimate"]
        first = vector(estimate, self.vocabulary.states) if estimate else self._weighted(weights, notes)
        return np.pad(shares(first), (0, len(first) * (len(self.tries) - 1)))

    def _weighted(self, weights: Mapping[str, float], notes: Notes) -> Floats:
        """What the weights leave of 1 goes evenly to the log's other states."""
        states, unused = self.vocabulary.states, self.vocabulary.unused_states
        for name in weights:
            place_of("state", name, states, "--prior: ")
        if not weights and unused:
            notes.warn(
                "states_assumed_absent",
                f"No record names {listed(unused, 8)}, so the prior omits them. --prior sets another.",
            )
        others, left = [s for s in states if s not in (*unused, *weights)], 1 - sum(weights.values())
        spread = dict.fromkeys(others, left / len(others)) if others and left > 1e-9 else {}
        given = vector(spread | dict(weights), states)
        if not given.any():
            raise UsageError("bad_option", "--prior must give some state a weight above 0.")
        if abs(given.sum() - 1) > 0.02:
            message = f"The prior sums to {given.sum():g}, and was rescaled. States not named have no chance."
            notes.warn("prior_rescaled", message)
        return given


def require_evidence(artifact: DiagnosticArtifact) -> None:
    if not any(row["estimate"] for row in saved_rows(artifact).values()):
        raise NoEvidenceError(
            "unidentified",
            "No row of the model has independent evidence. Inject or label failures, and refit.",
        )


def note_basis(artifact: DiagnosticArtifact, notes: Notes) -> None:
    """What an answer from the model rests on, as warnings."""
    if artifact["version_key"]["evidence"] == "synthetic":
        notes.warn(
            "synthetic_evidence",
            "The model's evidence is synthetic: real failures may differ. See 'gvss transfer'.",
        )
    if len(artifact["states"]) == 1:
        notes.warn(
            "one_state",
            f"Every label is '{artifact['states'][0]}', so the model knows no other state, and its certainty "
            "means nothing. Label other states too, and refit.",
        )
    if artifact["inferred_probes"]:
        notes.warn("probe_inferred", inferred_probes_message(artifact["inferred_probes"]) + " Then refit.")
    statuses = [Identification(row["identification"]) for row in saved_rows(artifact).values()]
    if borrowed := statuses.count(Identification.TRANSFERRED):
        gap = artifact["parameters"]["assume_gap"]
        notes.warn(
            "gap_assumed", f"The bounds assume a gap of {gap:g} in {counted(borrowed, 'borrowed row')}."
        )
    if inferred := statuses.count(Identification.LATENT):
        notes.warn("latent_rows", f"Estimates use {counted(inferred, 'latent row')}; bounds use labels only.")
    if coarse := artifact["validation"]["states_to_split"]:
        notes.warn("taxonomy_too_coarse", f"The model's rows for {listed(coarse)} mix unlike cases.")
    for doubt in artifact["validation"]["doubts"]:
        notes.warn(doubt["code"], doubt["message"])
    if artifact["parameters"]["pool_versions"]:
        notes.warn("versions_pooled", "The model pools versions, and may be true of none of them.")


def situation_field(artifact: DiagnosticArtifact) -> str | None:
    return next((name for name in artifact["parameters"].get("situation", []) if name != TRIES), None)


def _in_situation(
    artifact: DiagnosticArtifact, situation: Mapping[str, str]
) -> tuple[DiagnosticArtifact, int]:
    """The artifact with the situation's tables in place of the pooled ones, and the number of earlier tries."""
    tables, tried = artifact, situation.get(TRIES, "0")
    for name, value in situation.items():
        if name == TRIES and artifact.get("transition_rows_by_try"):
            continue
        if loose(name) != loose(situation_field(artifact) or ""):
            raise UsageError(
                "unknown_situation", f"The model has no rows by {name}. Refit it with --situation {name}."
            )
        if not (own := artifact["situations"].get(value)):
            raise UsageError(
                "unknown_situation",
                f"The model has no rows for {name} '{value}'. {suggest(value, artifact['situations'])} Without "
                "--situation, the pooled rows are used.",
            )
        validation = artifact["validation"] | {"history": own["history"]}
        tables = cast(DiagnosticArtifact, {**artifact, **own, "validation": validation})
    if not tried.isdecimal() or len(tried) > 9:
        raise UsageError("bad_option", f"--situation: {TRIES} counts earlier repairs, and is '{tried}'.")
    return tables, int(tried)


def _in_blocks(by_try: Sequence[Kernel], vocabulary: Vocabulary) -> Kernel:
    """A repair leads from each block to the next, or stays in the last. A probe stays in its block."""
    blocks, (actions, states) = len(by_try), by_try[0].known.shape
    arrays = np.zeros((3, actions, blocks, states, blocks, states))
    for (block, kernel), (action, name) in product(enumerate(by_try), enumerate(vocabulary.actions)):
        onward = block if name in vocabulary.probes else min(block + 1, blocks - 1)
        arrays[:, action, block, :, onward] = kernel.point[action], kernel.low[action], kernel.high[action]
    point, low, high = arrays.reshape(3, actions, blocks * states, blocks * states)
    return Kernel(point, low, high, np.hstack([kernel.known for kernel in by_try]), blocks)


def _kernel(
    rows: Mapping[Row, SavedRow], table: str, vocabulary: Vocabulary, names: list[str], field: _Point
) -> Kernel:
    shape = len(vocabulary.actions), len(vocabulary.states), len(names)
    point, low, high = np.zeros(shape), np.zeros(shape), np.ones(shape)
    known = np.zeros(shape[:2], dtype=bool)
    for a, action in enumerate(vocabulary.actions):
        for k, state in enumerate(vocabulary.states):
            if saved := rows.get(Row(table, action, state)):
                low[a, k], high[a, k] = np.transpose([saved["interval"][name] for name in names])
                point[a, k], known[a, k] = shares(vector(saved[field] or {}, names)), bool(saved[field])
        # The stand-ins promise nothing: the state stays, and the report is like the action's others.
        if table == OBSERVATION:
            point[a, ~known[a]] = point[a, known[a]].mean(axis=0) if known[a].any() else 1 / len(names)
        elif action in vocabulary.probes:
            point[a], known[a] = np.eye(len(names)), True
            if action in vocabulary.declared_probes:
                low[a] = high[a] = point[a]
        else:
            point[a, ~known[a]] = np.eye(len(names))[~known[a]]
    return Kernel(point, np.minimum(low, point), np.maximum(high, point), known)
