"""What people label: a sample of pictures, shown without the judge's report."""

from collections.abc import Iterator, Sequence
from itertools import chain, groupby

from gvss_cli.evidence.unlabelled import Step, StepSample
from gvss_cli.review.pictures import Pictures, in_threads
from gvss_cli.review.questions import LONGEST_PROMPT, Entry, Question, Questionnaire, key_of

# The faults that `gvss inject` makes.
_FAULTS = {
    "ok": "Nothing is wrong",
    "dropped_words": "It misses part of the prompt",
    "wrong_image": "It shows something else",
    "blur": "It is blurred",
    "noise": "It is grainy or speckled",
    "crop": "It is cut off",
    "blank": "It is blank",
}
_OTHER = {"other": "Something else is wrong"}
# The default states of a diagnostic model.
_STATES = {
    "sampling": "A chance slip; another try may be right",
    "constraint": "It breaks something that the prompt requires",
    "compilation": "The request was put into the wrong prompt",
    "search": "A better picture was passed over",
    "reachability": "This model cannot draw it",
    "evaluator": "The judge measures the wrong thing",
    "intent": "The prompt does not say what was meant",
}


def label_sheet(
    sample: StepSample, declared: Sequence[str], seen: Sequence[str], seed: int, pictures: Pictures
) -> Questionnaire:
    """People choose among the `declared` states; or, with none, the usual faults and the labels `seen` so far."""
    states = declared or [*_FAULTS, *(state for state in seen if state not in _OTHER), *_OTHER]
    words = _FAULTS | _OTHER | _STATES
    choices = {state: words.get(state, state.replace("_", " ").capitalize()) for state in states}

    def entries(episode: list[Step]) -> list[Entry]:
        outputs = dict.fromkeys(output for step in episode for output in step.pictures.values())
        drawn = {output: pictures.drawn(output) for output in outputs}

        def entry(step: Step) -> Entry:
            source = "adjudication" if step.disputes else "human"
            prompt, asks = (step.prompt or "No prompt was logged.")[:LONGEST_PROMPT], {}
            for label, output in step.pictures.items():
                said = "; ".join(choices.get(state, state) for state in step.disputes.get(label, ()))
                key = key_of(seed, source, step.record["fixture_id"], prompt, drawn[output].digest)
                asks[label] = Question(key, prompt, (drawn[output],), said and f"People differ: {said}.")
            row = step.record | {"label_source": source}
            return Entry({"id": f"label-{key_of(row)}"} | row, asks)

        # In their own order, the last picture would be known for the one that the judge passed.
        return sorted(map(entry, episode), key=lambda entry: entry.row["id"])

    return Questionnaire("labels", choices, chain.from_iterable(in_threads(entries, _episodes(sample))))


def _episodes(sample: StepSample) -> Iterator[list[Step]]:
    for _, steps in groupby(
        sample.steps, lambda step: step.record.get("episode_id") or step.record["fixture_id"]
    ):
        yield list(steps)
