"""What a page asks of people, and the file that their answers make."""

import hashlib
import json
from collections.abc import Iterator
from dataclasses import dataclass

from gvss_cli.core.results import Json
from gvss_cli.review.pictures import Picture

# No model takes a longer prompt, and a page must stay small enough to send.
LONGEST_PROMPT = 32_000


@dataclass(frozen=True)
class Question:
    # The browser keeps the answer under this key. So it carries over to another page only for the same pictures.
    key: str
    prompt: str
    # One to label; or the left and the right, to vote on.
    pictures: tuple[Picture, ...]
    hint: str = ""


@dataclass(frozen=True)
class Entry:
    """A row of the saved file. `asks` gives the question that fills each other column; the last must be answered."""

    row: Json
    asks: dict[str, Question]


@dataclass(frozen=True)
class Questionnaire:
    # "votes" or "labels".
    kind: str
    # Each answer as it is saved, and in words.
    choices: dict[str, str]
    # Their pictures are read as they are asked for.
    entries: Iterator[Entry]


def key_of(*facts: object) -> str:
    return hashlib.sha256(json.dumps(facts).encode()).hexdigest()[:20]
