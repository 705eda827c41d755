"""Warnings about an ingest that worked: what was taken on trust, and likely mistakes."""

import difflib
import re
import shlex
from collections.abc import Sequence
from datetime import date, datetime, timedelta
from itertools import accumulate

from gvss_cli.core.event_settings import EXAMPLE
from gvss_cli.core.results import Notes
from gvss_cli.core.text import case_variants, counted, listed
from gvss_cli.core.times import iso, now
from gvss_cli.ingest.addition import Addition
from gvss_cli.ingest.binding import likely_column
from gvss_cli.ingest.drafts import Draft
from gvss_cli.ingest.importers.otel import NO_OUTPUT_TYPE
from gvss_cli.ingest.mapping import Mapping, Origin, read_other_rows
from gvss_cli.ingest.sources import OPENING_BYTES
from gvss_cli.ingest.staging import Staging
from gvss_cli.ingest.tally import FileTally
from gvss_cli.store.contents import Contents
from gvss_cli.store.scans import stored_sql
from gvss_cli.store.schema import (
    EVENT,
    EXTRA,
    FIELDS,
    OUTCOME,
    QUARANTINE,
    ROUTING,
    field_named,
    loose,
    spelled_like,
)
from gvss_cli.store.snapshot import Source
from gvss_cli.store.sql_text import literal

_PLAINLY_A_FAILURE = re.compile(
    r"err|fail|exception|time.?out|timed|refus|reject|den(y|ied)|block|filter|cancel|abort|limit|invalid|"
    r"unavail|overload|exceed|crash|nsfw|moderat|safety|policy|violat|forbid|unauth|oom|outage|\b[45](\d\d|xx)\b",
    re.IGNORECASE,
)
# A local time that was logged with no offset can be up to a day ahead.
_CLOCK_SLACK = timedelta(days=1)
_FAR = timedelta(days=30)
_FEW = 0.02
_FIX = "Check the clock, and how the time is written."
_MISSPELLING = 0.88
# Logs with these endings are rotated. Any other file whose content is replaced was probably exported again.
_ROTATING = (".jsonl", ".ndjson", ".log")


def warn_of_assumptions(addition: Addition, staging: Staging, notes: Notes) -> None:
    """The warnings that also apply to files that are read with no store."""
    _warn_of_failure_words(addition.failure_words, staging.reading.mapping, notes)
    _warn_of_cell_spellings(staging.distinct["task_cell"], addition.snapshot.contents[ROUTING], notes)
    for draft in (draft for draft in addition.drafts if "time" in draft.columns):
        _warn_of_times(addition, draft, notes)
    for draft in (draft for draft in addition.drafts if draft.kind == OUTCOME):
        _warn_of_overwritten_rewards(addition, draft, staging.reading.mapping, notes)
        _warn_of_undated_events(addition.contents[OUTCOME], notes)
    for tally in (tally for tally in addition.tallies if tally.nan_rewards):
        notes.warn(
            "nan_rewards",
            f"{tally.file.name}: {counted(tally.nan_rewards, 'reward is', 'rewards are')} NaN, and so unknown. If "
            "NaN stands for the worst score, add --recode reward=NaN:0.",
        )


def warn_of_mistakes(addition: Addition, staging: Staging, known: Sequence[Source], notes: Notes) -> None:
    warn_of_assumptions(addition, staging, notes)
    added = {kind: held for kind, held in addition.contents.items() if held.rows and kind != QUARANTINE}
    if any("id" not in contents.columns for contents in added.values()):
        for tally in addition.tallies:
            if tally.source and tally.good and not tally.earlier:
                _warn_if_counted_twice(tally, tally.source, known, staging, notes)
    for kind, contents in added.items():
        _warn_of_misspellings(kind, contents, notes)
    if ROUTING in added:
        _warn_of_spellings(added[ROUTING], addition.snapshot.contents[ROUTING], notes)
    mapping = staging.reading.mapping
    has_rewards = any("reward" in draft.columns for draft in staging.drafts.values())
    if added and mapping.reward_scale and not (has_rewards or mapping.is_saved or mapping.importer):
        notes.warn("no_rewards", "--reward-scale found no rewards to scale. Add --map reward=COLUMN.")
    _warn_of_imports(added, addition.tallies, mapping, notes)
    extras = added[OUTCOME].keys_of(EXTRA) if OUTCOME in added else []
    if not mapping.kind and any(field_named(ROUTING, name) == "provider" for name in extras):
        notes.warn(
            "read_as_outcomes",
            "Rows with both routing_id and provider were read as outcomes. If they are requests, they need "
            "--map id=routing_id; if not, --kind outcome says so.",
        )


def _warn_of_overwritten_rewards(addition: Addition, draft: Draft, mapping: Mapping, notes: Notes) -> None:
    """A later reward corrects an earlier one, which is wrong where both stand for things that a user did."""
    recoded = {field_named(OUTCOME, name) for name in mapping.recodes}
    mapped = [n for n in ("reward", "accepted") if n in draft.columns and (mapping.gives(n) or n in recoded)]
    if not mapped:
        return
    scorer, stored = "routing_id, evaluator, evaluator_version, rater", stored_sql(addition.snapshot, OUTCOME)
    scores = f"SELECT {scorer}, {mapped[0]} AS score"
    ((requests,),) = addition.database.rows(f"""
        SELECT count(DISTINCT routing_id) FROM (
            SELECT routing_id FROM (
                {scores} FROM {draft.sql} UNION ALL {scores} FROM {stored} SEMI JOIN {draft.sql} USING (routing_id)
            ) GROUP BY {scorer} HAVING min(score) < max(score)
        )""")
    if requests:
        notes.warn(
            "rewards_overwritten",
            f"{counted(requests, 'request has', 'requests have')} rewards that differ, and only the latest counts. "
            "If they stand for what users did, such as a download and then a regenerate, read them with "
            f"--map event=COLUMN instead, and give their worth in gvss.toml, as in {EXAMPLE}. The best then counts.",
        )


