"""The latent fit of one version key's episodes, entered into its model's rows."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from gvss_cli.core.errors import UsageError
from gvss_cli.core.results import Json, Notes
from gvss_cli.core.text import counted, listed
from gvss_cli.diagnostics.history import Dependence, History
from gvss_cli.diagnostics.latent import LEAST_ANCHORS, LEAST_COUNT, LatentFit, fit_latent, table_of
from gvss_cli.diagnostics.parameters import LatentSearch
from gvss_cli.diagnostics.tables import ModelRow
from gvss_cli.diagnostics.vocabulary import Vocabulary
from gvss_cli.evidence.conditions import Condition
from gvss_cli.evidence.injections.counts import Injections
from gvss_cli.evidence.injections.episodes import read_episodes
from gvss_cli.evidence.injections.rows import OBSERVATION, Identification, Row
from gvss_cli.evidence.injections.step_counts import ATTEMPT, PREVIOUS_REPORT

_MOST_PROBABILITIES = 4000


def add_latent(
    rows: dict[Row, ModelRow],
    injections: Injections,
    condition: Condition,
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
    episodes = read_episodes(injections, condition, actions, reports, states)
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
            said = f"the state {row.state} outlasts later repairs more often than first ones"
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
