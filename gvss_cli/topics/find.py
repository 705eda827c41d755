"""From prompts to the names of their topics. Nothing here sees a score."""

from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np

from gvss_cli.core.results import Notes
from gvss_cli.core.text import counted
from gvss_cli.topics.clusters import clusters
from gvss_cli.topics.embeddings import embeddings
from gvss_cli.topics.model import DEFAULT_MODEL, Model, require_extra
from gvss_cli.topics.names import names_of

# A caller with more should draw this many, since each new one takes some milliseconds.
MOST_PROMPTS = 20_000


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
        self._count, self._model, self._notes, self._progress = (
            count,
            str(model or DEFAULT_MODEL),
            notes,
            progress,
        )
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
