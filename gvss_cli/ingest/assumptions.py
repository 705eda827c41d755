"""What was taken on trust in rows that are well formed: the words for failure, their times, and their names."""

import re
import shlex
from collections import Counter
from collections.abc import Iterable
from datetime import date, datetime, timedelta
from itertools import accumulate

from gvss_cli.core.results import Notes
from gvss_cli.core.text import case_variants, counted, listed
from gvss_cli.core.times import iso, now
from gvss_cli.ingest.drafts import Draft
from gvss_cli.ingest.mapping import Mapping
from gvss_cli.store.contents import Contents
from gvss_cli.store.database import Database
from gvss_cli.store.sql_text import literal

_MOST_WORDS = 20
_PLAINLY_A_FAILURE = re.compile(
    r"err|fail|exception|time.?out|timed|refus|reject|den(y|ied)|block|filter|cancel|abort|limit|invalid|"
    r"unavail|overload|exceed|crash|nsfw|moderat|safety|policy|violat|forbid|unauth|oom|outage|\b[45](\d\d|xx)\b",
    re.IGNORECASE,
)
# Covers a local time that was logged with no offset.
_CLOCK_SLACK = timedelta(days=1)
_FAR = timedelta(days=30)
_FEW = 0.02
_FIX = "Check the clock, and how the time is written."


def failure_words(database: Database, drafts: Iterable[Draft]) -> dict[str, int]:
    """The commonest values that were counted as failures."""
    words = Counter[str]()
    for draft in (draft for draft in drafts if "failure_status" in draft.columns):
        rows = database.rows(
            f"SELECT left(failure_status, 60), count(*) FROM {draft.sql} WHERE failure_status != 'ok' "
            f"GROUP BY ALL ORDER BY 2 DESC, 1 LIMIT {_MOST_WORDS}"
        )
        words.update(dict(rows))
    return dict(words.most_common(_MOST_WORDS))


def warn_of_failure_words(words: dict[str, int], mapping: Mapping, notes: Notes) -> None:
    if mapping.importer and not mapping.gives("failure_status"):
        return
    chosen = {word for codes in mapping.recodes.values() for word in codes.values()}
    doubtful = [word for word in words if not _PLAINLY_A_FAILURE.search(word) and word not in chosen]
    if doubtful:
        counts = listed(f"'{word}' ({words[word]:,})" for word in doubtful)
        notes.warn(
            "words_counted_as_failures",
            f"Calls with the failure_status {counts} were counted as failed. A word that means that the call "
            f"worked needs an option such as --recode {shlex.quote(f'failure_status={doubtful[0]}:ok')}.",
        )


def warn_of_times(
    database: Database, draft: Draft, contents: Contents, files: list[str], notes: Notes
) -> None:
    """`files` names each of the draft's sources."""
    if "time" not in draft.columns:
        return
    first, last = map(datetime.fromisoformat, contents.times)

    def warn(code: str, condition: str, what: str) -> None:
        ((count, example),) = database.rows(
            f"SELECT count(*), min((_source, _line, time)) FROM {draft.sql} WHERE {condition}"
        )
        if count:
            source, line, time = example
            where = f"{files[source]}, line {line} has {iso(time)}"
            notes.warn(code, f"{counted(count, 'record is', 'records are')} dated {what}: {where}. {_FIX}")

    latest = now() + _CLOCK_SLACK
    if last > latest:
        warn("future_times", f"time > {literal(latest)}", "in the future")
    if last - first > _FAR:
        days = database.rows(
            f"SELECT time::DATE, count(*) FROM {draft.sql} WHERE time <= {literal(latest)} GROUP BY 1 ORDER BY 1"
        )
        if bulk := _bulk(days):
            start, end = (literal(str(day)) for day in bulk)
            outside = f"time::DATE NOT BETWEEN {start} AND {end} AND time <= {literal(latest)}"
            warn("stray_times", outside, f"far from the rest, which run from {bulk[0]} to {bulk[1]}")


def _bulk(days: list[tuple[date, int]]) -> tuple[date, date] | None:
    """The first and last day but for a few rows that are further from the rest than the rest is long."""
    total = sum(count for _, count in days)
    if total < 5:
        return None

    def past_a_few(ordered: list[tuple[date, int]]) -> date:
        seen = accumulate(count for _, count in ordered)
        return next(day for (day, _), rows in zip(ordered, seen, strict=True) if rows > max(1, _FEW * total))

    start, end = past_a_few(days), past_a_few(days[::-1])
    reach = max(end - start, _FAR)
    near = [day for day, _ in days if start - day <= reach and day - end <= reach]
    return (near[0], near[-1]) if len(near) < len(days) else None


def warn_of_cell_spellings(cells: set[str], stored: Contents, notes: Notes) -> None:
    """The log has only checksums of the stored cells, so it is asked for the usual other spellings."""
    others = {
        form for cell in cells for form in (cell.lower(), cell.upper(), cell.title(), cell.capitalize())
    }
    for names in case_variants(cells | set(filter(stored.may_have_cell, others))):
        notes.warn(
            "names_differ_in_case",
            f"{listed(names)} count as different task cells. If they are one, they need "
            f"--recode {shlex.quote(f'task_cell={names[0]}:{names[-1]}')}.",
        )
