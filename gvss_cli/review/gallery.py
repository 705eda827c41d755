"""The prompts that lost most, with both versions' pictures."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from gvss_cli.core.results import WORST_FIRST, Notes, Verdict
from gvss_cli.evidence.gate.prompt_pairs import LostPrompt
from gvss_cli.gate.results import CellStatus, Comparison
from gvss_cli.review.pictures import Picture, pictures_of

_PIXELS = 512
_MOST_GALLERIES, _MOST_SLICES = 12, 3


@dataclass(frozen=True)
class Gallery:
    comparison: Comparison
    # None for the whole suite.
    slice_name: str | None
    # With no pictures where the records name no image.
    prompts: list[tuple[LostPrompt, tuple[Picture, Picture] | None]]


def galleries(comparisons: Sequence[Comparison], folder: Path | None, notes: Notes) -> list[Gallery]:
    """Failures come first, and in each the slices that are in doubt come before the whole."""
    worst_first = sorted(comparisons, key=lambda found: WORST_FIRST.index(found.verdict))
    if any(found.verdict is Verdict.FAIL and found.worst_prompts for found in comparisons):
        worst_first = [found for found in worst_first if found.verdict is not Verdict.PASS]
    lists = [item for found in worst_first for item in _lists(found) if item[2]][:_MOST_GALLERIES]
    outputs = list(dict.fromkeys(lost.outputs for *_, prompts in lists for lost in prompts if lost.outputs))
    if not any(prompt.baseline.image or prompt.candidate.image for prompt in outputs):
        outputs = []
    pictures = dict(zip(outputs, pictures_of(outputs, folder, _PIXELS, notes), strict=True))
    return [
        Gallery(
            found, name, [(lost, pictures.get(lost.outputs) if lost.outputs else None) for lost in prompts]
        )
        for found, name, prompts in lists
    ]


def _lists(found: Comparison) -> Iterator[tuple[Comparison, str | None, list[LostPrompt]]]:
    for part in found.slices[:_MOST_SLICES]:
        if part.status in (CellStatus.WORSE, CellStatus.SUSPECT):
            yield found, part.name, part.worst_prompts
    yield found, None, found.worst_prompts
