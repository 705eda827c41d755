"""What --dry-run shows: the first records as they would be read, and the commands that they could answer."""

import shlex
from dataclasses import dataclass

from gvss_cli.core.results import Json
from gvss_cli.ingest.drafts import Draft
from gvss_cli.ingest.staging import Staging
from gvss_cli.ingest.suggestions import likely_column
from gvss_cli.store.contents import Contents, survey
from gvss_cli.store.database import Database
from gvss_cli.store.schema import EXTRA, FIELDS, INJECTION, OUTCOME, RECORD_KINDS, ROUTING

_FIRST_RECORDS = 3
_SCORES = ("reward", "accepted", "quality_metrics")

# Each command's needs. A tuple is met by any one of its fields.
_NEEDS: dict[str, dict[str, list[tuple[str, ...]]]] = {
    ROUTING: {
        "coverage": [],
        "audit": [],
        "capability": [_SCORES],
        "drift-test": [_SCORES],
        "ope": [_SCORES, ("propensity",)],
        "fallback": [_SCORES, ("lineage_id",), ("attempt",)],
        "attribute": [_SCORES, ("lineage_id",), ("stage",)],
    },
    INJECTION: {"coverage": [], "fit diagnostic": [("failure_label", "next_label")]},
    OUTCOME: {},
}


@dataclass(frozen=True)
class Readiness:
    command: str
    ready: bool
    needs: list[str]


@dataclass(frozen=True)
class Preview:
    kind: str
    records: list[Json]
    extra_fields: list[str]
    commands: list[Readiness]
    suggested_options: list[str]


def preview(staging: Staging) -> list[Preview]:
    database = Database()
    return [_preview(database, staging.drafts[kind]) for kind in RECORD_KINDS if staging.drafts[kind].rows]


def _preview(database: Database, draft: Draft) -> Preview:
    contents = survey(database, draft.kind, draft.sql)
    names, extras = [name for name in FIELDS[draft.kind] if name in contents.columns], contents.keys_of(EXTRA)
    rows = database.rows(f"SELECT {', '.join([*names, EXTRA])} FROM {draft.sql} LIMIT {_FIRST_RECORDS}")
    guesses = {name: likely_column(name, extras, 0.85) for name in FIELDS[draft.kind] if name not in names}
    return Preview(
        kind=draft.kind,
        records=[dict(zip(names, row, strict=False)) | (row[-1] or {}) for row in rows],
        extra_fields=extras,
        commands=[_readiness(command, needs, contents) for command, needs in _NEEDS[draft.kind].items()],
        suggested_options=[
            f"--map {shlex.quote(f'{name}={column}')}" for name, column in guesses.items() if column
        ],
    )


def _readiness(command: str, needs: list[tuple[str, ...]], contents: Contents) -> Readiness:
    lacking = [fields[0] for fields in needs if contents.columns.isdisjoint(fields)]
    if command == "drift-test" and len(contents.providers) < 2:
        lacking.append("a second provider or version")
    return Readiness(command, not lacking, lacking)
