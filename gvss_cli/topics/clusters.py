"""Spherical k-means: clusters of directions. The same points always give the same clusters."""

import numpy as np
from numpy.typing import NDArray

Points = NDArray[np.float32]
Labels = NDArray[np.intp]

_STARTS, _MOST_ROUNDS = 10, 50


def clusters(points: Points, count: int) -> Labels:
    """Each point's cluster, from the tightest of several seeded starts. Points have length 1."""
    rng = np.random.default_rng(0)
    runs = (_settled(points, _spread_centres(points, count, rng)) for _ in range(_STARTS))
    return max(runs, key=lambda run: run[0])[1]


def _spread_centres(points: Points, count: int, rng: np.random.Generator) -> Points:
    """k-means++: the best of a few points, each drawn with a chance that grows with its distance from the rest."""
    chosen = [int(rng.integers(len(points)))]
    distance = (1 - points @ points[chosen[0]]).astype(float).clip(1e-9)
    for _ in range(1, count):
        tried = rng.choice(len(points), 2 + int(np.log(count)), p=distance / distance.sum())
        distances = np.minimum(distance, 1 - points[tried] @ points.T).clip(1e-9)
        best = int(distances.sum(axis=1).argmin())
        chosen.append(int(tried[best]))
        distance = distances[best]
    return points[chosen]


def _settled(points: Points, centres: Points) -> tuple[float, Labels]:
    labels = np.full(len(points), -1)
    for _ in range(_MOST_ROUNDS):
        likeness = points @ centres.T
        labels, earlier = likeness.argmax(axis=1), labels
        if np.array_equal(labels, earlier):
            break
        sums = (labels == np.arange(len(centres))[:, None]).astype(np.float32) @ points
        centres = sums / np.linalg.norm(sums, axis=1, keepdims=True).clip(1e-9)
    return float(likeness.max(axis=1).sum()), labels
