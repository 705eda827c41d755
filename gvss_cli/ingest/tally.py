"""What became of each source's rows."""

import shlex
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from gvss_cli.core.errors import InputError
from gvss_cli.core.text import counted
from gvss_cli.ingest.batch import BadRow
from gvss_cli.ingest.inputs import Input
from gvss_cli.ingest.sources import Opening
from gvss_cli.store.snapshot import Source

FAULTS_SHOWN = 10
_MOST_WORDS = 12


@dataclass
class FileTally:
    file: Input
    opening: Opening
    # What the file had in common with an earlier source.
    earlier: Source | None = None
    is_open_line: bool = False
    # Whether its bad rows are set aside, and do not stop the ingest.
    quarantines: bool = False
    # The bytes that were read, with only the earlier source's rows counted.
    taken: Source | None = None
    good: int = 0
    bad: int = 0
    first_bad: list[BadRow] = field(default_factory=list)
    skipped: Counter[str] = field(default_factory=Counter)
    nan_rewards: int = 0
    # For each field of scores, the words that stood in it.
    words: dict[str, set[str]] = field(default_factory=dict)

    @property
    def source(self) -> Source | None:
        """The source that the file now is, if it brought a row."""
        skipped = self.skipped.total() - self.skipped["unfinished_last_line"]
        if not self.taken or not (self.good or self.bad or skipped):
            return None
        return self.taken._replace(
            records=self.taken.records + self.good,
            quarantined=self.taken.quarantined + self.bad,
            skipped=self.taken.skipped + skipped,
        )

    def count_bad(self, rows: Sequence[BadRow]) -> None:
        for row in rows:
            if row.word and row.field:
                words = self.words.setdefault(row.field, set())
                if len(words) <= _MOST_WORDS:
                    words.add(row.word[:40])
        self.bad += len(rows)
        by_line = sorted([*self.first_bad, *rows[:FAULTS_SHOWN]], key=lambda row: row.line)
        self.first_bad = by_line[:FAULTS_SHOWN]

    def turn_bad(self, first: Sequence[BadRow], count: int) -> None:
        """Counts `count` rows as bad that had passed. `first` has the first few of them."""
        self.count_bad(first)
        self.good, self.bad = self.good - count, self.bad + count - len(first)

    def erase(self, count: int, *, are_bad: bool) -> None:
        """Count as skipped some rows that `retract --where` keeps out."""
        if are_bad:
            self.bad -= count
        else:
            self.good -= count
        # Not in place, since a tally's copies share the counter.
        self.skipped = self.skipped + Counter(erased=count)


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


def _recoding_advice(tallies: Sequence[FileTally]) -> Iterator[str]:
    """For each field whose scores are a few words, such as grades."""
    for name in sorted({name for tally in tallies for name in tally.words}):
        words = sorted({word for tally in tallies for word in tally.words.get(name, ())})
        if len(words) <= _MOST_WORDS:
            options = " ".join(f"--recode {shlex.quote(f'{name}={word}:NUMBER')}" for word in words)
            yield f"In place of a number, {name} has {', '.join(words)}. Give each a value: {options}"


def bad_rows_error(tallies: Sequence[FileTally], consequence: str, advice: str = "") -> InputError:
    faults, total = first_faults(tallies), sum(tally.bad for tally in tallies)
    lines = [f"{counted(total, 'bad row')}, so {consequence}.", *(f"  {fault}" for fault in faults)]
    if total > len(faults):
        lines.append(f"  ... and {total - len(faults):,} more.")
    return InputError(
        "bad_rows",
        "\n".join(filter(None, [*lines, *_recoding_advice(tallies), advice])),
        total=total,
        rows=faults,
    )
