"""What people vote on: a random sample of the prompts, each with two models' pictures on random sides."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import combinations
from random import Random

from gvss_cli.core.errors import InputError, NoEvidenceError
from gvss_cli.core.names import Versioned
from gvss_cli.core.results import Notes
from gvss_cli.core.text import counted, listed
from gvss_cli.core.votes import HASH_A, HASH_B, MODEL_A, MODEL_B, WINNER
from gvss_cli.evidence.gate.votes import VotedPictures, VoteFiles
from gvss_cli.evidence.outputs import (
    PromptKey,
    PromptSample,
    every_output,
    has_images,
    has_text,
    random_outputs,
    sample_prompts,
)
from gvss_cli.evidence.selection.survey import Survey
from gvss_cli.gate.results import EVERY_CELL
from gvss_cli.review.pictures import Pictures, in_threads
from gvss_cli.review.questions import LONGEST_PROMPT, Entry, Question, Questionnaire, key_of

NO_IMAGES = (
    "No record has an `image`, so there is nothing to look at. Log each image's path or URL in that field, or read "
    "it with --map image=COLUMN."
)

# The places of two models.
_Two = tuple[int, int]


def draw_ballot(
    survey: Survey, models: Sequence[Versioned], count: int, seed: int, pictures: Pictures, notes: Notes
) -> tuple[Questionnaire, PromptSample]:
    """A larger ballot begins with the same questions, on the same sides, as a smaller one."""
    if not has_images(survey.records):
        raise NoEvidenceError("no_images", NO_IMAGES)
    sample, names = sample_prompts(survey, models, count, seed), list(map(str, models))
    if not sample.prompts:
        raise NoEvidenceError(
            "no_shared_prompts",
            f"{listed(names[:-1])} and {names[-1]} share no prompt. Give them the same prompt_id and cell, or in "
            "folders the same file names; --map prompt_id=COLUMN reads it from another column.",
        )
    if sample.unshared:
        notes.warn(
            "missing_prompts",
            f"Only one of the versions ran {counted(sample.unshared, 'prompt')}. The votes will say nothing of those.",
        )
    if not has_text(survey.records):
        notes.warn(
            "no_prompt_text",
            "Voters see only each prompt's id, since its text is not known. Beside a picture cat.png, put it in "
            "cat.txt. In a log, call it `prompt`, or use --map prompt=COLUMN.",
        )
    pairs = _pairs(sample.prompts, count, Random(seed))
    has_cells = any(cell != EVERY_CELL for cell, _ in sample.prompts)

    def entries() -> Iterator[Entry]:
        prompts = random_outputs(survey, models, [key for key, _ in pairs], seed)
        drawn = in_threads(
            lambda item: (item[0], {model: pictures.drawn(item[0].outputs[model]) for model in item[1]}),
            zip(prompts, (two for _, two in pairs), strict=True),
        )
        # Two models swap sides in every second question, so that a liking for one side helps neither.
        # In the others the pictures' hashes decide, so that no two reviews share their sides.
        owed: dict[frozenset[int], list[int]] = {}
        for shown, own in drawn:
            facts = sorted((names[model], picture.digest or "") for model, picture in own.items())
            key = key_of(seed, shown.task_cell, shown.prompt_id, facts)
            if not (sides := owed.pop(frozenset(own), None)):
                sides = Random(key).sample(list(own), 2)
                owed[frozenset(own)] = sides[::-1]
            left, right = sides
            text = shown.prompt and shown.prompt[:LONGEST_PROMPT]
            row = {"prompt_id": shown.prompt_id, MODEL_A: names[left], MODEL_B: names[right], WINNER: None}
            row |= {"task_cell": shown.task_cell} if has_cells else {}
            row |= {"prompt": text, HASH_A: own[left].digest, HASH_B: own[right].digest}
            yield Entry(row, {WINNER: Question(key, text or shown.prompt_id, (own[left], own[right]))})

    choices = {"left": "A is better", "tie": "Tie", "right": "B is better"}
    return Questionnaire("votes", choices, entries()), sample


def _pairs(
    prompts: Mapping[PromptKey, list[int]], count: int, random: Random
) -> list[tuple[PromptKey, _Two]]:
    """Each prompt gets the pair of models that has come up least. Once all have one, they get another."""
    unused = {key: list(combinations(ran, 2)) for key, ran in prompts.items()}
    uses, drawn = Counter[_Two](), list[tuple[PromptKey, _Two]]()
    while len(drawn) < count and any(unused.values()):
        for key, pairs in unused.items():
            if pairs and len(drawn) < count:
                two = min(pairs, key=lambda two: (uses[two], random.random()))
                pairs.remove(two)
                uses[two] += 1
                drawn.append((key, two))
    return drawn


def require_same_pictures(
    votes: VoteFiles,
    survey: Survey | None,
    spellings: Mapping[Versioned, Sequence[str]],
    pictures: Pictures,
    notes: Notes,
) -> None:
    """Refuses votes on pictures that these models no longer have, unless their prompts were voted on again.

    To leave them out would not do: whoever redraws only the pictures that lost would keep only the wins.
    """
    places = {name: place for place, names in enumerate(spellings.values()) for name in names}
    if not (voted := [item for item in votes.pictures() if item.left in places and item.right in places]):
        return
    now = defaultdict[tuple[str, int], set[str | None]](set)
    if survey:
        outputs = every_output(survey, list(spellings), sorted({item.prompt_id for item in voted}))
        for prompt, model, digest in in_threads(lambda item: (*item[:2], pictures.digest(item[2])), outputs):
            now[prompt, model].add(digest)
    outdated, current, unchecked = dict[VotedPictures, str](), set[object](), set[str]()

    def question(item: VotedPictures) -> object:
        return item.prompt_id, frozenset((places[item.left], places[item.right]))

    for item in voted:
        for name, digest in ((item.left, item.left_hash), (item.right, item.right_hash)):
            if digest in (known := now[item.prompt_id, places[name]]):
                continue
            if known and None not in known:
                outdated[item] = name
            else:
                unchecked.add(item.prompt_id)
        if item not in outdated:
            current.add(question(item))
    if lost := {item.prompt_id: name for item, name in outdated.items() if question(item) not in current}:
        raise InputError(
            "pictures_changed",
            f"The votes are on other pictures than {listed(sorted(set(lost.values())))} has now, for "
            f"{counted(len(lost), 'prompt')}, such as {listed(list(lost)[:3])}. Run 'gvss review' again and have "
            "people vote on the new pictures. Their browsers keep the votes on those that are unchanged.",
        )
    if outdated:
        votes.leave_out(list(outdated))
    if unchecked:
        notes.warn(
            "pictures_not_checked",
            f"The pictures of {counted(len(unchecked), 'prompt')} are not at hand, so the votes may be on earlier "
            "ones. Give the store, the logs or the folders that 'gvss review' was given.",
        )
