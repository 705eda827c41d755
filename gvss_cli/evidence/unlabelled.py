"""Pictures for people to label, from a repair loop's steps or from a run, with the records that labels make."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from itertools import islice
from typing import NamedTuple

from gvss_cli.core.names import Versioned
from gvss_cli.core.privacy import is_private
from gvss_cli.core.question import Filters
from gvss_cli.core.results import Json
from gvss_cli.core.settings import Settings
from gvss_cli.core.times import iso
from gvss_cli.evidence.injections.keys import VERSION_FIELDS
from gvss_cli.evidence.outputs import IMAGE, Output, has_images, image_sql, outputs_at
from gvss_cli.evidence.prompt_text import prompt_sql
from gvss_cli.evidence.selection.reward import FAILED
from gvss_cli.evidence.selection.survey import Survey, action_sql
from gvss_cli.store.fields import known_field_sql
from gvss_cli.store.records import Records
from gvss_cli.store.schema import EXTRA, INDEPENDENT_LABEL_SOURCES, INJECTION, ROUTING, TRUE_WORDS
from gvss_cli.store.sql_text import any_of, literal, one_of

BEFORE, AFTER = "failure_label", "next_label"
# The action that only looks at a picture.
LOOK = "evaluate"


class Step(NamedTuple):
    # An injection record that lacks only its labels.
    record: Json
    prompt: str | None
    # By the label that each gives. The step's own picture is the last.
    pictures: dict[str, Output]
    # By label, what people who differ have said.
    disputes: dict[str, list[str]]


@dataclass(frozen=True)
class StepSample:
    """The steps of `drawn` episodes, or of as many pictures of a run, out of `total`."""

    steps: Iterator[Step]
    drawn: int
    total: int


def has_steps(records: Records) -> bool:
    """Whether a loop has logged its steps with their pictures."""
    if not has_images(records, INJECTION):
        return False
    return bool(records.rows(f"SELECT 1 FROM injection WHERE {_is_step_sql(records)} LIMIT 1"))


def sample_steps(
    records: Records, settings: Settings, filters: Filters, count: int, seed: int, *, disputed: bool = False
) -> StepSample:
    """Whole episodes, drawn with no regard to their reports. An episode's first step must pass the filters."""
    probe = known_field_sql(records.snapshot, INJECTION, "probe") or "NULL"
    looks = one_of("action", [LOOK, *settings.diagnostic.probes])
    steps = f"""
        SELECT * EXCLUDE (is_chosen), CASE WHEN is_look THEN _seq WHEN lag(step) OVER episode = step - 1
                                           THEN lag(_seq) OVER episode END AS before,
               CASE WHEN NOT is_look THEN _seq END AS after
        FROM (
            SELECT episode_id, step, coalesce(fixture_id, episode_id) AS fixture_id, time, action, report, _seq,
                   {_version_sql(records, INJECTION, settings)}, map_from_entries(list_filter(
                       map_entries({EXTRA}), lambda entry: lower(entry.key) NOT IN ('{IMAGE}', 'prompt')
                   )) AS extras,
                   coalesce({looks} OR lower({probe}) IN {TRUE_WORDS}, false) AS is_look,
                   {known_field_sql(records.snapshot, INJECTION, "prompt") or "NULL"} AS text,
                   {records.filter_sql(INJECTION, filters)} AS is_chosen
            FROM injection WHERE {_is_step_sql(records)}
            QUALIFY row_number() OVER (PARTITION BY episode_id, step ORDER BY _seq) = 1
        )
        WINDOW episode AS (PARTITION BY episode_id ORDER BY step) QUALIFY first(is_chosen) OVER episode"""
    return _sample(records, INJECTION, steps, settings, count, seed, disputed=disputed)


def sample_pictures(
    survey: Survey,
    models: Sequence[Versioned],
    settings: Settings,
    threshold: float,
    count: int,
    seed: int,
    *,
    disputed: bool = False,
) -> StepSample:
    """A run's pictures that its judge scored, each as one look. The judge passed it if it reached `threshold`."""
    records, image = survey.records, image_sql(survey.records) or "NULL"
    steps = f"""
        SELECT NULL::VARCHAR AS episode_id, NULL::INT AS step,
               'picture-' || md5(concat_ws(':', provider, provider_version, prompt_id, md5({image}))) AS fixture_id,
               time, '{LOOK}' AS action, CASE WHEN score >= {literal(threshold)} THEN 'pass' ELSE 'fail' END AS report,
               {_version_sql(records, ROUTING, settings)}, MAP {{'probe': 'true', 'task_cell': task_cell}} AS extras,
               {prompt_sql(records) or "prompt_id"} AS text,
               _seq AS before, NULL::BIGINT AS after
        FROM {survey.relation}
        WHERE _left_out IS NULL AND score IS NOT NULL AND NOT {FAILED} AND {image} IS NOT NULL
              AND {any_of(map(action_sql, models)) if models else "true"}"""
    latest = f"FROM ({steps}) QUALIFY row_number() OVER (PARTITION BY fixture_id ORDER BY before DESC) = 1"
    return _sample(records, ROUTING, latest, settings, count, seed, disputed=disputed)


