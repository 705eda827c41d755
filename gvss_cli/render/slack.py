"""A page's answer as the message that Slack's incoming webhooks take."""

from collections.abc import Sequence
from html import escape

from gvss_cli.core.results import Json
from gvss_cli.render.page import Page, Tone, Toned, printable

_LINES_OF_A_KIND = 5
# Slack's limit for the text of one block.
_MOST_CHARACTERS = 3000


def slack_message(command: str, exit_code: int, page: Page, warnings: Sequence[str]) -> Json:
    """Slack shows the block, in which nothing is markup. Its notifications, and other chats, show `text`."""
    faults = [block.text for block in page.shown if isinstance(block, Toned) and block.tone is Tone.BAD]
    lines = [
        f"gvss {command} (exit {exit_code:d}): {page.answer}",
        *faults[:_LINES_OF_A_KIND],
        *(f"Warning: {warning}" for warning in warnings[:_LINES_OF_A_KIND]),
        *(f"Next: {step}" for step in page.next_steps[:_LINES_OF_A_KIND]),
    ]
    text = escape("\n".join(map(printable, lines)), quote=False)
    if len(text) > _MOST_CHARACTERS:
        text = text[: _MOST_CHARACTERS - 3] + "..."
    block = {"type": "section", "text": {"type": "plain_text", "text": text, "emoji": False}}
    return {"text": text, "mrkdwn": False, "blocks": [block]}
