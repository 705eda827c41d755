"""From prompts to the names of their topics. Nothing here sees a score."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from gvss_cli.core.results import Notes
from gvss_cli.core.text import counted
from gvss_cli.topics.model import DEFAULT_MODEL, Model, embeddings, require_extra

Points = NDArray[np.float32]
Labels = NDArray[np.intp]

_STARTS, _MOST_ROUNDS = 10, 50
_WORD = re.compile(r"[^\W\d_]{3,}")
_TELLS_NOTHING = re.compile(
    "the|and|with|without|from|for|into|onto|over|under|that|this|there|their|its|his|her|has|have|are|was|were|"
    "while|next|near|front|top|some|very|made"
)
_WORDS_IN_A_NAME = 3


class TopicFinder:
    """Gives the name of each prompt's topic, whatever the order of the prompts."""

    def __init__(
        self,
        count: int,
        model: str | Path | None,
        notes: Notes,
        progress: Callable[[str], None] = lambda _text: None,
    ) -> None:
        require_extra()
        self._count = count
        self._model = str(model or DEFAULT_MODEL)
        self._notes = notes
        self._progress = progress
        self._topics: dict[str, str] = {}

    def __call__(self, prompts: Sequence[str]) -> list[str]:
        # Each metric of a gate asks about the same prompts.
        if not self._topics.keys() >= set(prompts):
            self._topics = self._found(sorted(set(prompts)))
        return [self._topics[prompt] for prompt in prompts]

    def _found(self, prompts: list[str]) -> dict[str, str]:
        vectors = embeddings(Model.named(self._model, self._progress), prompts, self._notes, self._progress)
        labels = clusters(vectors.astype(np.float32), min(self._count, len(prompts))).tolist()
        names = names_of(prompts, labels)
        if len(names) < self._count:
            self._notes.warn(
                "fewer_topics",
                f"There are {counted(len(prompts), 'different prompt')}, which make only "
                f"{counted(len(names), 'topic')}.",
            )
        return {prompt: names[label] for prompt, label in zip(prompts, labels, strict=True)}


def clusters(points: Points, count: int) -> Labels:
    """Each point's cluster by spherical k-means, from the tightest of several seeded starts. Points have length 1."""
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


def names_of(prompts: Sequence[str], labels: Sequence[int]) -> dict[int, str]:
    """Names each cluster by the words that many of its prompts have, and few others. No two are the same."""
    within: dict[int, Counter[str]] = defaultdict(Counter)
    for prompt, label in zip(prompts, labels, strict=True):
        words = set(_WORD.findall(prompt.lower()))
        within[label].update(word for word in words if not _TELLS_NOTHING.fullmatch(word))
    overall, sizes = sum(within.values(), Counter[str]()), Counter(labels)
    names: dict[int, str] = {}
    for label, size in sizes.most_common():
        # A word's share of the cluster's prompts, times the log of how much commoner it is there.
        ranked = sorted(
            (-n * math.log(n / size / (overall[word] / len(prompts))), word)
            for word, n in within[label].items()
        )
        # Not both `car` and `cars`.
        stems: dict[str, str] = {}
        for _, word in ranked:
            stems.setdefault(word.removesuffix("s"), word)
        name = f"topic: {', '.join(list(stems.values())[:_WORDS_IN_A_NAME]) or 'no words'}"
        names[label] = f"{name} ({len(names) + 1})" if name in names.values() else name
    return names
