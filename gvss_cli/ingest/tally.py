"""What became of each source's rows."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

from gvss_cli.core.errors import InputError
from gvss_cli.core.text import counted
from gvss_cli.ingest.batch import BadRow
from gvss_cli.ingest.inputs import Input
from gvss_cli.ingest.sources import Opening
from gvss_cli.store.snapshot import Source

FAULTS_SHOWN = 10


@dataclass
class FileTally:
    file: Input
    opening: Opening
    # What the file had in common with an earlier source, and the source that it now is, if it is a new one.
    earlier: Source | None = None
    source: Source | None = None
    is_open_line: bool = False
    good: int = 0
    bad: int = 0
    first_bad: list[BadRow] = field(default_factory=list)
    skipped: Counter[str] = field(default_factory=Counter)

    def count_bad(self, rows: Sequence[BadRow]) -> None:
        self.bad += len(rows)
        self.first_bad = sorted([*self.first_bad, *rows[:FAULTS_SHOWN]], key=lambda row: row.line)[
            :FAULTS_SHOWN
        ]

    def turn_bad(self, first: Sequence[BadRow], count: int) -> None:
        """Count as bad some rows that had passed, of which `first` are the first."""
        self.count_bad(first)
        self.good, self.bad = self.good - count, self.bad + count - len(first)
        if source := self.source:
            self.source = source._replace(
                records=source.records - count, quarantined=source.quarantined + count
            )


@dataclass(frozen=True)
class Fault:
    file: str
    line: int
    field: str | None
    reason: str

    def __str__(self) -> str:
        return f"{self.file}, line {self.line}: {f'{self.field} ' if self.field else ''}{self.reason}."


def first_faults(tallies: Sequence[FileTally]) -> list[Fault]:
    faults = [Fault(tally.file.name, *row[:3]) for tally in tallies for row in tally.first_bad]
    return faults[:FAULTS_SHOWN]


def bad_rows_error(tallies: Sequence[FileTally], consequence: str, advice: str = "") -> InputError:
    faults, total = first_faults(tallies), sum(tally.bad for tally in tallies)
    lines = [f"{counted(total, 'bad row')}, so {consequence}.", *(f"  {fault}" for fault in faults)]
    if total > len(faults):
        lines.append(f"  ... and {total - len(faults):,} more.")
    return InputError("bad_rows", "\n".join(filter(None, [*lines, advice])), total=total, rows=faults)
