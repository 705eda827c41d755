"""The latent fit: seeded restarts of Baum-Welch, the checks that a row must pass, and the rows that it infers."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from statistics import NormalDist

import numpy as np
from numpy.typing import NDArray

from gvss_cli.core.errors import UsageError
from gvss_cli.core.results import Json, Notes
from gvss_cli.core.text import counted, listed
from gvss_cli.diagnostics.baum_welch import Batch, Laws, Run, batches_of, climb, maximise
from gvss_cli.diagnostics.history import ALPHA_SHARE, Dependence, History
from gvss_cli.diagnostics.parameters import LatentSearch
from gvss_cli.diagnostics.tables import ModelRow
from gvss_cli.diagnostics.vocabulary import Vocabulary
from gvss_cli.evidence.injections.counts import Labelled
from gvss_cli.evidence.injections.episodes import ATTEMPT, PREVIOUS_REPORT, UNKNOWN, Episodes, read_episodes
from gvss_cli.evidence.injections.rows import OBSERVATION, TABLES, TRANSITION, Identification, Row
from gvss_cli.stats.categorical import Flags, Indices, shares, total_variation
from gvss_cli.stats.histogram import Floats

_MOST_PROBABILITIES = 4000
# In a direction that the data leave free, the standard error comes out as 1 / sqrt(_RIDGE).
_RIDGE = 0.01
_SLOPES_AT_ONCE = 2_000_000
LEAST_COUNT = 30
LEAST_ANCHORS = 5
# Distances in total variation: two states this close look alike, and two restarts this far apart disagree.
_ALIKE, _APART = 0.05, 0.1
# Keeps 95% of rows within 0.1 of the truth, the distance at which `stale` refutes one by default.
_LARGEST_ERROR = 0.045
_EQUAL_NATS, _EQUAL_NATS_A_STEP = 2.0, 2e-5
# A richer model is believed if it gains a nat for each added parameter, twice what chance gives, and these.
_CONVINCING_NATS = 10
_WIDER_STARTS, _TRIAL_ITERATIONS, _WIDER_ITERATIONS = 6, 20, 120
_BLUR = 0.1
# Keeps a long episode's likelihood ratio, and its square, within what a sum of floats can hold beside 1.
_MOST_NATS = 10


@dataclass(frozen=True)
class Scores:
    # Each row's largest standard error. It is huge where the score matrix lacks rank in the row's direction.
    errors: dict[str, Floats]
    # How far each row would move if the model allowed for hard images, which no repair changes.
    shifts: dict[str, Floats]
    # Normal scores: that a report repeats the one before, for each state that it resists a second repair, and
    # that some images are hard.
    repeating: float
    resisting: Floats
    hard: float


def score_fit(episodes: Episodes, laws: Laws, probes: Flags) -> Scores:
    """The normal scores are Neyman's C(alpha) tests: they count only what other rows could not explain."""
    tables = list(vars(laws).values())
    sizes = [table.size for table in tables]
    own, size = sum(sizes), sum(sizes) + 2 + len(laws.initial)
    information, total = _RIDGE * np.eye(size), np.zeros(size)
    repaired = follows_a_repair(episodes, probes)
    for batch in batches_of(episodes, max(_SLOPES_AT_ONCE // size, 1)):
        slopes = batch.slopes(laws)
        slopes.transitions[:, probes] = 0
        # A row sums to 1, so only slopes that differ from their mean can move it.
        centred = [slope - slope.mean(axis=-1, keepdims=True) for slope in vars(slopes).values()]
        parts = [*centred, history_slopes(batch, laws, probes, repaired), hard_slopes(batch, laws)]
        scores = np.hstack([part.reshape(len(batch.weights), -1) for part in parts])
        total += batch.weights @ scores
        scores *= np.sqrt(batch.weights)[:, None]
        information += scores.T @ scores
    covariance = np.linalg.inv(information[:own, :own])
    normal, hard_share, moved = _unexplained(total, information, tables)
    _, moves, reports = np.split(moved, np.cumsum(sizes)[:-1])
    # A row describes a first attempt on any image, so the hard ones count in it too.
    moves = moves.reshape(tables[1].shape) + hard_share * (np.eye(len(laws.initial)) - laws.transitions)
    shifts = {
        TRANSITION: total_variation(moves),
        OBSERVATION: total_variation(reports.reshape(tables[2].shape)),
    }
    errors = [
        # The direction that changes a row's sum is free, and no part of the model.
        np.sqrt(np.abs(part.reshape(table.shape) - 1 / (_RIDGE * table.shape[-1]))).max(axis=-1)
        for part, table in zip(np.split(np.diag(covariance), np.cumsum(sizes)[:-1]), tables, strict=True)
    ]
    return Scores(
        {TRANSITION: errors[1], OBSERVATION: errors[2]}, shifts, normal[0], normal[1:-1], normal[-1]
    )


def _unexplained(total: Floats, information: Floats, tables: list[Floats]) -> tuple[Floats, float, Floats]:
    """Normal scores of the slopes that come after the tables' own, less what moving the tables explains.

    The tables move in log odds, with the weight of one sample against it. So a probability of 0, whose slope
    does not average 0 even under the true model, stays where it is.
    Also gives one Newton step along the last slope, if it is upward, and the tables' move that goes with it.
    """
    moves, own = np.eye(len(total)), 0
    for law in (law for table in tables for law in table.reshape(-1, table.shape[-1])):
        moves[own : own + len(law), own : own + len(law)] = np.diag(law) - np.outer(law, law)
        own += len(law)
    total, information = moves @ total, moves @ information @ moves
    explained = np.linalg.solve(information[:own, :own] + np.eye(own), information[:own, own:]).T
    spread = np.diag(information[own:, own:] - explained @ information[:own, own:])
    left, spread = total[own:] - explained @ total[:own], np.maximum(spread, _RIDGE)
    step = float(np.clip(left[-1] / spread[-1], 0, 1))
    return left / np.sqrt(spread), step, -step * moves[:own, :own] @ explained[-1]


def hard_slopes(batch: Batch, laws: Laws) -> Floats:
    """Each episode's slope of log-likelihood in the share of images that no repair changes, at a share of 0."""
    idle = replace(laws, transitions=np.broadcast_to(np.eye(len(laws.initial)), laws.transitions.shape))
    hard, usual = (batch.log_likelihoods(batch.forward(each)) for each in (idle, laws))
    return np.asarray(np.expm1(np.minimum(hard - usual, _MOST_NATS)))


def history_slopes(batch: Batch, laws: Laws, probes: Flags, repaired: Flags) -> Floats:
    """Each episode's slope of log-likelihood in chances that the model takes to be 0.

    The first is that a step which leaves the state alone repeats the last report. The others are, for each
    state, that a repair which follows another does nothing. `repaired` marks the steps that follow one.
    """
    steps, starts = batch.episodes.steps, batch.episodes.starts
    places, emissions = starts + batch.episodes.lengths, laws.emissions
    found = np.zeros((len(starts), 1 + len(laws.initial)))

    def visit(action: int, report: int, episodes: Indices, before: Floats, later: Floats) -> None:
        places[episodes] -= 1
        here, moves, chances = places[episodes], laws.transitions[action], emissions[action, report]
        if report != UNKNOWN:
            last = np.where(here > starts[episodes], steps[here - 1, 1], UNKNOWN)
            gain = before * later * np.diag(moves) * ((last == report)[:, None] - chances)
            found[episodes, 0] += (last != UNKNOWN) * gain.sum(axis=1)
        if not probes[action]:
            arrival = later * chances
            found[episodes, 1:] += repaired[here, None] * before * (arrival - arrival @ moves.T)

    batch.backward(laws, batch.forward(laws), np.ones(len(starts)), visit)
    return found


def follows_a_repair(episodes: Episodes, probes: Flags) -> Flags:
    repairs: Flags = ~probes[episodes.steps[:, 0]]
    earlier: Indices = np.cumsum(repairs) - repairs
    places = episodes.places
    found = np.zeros(len(repairs), dtype=bool)
    found[places] = earlier[places] > np.repeat(earlier[episodes.starts], episodes.lengths)
    return found


@dataclass(frozen=True)
class LatentFit:
    best: Run
    runs: list[Run]
    # Labelled steps by state; and for each table, action and state, the check that failed, or "".
    anchors: Floats
    failures: dict[str, NDArray[np.object_]]
    contradictory_steps: int
    # Whether the labelled steps refute the fit, and whether a state that no label names explains more.
    contradicts_labels: bool
    lacks_a_state: bool
    # Whether reports are proven to repeat the one before, and which states to resist a second repair.
    repeats_reports: bool
    resists_retries: Flags


def table_of(laws: Laws, table: str) -> Floats:
    return laws.observations if table == OBSERVATION else laws.transitions


def fit_latent(
    episodes: Episodes, states: int, reports: int, probes: Flags, search: LatentSearch, alpha: float
) -> LatentFit | None:
    """None if no episode is possible: each one changes its label across a probe, or between two steps."""
    shapes = [(states,), (len(probes), states, states), (len(probes), states, reports)]
    vague = maximise(Laws(*map(np.ones, shapes)), probes)
    possible = np.isfinite(
        np.concatenate([b.log_likelihoods(b.forward(vague)) for b in batches_of(episodes)])
    )
    contradictory = int(episodes.weights[~possible] @ episodes.lengths[~possible])
    if not possible.any():
        return None
    episodes = episodes[possible]
    batches, rng = list(batches_of(episodes)), np.random.default_rng(search.seed)
    labelled, anchors = _labelled_counts(episodes, shapes)
    runs = []
    for restart in range(1, search.restarts + 1):
        # A draw from the labels' posterior: near what they pin down, and anywhere in what they leave open.
        start = maximise(Laws(*(rng.gamma(1 + counts) for counts in vars(labelled).values())), probes)
        runs.append(climb(batches, start, probes, search.iterations, partial(_tell, search, restart)))
    best = max(runs, key=lambda run: run.log_likelihoods[-1])
    search.progress("Latent fit: trying one more state")
    # A fit with the wrong states is precise, and wrong, so it is tested against richer models.
    refuted, too_few = _contradicts(best.laws, labelled, probes), _lacks_a_state(batches, best, probes)
    scores, level = score_fit(episodes, best.laws, probes), alpha * ALPHA_SHARE
    repeats = scores.repeating > -NormalDist().inv_cdf(level)
    # The test for hard images is the stronger on short episodes, and the test of each state on long ones.
    resists = scores.resisting > -NormalDist().inv_cdf(level / 2 / states)
    resists |= scores.hard > -NormalDist().inv_cdf(level / 2)
    failures = _failures(best, runs, anchors, scores, misfits=refuted or too_few)
    return LatentFit(best, runs, anchors, failures, contradictory, refuted, too_few, repeats, resists)


def _tell(search: LatentSearch, restart: int, iteration: int) -> None:
    search.progress(f"Latent fit: restart {restart} of {search.restarts}, iteration {iteration}")


def _labelled_counts(episodes: Episodes, shapes: list[tuple[int, ...]]) -> tuple[Laws, Floats]:
    action, report, before, after = episodes.steps[episodes.places].T
    weights = np.repeat(episodes.weights, episodes.lengths)
    counts, anchors = Laws(*map(np.zeros, shapes)), np.zeros(shapes[0])
    for table, state, outcome in ((counts.transitions, before, after), (counts.observations, after, report)):
        seen = (state != UNKNOWN) & (outcome != UNKNOWN)
        np.add.at(table, (action[seen], state[seen], outcome[seen]), weights[seen])
    for state, seen in ((before, before != UNKNOWN), (after, (after != UNKNOWN) & (after != before))):
        np.add.at(anchors, state[seen], weights[seen])
    return counts, anchors


def _aliased(best: Run, errors: Floats) -> Flags:
    """The states that no action's reports tell from another, beyond what sampling error would."""
    reports, seen = best.laws.observations, best.counts.observations.sum(axis=-1) >= 1
    noise = 2 * errors
    distance = total_variation(reports[:, :, None] - reports[:, None]) - noise[:, :, None] - noise[:, None]
    apart = ((distance >= _ALIKE) & seen[:, :, None] & seen[:, None]).any(axis=0)
    # A state that hardly occurs cannot be told from any other, and must not hold them all back.
    present = best.counts.observations.sum(axis=(0, 2)) >= LEAST_COUNT
    return np.asarray((~apart & ~np.eye(len(present), dtype=bool) & present).any(axis=1) | ~present)


def _failures(
    best: Run, runs: list[Run], anchors: Floats, scores: Scores, *, misfits: bool
) -> dict[str, NDArray[np.object_]]:
    equal = _EQUAL_NATS + _EQUAL_NATS_A_STEP * best.counts.transitions.sum()
    rivals = [run for run in runs if best.log_likelihoods[-1] - run.log_likelihoods[-1] <= equal]
    aliased, unanchored = _aliased(best, scores.errors[OBSERVATION]), anchors < LEAST_ANCHORS
    found = {}
    for table in TABLES:
        laws = table_of(best.laws, table)
        disagreement = np.max([total_variation(table_of(run.laws, table) - laws) for run in rivals], axis=0)
        unclear = laws @ (aliased | unanchored) > _ALIKE if table == TRANSITION else False
        checks: dict[str, Flags | bool] = {
            f"Under {LEAST_ANCHORS} independent labels name this state.": unanchored,
            "No action's reports tell this state from another.": aliased,
            "It leads to states that are unnamed, or that look alike.": unclear,
            f"It is expected to have occurred under {LEAST_COUNT} times.": (
                table_of(best.counts, table).sum(axis=-1) < LEAST_COUNT
            ),
            "The latent fit did not converge.": not best.converged,
            "These states do not explain the episodes and the labels.": misfits,
            "Restarts that fit equally well disagree about it.": disagreement > _APART,
            "The episodes fit other values of it about as well.": ~(
                np.hypot(scores.errors[table], scores.shifts[table]) <= _LARGEST_ERROR
            ),
        }
        found[table] = np.full(laws.shape[:2], "", dtype=object)
        for reason, failed in reversed(checks.items()):
            found[table][np.broadcast_to(failed, laws.shape[:2])] = reason
    return found


def _contradicts(laws: Laws, labelled: Laws, probes: Flags) -> bool:
    """Whether the labelled steps fit their own shares convincingly better than they fit these laws."""
    gain = parameters = 0.0
    for counts, law in (
        (labelled.observations, laws.observations),
        (labelled.transitions[~probes], laws.transitions[~probes]),
    ):
        seen = counts > 0
        gain += float(counts[seen] @ np.log(shares(counts)[seen] / law[seen]))
        parameters += counts.any(axis=-1).sum() * (counts.shape[-1] - 1)
    return bool(gain > parameters + _CONVINCING_NATS)


def _lacks_a_state(batches: list[Batch], best: Run, probes: Flags) -> bool:
    """Whether one more, unnamed state explains the episodes convincingly better."""
    if not best.converged:
        return False
    actions, states, reports = best.laws.observations.shape
    commonest = np.argsort(-best.counts.observations.sum(axis=(0, 1)), kind="stable")[:_WIDER_STARTS]
    starts = (maximise(_widened(best.laws, report), probes) for report in commonest)
    trials = [climb(batches, start, probes, _TRIAL_ITERATIONS, lambda _: None) for start in starts]
    leader = max(trials, key=lambda run: run.log_likelihoods[-1])
    wider = climb(batches, leader.laws, probes, _WIDER_ITERATIONS, lambda _: None)
    added = 1 + 2 * states * int((~probes).sum()) + actions * (reports - 1)
    gain = wider.log_likelihoods[-1] - best.log_likelihoods[-1]
    return bool(gain > added + _CONVINCING_NATS)


def _widened(laws: Laws, report: int) -> Laws:
    """With a state that lasts and gives this report. Blurred, since an iteration hardly moves a near 0."""
    transitions = np.pad(laws.transitions, ((0, 0), (0, 1), (0, 1)))
    observations = np.pad(laws.observations, ((0, 0), (0, 1), (0, 0)))
    transitions[:, -1, -1] = observations[:, -1, report] = _BLUR
    tables = np.append(laws.initial, _BLUR), transitions, observations
    return Laws(*(table + _BLUR / table.shape[-1] for table in tables))


def add_latent(
    rows: dict[Row, ModelRow],
    labelled: Labelled,
    vocabulary: Vocabulary,
    reports: Sequence[str],
    search: LatentSearch,
    history: History,
    alpha: float,
    notes: Notes,
) -> Json | None:
    """Update `rows` and `history`, and describe the fit. Counts and intervals stay those of the labels alone."""
    actions = vocabulary.actions
    states = [state for state in vocabulary.states if state not in vocabulary.unused_states]
    if len(actions) * len(states) * (len(states) + len(reports)) > _MOST_PROBABILITIES:
        raise UsageError(
            "model_too_large",
            f"--latent can fit {_MOST_PROBABILITIES:,} probabilities, and {len(actions)} actions, "
            f"{len(states)} states and {len(reports)} reports need more. Merge some.",
        )
    episodes = read_episodes(labelled, actions, reports, states)
    probes = np.isin(actions, vocabulary.declared_probes)
    fit = None
    if reports and len(episodes.starts):
        fit = fit_latent(episodes, len(states), len(reports), probes, search, alpha)
        search.progress("")
    if fit is None:
        notes.warn("nothing_latent", "The latent fit found no episode with reports and consistent labels.")
        return None
    known = {(found.row, found.field) for found in history.dependences}
    history.dependences.extend(d for d in _dependences(fit, rows, states) if (d.row, d.field) not in known)
    # Every row is fitted through every other, so one that depends on earlier steps spoils them all.
    refuted = "The episodes show that earlier steps matter, which the latent fit assumes they do not."
    for row, model_row in rows.items():
        if row.state in states:
            names = reports if row.table == OBSERVATION else states
            place = actions.index(row.action), states.index(row.state)
            failure = refuted if history.dependences else fit.failures[row.table][place]
            rows[row] = _inferred(model_row, fit, row.table, place, names, failure)
    if history.dependences:
        notes.warn("latent_refuted", f"{refuted} So it inferred no row.")
    _note(fit, states, search, notes)
    return {
        "episodes": round(episodes.weights.sum()),
        "states": states,
        "anchors": dict(zip(states, fit.anchors.astype(int), strict=True)),
        "initial": dict(zip(states, fit.best.laws.initial, strict=True)),
        "log_likelihood": fit.best.log_likelihoods[-1],
        "converged": fit.best.converged,
        "restarts": [
            {
                "log_likelihood": run.log_likelihoods[-1],
                "iterations": len(run.log_likelihoods),
                "converged": run.converged,
            }
            for run in fit.runs
        ],
    }


def _dependences(fit: LatentFit, rows: Iterable[Row], states: list[str]) -> Iterator[Dependence]:
    for row in (row for row in rows if row.state in states):
        if row.table == OBSERVATION:
            if fit.repeats_reports:
                said = "a report is the same as the one before more often than the hidden states explain"
                yield Dependence(*row, PREVIOUS_REPORT, said)
        # Where both show, the repeated reports may be all that makes a state seem to last.
        elif fit.resists_retries[states.index(row.state)] and not fit.repeats_reports:
            said = "a state outlasts later repairs more often than first ones"
            yield Dependence(*row, ATTEMPT, said)


def _inferred(
    row: ModelRow, fit: LatentFit, table: str, place: tuple[int, int], names: Sequence[str], failure: str
) -> ModelRow:
    row = replace(row, expected_count=float(table_of(fit.best.counts, table)[place].sum()))
    if failure:
        return replace(row, reason=failure) if row.identification is Identification.UNIDENTIFIED else row
    law = table_of(fit.best.laws, table)[place].tolist()
    estimate = dict.fromkeys(row.counts, 0.0) | dict(zip(names, law, strict=True))
    # Enough labels, or a loan that the user asked for, need no assumption about hidden states.
    if row.n >= LEAST_COUNT or row.identification is Identification.TRANSFERRED:
        return replace(row, latent_estimate=estimate)
    return replace(
        row,
        estimate=estimate,
        latent_estimate=estimate,
        tv_radius=1.0,
        identification=Identification.LATENT,
        reason=None,
    )


def _note(fit: LatentFit, states: Sequence[str], search: LatentSearch, notes: Notes) -> None:
    notes.exclude("contradictory_episode", fit.contradictory_steps)
    if not fit.best.converged:
        notes.warn(
            "not_converged",
            f"The latent fit had not converged after {counted(search.iterations, 'iteration')}, so it "
            "inferred no row. Raise --iterations.",
        )
    if fit.contradicts_labels:
        notes.warn(
            "latent_contradicted",
            "The labelled steps contradict the latent fit, so it inferred no row. Reports may depend on more "
            "than the state, as when an evaluator repeats itself, or the labelled episodes may not be typical.",
        )
    if fit.lacks_a_state:
        notes.warn(
            "state_missing",
            "One more state than the labels name explains the episodes far better, so no row was inferred. "
            "Label more kinds of failure, or split a state.",
        )
    if unnamed := [state for state, count in zip(states, fit.anchors, strict=True) if count < LEAST_ANCHORS]:
        notes.warn(
            "unanchored_states",
            f"Episodes cannot name a state. Give each of these {LEAST_ANCHORS} or more independent labels, "
            f"with the episodes' version and synthetic_or_real: {listed(unnamed, 8)}.",
        )
