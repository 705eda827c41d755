"""Breaks the pictures that a judge passed, asks it again, and records what it said (GVSS-07, sections 7 and 8)."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from random import Random
from threading import Lock

import numpy as np

from gvss_cli.core.errors import InputError, UsageError, suggest
from gvss_cli.core.locations import Location
from gvss_cli.core.names import Versioned
from gvss_cli.core.times import iso, now
from gvss_cli.evidence.injected import FAIL, NO_SCORE, PASS, RunPicture, Tried, tried_before
from gvss_cli.evidence.runs import answered_before
from gvss_cli.ingest.prompt_lists import Prompt
from gvss_cli.running.budget import Budget
from gvss_cli.running.faults import DROPPED_WORDS, OF_PIXELS, WRONG_IMAGE, least_like, without_details
from gvss_cli.running.functions import Function, Functions, described, digest
from gvss_cli.running.judges import REWARD, Judge, Question
from gvss_cli.running.painters import Painter, as_bytes, decoded
from gvss_cli.stats.allocation import allocate
from gvss_cli.store.pictures import keep_picture, read_picture
from gvss_cli.store.records import open_records
from gvss_cli.store.runs import RUN_FIELD, keep_receipt

DEFAULT_THRESHOLD = 0.5
_AT_THRESHOLD = "-at-"
_OTHERS_LOOKED_AT = 20


@dataclass(frozen=True)
class Fault:
    name: str
    # It changes whenever the way of making the fault does.
    mechanism: str
    # Gives the broken picture, or None where the fault does not apply. With a painter, it gives nothing.
    make: Callable[[RunPicture], bytes | None] = lambda _picture: None
    applies: Callable[[RunPicture], bool] = lambda _picture: True
    painter: Painter | None = None


def faults_of(
    store: Location,
    pictures: Sequence[RunPicture],
    asked: Mapping[str, str | Function | None],
    painters: list[Painter],
) -> list[Fault]:
    """`asked` has a function for each of the user's own. Built-in ones that it names are the only ones used."""
    built_in = [Fault(WRONG_IMAGE, f"gvss:{WRONG_IMAGE}", partial(_anothers, store, pictures))]
    built_in += [Fault(name, f"gvss:{name}", partial(_in_pixels, store, name)) for name in OF_PIXELS]
    served = {Versioned(picture.provider, picture.provider_version) for picture in pictures}
    for painter in painters:

        def applies(picture: RunPicture, model: Versioned = painter.name) -> bool:
            is_own = model not in served or model == (picture.provider, picture.provider_version)
            return is_own and without_details(picture.prompt) is not None

        built_in.append(
            Fault(
                DROPPED_WORDS,
                f"gvss:{DROPPED_WORDS}@{painter.settings[:8]}",
                applies=applies,
                painter=painter,
            )
        )
    known, chosen = [fault.name for fault in built_in], [name for name, call in asked.items() if not call]
    for name in (name for name in chosen if name not in known):
        advice = "It needs --model." if name == DROPPED_WORDS else suggest(name, known)
        raise UsageError("bad_option", f"There is no fault '{name}'. {advice}")
    faults, functions = [fault for fault in built_in if fault.name in chosen or not chosen], Functions()
    for name, call in asked.items():
        if call and name in ("ok", DROPPED_WORDS, *known):
            raise UsageError("bad_option", f"--fault {name} needs a name of its own.")
        if call:
            function, identity = functions.find(call)
            faults.append(Fault(name, f"{name}@{identity[:8]}", partial(_by_function, store, function, name)))
    return faults