def _warn_of_undated_events(added: Contents, notes: Notes) -> None:
    extras = added.keys_of(EXTRA)
    if spelled_like(EVENT, extras) and "time" not in added.columns:
        column = shlex.quote(f"time={likely_column('time', extras) or 'COLUMN'}")
        notes.warn(
            "undated_events",
            "The events have no time, so each counts however long after its request it came. If a column holds "
            f"the time, it needs --map {column}.",
        )


def _warn_if_counted_twice(
    tally: FileTally, source: Source, known: Sequence[Source], staging: Staging, notes: Notes
) -> None:
    known = [other for other in known if not read_other_rows(source.mapping, other.mapping)]
    name, alike = tally.file.name, set(tally.opening.matches(known))
    same_bytes = [other.commit for other in known if other.digest == source.digest]
    # A file whose earlier rows have turned up under another name was rotated too.
    rotates = name.endswith(_ROTATING) or staging.reading.growing
    rotates |= any(other.earlier and other.earlier.path == source.path for other in staging.tallies)
    # A file that had bad rows was probably corrected by hand, unless a program is writing it.
    mends = not staging.reading.growing
    at_home = [other for other in known if source.path and other.path == source.path]
    changed = {other for other in at_home if other in alike or not rotates or (mends and other.quarantined)}
    changed |= {other for other in alike if other.size >= OPENING_BYTES}
    if same_bytes:
        notes.warn(
            "mapping_changed",
            f"{name} was ingested in commit {same_bytes[-1]} with another mapping, so its records are added "
            f"again. If that one was a mistake, run 'gvss retract {same_bytes[-1]}'.",
        )
    elif commit := max((other.commit for other in changed), default=None):
        notes.warn(
            "source_changed",
            f"{name} or its mapping has changed since commit {commit}, so all of it is added. If "
            f"records without ids are now there twice, run 'gvss retract {commit}'.",
        )


def _warn_of_misspellings(kind: str, contents: Contents, notes: Notes) -> None:
    unfilled = {loose(name): name for name in FIELDS[kind] if name not in contents.columns}
    for extra in contents.keys_of(EXTRA):
        for match in difflib.get_close_matches(loose(extra), unfilled, 1, _MISSPELLING):
            notes.warn(
                "possible_misspelling",
                f"'{extra}' was kept as an extra field. If it is {unfilled[match]}, it needs "
                f"--map {shlex.quote(f'{unfilled[match]}={extra}')}.",
            )


def _warn_of_spellings(added: Contents, stored: Contents, notes: Notes) -> None:
    for names in case_variants([*added.providers, *stored.providers]):
        if not added.providers.keys().isdisjoint(names):
            notes.warn(
                "names_differ_in_case",
                f"{listed(names)} count as different providers. If they are one, give them an alias in "
                "gvss.toml, then retract these records and ingest them again.",
            )


def _warn_of_imports(
    added: dict[str, Contents], tallies: Sequence[FileTally], mapping: Mapping, notes: Notes
) -> None:
    if mapping.origin is not Origin.OTEL:
        return
    if ROUTING not in added and (spans := sum(tally.skipped[NO_OUTPUT_TYPE] for tally in tallies)):
        notes.warn(
            "no_image_spans",
            f"Skipped {counted(spans, 'span')} with a model's name but no sign of an image. Set "
            "gen_ai.output.type to 'image' on such spans, or name the model under [aliases] in gvss.toml. "
            "To read these again, first 'gvss retract' this commit.",
        )
    if OUTCOME in added and added[OUTCOME].columns.isdisjoint({"reward", "accepted"}):
        names = added[OUTCOME].keys_of("quality_metrics")
        if names and "reward" not in mapping.columns:
            scale = "" if mapping.reward_scale else " --reward-scale LOW:HIGH"
            why = "The log has several evaluations" if mapping.reward_scale else "Scores have no fixed range"
            notes.warn(
                "scores_are_not_rewards",
                f"{why}, so they were kept as quality metrics: {listed(names)}. Judge by one with --metric "
                f"NAME --range LOW:HIGH, or ingest with --map reward=NAME{scale} to make it the reward.",
            )


def _warn_of_failure_words(words: dict[str, int], mapping: Mapping, notes: Notes) -> None:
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


def _warn_of_times(addition: Addition, draft: Draft, notes: Notes) -> None:
    database = addition.database
    first, last = map(datetime.fromisoformat, addition.contents[draft.kind].times)

    def warn(code: str, condition: str, what: str) -> None:
        ((count, example),) = database.rows(
            f"SELECT count(*), min((_source, _line, time)) FROM {draft.sql} WHERE {condition}"
        )
        if count:
            source, line, time = example
            where = f"{addition.tallies[source].file.name}, line {line} has {iso(time)}"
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
    """The first and last day of the log without its stray rows, or None if it has none.

    Stray rows are a few that lie further from the rest than the rest is long.
    """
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


def _warn_of_cell_spellings(cells: set[str], stored: Contents, notes: Notes) -> None:
    """The commit log has only checksums of the stored cells, so each usual spelling is looked up in it."""
    others = {
        form for cell in cells for form in (cell.lower(), cell.upper(), cell.title(), cell.capitalize())
    }
    for names in case_variants(cells | set(filter(stored.may_have_cell, others))):
        notes.warn(
            "names_differ_in_case",
            f"{listed(names)} count as different task cells. If they are one, they need "
            f"--recode {shlex.quote(f'task_cell={names[0]}:{names[-1]}')}.",
        )
