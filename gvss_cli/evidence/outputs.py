"""What two versions made of the same prompts: each prompt's text, and where its images are."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from gvss_cli.core.errors import UsageError
from gvss_cli.core.names import Versioned
from gvss_cli.evidence.selection.reward import FAILED
from gvss_cli.evidence.selection.survey import Survey, action_sql
from gvss_cli.store.records import Records
from gvss_cli.store.schema import ROUTING
from gvss_cli.store.sql_text import literal
from gvss_cli.store.views import stored_view

IMAGE, PROMPT = "image", "prompt"

Pair = tuple[Versioned, Versioned]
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


def text_sql(records: Records, name: str) -> str | None:
    """A field that logs need not have, by itself or in `task_context`."""
    for spelling in (name, f"task_context.{name}"):
        try:
            return records.field_sql(ROUTING, spelling)
        except UsageError:
            continue
    return None


def has_field(records: Records, name: str) -> bool:
    return text_sql(records, name) is not None


def runs_sql(survey: Survey, pair: Pair) -> str:
    """Both versions' records that have a prompt_id: their suite, if each ran one."""
    in_suite = {stratum.action for stratum in survey.kept if stratum.traffic == "suite"}
    return f"""(
        FROM {survey.relation} WHERE _left_out IS NULL AND prompt_id IS NOT NULL
        AND ({action_sql(pair[0])} OR {action_sql(pair[1])}) {"AND traffic = 'suite'" * (set(pair) <= in_suite)}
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
    place = "row_number() OVER (PARTITION BY task_cell, prompt_id, provider, provider_version ORDER BY _seq)"
    return PromptSample(_outputs(records, runs, pair, keys, f"md5({draw} || {place})"), shared, unshared)


def telling_outputs(
    records: Records, scored: str, pair: Pair, keys: Sequence[PromptKey]
) -> list[PromptOutputs]:
    """Of several images for a prompt, the baseline's best and the candidate's worst."""
    return _outputs(
        records, scored, pair, keys, f"CASE WHEN {action_sql(pair[0])} THEN -score ELSE score END"
    )


def _outputs(
    records: Records, relation: str, pair: Pair, keys: Sequence[PromptKey], preference: str
) -> list[PromptOutputs]:
    if not keys:
        return []
    wanted = ", ".join(f"({literal(cell)}, {literal(prompt)})" for cell, prompt in keys)
    prompt, image = (text_sql(records, name) or "NULL" for name in (PROMPT, IMAGE))
    rows = records.rows(f"""
        SELECT task_cell, prompt_id, is_new, text, image, failed, _seq FROM (
            SELECT task_cell, prompt_id, {action_sql(pair[1])} AS is_new, {prompt} AS text, {image} AS image,
                   {FAILED} AS failed, _seq, {preference} AS preference
            FROM {relation} SEMI JOIN (VALUES {wanted}) wanted(task_cell, prompt_id) USING (task_cell, prompt_id)
            WHERE {action_sql(pair[0])} OR {action_sql(pair[1])}
        ) QUALIFY row_number() OVER (PARTITION BY task_cell, prompt_id, is_new ORDER BY preference, _seq) = 1
        ORDER BY is_new DESC
    """)
    folders = _folders(records, [seq for *_, image, _, seq in rows if image])
    texts = {(cell, prompt): text for cell, prompt, _, text, *_ in rows if text}
    made = {
        ((cell, prompt), is_new): Output(image, failed, folders.get(seq))
        for cell, prompt, is_new, _, image, failed, seq in rows
    }
    return [
        PromptOutputs(*key, texts.get(key), *(made.get((key, is_new), Output()) for is_new in (False, True)))
        for key in keys
    ]


def _folders(records: Records, places: list[int]) -> dict[int, Path]:
    """For each of these records, the folder of the file that it was read from."""
    if not places:
        return {}
    files = {(source.commit, source.number): source.path for source in records.snapshot.sources}
    rows = records.rows(
        f"SELECT _seq, _commit, _source FROM {stored_view(ROUTING)} WHERE _seq IN ({', '.join(map(str, places))})"
    )
    return {seq: Path(file).parent for seq, commit, source in rows if (file := files.get((commit, source)))}
