"""Ridge regressions of each model's score on a prompt's cell or its words, one without each fold."""

from dataclasses import dataclass

import numpy as np

from gvss_cli.evidence.savings.trials import FOLDS, Trials
from gvss_cli.evidence.savings.words import Words
from gvss_cli.stats.histogram import Floats

# The variance that a word's weight is expected to have. For ratings on a suite, the penalty is then about 5.
_PRIOR_VARIANCE = 0.015
_LEAST_PENALTY = 0.5


@dataclass(frozen=True)
class Predictions:
    """How much better than the average model each one is expected to do. The last axis is always the model."""

    # By fold and cell, from the other folds. The last cell stands for any that has no records.
    by_cell: Floats
    # By row, from the other folds.
    by_row: Floats
    # The folds' mean weights, by word and for the logarithm of a prompt's length.
    words: Floats
    length: Floats


def predictions(trials: Trials, scores: Floats, *, by_cell: bool, words: Words | None = None) -> Predictions:
    from scipy import sparse
    from scipy.linalg import cho_factor, cho_solve

    n, cells, kept = len(scores), len(trials.cells), len(words.names) if words else 0
    in_cell = sparse.csr_array((np.full(n, float(by_cell)), (np.arange(n), trials.cell)), (n, cells + 1))
    of_words, size = sparse.csr_array((n, 0)), np.zeros(n)
    if words:
        scaled = 1 / np.sqrt(words.length[words.row])
        of_words = sparse.csr_array((scaled, (words.row, words.word)), (len(words.length), kept))[trials.row]
        size = np.log(words.length[trials.row])
    features = sparse.hstack([np.ones((n, 1)), size[:, None], in_cell, of_words], format="csr")

    # A prompt that is hard for every model says nothing about which to choose.
    targets, weight = scores - scores.mean(axis=1, keepdims=True), trials.weight / trials.weight.mean()
    noise = np.average((targets - weight @ targets / n) ** 2, axis=0, weights=weight**2).sum()
    penalty = np.full(
        features.shape[1], max(2 * noise / max(scores.shape[1] - 1, 1) / _PRIOR_VARIANCE, _LEAST_PENALTY)
    )
    penalty[0] = 1e-6
    folds = [np.flatnonzero(trials.fold == fold) for fold in range(FOLDS)]
    parts = [(features[rows], features[rows].T.multiply(weight[rows]).tocsr()) for rows in folds]
    grams = [weighted @ own for own, weighted in parts]
    moments = [weighted @ targets[rows] for (_, weighted), rows in zip(parts, folds, strict=True)]
    whole = sum(grams[1:], grams[0])
    by_row, fitted = np.zeros_like(targets), []
    for rows, (own, _), gram, moment in zip(folds, parts, grams, moments, strict=True):
        others = (whole - gram + sparse.diags_array(penalty)).toarray(order="F")
        factor = cho_factor(others, overwrite_a=True, check_finite=False)
        fitted.append(cho_solve(factor, sum(moments) - moment, check_finite=False))
        by_row[rows] = own @ fitted[-1]
    weights = np.array(fitted)
    mean = weights.mean(axis=0)
    return Predictions(weights[:, :1] + weights[:, 2 : cells + 3], by_row, mean[cells + 3 :], mean[1])
