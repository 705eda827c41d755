"""Warnings about an ingest that worked, but may not be what was meant."""

import difflib
import shlex
from collections.abc import Sequence

from gvss_cli.core.results import Notes
from gvss_cli.ingest.addition import Addition
from gvss_cli.ingest.mapping import Origin
from gvss_cli.ingest.staging import Staging
from gvss_cli.ingest.tally import FileTally
from gvss_cli.store.schema import EXTRA, FIELDS, OUTCOME, loose
from gvss_cli.store.snapshot import Source

_MISSPELLING = 0.88


def warn_of_mistakes(addition: Addition, staging: Staging, known: Sequence[Source], notes: Notes) -> None:
    for number, tally in enumerate(addition.tallies):
        if tally.good and not tally.earlier and not addition.duplicates[number]:
            _warn_if_counted_twice(tally, known, notes)
    mapping = staging.reading.mapping
    if mapping.origin is Origin.OTEL and staging.drafts[OUTCOME].rows and not mapping.reward_scale:
        notes.warn(
            "scores_are_not_rewards",
            "Evaluation scores have no fixed range, so they were kept as quality metrics. Judge by one with "
            "--metric NAME --range LOW:HIGH, or ingest with --reward-scale LOW:HIGH to make them rewards.",
        )
    for kind, contents in addition.contents.items():
        unfilled = {loose(name): name for name in FIELDS[kind] if name not in contents.columns}
        for extra in contents.keys_of(EXTRA):
            for match in difflib.get_close_matches(loose(extra), unfilled, 1, _MISSPELLING):
                notes.warn(
                    "possible_misspelling",
                    f"'{extra}' was kept as an extra field. If it is {unfilled[match]}, it needs "
                    f"--map {shlex.quote(f'{unfilled[match]}={extra}')}.",
                )


def _warn_if_counted_twice(tally: FileTally, known: Sequence[Source], notes: Notes) -> None:
    source, name = tally.source, tally.file.name
    if source is None:
        return
    alike = tally.opening.matches(known)
    if same := [other for other in alike if other.digest == source.digest]:
        notes.warn(
            "mapping_changed",
            f"{name} was ingested in commit {same[-1].commit} with another mapping, so its records are added "
            f"again. If that was a mistake, run 'gvss retract {same[-1].commit}'.",
        )
    elif same := [
        other
        for other in known
        if source.path and other.path == source.path and (other in alike or other.quarantined)
    ]:
        notes.warn(
            "source_changed",
            f"{name} or its mapping has changed since commit {same[-1].commit}, so all of it is added. If records "
            f"without ids are now there twice, run 'gvss retract {same[-1].commit}'.",
        )
