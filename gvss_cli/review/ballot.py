"""What people vote on: a random sample of the prompts that two versions ran, with sides drawn at random."""

import random
from dataclasses import dataclass
from pathlib import Path

from gvss_cli.core.errors import NoEvidenceError
from gvss_cli.core.names import Pair
from gvss_cli.core.results import Notes
from gvss_cli.core.text import counted
from gvss_cli.evidence.outputs import has_images, has_text, sample_prompts
from gvss_cli.evidence.selection.survey import Survey
from gvss_cli.review.pictures import Picture, pictures_of

_PIXELS = 768


@dataclass(frozen=True)
class Question:
    task_cell: str
    prompt_id: str
    prompt: str | None
    # The left side, then the right.
    pictures: tuple[Picture, Picture]
    candidate_is_left: bool


@dataclass(frozen=True)
class Ballot:
    baseline: str
    candidate: str
    questions: list[Question]
    # How many prompts the sample was drawn from.
    shared_prompts: int


def draw_ballot(
    survey: Survey, pair: Pair, count: int, seed: int, folder: Path | None, notes: Notes
) -> Ballot:
    if not has_images(survey.records):
        raise NoEvidenceError(
            "no_images",
            "No record has an `image`, so there is nothing to look at. Log each image's path or URL in that "
            "field, or read it with --map image=COLUMN.",
        )
    sample = sample_prompts(survey, pair, count, seed)
    if not sample.prompts:
        raise NoEvidenceError(
            "no_shared_prompts",
            f"{pair[0]} and {pair[1]} share no prompt. Run both on the same prompts, with the same prompt_id "
            "and cell; --map prompt_id=COLUMN reads it from another column.",
        )
    if sample.unshared:
        notes.warn(
            "missing_prompts",
            f"Only one of the versions ran {counted(sample.unshared, 'prompt')}. The votes will say nothing of those.",
        )
    if not has_text(survey.records):
        notes.warn(
            "no_prompt_text",
            "No record has a `prompt`, so voters see only each prompt's id. Log its text, or use --map prompt=COLUMN.",
        )
    # Each version is on the left equally often, so that a liking for one side helps neither.
    generator = random.Random(seed)
    first = generator.random() < 0.5
    sides = [(place % 2 == 0) == first for place in range(len(sample.prompts))]
    generator.shuffle(sides)
    pictures = pictures_of(sample.prompts, folder, _PIXELS, notes)
    questions = [
        Question(
            shown.task_cell, shown.prompt_id, shown.prompt, (new, old) if is_left else (old, new), is_left
        )
        for shown, (old, new), is_left in zip(sample.prompts, pictures, sides, strict=True)
    ]
    return Ballot(str(pair[0]), str(pair[1]), questions, sample.shared)
