"""Tests of a latent fit against richer models. A fit with the wrong states is precise, and wrong."""

import numpy as np

from gvss_cli.diagnostics.baum_welch import Batch, Laws, Run, climb, maximise
from gvss_cli.stats.categorical import Flags, shares

# A richer model is believed if it gains a nat for each added parameter, twice what chance gives, and these.
_CONVINCING_NATS = 10
_WIDER_STARTS, _TRIAL_ITERATIONS, _WIDER_ITERATIONS = 6, 20, 120
_BLUR = 0.1


def contradicts(laws: Laws, labelled: Laws, probes: Flags) -> bool:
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


def lacks_a_state(batches: list[Batch], best: Run, probes: Flags) -> bool:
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
