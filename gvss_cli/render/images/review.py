"""The page on which people vote."""

import base64
import hashlib
import json

from gvss_cli.core.text import FORMULA_STARTS
from gvss_cli.gate.results import EVERY_CELL
from gvss_cli.render.images.environment import environment
from gvss_cli.review.ballot import Ballot, Question
from gvss_cli.review.pictures import Absence

VOTES_FILE = "votes.csv"


def review_html(ballot: Ballot) -> str:
    templates, questions = environment(), ballot.questions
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
