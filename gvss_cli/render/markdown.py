"""Pages as GitHub-flavoured Markdown."""

import re
from collections.abc import Iterable

from gvss_cli.render.page import Cell, Page, Table, Tone, printable, toned

# Inline markup anywhere, block markup at the start of a line, and what would begin an automatic link.
_MARKUP = re.compile(r"[\\`*_\[\]<>|&~$#]|^[-+=]|(?<=\d)[.)](?= )|:(?=//)|(?<=www)\.")
# No escape keeps GitHub from making flux@1.1-pro a mail link, or @name a mention. In a code span they stay text.
_WITH_AT_SIGN = re.compile(r"((?<![\w.+@-])[\w.+-]*@[\w.+@-]*[\w+@-])", re.ASCII)


def markdown_text(page: Page) -> str:
    parts = [f"**{escaped(page.answer)}**"]
    parts += [_table(block) if isinstance(block, Table) else _cell(block) for block in page.shown]
    parts += [f"Next: {escaped(step)}" for step in page.next_steps]
    return "\n\n".join(parts) + "\n"


def escaped(text: str) -> str:
    parts = _WITH_AT_SIGN.split(printable(text).strip())
    return "".join(
        f"`{part}`" if index % 2 else _MARKUP.sub(r"\\\g<0>", part) for index, part in enumerate(parts)
    )


def _table(table: Table) -> str:
    shown = [(index, column) for index, column in enumerate(table.headings) if not column.drawing]
    lines = [f"### {escaped(table.title)}", ""] if table.title else []
    lines.append(_row(escaped(column.heading) for _, column in shown))
    lines.append(_row("---:" if column.numeric else "---" for _, column in shown))
    lines += [_row(_cell(row[index]) for index, _ in shown) for row in table.rows]
    if table.caption:
        lines += ["", escaped(table.caption)]
    return "\n".join(lines)


def _row(cells: Iterable[str]) -> str:
    return f"| {' | '.join(cells)} |"


def _cell(cell: Cell) -> str:
    text = escaped(toned(cell).text)
    return f"**{text}**" if text and toned(cell).tone is Tone.BAD else text
