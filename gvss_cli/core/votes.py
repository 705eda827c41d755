"""What a side-by-side vote can say, as people and other tools spell it."""

import re
import unicodedata
from collections.abc import Collection
from dataclasses import dataclass, field

from gvss_cli.core.results import Interval

MODEL_A, MODEL_B, WINNER = "model_a", "model_b", "winner"
# Arena-Hard's columns: a model, what it was held against, and a judge's two games between them.
MODEL, BASELINE, GAMES = "model", "baseline", "games"
# The columns that may name who voted.
VOTERS = ("voter", "voter_id", "rater", "annotator")
# The voting page adds when a vote was cast, and the hashes of the two pictures.
VOTED_AT, HASH_A, HASH_B = "voted_at", "sha256_a", "sha256_b"
# At either end of a name, these do not make it another.
STRAY_MARKS = " .,;:!?'\"`\u200b\ufeff"
# The gate's name for what it judged, and the win rate of two equal versions.
VOTES, EVEN = "votes", 0.5

# Words that say nothing beside the side's name, as in "Image A is better" or "left_vote".
_FILLER = re.compile(
    r"^(model|image|option|output|response|side|prefer)|((is|was)?(much|slightly)?better|wins?|vote|side)$"
)
_TIES = "tie tied draw equal even same aboutthesame both neither none nopreference nodifference = a=b b=a 0.5"
_EVENLY = "bothgood bothbad botharegood botharebad equallygood equallybad tiebothbad tiebothgood"
_LEFT_SHARES = (
    dict.fromkeys(("a", "left", "l", "first", "a>b", "a>>b", "b<a", "b<<a"), 1.0)
    | dict.fromkeys(("b", "right", "r", "second", "b>a", "b>>a", "a<b", "a<<b"), 0.0)
    | dict.fromkeys(f"{_TIES} {_EVENLY}".split(), EVEN)
)
_NO_VOTE = ("", "skip", "skipped", "na", "n/a", "#n/a", "<na>", "nan", "null")
# The numbers that stand for a win of `model_a`, and of `model_b`.
Scale = tuple[float, float]


@dataclass(frozen=True)
class VoterRate:
    """The candidate's wins, ties and losses in one person's votes. The rate counts a tie as half a win."""

    voter: str
    wins: int
    ties: int
    losses: int
    win_rate: float


@dataclass(frozen=True)
class Agreement:
    """How often two voters gave the same answer, on the prompts that several of them voted on."""

    prompts: int
    share: float
    # The share if each answer were drawn at random from all of these answers.
    by_chance: float
    # Krippendorff's alpha: 1 for full agreement, 0 for chance. None where every answer is the same.
    alpha: float | None


@dataclass(frozen=True)
class Votes:
    """The candidate's, counted one by one. `interval` is for its win rate, in which they are weighted."""

    wins: int
    ties: int
    losses: int
    # None where no vote names its voter.
    voters: int | None
    interval: Interval = (0.0, 1.0)
    # The 50 who cast the most votes.
    by_voter: list[VoterRate] = field(default_factory=list)
    agreement: Agreement | None = None


def is_no_vote(winner: str) -> bool:
    return _word(winner) in _NO_VOTE


def name_key(model: str) -> str:
    """Without what differs when a name is typed again. A dot inside it, or a plus, may tell versions apart."""
    return re.sub(r"[\s_-]+", " ", _folded(model)).strip(STRAY_MARKS)


def numbered_sides(every_winner: Collection[str]) -> dict[str, float]:
    """Beside a 0, or alone, a 1 could be either side."""
    numbers = {_word(text) for text in every_winner if _word(text).isdecimal()}
    return {"1": 1.0, "2": 0.0} if numbers == {"1", "2"} else {}


def left_shares(
    winner: str, left: str, right: str, numbered: dict[str, float], scale: Scale | None
) -> set[float]:
    """Each way to read it: 1 if `model_a` won, 0 if `model_b` did, and a half for a tie.

    A model may be called B or 2.0, which can mean a side too.
    """
    by_name = {share for name, share in ((left, 1.0), (right, 0.0)) if name_key(name) == name_key(winner)}
    if len(by_name) > 1:
        by_name = {share for name, share in ((left, 1.0), (right, 0.0)) if name == winner}
    if scale and is_number(winner):
        share = round((float(winner) - scale[1]) / (scale[0] - scale[1]), 12)
        return by_name | {share} if 0 <= share <= 1 else by_name
    by_side = (_LEFT_SHARES | numbered).get(_word(winner))
    return by_name if by_side is None else by_name | {by_side}


def is_number(winner: str) -> bool:
    return bool(re.fullmatch(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?", winner))


def _word(winner: str) -> str:
    """A minus sign stays, since -1 is not the first side."""
    return _FILLER.sub("", re.sub(r"[\s_()]+|(?!^-\d)-|\.0?$", "", _folded(winner)))


def _folded(text: str) -> str:
    return unicodedata.normalize("NFKC", text).casefold()