def _is_step_sql(records: Records) -> str:
    """An episode that began with an injected fault is no sample of real pictures."""
    return f"""episode_id IS NOT NULL AND step IS NOT NULL AND {image_sql(records, INJECTION)} IS NOT NULL
               AND episode_id NOT IN (
                   SELECT episode_id FROM injection WHERE synthetic_or_real = 'synthetic' AND episode_id IS NOT NULL
               )"""


def _version_fields(settings: Settings) -> list[str]:
    return list(dict.fromkeys([*VERSION_FIELDS, *settings.diagnostic.version_fields]))


def _version_sql(records: Records, kind: str, settings: Settings) -> str:
    fields = (known_field_sql(records.snapshot, kind, name) or "NULL" for name in _version_fields(settings))
    return f"[{', '.join(f'({sql})::VARCHAR' for sql in fields)}] AS versions"


def _disputes_sql() -> str:
    """For each step, the labels on which people differ and that nobody has adjudicated."""
    said = (
        f"""CASE WHEN min({label}) <> max({label}) AND count({label}) FILTER (label_source = 'adjudication') = 0
                 THEN list_sort(list_distinct(list({label}))) END AS said_{moment}"""
        for label, moment in ((BEFORE, "before"), (AFTER, "after"))
    )
    return f"""(
        SELECT fixture_id AS _fixture, episode_id AS _episode, step AS _step, {", ".join(said)} FROM injection
        WHERE label_source IN {INDEPENDENT_LABEL_SOURCES} AND injection_mechanism IS NULL GROUP BY 1, 2, 3
    )"""


def _sample(
    records: Records, kind: str, steps: str, settings: Settings, count: int, seed: int, *, disputed: bool
) -> StepSample:
    """`before` and `after` of `steps` are the records whose pictures give the two labels."""
    asked = f"SELECT *, NULL AS said_before, NULL AS said_after FROM ({steps})"
    if disputed:
        asked = f"""
            SELECT * REPLACE (
                CASE WHEN said_before IS NOT NULL THEN before END AS before,
                CASE WHEN said_after IS NOT NULL THEN after END AS after
            ) FROM ({steps}) JOIN {_disputes_sql()} ON fixture_id = _fixture
                AND episode_id IS NOT DISTINCT FROM _episode AND step IS NOT DISTINCT FROM _step"""
    # A record needs a report or a next_label.
    table = records.table(f"""
        SELECT *, md5({literal(f"{seed}:")} || coalesce(episode_id, fixture_id)) AS lot FROM ({asked})
        WHERE after IS NOT NULL OR (before IS NOT NULL AND report IS NOT NULL)
    """)
    ((total,),) = records.rows(f"SELECT count(DISTINCT lot) FROM {table}")
    fields = ["episode_id", "step", "fixture_id", "time", "action", "report"]
    rows = records.rows(f"""
        SELECT before, after, said_before, said_after, min(text) OVER (PARTITION BY lot), extras, versions,
               {", ".join(fields)}
        FROM {table} WHERE lot IN (SELECT DISTINCT lot FROM {table} ORDER BY lot LIMIT {count}) ORDER BY lot, step
    """)
    outputs = outputs_at(records, kind, [(seq, False) for row in rows for seq in row[:2] if seq is not None])

    def listed() -> Iterator[Step]:
        for before, after, said_before, said_after, text, extras, versions, *own in rows:
            values = zip([*fields, *_version_fields(settings)], [*own, *versions], strict=True)
            record = {name: iso(v) if isinstance(v, datetime) else v for name, v in values if v is not None}
            # The page is sent to other people, so it gets no field that holds a secret or an identity.
            record |= {name: v for name, v in (extras or {}).items() if v and not is_private(name, [v])}
            labels = [label for label, seq in ((BEFORE, before), (AFTER, after)) if seq is not None]
            disputes = {label: said for label, said in ((BEFORE, said_before), (AFTER, said_after)) if said}
            yield Step(record, text, dict(zip(labels, islice(outputs, len(labels)), strict=True)), disputes)

    return StepSample(listed(), min(count, total), total)
