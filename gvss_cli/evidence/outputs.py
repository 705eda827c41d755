"""What two versions made of the same prompts: each prompt's text, and where its images are."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from gvss_cli.core.errors import UsageError
from gvss_cli.core.names import Pair
from gvss_cli.evidence.prompt_text import prompt_sql
from gvss_cli.evidence.selection.reward import FAILED
from gvss_cli.evidence.selection.survey import Survey, action_sql
from gvss_cli.store.records import Records
from gvss_cli.store.schema import ROUTING
from gvss_cli.store.sql_text import literal
from gvss_cli.store.views import stored_view

IMAGE = "image"

# A cell and a prompt_id: two cells may number their prompts alike.
PromptKey = tuple[str, str]


@dataclass(frozen=True)
class Output:
    image: str | None = None
    failed: bool = False
    # The folder of the log that named the image.
    folder: Path | None = None


@dataclass(frozen=True)
class PromptOutputs:
    task_cell: str
    prompt_id: str
    prompt: str | None
    baseline: Output
    candidate: Output


@dataclass(frozen=True)
class PromptSample:
    prompts: list[PromptOutputs]
    # How many prompts both versions ran, and how many only one did.
    shared: int
    unshared: int


def has_images(records: Records) -> bool:
    return _image_sql(records) is not None


def has_text(records: Records) -> bool:
    return prompt_sql(records) is not None


def runs_sql(survey: Survey, pair: Pair, *, is_live: bool = False) -> str:
    """Both versions' records that have a prompt_id: their suite, if each ran one."""
    in_suite = {stratum.action for stratum in survey.kept if stratum.traffic == "suite"}
    traffic = "traffic <> 'suite'" if is_live else "traffic = 'suite'" if set(pair) <= in_suite else "true"
    return f"""(
        FROM {survey.relation} WHERE _left_out IS NULL AND prompt_id IS NOT NULL AND {traffic}
        AND ({action_sql(pair[0])} OR {action_sql(pair[1])})
    )"""


def sample_prompts(survey: Survey, pair: Pair, count: int, seed: int) -> PromptSample:
    """The draw ignores scores and the order of the log, and a larger one begins with a smaller one."""
    records, runs = survey.records, runs_sql(survey, pair)
    prompts = records.table(f"""
        SELECT task_cell, prompt_id, bool_or({action_sql(pair[0])}) AND bool_or({action_sql(pair[1])}) AS is_shared
        FROM {runs} GROUP BY ALL
    """)
    shared, unshared = records.rows(
        f"SELECT count(*) FILTER (is_shared), count(*) FILTER (NOT is_shared) FROM {prompts}"
    )[0]
    draw = f"md5({literal(f'{seed}:')} || prompt_id || ':' || task_cell)"
    keys = records.rows(
        f"SELECT task_cell, prompt_id FROM {prompts} WHERE is_shared ORDER BY {draw} LIMIT {count}"
    )
    # Of several images, each version shows the one at the same random place, which often has the same seed.
    place = "row_number() OVER (PARTITION BY cell, task_cell, prompt_id, provider, provider_version ORDER BY _seq)"
    return PromptSample(_outputs(records, runs, pair, keys, f"md5({draw} || {place})"), shared, unshared)


def telling_outputs(
    survey: Survey, pair: Pair, keys: Sequence[PromptKey], *, is_live: bool
) -> dict[PromptKey, PromptOutputs]:
    """Of several images for a prompt, the baseline's best and the candidate's worst."""
    if not (has_text(survey.records) or has_images(survey.records)):
        return {}
    runs = runs_sql(survey, pair, is_live=is_live)
    preference = f"CASE WHEN {action_sql(pair[0])} THEN -score ELSE score END"
    return dict(zip(keys, _outputs(survey.records, runs, pair, keys, preference), strict=True))


def _image_sql(records: Records) -> str | None:
    for name in (IMAGE, f"task_context.{IMAGE}"):
        with suppress(UsageError):
            return records.field_sql(ROUTING, name)
    return None


def _outputs(
    records: Records, relation: str, pair: Pair, keys: Sequence[PromptKey], preference: str
) -> list[PromptOutputs]:
    if not keys:
        return []
    wanted = ", ".join(f"({literal(cell)}, {literal(prompt)})" for cell, prompt in keys)
    # Votes may give a prompt a cell that its records lack, so the cell only settles which is meant.
    rows = records.rows(f"""
        SELECT cell, prompt_id, is_new, text, failed, _seq FROM (
            SELECT cell, prompt_id, {action_sql(pair[1])} AS is_new, {prompt_sql(records) or "NULL"} AS text,
                   {FAILED} AS failed, _seq, cell <> task_cell AS is_elsewhere, {preference} AS preference
            FROM {relation} JOIN (VALUES {wanted}) wanted(cell, prompt_id) USING (prompt_id)
        )
        QUALIFY row_number() OVER (PARTITION BY cell, prompt_id, is_new ORDER BY is_elsewhere, preference, _seq) = 1
        ORDER BY is_new DESC
    """)
    places = [seq for *_, seq in rows]
    images, folders = _images(records, relation, places), _folders(records, places)
    texts = {(cell, prompt): text for cell, prompt, _, text, *_ in rows if text}
    made = {
        ((cell, prompt), is_new): Output(images.get(seq), failed, folders.get(seq))
        for cell, prompt, is_new, _, failed, seq in rows
    }
    return [
        PromptOutputs(*key, texts.get(key), *(made.get((key, is_new), Output()) for is_new in (False, True)))
        for key in keys
    ]


def _images(records: Records, relation: str, places: list[int]) -> dict[int, str]:
    """They may be embedded, so they are read last, and never sorted or joined."""
    if not (places and (image := _image_sql(records))):
        return {}
    return dict(records.rows(f"SELECT _seq, {image} FROM {relation} WHERE list_contains({places}, _seq)"))


def _folders(records: Records, places: list[int]) -> dict[int, Path]:
    """For each of these records, the folder of the file that it was read from."""
    if not (places and has_images(records)):
        return {}
    files = {(source.commit, source.number): source.path for source in records.snapshot.sources}
    rows = records.rows(
        f"SELECT _seq, _commit, _source FROM {stored_view(ROUTING)} WHERE _seq IN ({', '.join(map(str, places))})"
    )
    return {seq: Path(file).parent for seq, commit, source in rows if (file := files.get((commit, source)))}