class Injector:
    """`fill` may be called for several pictures at once."""

    def __init__(
        self,
        store: Location,
        pictures: Sequence[RunPicture],
        faults: Sequence[Fault],
        judge: Judge,
        threshold: float,
        budget: Budget,
    ) -> None:
        self._store, self._pictures, self._faults = store, pictures, faults
        self._judge, self._threshold, self._budget = judge, threshold, budget
        with closing(open_records(store)) as records:
            self._tried, self._generated = tried_before(records)
            in_run = answered_before(records, [picture.id for picture in pictures], judge.name.name)
        for picture in pictures:
            if (answer := in_run.get((picture.id, self._question(picture).key))) and not answer.has_erred:
                self._tried[self._key(picture, None)] = Tried(answer.scores.get(REWARD), answer.version)
        # By fault, how many more samples a plan allows.
        self._allowed: dict[str, int] | None = None
        self._lock = Lock()
        self.counts = Counter[str]()
        self.ids: list[str] = []
        self.version = str(judge.name.version)

    def rest(self, planned: Mapping[str, int] | None) -> tuple[int, float]:
        """The most calls to the judge that are still to be made, and what all calls would cost."""
        (unjudged, _, left), prices = self._samples(), self.prices()
        if planned is not None:
            unjudged, left = min(unjudged, max(planned.values())), dict(planned)
        cost = unjudged * self._judge.price.usual + sum(count * prices[name] for name, count in left.items())
        return unjudged + sum(left.values()), cost

    def _samples(self) -> tuple[int, dict[str, int], dict[str, int]]:
        """The pictures not yet judged; and by fault, the samples in hand and those that could still be taken."""
        scores = {picture: self._tried.get(self._key(picture, None)) for picture in self._pictures}
        hopeful = [picture for picture, tried in scores.items() if not tried or self._report(tried) == PASS]
        held, left = Counter[str](), Counter[str]()
        for fault in self._faults:
            for picture in filter(fault.applies, hopeful):
                (held if self._key(picture, fault) in self._tried else left)[fault.name] += 1
        return list(scores.values()).count(None), held, left

    def prices(self) -> dict[str, float]:
        """Of one sample of each fault."""
        drawing = {fault.name: fault.painter.price for fault in self._faults if fault.painter}
        usual = self._judge.price.usual
        return {
            f.name: usual + (price.usual if (price := drawing.get(f.name)) else 0.0) for f in self._faults
        }

    def plan(self) -> dict[str, int]:
        """Shares the budget as `plan diagnostic` does. What a fault has no pictures for goes to the others."""
        (unjudged, held, left), prices = self._samples(), self.prices()
        # Each picture must first be judged whole, and its samples share that cost.
        first_look = self._judge.price.usual * unjudged / max(sum(left.values()), 1)
        costs, money = {name: price + first_look for name, price in prices.items()}, self._budget.limit
        self._allowed = {name: left[name] for name, cost in costs.items() if not cost}
        while names := [name for name in costs if name not in self._allowed]:
            in_hand, own = (np.array([values[name] for name in names], float) for values in (held, costs))
            shares = dict(
                zip(names, map(int, allocate(np.ones(len(names)), in_hand, money, own)), strict=True)
            )
            full = {name: left[name] for name in names if shares[name] > left[name]}
            money -= sum(count * costs[name] for name, count in full.items())
            self._allowed |= full or shares
        return dict(self._allowed)

    def fill(self, picture: RunPicture) -> None:
        is_known = self._key(picture, None) in self._tried
        if not (is_known or self._allowed is None or any(self._allowed.values())):
            return
        report = self._ask(picture, None)
        with self._lock:
            self.counts[report or "erred"] += 1
        for fault in self._faults if report == PASS else ():
            if fault.applies(picture) and (self._key(picture, fault) in self._tried or self._may_take(fault)):
                self._ask(picture, fault)

    def _may_take(self, fault: Fault) -> bool:
        with self._lock:
            if self._allowed is None:
                return True
            is_allowed = self._allowed[fault.name] > 0
            self._allowed[fault.name] -= is_allowed
            return is_allowed

    def _ask(self, picture: RunPicture, fault: Fault | None) -> str | None:
        """The judge's report. None if it erred, or if the fault could not be made."""
        key, kept = self._key(picture, fault), None
        is_new = key not in self._tried
        if is_new:
            content, kept = self._made(picture, fault)
            if content is None:
                return None
            if kept:
                # It is paid for, whatever becomes of the judge's call.
                self._record(picture, fault, None, kept)
            answer = self._judge.answer(content, self._question(picture), self._budget)
            if not answer.has_erred:
                self._tried[key] = Tried(answer.scores.get(REWARD), answer.version)
        tried = self._tried.get(key)
        if fault or (is_new and tried):
            self._record(picture, fault, tried, kept)
        with self._lock:
            self.counts["judged"] += is_new
        return tried and self._report(tried)

    def _record(
        self, picture: RunPicture, fault: Fault | None, tried: Tried | None, kept: str | None
    ) -> None:
        """With no answer, the record has no label, so that no model is fitted on it; it only widens the interval."""
        key, label = self._key(picture, fault), fault.name if fault and tried else None
        # Reports at another threshold mean something else, so they are another evaluator version's.
        how = "".join(
            (tried.evaluator_version if tried else "").partition(_AT_THRESHOLD)[0].partition("-")[1:]
        )
        at = "" if self._threshold == DEFAULT_THRESHOLD else f"{_AT_THRESHOLD}{self._threshold:g}"
        version = f"{self._judge.name.version}{how}{at}"
        record = {
            "id": f"i{digest(key, version, bool(tried))}",
            "time": iso(now()),
            "action": "evaluate",
            "probe": True,
            "report": self._report(tried) if tried else NO_SCORE,
            "score": tried and tried.score,
            "unanswered": fault.name if fault and not tried else None,
            # A picture that was left whole has no label: that the judge passed it does not make it right.
            "failure_label": label,
            "label_source": label and "injection",
            "injection_mechanism": fault and fault.mechanism,
            "synthetic_or_real": "synthetic",
            "fixture_id": picture.prompt_id,
            "task_cell": picture.task_cell,
            "cost": self._judge.price.usual or None,
            "provider": picture.provider,
            "provider_version": picture.provider_version,
            "evaluator": self._judge.name.name,
            "evaluator_version": version,
            "image": kept,
            RUN_FIELD: f"{key}.{self._broken(picture, fault)}",
        }
        keep_receipt(self._store, record)
        with self._lock:
            self.ids.append(str(record["id"]))
            self.version = version if tried else self.version

    def _made(self, picture: RunPicture, fault: Fault | None) -> tuple[bytes | None, str | None]:
        """The picture to judge; and its reference, if it was paid for and so is kept."""
        if not (fault and fault.painter):
            return (fault.make(picture) if fault else read_picture(self._store, picture.image)), None
        if kept := self._generated.get(self._broken(picture, fault)):
            return read_picture(self._store, kept), kept
        plain = Prompt(picture.prompt_id, without_details(picture.prompt) or "")
        content = fault.painter.paint(plain, picture.seed or 0, self._budget).content
        with self._lock:
            self.counts["generated"] += 1
        return content, keep_picture(self._store, content) if content else None

    def _report(self, tried: Tried) -> str:
        return NO_SCORE if tried.score is None else PASS if tried.score >= self._threshold else FAIL

    def _question(self, picture: RunPicture) -> Question:
        return self._judge.questions(Prompt(picture.prompt_id, picture.prompt))[0]

    def _broken(self, picture: RunPicture, fault: Fault | None) -> str:
        return digest(picture.id, fault and fault.mechanism)

    def _key(self, picture: RunPicture, fault: Fault | None) -> str:
        return digest(self._question(picture).key, self._broken(picture, fault))


