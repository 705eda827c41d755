"""Warnings about an ingest that worked, but may not be what was meant."""

import difflib
import shlex
from collections.abc import Sequence

from gvss_cli.core.results import Notes
from gvss_cli.core.text import case_variants, counted, listed
from gvss_cli.ingest import assumptions
from gvss_cli.ingest.addition import Addition
from gvss_cli.ingest.importers.otel import NO_OUTPUT_TYPE
from gvss_cli.ingest.mapping import Mapping, Origin, read_other_rows
from gvss_cli.ingest.sources import OPENING_BYTES
from gvss_cli.ingest.staging import Staging
from gvss_cli.ingest.tally import FileTally
from gvss_cli.store.contents import Contents
from gvss_cli.store.schema import EXTRA, FIELDS, OUTCOME, QUARANTINE, ROUTING, field_named, loose
from gvss_cli.store.snapshot import Source

_MISSPELLING = 0.88
# Such a file begins afresh each time that it is rotated. A table that does was probably exported again.
_ROTATING = (".jsonl", ".ndjson", ".log")


def warn_of_assumptions(addition: Addition, staging: Staging, notes: Notes) -> None:
    """What holds for files that are only compared, too."""
    assumptions.warn_of_failure_words(addition.failure_words, staging.reading.mapping, notes)
    assumptions.warn_of_cell_spellings(
        staging.distinct["task_cell"], addition.snapshot.contents[ROUTING], notes
    )
    notes.absorb(addition.notes)
    for tally in (tally for tally in addition.tallies if tally.nan_rewards):
        notes.warn(
            "nan_rewards",
            f"{tally.file.name}: {counted(tally.nan_rewards, 'reward is', 'rewards are')} NaN, and so unknown. If "
            "NaN stands for the worst score, add --recode reward=NaN:0.",
        )


def warn_of_mistakes(addition: Addition, staging: Staging, known: Sequence[Source], notes: Notes) -> None:
    warn_of_assumptions(addition, staging, notes)
    added = {
        kind: contents for kind, contents in addition.contents.items() if contents.rows and kind != QUARANTINE
    }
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
    if OUTCOME in added:
        _warn_of_outcomes(added[OUTCOME], mapping, notes)


def _warn_if_counted_twice(
    tally: FileTally, source: Source, known: Sequence[Source], staging: Staging, notes: Notes
) -> None:
    known = [other for other in known if not read_other_rows(source.mapping, other.mapping)]
    name, alike = tally.file.name, set(tally.opening.matches(known))
    same_bytes = [other.commit for other in known if other.digest == source.digest]
    # A file whose earlier rows have turned up under another name was rotated too.
    rotates = name.endswith(_ROTATING) or staging.reading.growing
    rotates |= any(other.earlier and other.earlier.path == source.path for other in staging.tallies)
    same_path = [
        other.commit
        for other in known
        if (
            source.path
            and other.path == source.path
            and (other in alike or not rotates or _was_mended(other, staging))
        )
        or (other in alike and other.size >= OPENING_BYTES)
    ]
    if same_bytes:
        notes.warn(
            "mapping_changed",
            f"{name} was ingested in commit {same_bytes[-1]} with another mapping, so its records are added "
            f"again. If that one was a mistake, run 'gvss retract {same_bytes[-1]}'.",
        )
    elif same_path:
        notes.warn(
            "source_changed",
            f"{name} or its mapping has changed since commit {same_path[-1]}, so all of it is added. If "
            f"records without ids are now there twice, run 'gvss retract {same_path[-1]}'.",
        )


def _was_mended(source: Source, staging: Staging) -> bool:
    """A file that had bad rows was probably corrected by hand, unless a program is writing it."""
    return bool(source.quarantined) and not staging.reading.growing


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


def _warn_of_outcomes(outcomes: Contents, mapping: Mapping, notes: Notes) -> None:
    if not mapping.kind and any(field_named(ROUTING, name) == "provider" for name in outcomes.keys_of(EXTRA)):
        notes.warn(
            "read_as_outcomes",
            "Rows with both routing_id and provider were read as outcomes. If they are requests, they need "
            "--map id=routing_id; if not, --kind outcome says so.",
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
