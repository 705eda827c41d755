"""A map of rows by columns, as tables that each fit 80 columns."""

from collections.abc import Collection, Mapping

from gvss_cli.render.page import Block, Cell, Details, Table, Tone, Toned, numeric, toned

_WIDTH = 80
_GAP = 2
_MOST_BANDS = 2
_LONGEST_LABEL = 24


def grid(
    entries: Mapping[tuple[str, str], Cell],
    corner: str,
    *,
    title: str,
    caption: str = "",
    first: Collection[str] = (),
) -> list[Block]:
    """`entries` has every (row, column). Where rows have to be cut, those in `first` are the ones kept."""
    rows = list(dict.fromkeys(row for row, _ in entries))
    columns = list(dict.fromkeys(column for _, column in entries))
    if len(rows) > (Table.most_rows or 0):
        rows.sort(key=lambda row: row not in first)
    room = _WIDTH - min(max(map(len, [corner, *rows])), _LONGEST_LABEL)
    bands: list[list[str]] = [[]]
    used = 0
    for column in columns:
        width = _GAP + max(len(column), *(len(toned(entries[row, column]).text) for row in rows))
        if bands[-1] and used + width > room:
            bands.append([])
            used = 0
        bands[-1].append(column)
        used += width
    tables = [
        Table(
            [corner, *numeric(*band)],
            [[row, *(entries[row, column] for column in band)] for row in rows],
            title=title if band is bands[0] else "",
            caption=caption if band is bands[:_MOST_BANDS][-1] else "",
        )
        for band in bands
    ]
    if len(bands) <= _MOST_BANDS:
        return [*tables]
    rest = f"... and {sum(map(len, bands[_MOST_BANDS:])):,} more columns; --details shows them all."
    return [*tables[:_MOST_BANDS], Details(tables[_MOST_BANDS:], Toned(rest, Tone.FAINT))]
