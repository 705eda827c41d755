"""Pages on a terminal, or in a log that captures one."""

from typing import TextIO

from rich import box
from rich.cells import cell_len
from rich.console import Console
from rich.table import Table as RichTable
from rich.text import Text

from gvss_cli.render.page import Cell, Page, Table, Tone, printable, toned

_STYLES = {
    Tone.PLAIN: "",
    Tone.GOOD: "green",
    Tone.BAD: "bold red",
    Tone.UNSURE: "yellow",
    Tone.FAINT: "dim",
}
_GAP = 2
_RULE_UNDER_HEADINGS = box.Box("    \n    \n -- \n    \n    \n    \n    \n    \n", ascii=True)


def terminal_text(page: Page, stream: TextIO, *, colour: bool = True) -> str:
    """The page as `stream` should get it: coloured and wrapped only where that is a terminal."""
    console = Console(file=stream, highlight=False, markup=False, emoji=False)
    if not colour or console.no_color:
        console = Console(file=stream, highlight=False, markup=False, emoji=False, color_system=None)
    with console.capture() as captured:
        blocks = page.shown
        for block, following in zip(blocks, [*blocks[1:], None], strict=False):
            if isinstance(block, Table):
                _print_table(console, block)
            else:
                _print_line(console, _text(block))
            if isinstance(block, Table) or not isinstance(following, Cell):
                console.print()
        _print_line(console, Text(printable(page.answer), style=f"bold {_STYLES[page.tone]}"))
        for step in page.next_steps:
            _print_line(console, Text(f"Next: {printable(step)}"))
    return "".join(line.rstrip() + "\n" for line in captured.get().splitlines())


def _print_line(console: Console, text: Text) -> None:
    # Off a terminal a sentence stays on one line, where grep can find it.
    console.print(text, soft_wrap=not console.is_terminal)


def _print_table(console: Console, table: Table) -> None:
    rows = [[_text(cell) for cell in row] for row in table.rows[: table.most_rows]]
    columns = table.headings
    widths = [
        max([cell_len(column.heading), *(row[index].cell_len for row in rows)])
        for index, column in enumerate(columns)
    ]
    shown = list(range(len(columns)))
    if sum(widths) + _GAP * (len(widths) - 1) > console.width:
        shown = [index for index in shown if not columns[index].drawing]
    unbroken = [column.numeric or column.whole for column in columns]
    room_for_words = console.width - sum(_GAP + (widths[i] if unbroken[i] else 6) for i in shown)

    drawn = RichTable(
        box=_RULE_UNDER_HEADINGS, show_edge=False, pad_edge=False, padding=(0, 1, 0, 0), header_style="bold"
    )
    for index in shown:
        column = columns[index]
        drawn.add_column(
            Text(printable(column.heading)),
            justify="right" if column.numeric else "left",
            no_wrap=unbroken[index] and room_for_words >= 0,
            overflow="fold",
        )
    for row in rows:
        drawn.add_row(*(row[index] for index in shown))

    if table.title:
        _print_line(console, Text(printable(table.title), style="bold"))
    console.print(drawn)
    if len(table.rows) > len(rows):
        console.print(f"... and {len(table.rows) - len(rows):,} more; --format csv lists them all.")
    if table.caption:
        _print_line(console, Text(printable(table.caption), style="dim"))


def _text(cell: Cell) -> Text:
    return Text(printable(toned(cell).text), style=_STYLES[toned(cell).tone])
