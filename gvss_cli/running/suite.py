"""The pictures and scores that a run wants, and which of them the store already has."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from datetime import UTC
from functools import partial

from gvss_cli.core.locations import Location
from gvss_cli.core.names import Versioned
from gvss_cli.core.results import Json, Notes
from gvss_cli.core.runs import Stop
from gvss_cli.core.times import iso, now, to_micros
from gvss_cli.evidence.runs import Answer, Made, answered_before, made_before, stored_ids
from gvss_cli.ingest.mapping import Mapping
from gvss_cli.ingest.pipeline import ingest_files
from gvss_cli.ingest.prompt_lists import Prompt
from gvss_cli.running.budget import Budget
from gvss_cli.running.functions import digest
from gvss_cli.running.judges import REWARD, Judge, Question
from gvss_cli.running.painters import ERROR, Painter
from gvss_cli.store import log
from gvss_cli.store.pictures import keep_picture, lost_pictures, read_picture
from gvss_cli.store.records import Records, open_records
from gvss_cli.store.runs import (
    RUN_FIELD,
    Plan,
    drop_receipts,
    keep_receipt,
    latest_plan,
    read_receipts,
    receipt_ids,
)
from gvss_cli.store.snapshot import Snapshot, read_snapshot


@dataclass(slots=True, eq=False)
class Slot:
    """One picture of one prompt from one model. Only one thread works on it at a time."""

    painter: Painter
    prompt: Prompt
    seed: int
    questions: list[Question]
    # The value of RUN_FIELD.
    mark: str
    id: str = ""
    made: Made | None = None
    # By the question's key.
    answers: dict[str, Answer] = field(default_factory=dict)
    was_generated: bool = False
    was_judged: bool = False

    @property
    def open_questions(self) -> list[Question]:
        """Those that were never asked, and those on which the judge erred."""
        if self.made and self.made.failure_status:
            return []
        return [q for q in self.questions if q.key not in self.answers or self.answers[q.key].has_erred]

    @property
    def is_tried(self) -> bool:
        return bool(self.made) and all(question.key in self.answers for question in self.open_questions)

    @property
    def scores(self) -> dict[str, float]:
        return {metric: score for answer in self.answers.values() for metric, score in answer.scores.items()}

    def fill(self, store: Location, judge: Judge | None, budget: Budget) -> None:
        """Makes the calls that are still needed, and keeps each result before the next call."""
        picture = None
        if not self.made:
            began, (picture, failure, cost, latency) = (
                now(),
                self.painter.paint(self.prompt, self.seed, budget),
            )
            image = keep_picture(store, picture) if picture else None
            self.made = Made(self.id, began, image, failure, cost, latency)
            keep_receipt(store, self.record())
            self.was_generated = True
        asked: dict[str, Answer] = {}
        for question in self.open_questions:
            assert judge and self.made.image
            picture = picture or read_picture(store, self.made.image)
            if same := asked.get(question.text):
                answer = same._replace(
                    scores=dict(zip([question.metric], same.scores.values(), strict=False))
                )
            else:
                answer = asked[question.text] = judge.answer(picture, question, budget)
            self.answers[question.key], self.was_judged = answer, True
            keep_receipt(store, self.outcome(judge, question))

    def record(self) -> Json:
        assert self.made
        return {
            **self.prompt.fields,
            **self.made._asdict(),
            "id": self.id,
            "time": iso(self.made.time),
            "traffic": "suite",
            "provider": self.painter.name.name,
            "provider_version": self.painter.name.version,
            "prompt_id": self.prompt.id,
            "prompt": self.prompt.text,
            "seed": self.seed if self.painter.takes_seed else None,
            RUN_FIELD: self.mark,
        }

    def outcome(self, judge: Judge, question: Question) -> Json:
        scores, version, has_erred = self.answers[question.key]
        return {
            "id": f"a{digest(self.id, version, question.key, has_erred)}",
            "routing_id": self.id,
            "time": iso(now()),
            "reward": scores.get(REWARD),
            "quality_metrics": {metric: score for metric, score in scores.items() if metric != REWARD}
            or None,
            "evaluator": judge.name.name,
            "evaluator_version": version,
            "judge_error": has_erred or None,
            RUN_FIELD: question.key,
        }


class Suite:
    """`rounds` has each prompt's slots. Their order looks random, and is the same in every run."""

    def __init__(
        self, prompts: Sequence[Prompt], painters: Sequence[Painter], judge: Judge | None, repeats: int
    ) -> None:
        self.painters, self.judge, self.repeats = list(painters), judge, repeats
        self.rounds: list[list[Slot]] = []
        # What the store has under another row or another version of the judge, to be written again for this run.
        self.copies: list[Callable[[], Json]] = []
        self._earlier: Plan | None = None
        self._fresh_since: int | None = None
        seen = Counter[str]()
        for place, prompt in enumerate(sorted(prompts, key=lambda prompt: digest(prompt.id, prompt.text))):
            seen[prompt.text] += 1
            # Two ids may have one text. They are two prompts, so they get pictures of their own.
            words = digest(prompt.text, seen[prompt.text])
            first_seed = int(words, 16) % 2**30 if prompt.seed is None else prompt.seed
            questions = judge.questions(prompt) if judge else []
            # The models take turns at going first.
            turn = place % len(painters)
            self.rounds.append(
                [
                    Slot(painter, prompt, seed, questions, _mark(painter, prompt, words, seed))
                    for seed in range(first_seed, first_seed + repeats)
                    for painter in (*painters[turn:], *painters[:turn])
                ]
            )

    @property
    def slots(self) -> Iterator[Slot]:
        return (slot for slots in self.rounds for slot in slots)

    def recall(self, store: Location, *, fresh: bool) -> None:
        """Gives each slot its id, and whatever the store has for it."""
        with closing(Records(read_snapshot(store) if log.exists(store) else Snapshot(store))) as records:
            self._recall_pictures(records, fresh)
            if self.judge:
                self._recall_answers(records, self.judge)

    def _recall_pictures(self, records: Records, fresh: bool) -> None:
        snapshot, names = records.snapshot, [painter.name for painter in self.painters]
        self._earlier = last.plan if (last := latest_plan(snapshot, *names)) else None
        if fresh:
            self._fresh_since = to_micros(now())
        elif self._earlier and self._earlier.models == names:
            self._fresh_since = self._earlier.fresh_since
        since = self._fresh_since
        before, lost = (
            made_before(records, {painter.settings for painter in self.painters}),
            lost_pictures(snapshot),
        )
        # The scores of a retracted record stay in the store, so its id must not come back.
        era = len(snapshot.retracted), len(snapshot.erasures)
        for slot in self.slots:
            _, row, call = slot.mark.split(".")
            made, its_row = self._latest(slot.painter, before.get(call, {}))
            slot.id = f"r{digest(slot.painter.name, slot.mark, made and made.id, era)}"
            if (
                not made
                or fresh
                or made.image in lost
                or (since and to_micros(made.time.replace(tzinfo=UTC)) < since)
            ):
                continue
            price = slot.painter.stated_price
            slot.made = made if price is None or made.failure_status == ERROR else made._replace(cost=price)
            if its_row == row and slot.made == made:
                slot.id = made.id
            else:
                self.copies.append(slot.record)

    def _latest(
        self, painter: Painter, by_model: dict[Versioned, tuple[Made, str | None]]
    ) -> tuple[Made | None, str | None]:
        """A hosted model keeps its pictures under a new name, as when the candidate becomes the baseline.

        A new version does not, nor one of two models with the same settings: what is behind the call may have changed.
        """
        if painter.name in by_model:
            return by_model[painter.name]
        is_alone = [other.settings for other in self.painters].count(painter.settings) == 1
        renamed = [made for model, (made, _) in by_model.items() if model.name != painter.name.name]
        return (renamed[-1] if renamed and painter.is_hosted and is_alone else None), None

    def plan(self, stop: Stop) -> Plan:
        records = {str(p.name): [slot.id for slot in self.slots if slot.painter is p] for p in self.painters}
        suite = digest(sorted({(slot.prompt.text, slot.seed) for slot in self.slots}))
        every_look = stop == "verdict"
        # Where two models' pictures have been looked at before, as part of another suite, this is a second look.
        if self._earlier and len({slot.painter for slot in self.slots if slot.made}) > 1:
            every_look |= self._earlier.every_look or self._earlier.suite != suite
        judge, questions = (str(self.judge.name), len(self.judge.asks)) if self.judge else (None, 0)
        return Plan(records, self.repeats, suite, self._fresh_since, stop, every_look, judge, questions)

    def _recall_answers(self, records: Records, judge: Judge) -> None:
        made = {slot: slot.made.id for slot in self.slots if slot.made}
        known, version = answered_before(records, made.values(), judge.name.name), str(judge.name.version)
        for slot, record in made.items():
            for question in slot.questions:
                if not (answer := known.get((record, question.key))):
                    continue
                slot.answers[question.key] = answer._replace(version=version + answer.version[len(version) :])
                if record != slot.id or not answer.version.startswith(version):
                    self.copies.append(partial(slot.outcome, judge, question))


def commit_receipts(store: Location, more: Iterable[Json] = ()) -> int | None:
    """Ingests the receipts of this run and of any that was killed. Gives the commit, if one was needed."""
    for record in more:
        keep_receipt(store, record)
    if not (ids := receipt_ids(store)):
        return None
    with closing(open_records(store)) as records:
        new = sorted(set(ids) - stored_ids(records, ids))
    found = ingest_files(store, [read_receipts(store, new)], Mapping(), Notes()) if new else None
    drop_receipts(store, ids)
    return found.commit if found else None


def _mark(painter: Painter, prompt: Prompt, words: str, seed: int) -> str:
    variant = painter.variant(prompt)
    row = digest(prompt.id, words, sorted(prompt.fields.items()), variant)
    return f"{painter.settings}.{row[:10]}.{digest(painter.settings, words, seed, variant)}"
