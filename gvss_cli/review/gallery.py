"""What the gate's page lets people browse: each comparison's prompts, with their scores and both pictures."""

import json
import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import quote

from gvss_cli.core.results import WORST_FIRST, Json
from gvss_cli.evidence.gate.prompt_list import OVERALL, ListedPrompt
from gvss_cli.evidence.outputs import Output
from gvss_cli.gate.results import CellStatus, Comparison, Difference, urgency
from gvss_cli.review.pictures import PAGE_BYTES, Picture, Pictures, in_threads
from gvss_cli.review.questions import LONGEST_PROMPT, key_of

_MOST_PROMPTS = 5_000
# Of a page, the most that prompts and the names of their pictures may take.
_TEXT_BYTES = PAGE_BYTES // 3


@dataclass(frozen=True)
class View:
    comparison: Comparison
    # The whole, then its cells and slices, worst first; by the names that the prompts know them by.
    parts: dict[str, Difference]
    prompts: list[Json]
    # With the prompts that are not listed.
    total: int


@dataclass
class Gallery:
    """For a page in `folder`. A picture is embedded while there is room, and linked to in any case."""

    folder: Path
    reader: Pictures
    views: list[View] = field(default_factory=list)
    # By key, each picture's name, and its link or why it is missing.
    pictures: dict[str, Json] = field(default_factory=dict)
    # By key, the most telling first.
    embedded: dict[str, str] = field(default_factory=dict)
    _bytes: int = 0

    def fill(self, comparisons: Sequence[Comparison]) -> None:
        """Failures come first, and share the room for pictures."""
        listed = [found for found in comparisons if found.prompt_list]
        listed.sort(key=lambda found: WORST_FIRST.index(found.verdict))
        for place, found in enumerate(listed):
            sharing = sum(other.verdict is found.verdict for other in listed[place:])
            self._add(found, self._bytes + (PAGE_BYTES - self._bytes) // sharing, _TEXT_BYTES // len(listed))

    def _add(self, found: Comparison, picture_bytes: int, text_bytes: int) -> None:
        assert found.prompt_list
        named: dict[str, Difference] = {f"slice {part.name}": part for part in found.slices}
        named |= {f"cell {cell.task_cell}": cell for cell in found.cells if len(found.cells) > 1}
        parts = {OVERALL: found.whole} | dict(sorted(named.items(), key=lambda item: urgency(item[1])))
        in_doubt = [
            name for name, part in named.items() if part.status in (CellStatus.WORSE, CellStatus.SUSPECT)
        ]
        total, listed = found.prompt_list.most_telling(in_doubt, _MOST_PROMPTS)
        places, prompts = {name: place for place, name in enumerate(parts)}, []

        def read(output: Output) -> tuple[str, Picture | None]:
            key = key_of(output.image, output.failed, str(output.folder))
            if key not in self.embedded and self._bytes < picture_bytes:
                return key, self.reader.drawn(output)
            return key, None if key in self.pictures else self.reader.located(output)

        def with_pictures(prompt: ListedPrompt) -> tuple[ListedPrompt, list[tuple[str, Picture | None]]]:
            return prompt, list(map(read, prompt.shown.outputs)) if has_images else []

        has_images = found.prompt_list.has_images
        for prompt, pictures in in_threads(with_pictures, listed):
            entry = {
                "id": prompt.shown.prompt_id,
                "cell": prompt.shown.task_cell,
                "text": prompt.shown.prompt and prompt.shown.prompt[:LONGEST_PROMPT],
                "scores": [prompt.baseline, prompt.candidate],
                "parts": [places[name] for name in prompt.parts if name in places],
                "pictures": [key for key, _ in pictures],
            }
            described = {key: self._described(picture) for key, picture in pictures if picture}
            text_bytes -= len(json.dumps([entry, described], ensure_ascii=False).encode(errors="replace"))
            if text_bytes < 0:
                break
            prompts.append(entry)
            self.pictures |= described
            for key, picture in pictures:
                if (
                    picture
                    and picture.source
                    and picture.source.startswith("data:")
                    and key not in self.embedded
                ):
                    self.embedded[key] = picture.source
                    self._bytes += len(picture.source)
        self.views.append(View(found, parts, prompts, total))

    def _described(self, picture: Picture) -> Json:
        link = None if (picture.source or "").startswith("data:") else picture.source
        if picture.file:
            link = quote(os.fsencode(Path(os.path.relpath(picture.file, self.folder)).as_posix()))
        return {"name": picture.name, "link": link, "absence": picture.absence}
