"""Names each cluster by its telling words: those that many of its prompts have, and few others."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Sequence

_WORD = re.compile(r"[^\W\d_]{3,}")
_TELLS_NOTHING = re.compile(
    "the|and|with|without|from|for|into|onto|over|under|that|this|there|their|its|his|her|has|have|are|was|were|"
    "while|next|near|front|top|some|very|made"
)
_WORDS_IN_A_NAME = 3


def names_of(prompts: Sequence[str], labels: Sequence[int]) -> dict[int, str]:
    """No two are the same."""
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
