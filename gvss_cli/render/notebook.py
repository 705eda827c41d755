"""Pages as a notebook shows them."""

from collections.abc import Sequence
from html import escape

from gvss_cli.render.page import Cell, Page, Table, Tone, printable, toned

# Legible on light and dark themes alike.
_COLOURS = {Tone.GOOD: "#2e9e57", Tone.BAD: "#e0483e", Tone.UNSURE: "#b8860b", Tone.FAINT: "#808080"}


def notebook_html(page: Page, warnings: Sequence[str]) -> str:
    parts = [_element("p", f"Warning: {message}", f"color:{_COLOURS[Tone.UNSURE]}") for message in warnings]
    parts += [_table(block) if isinstance(block, Table) else _element("p", block) for block in page.shown]
    parts.append(_element("p", page.answer, f"font-weight:bold;color:{_COLOURS.get(page.tone, 'inherit')}"))
    parts += [_element("p", f"Next: {step}") for step in page.next_steps]
    # The classes keep Jupyter from reading a dollar sign in a name as mathematics.
    return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(parts)}</div>'


def _table(table: Table) -> str:
    styles = [
        "font-family:monospace;white-space:pre"
        if column.drawing
        else f"text-align:{'right' if column.numeric else 'left'}"
        for column in table.headings
    ]

    def row(tag: str, cells: Sequence[Cell]) -> str:
        return f"<tr>{''.join(_element(tag, cell, style) for cell, style in zip(cells, styles, strict=True))}</tr>"

    shown = table.rows[: table.most_rows]
    hidden = len(table.rows) - len(shown)
    rest = f"... and {hidden:,} more; to_arrow() has them all. " if hidden else ""
    head = row("th", [column.heading for column in table.headings])
    body = "".join(row("td", cells) for cells in shown)
    drawn = f"<table><thead>{head}</thead><tbody>{body}</tbody></table>"
    return _element("strong", table.title) + drawn + _element("small", rest + table.caption)


def _element(tag: str, cell: Cell, style: str = "") -> str:
    if colour := _COLOURS.get(toned(cell).tone):
        style += f";color:{colour}"
    return f'<{tag} style="{style}">{escape(printable(toned(cell).text))}</{tag}>'
