"""The gate's answer with its prompts and pictures, and the pages on which people vote or label."""

import base64
import hashlib
import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from urllib.parse import quote

from jinja2 import Environment

from gvss_cli.core.results import Json, Notice
from gvss_cli.core.text import FORMULA_STARTS
from gvss_cli.gate.drift_test import Drift
from gvss_cli.gate.results import CellStatus
from gvss_cli.render.html import html_templates
from gvss_cli.render.page import Details, Page, Table, printable
from gvss_cli.render.pages.gate import LOST_PROMPTS, status_of
from gvss_cli.review.gallery import Gallery, View
from gvss_cli.review.pictures import PAGE_BYTES, Absence
from gvss_cli.review.questions import Entry, Question, Questionnaire, key_of

# Room for a page's own markup, styles and script.
_FRAME_BYTES = 100_000


@dataclass(frozen=True)
class Part:
    """One file of a review. `review` is the same in all of them, and names the files that people save."""

    path: Path
    html: str
    review: str
    questions: int


def part_path(first: Path, number: int) -> Path:
    return first if number == 1 else first.with_stem(f"{first.stem}-part-{number}")


def is_part(path: Path, number: int) -> bool:
    """Whether the file is that part of some review, going by its title."""
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return bool(re.search(rb"<title>Review \w+, part %d:" % number, file.read(2000)))


def review_parts(sheet: Questionnaire, out: Path) -> Iterator[Part]:
    """As many pages as it takes to keep each small enough to send. Only one is in memory at a time."""
    entries, keys, size, number, review = list[Entry](), set[str](), _FRAME_BYTES, 1, ""

    def bytes_of(entry: Entry) -> int:
        questions = {
            question.key: _shown(question) for question in entry.asks.values() if question.key not in keys
        }
        return len(_as_json(questions)) + 2 * len(json.dumps(_row(entry)))

    for entry in sheet.entries:
        review = review or key_of([question.key for question in entry.asks.values()])[:6]
        if entries and size + bytes_of(entry) > PAGE_BYTES:
            yield _part(sheet, entries, out, review, number, is_last=False)
            entries, keys, size, number = [], set(), _FRAME_BYTES, number + 1
        size += bytes_of(entry)
        entries.append(entry)
        keys.update(question.key for question in entry.asks.values())
    yield _part(sheet, entries, out, review, number, is_last=True)


def gate_html(page: Page, drift: Drift, gallery: Gallery, warnings: Sequence[Notice]) -> str:
    # What the terminal only counts is here in full.
    blocks = [
        shown
        for block in page.blocks
        for shown in (block.blocks if isinstance(block, Details) and block.instead else [block])
    ]
    # The gallery says all that the lists of prompts do.
    shown = [
        block
        for block in replace(page, blocks=blocks).shown
        if not (isinstance(block, Table) and block.title.startswith(LOST_PROMPTS))
        and not (isinstance(block, str) and (block.startswith(("Worst in ", "  ")) or not block))
    ]
    verdict = drift.verdict
    label, _, answer = page.answer.partition(": ")
    has_label = label.startswith(verdict.upper())
    is_one_pair = len({(found.baseline, found.candidate, found.traffic) for found in drift.rewards}) == 1
    views = [_view(view, names_pair=not is_one_pair) for view in gallery.views]

    def html(embedded: dict[str, str]) -> str:
        return _html(
            "gate",
            {"views": views, "pictures": gallery.pictures, "embedded": embedded, "isOnePair": is_one_pair},
            label=label.capitalize() if has_label else verdict.capitalize(),
            answer=answer if has_label else page.answer,
            page=page,
            blocks=shown,
            has_prompts=bool(views),
            warnings=warnings,
        )

    room, fitting = PAGE_BYTES - len(html({}).encode(errors="backslashreplace")), {}
    for key, source in gallery.embedded.items():
        if (room := room - len(json.dumps({key: source}))) < 0:
            break
        fitting[key] = source
    return html(fitting)


def _view(view: View, *, names_pair: bool) -> Json:
    found = view.comparison
    pair = f": {found.baseline} → {found.candidate}, {found.traffic}" if names_pair else ""
    parts = [
        {
            "name": name.partition(" ")[2] or "(overall)",
            "kind": name.partition(" ")[0],
            "status": status_of(part).text,
            "isWorse": part.status is CellStatus.WORSE,
            "meaning": getattr(part, "meaning", None),
        }
        for name, part in view.parts.items()
    ]
    return {
        "metric": found.metric,
        "title": f"{found.metric}{pair} ({found.verdict})",
        "models": [found.baseline, found.candidate],
        "isVotes": bool(found.votes),
        "hasCells": len(found.cells) > 1,
        "parts": parts,
        "prompts": view.prompts,
        "total": view.total,
    }


def _part(
    sheet: Questionnaire, entries: list[Entry], out: Path, review: str, number: int, *, is_last: bool
) -> Part:
    questions = {question.key: question for entry in entries for question in reversed(entry.asks.values())}
    data = {
        "kind": sheet.kind,
        "questions": list(map(_shown, questions.values())),
        # The saved file must name the models, or the judge's reports. Encoded, they cannot be read by accident.
        "sealedRows": base64.b64encode(json.dumps(list(map(_row, entries))).encode()).decode(),
        "formulaStarts": FORMULA_STARTS,
        "review": review,
        "part": None if number == 1 and is_last else number,
    }
    following = None if is_last else part_path(out, number + 1).name
    html = _html("review", data, choices=sheet.choices, following=following, link=quote(following or ""))
    return Part(part_path(out, number), html, review, len(questions))


def _row(entry: Entry) -> Json:
    return {"row": entry.row, "asks": [(column, question.key) for column, question in entry.asks.items()]}


def _shown(question: Question) -> Json:
    """With no file names, which often say whose an image is."""
    digests = [picture.digest or "" for picture in question.pictures]
    return {
        "key": question.key,
        "prompt": question.prompt,
        "hint": question.hint,
        # A vote is kept for the picture and not for its side, which may be the other on another page.
        "isTurned": digests != sorted(digests),
        "sides": [
            {"source": picture.source, "failed": picture.absence is Absence.FAILED}
            for picture in question.pictures
        ],
    }


def _as_json(data: object) -> bytes:
    """With no `<`, which could end the element that holds it."""
    return json.dumps(data, ensure_ascii=False).replace("<", "\\u003c").encode(errors="backslashreplace")


def _html(name: str, data: Json, **values: object) -> str:
    templates = _templates()
    script = "".join(templates.get_template(f"{own}.js").render() for own in ("viewer", name))
    digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    return templates.get_template(f"{name}.html").render(
        values, name=name, data=data, json=_as_json(data).decode(), script=script, script_digest=digest
    )


@cache
def _templates() -> Environment:
    """These pages share the report's colours, badges and tables."""
    templates = html_templates("render.images", "render.report")
    templates.filters["printable"] = printable
    return templates
