"""The gate's answer with the images of the prompts that lost most, and the page on which people vote."""

import base64
import hashlib
import json
from collections.abc import Sequence

from jinja2 import ChoiceLoader, Environment, PackageLoader, StrictUndefined

from gvss_cli import __version__
from gvss_cli.core.results import Notice, Verdict
from gvss_cli.core.text import FORMULA_STARTS, counted
from gvss_cli.gate.results import EVERY_CELL
from gvss_cli.render import figures
from gvss_cli.render.page import Page, Table, printable, toned
from gvss_cli.render.pages.gate import LOST_PROMPTS
from gvss_cli.review.ballot import Ballot, Question
from gvss_cli.review.gallery import Gallery
from gvss_cli.review.pictures import Absence

VOTES_FILE = "votes.csv"


def _environment() -> Environment:
    """These pages share the report's colours, badges and tables."""
    return Environment(
        loader=ChoiceLoader([PackageLoader(__package__), PackageLoader("gvss_cli.render.report")]),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )


def gate_html(page: Page, verdict: Verdict, galleries: Sequence[Gallery], warnings: Sequence[Notice]) -> str:
    templates = _environment()
    templates.filters |= {
        "toned": toned,
        "counted": counted,
        "number": figures.number,
        "printable": printable,
    }
    blocks = page.shown
    label, _, answer = page.answer.partition(": ")
    has_label = label.startswith(verdict.upper())
    return templates.get_template("gate.html").render(
        label=label.capitalize() if has_label else verdict.capitalize(),
        answer=answer if has_label else page.answer,
        page=page,
        # The galleries say all that the lists of prompts do.
        tables=[
            block for block in blocks if isinstance(block, Table) and not block.title.startswith(LOST_PROMPTS)
        ],
        lines=[
            line for block in blocks if not isinstance(block, Table) and (line := toned(block)).text.strip()
        ],
        galleries=galleries,
        warnings=warnings,
        version=__version__,
    )


def review_html(ballot: Ballot) -> str:
    templates, questions = _environment(), ballot.questions
    names = [ballot.baseline, ballot.candidate]
    has_cells = any(question.task_cell != EVERY_CELL for question in questions)
    # The saved file must name the versions. Encoded, they cannot be read by accident in the page's source.
    rows = [
        {"prompt_id": question.prompt_id}
        | dict(zip(("model_a", "model_b"), names[::-1] if question.candidate_is_left else names, strict=True))
        | {"winner": None}
        | ({"task_cell": question.task_cell} if has_cells else {})
        | {"prompt": question.prompt}
        for question in questions
    ]
    data = {
        "questions": list(map(_shown, questions)),
        "sealedRows": base64.b64encode(json.dumps(rows).encode()).decode(),
        "formulaStarts": FORMULA_STARTS,
        # A model that is called a or b must not be taken for a side.
        "sideNames": {"a": "left", "b": "right"} if {"a", "b"} & {name.casefold() for name in names} else {},
        "fileName": VOTES_FILE,
    }
    # Votes are kept under this name, so they never carry over to other prompts, sides or images.
    data["id"] = hashlib.sha256(json.dumps(data).encode()).hexdigest()[:20]
    script = templates.get_template("review.js").render()
    digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    return templates.get_template("review.html").render(data=data, script=script, script_digest=digest)


def _shown(question: Question) -> dict[str, object]:
    """With no file names, which often say whose an image is."""
    return {
        "prompt": question.prompt or question.prompt_id,
        "sides": [
            {"source": picture.source, "failed": picture.absence is Absence.FAILED}
            for picture in question.pictures
        ],
    }
