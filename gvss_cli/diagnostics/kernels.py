"""A diagnostic artifact as arrays: each row's point estimate and confidence box, with costs and a prior."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from gvss_cli.core.artifacts import DiagnosticArtifact, SavedRow
from gvss_cli.core.errors import NoEvidenceError, UsageError
from gvss_cli.core.results import Json, Notes
from gvss_cli.core.settings import ControlSettings
from gvss_cli.core.text import counted, listed
from gvss_cli.diagnostics.history import Dependence, History
from gvss_cli.diagnostics.vocabulary import OK, Vocabulary, inferred_probes_message, place_of
from gvss_cli.evidence.injections.rows import OBSERVATION, TRANSITION, Identification, Row, saved_rows, vector
from gvss_cli.stats.categorical import Flags, shares, tv_upper
from gvss_cli.stats.histogram import Floats

STOP = "stop"
_ACTION_COST, _STOP_COST = 1.0, 10.0
_Point = Literal["estimate", "posterior_mean"]


@dataclass(frozen=True)
class Kernel:
    """Arrays by action, state and category. Where `known` is false, `point` is only a stand-in."""

    point: Floats
    low: Floats
    high: Floats
    known: Flags

    @classmethod
    def exact(cls, point: Floats) -> "Kernel":
        return cls(point, point, point, np.ones(point.shape[:2], dtype=bool))

    @property
    def radius(self) -> Floats:
        """Each row's largest distance from its point, in total variation."""
        return tv_upper(self.low - self.point, self.high - self.point)


@dataclass(frozen=True)
class Kernels:
    transitions: Kernel
    observations: Kernel

    @property
    def steps(self) -> Floats:
        """[a, y, k, j]: the chance that action a takes state k to j and reports y."""
        return self.transitions.point[:, None] * self.observations.point.transpose(0, 2, 1)[:, :, None]

    def table(self, name: str) -> Kernel:
        return self.observations if name == OBSERVATION else self.transitions

    def near_point(self, table: str, action: int, state: int, slack: float = 0.0) -> "Kernels":
        """With this one row's box set to its point, give or take `slack`."""
        old = self.table(table)
        new = replace(old, low=old.low.copy(), high=old.high.copy())
        new.low[action, state] = np.maximum(old.point[action, state] - slack, 0)
        new.high[action, state] = np.minimum(old.point[action, state] + slack, 1)
        return replace(self, observations=new) if table == OBSERVATION else replace(self, transitions=new)

    def opened(self, table: str, action: int, state: int) -> "Kernels":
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


@dataclass(frozen=True)
class Model:
    vocabulary: Vocabulary
    reports: list[str]
    kernels: Kernels
    history: History

    @classmethod
    def of(cls, tables: DiagnosticArtifact, *, posterior: bool = False) -> "Model":
        vocabulary, rows = Vocabulary.of(tables), saved_rows(tables)
        point: _Point = "posterior_mean" if posterior else "estimate"
        # A model of transitions alone has one report, which says nothing.
        reports = tables["reports"] or ["none"]
        kernels = Kernels(
            _kernel(rows, TRANSITION, vocabulary, vocabulary.states, point),
            _kernel(rows, OBSERVATION, vocabulary, reports, point),
        )
        return cls(vocabulary, reports, kernels, History.of(tables))

    def row(self, table: str, action: int, state: int) -> Row:
        return Row(table, self.vocabulary.actions[action], self.vocabulary.states[state])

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

    def place(self, row: Row) -> tuple[int, int]:
        return self.vocabulary.actions.index(row.action), self.vocabulary.states.index(row.state)

    def by_state(self, values: Floats) -> Json:
        return dict(zip(self.vocabulary.states, values.tolist(), strict=True))

    def costs(self, settings: ControlSettings) -> Costs:
        states, actions = self.vocabulary.states, self.vocabulary.actions
        acting = np.full((len(actions), len(states)), _ACTION_COST)
        stopping = np.array([0 if state == OK else _STOP_COST for state in states], dtype=float)
        for name, cost in settings.action_costs.items():
            acting[place_of("action", name, actions, "gvss.toml, control.action_costs: ")] = cost
        for name, cost in settings.stop_costs.items():
            stopping[place_of("state", name, states, "gvss.toml, control.stop_costs: ")] = cost
        if max(np.abs(acting).max(initial=0), np.abs(stopping).max()) > 1e100:
            raise UsageError("bad_config", "gvss.toml: a cost under [control] is too large to add up.")
        return Costs(acting, stopping)

    def prior(self, weights: Mapping[str, float], notes: Notes) -> Floats:
        """The given weights, rescaled. What they leave of 1 goes evenly to the log's other states."""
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
        return shares(given)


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
