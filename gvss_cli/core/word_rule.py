"""A table of words that names the model for a prompt. `gvss savings` learns it, and a policy carries it."""

import math
import re
from typing import TYPE_CHECKING
from unicodedata import normalize

from gvss_cli.core.table_files import ANY_CELL

if TYPE_CHECKING:
    from gvss_cli.core.artifacts import SavedWordRule

# A run of letters and digits, or one mark. Scripts with no spaces, such as Chinese, go character by character.
# The ranges are written out, so that Python and DuckDB agree on them.
WORD = "[a-z0-9\u00c0-\u1fff]+|[^\x01- \u00a0\u2000-\u200f\u3000]"
LONGEST_READ = 2000
# The field in which a router logs the row of the policy that the words led to.
POLICY_CELL = "policy_cell"
ARROW = " → "
_find_words = re.compile(WORD).findall


def words_of(prompt: str) -> set[str]:
    # Python lowers these two letters by their context, and DuckDB does not.
    text = normalize("NFC", prompt[:LONGEST_READ]).replace("\u0130", "i").replace("\u03a3", "\u03c3")
    return set(_find_words(text.lower()))


def routed_cell(cell: str, model: str) -> str:
    """The policy's row for the requests of a cell whose words name this model."""
    return f"{cell}{ARROW}{model}"


def own_cell(policy_cell: str) -> str:
    return policy_cell.rpartition(ARROW)[0] or policy_cell


class WordRule:
    """A model's score is its base in the cell, plus terms for the prompt's words and length. The highest wins."""

    def __init__(self, saved: "SavedWordRule") -> None:
        self.models, self.words, self.length = saved["models"], saved["words"], saved["length"]
        self.base = {
            cell: [-math.inf if score is None else score for score in scores]
            for cell, scores in saved["base"].items()
        }
        self._nothing = [0.0] * len(self.models)

    def cell_of(self, cell: str, prompt: str) -> str | None:
        """None for a prompt with no words."""
        if not (words := words_of(prompt)):
            return None
        cell = cell if cell in self.base else ANY_CELL
        totals = map(sum, zip(self._nothing, *filter(None, map(self.words.get, words)), strict=True))
        root, size = math.sqrt(len(words)), math.log(len(words))
        scores = [
            base + total / root + length * size
            for base, total, length in zip(self.base[cell], totals, self.length, strict=True)
        ]
        return routed_cell(cell, self.models[scores.index(max(scores))])