def _in_pixels(store: Location, name: str, picture: RunPicture) -> bytes:
    whole = decoded(read_picture(store, picture.image))
    assert whole
    broken = OF_PIXELS[name](whole.convert("RGB"), np.random.default_rng(int(digest(picture.id), 16)))
    broken.info.clear()
    return as_bytes(broken, name)


def _anothers(store: Location, pictures: Sequence[RunPicture], picture: RunPicture) -> bytes | None:
    drawn = Random(picture.id).sample(pictures, min(_OTHERS_LOOKED_AT, len(pictures)))
    if not (
        others := [
            other for other in drawn if other.prompt != picture.prompt and other.image != picture.image
        ]
    ):
        return None
    return read_picture(store, others[least_like(picture.prompt, [other.prompt for other in others])].image)


def _by_function(store: Location, function: Function, name: str, picture: RunPicture) -> bytes | None:
    whole = read_picture(store, picture.image)
    try:
        broken = function(whole, picture.prompt)
    except (Exception, SystemExit) as error:
        raise InputError("function_failed", f"The fault {name} raised {described(error)}.") from None
    content = None if broken is None else as_bytes(broken, f"The fault {name}")
    if content is not None and decoded(content) is None:
        raise InputError("function_failed", f"The fault {name} returned bytes that are no picture.")
    return content
