"""Judges behind one interface: the user's function, or a hosted vision model. Neither is told who drew a picture."""

import io
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import partial
from statistics import fmean
from threading import Event
from typing import Any, NamedTuple

from gvss_cli.core.errors import InputError, UsageError
from gvss_cli.core.names import Versioned
from gvss_cli.core.results import Notes
from gvss_cli.core.settings import ModelSettings
from gvss_cli.evidence.runs import Answer
from gvss_cli.ingest.prompt_lists import Prompt
from gvss_cli.running.budget import FREE, Budget, CallFailed, Price, Reply
from gvss_cli.running.functions import PYTHON, Function, Functions, described, digest, public
from gvss_cli.running.painters import decoded
from gvss_cli.running.vendors import Vendor

REWARD, OWN_QUESTION = "reward", "own_question"
_SHOWS_PROMPT = 'Does this picture show "{prompt}"?'
_LARGEST_SIDE = 1024
_FIRST_REJECTIONS = 2


class Question(NamedTuple):
    metric: str
    text: str
    # A digest of the judge's settings and of the two above.
    key: str


@dataclass(frozen=True, eq=False)
class Judge:
    # An answer's version begins with this one, and goes on to say how a hosted judge gave it.
    name: Versioned
    settings: str
    price: Price
    # Takes a picture and a question. It gives the scores, and the end of the version.
    ask: Callable[[bytes, Question], Reply[tuple[dict[str, float], str]]]
    # By metric, the question, in which {prompt} stands for the prompt.
    asks: Mapping[str, str]
    errors: list[str] = field(default_factory=list)
    answered: Event = field(default_factory=Event)

    def questions(self, prompt: Prompt) -> list[Question]:
        """A prompt with no question of its own is asked the usual one, so that each metric covers the whole suite."""
        own = {OWN_QUESTION: prompt.question} if prompt.question and OWN_QUESTION in self.asks else {}
        texts = {
            metric: text.replace("{prompt}", prompt.text) for metric, text in {**self.asks, **own}.items()
        }
        return [Question(metric, text, digest(self.settings, metric, text)) for metric, text in texts.items()]

    def answer(self, picture: bytes, question: Question, budget: Budget) -> Answer:
        try:
            scores, how = budget.call(self.price, partial(self.ask, picture, question)).value
        except CallFailed as fault:
            # A judge that rejects picture after picture, and has taken none, is not set up for this.
            is_unfit = not self.answered.is_set() and len(self.errors) >= _FIRST_REJECTIONS
            if fault.status is None or (is_unfit and fault.status in (400, 422)):
                raise InputError(
                    "call_failed", f"The judge {self.name.name} gave no answer: {fault}"
                ) from None
            self.errors.append(str(fault))
            return Answer({}, str(self.name.version), has_erred=True)
        self.answered.set()
        return Answer(scores, f"{self.name.version}{how}")

    def warn_of_errors(self, notes: Notes) -> None:
        if self.errors:
            notes.warn(
                "unknown_rewards",
                f"The judge erred on every try for {len(self.errors):,} of its questions, so those scores are "
                f"unknown. Run the command again to ask only those. The last error was: {self.errors[-1]}",
            )


def judge_of(
    name: str,
    call: str | Function,
    model: ModelSettings,
    dollars: float | None,
    asks: Mapping[str, str],
    functions: Functions,
    *,
    has_own_questions: bool = False,
) -> Judge:
    price = None if dollars is None else Price(dollars, dollars)
    if not isinstance(call, str) or call.startswith(PYTHON):
        if asks:
            raise UsageError(
                "bad_option", "--ask needs a hosted judge. A function can return a dict of scores."
            )
        function, identity = functions.find(call)
        settings, label = digest(identity, public(model.parameters)), name.rpartition(":")[2]
        ask = partial(_by_function, function, model, label)
        return Judge(Versioned(label, f"v{settings[:8]}"), settings, price or FREE, ask, {REWARD: "{prompt}"})
    vendor = Vendor(name, call, model, price)
    version = f"v{digest(vendor.settings, _SHOWS_PROMPT)[:8]}.{digest(sorted(asks.items()))[:4]}"
    every = {REWARD: _SHOWS_PROMPT, **({OWN_QUESTION: _SHOWS_PROMPT} if has_own_questions else {}), **asks}
    return Judge(
        Versioned(name, version), vendor.settings, vendor.question_price(), partial(_by_vendor, vendor), every
    )


def _by_function(
    function: Function, model: ModelSettings, name: str, picture: bytes, question: Question
) -> Reply[tuple[dict[str, float], str]]:
    try:
        given = function(picture, question.text, **model.parameters)
    except (Exception, SystemExit) as error:
        raise CallFailed(f"{described(error, model.parameters)}.") from None
    named = given if isinstance(given, Mapping) else {REWARD: given}
    scores = {str(metric): _score(value, name) for metric, value in named.items()}
    # Commands that need one number take the mean. The gate judges each score too.
    scores.setdefault(REWARD, fmean(scores.values()) if scores else math.nan)
    return Reply(({metric: score for metric, score in scores.items() if not math.isnan(score)}, ""))


def _score(value: Any, judge: str) -> float:
    """NaN where it is unknown."""
    try:
        score = math.nan if value is None else float(value)
    except (TypeError, ValueError):
        score = math.inf
    if score < 0 or score > 1:
        shown = value if isinstance(value, int | float) else type(value).__name__
        raise InputError(
            "function_failed",
            f"The judge {judge} must return a score from 0 to 1, a dict of them, or None, and returned {shown}.",
        )
    return score


def _by_vendor(vendor: Vendor, picture: bytes, question: Question) -> Reply[tuple[dict[str, float], str]]:
    reply = vendor.ask(_pixels_only(picture), question.text)
    score, is_probability = reply.value
    scores = {} if score is None else {question.metric: score}
    return Reply((scores, "-probability" if is_probability else "-answer"), reply.cost)


def _pixels_only(content: bytes) -> bytes:
    """A file's metadata often names the model, and a larger picture would cost more than was set aside."""
    picture, encoded = decoded(content), io.BytesIO()
    assert picture
    picture = picture.convert("RGBA" if picture.has_transparency_data else "RGB")
    picture.thumbnail((_LARGEST_SIDE, _LARGEST_SIDE))
    picture.info.clear()
    picture.save(encoded, "png", compress_level=3)
    return encoded.getvalue()
