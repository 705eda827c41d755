"""The gate's answer as one HTML page, with the images of the prompts that lost most."""

from collections.abc import Sequence

from gvss_cli import __version__
from gvss_cli.core.results import Notice, Verdict
from gvss_cli.core.text import counted
from gvss_cli.render import figures
from gvss_cli.render.images.environment import environment
from gvss_cli.render.page import Page, Table, printable, toned
from gvss_cli.render.pages.gate import LOST_PROMPTS
from gvss_cli.review.gallery import Gallery


def gate_html(page: Page, verdict: Verdict, galleries: Sequence[Gallery], warnings: Sequence[Notice]) -> str:
    templates = environment()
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
