"""What models made of the same prompts: each prompt's text, and where its images are."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import chain, islice
from pathlib import Path

from gvss_cli.core.errors import UsageError
from gvss_cli.core.locations import Location
from gvss_cli.core.names import Pair, Versioned
from gvss_cli.evidence.prompt_text import prompt_sql
from gvss_cli.evidence.selection.reward import FAILED
from gvss_cli.evidence.selection.survey import Survey, action_sql
from gvss_cli.store.records import Records
from gvss_cli.store.schema import ROUTING
from gvss_cli.store.sql_text import any_of, literal, one_of
from gvss_cli.store.views import stored_view

IMAGE = "image"
# Records may embed their images, so no more than this many bytes of them are read at once.
_BATCH_BYTES = 32 << 20

# A cell and a prompt_id: two cells may number their prompts alike.
PromptKey = tuple[str, str]


@dataclass(frozen=True)
class Output:
    image: str | None = None
    failed: bool = False
    # The folder of the log that named the image, and the store that may hold it.
    folder: Path | None = None
    store: Location | None = field(default=None, compare=False)


@dataclass(frozen=True)
class PromptOutputs:
    task_cell: str
    prompt_id: str
    prompt: str | None
    # One for each model that was asked for.
    outputs: tuple[Output, ...]

    @property
    def baseline(self) -> Output:
        return self.outputs[0]

    @property
    def candidate(self) -> Output:
        return self.outputs[1]


@dataclass(frozen=True)
class PromptSample:
    # For each prompt drawn, the places of the models that ran it.
    prompts: dict[PromptKey, list[int]]
    # How many prompts several models ran, and how many only one did.
    shared: int
    unshared: int


def has_images(records: Records, kind: str = ROUTING) -> bool:
    return image_sql(records, kind) is not None


def has_text(records: Records) -> bool:
    return prompt_sql(records) is not None


def image_sql(records: Records, kind: str = ROUTING) -> str | None:
    for name in (IMAGE, f"task_context.{IMAGE}"):
        with suppress(UsageError):
            return records.field_sql(kind, name)
    return None


def runs_sql(survey: Survey, models: Sequence[Versioned], *, is_live: bool = False) -> str:
    """The models' records that have a prompt_id: their suite, if each ran one."""
    in_suite = {stratum.action for stratum in survey.kept if stratum.traffic == "suite"}
    traffic = "traffic <> 'suite'" if is_live else "traffic = 'suite'" if set(models) <= in_suite else "true"
    return f"""(
        FROM {survey.relation} WHERE _left_out IS NULL AND prompt_id IS NOT NULL AND {traffic}
        AND {any_of(map(action_sql, models))}
    )"""


def sample_prompts(survey: Survey, models: Sequence[Versioned], count: int, seed: int) -> PromptSample:
    """The draw ignores scores and the order of the log, and a larger one begins with a smaller one."""
    records = survey.records
    prompts = records.table(f"""
        SELECT task_cell, prompt_id, list_sort(list(DISTINCT {_place_sql(models)})) AS models
        FROM {runs_sql(survey, models)} GROUP BY ALL
    """)
    ((shared, total),) = records.rows(f"SELECT count(*) FILTER (len(models) > 1), count(*) FROM {prompts}")
    rows = records.rows(f"FROM {prompts} WHERE len(models) > 1 ORDER BY {_lot_sql(seed)} LIMIT {count}")
    return PromptSample({(cell, prompt): ran for cell, prompt, ran in rows}, shared, total - shared)


def random_outputs(
    survey: Survey, models: Sequence[Versioned], keys: Sequence[PromptKey], seed: int
) -> Iterator[PromptOutputs]:
    """Of several images, each model shows the one at the same random place, which often has the same seed."""
    place = "row_number() OVER (PARTITION BY key, task_cell, provider, provider_version ORDER BY _seq)"
    preference = f"md5({_lot_sql(seed)} || {place})"
    return _outputs(survey.records, runs_sql(survey, models), models, keys, preference)


def telling_outputs(
    survey: Survey, pair: Pair, keys: Sequence[PromptKey], *, is_live: bool
) -> dict[PromptKey, PromptOutputs]:
    """For a few prompts, which are all held at once."""
    if not (has_text(survey.records) or has_images(survey.records)):
        return {}
    return dict(zip(keys, each_telling_output(survey, pair, keys, is_live=is_live), strict=True))


def each_telling_output(
    survey: Survey, pair: Pair, keys: Sequence[PromptKey], *, is_live: bool, gains: Sequence[int] = ()
) -> Iterator[PromptOutputs]:
    """Of several images for a prompt, the baseline's best and the candidate's worst.

    It is the other way round for the keys at the places in `gains`.
    """
    wants_best = f"{action_sql(pair[0])} <> list_contains({list(gains)}::INT[], key)"
    preference = f"CASE WHEN {wants_best} THEN -score ELSE score END"
    return _outputs(survey.records, runs_sql(survey, pair, is_live=is_live), pair, keys, preference)


def every_output(
    survey: Survey, models: Sequence[Versioned], prompts: Sequence[str]
) -> Iterator[tuple[str, int, Output]]:
    """Each image of these prompts, with its prompt_id and the place of its model."""
    runs = runs_sql(survey, models)
    rows = survey.records.rows(
        f"SELECT prompt_id, {_place_sql(models)}, _seq, {FAILED} FROM {runs} WHERE {one_of('prompt_id', prompts)}"
    )
    outputs = outputs_at(survey.records, ROUTING, [(seq, failed) for *_, seq, failed in rows])
    return ((prompt, model, output) for (prompt, model, *_), output in zip(rows, outputs, strict=True))


def outputs_at(records: Records, kind: str, wanted: Sequence[tuple[int | None, bool]]) -> Iterator[Output]:
    """For each record's `_seq`, and whether its call failed. Images are never sorted or joined."""
    image, view = image_sql(records, kind), stored_view(kind)
    if not image:
        yield from (Output(failed=failed) for _, failed in wanted)
        return

    def among(items: Sequence[tuple[int | None, bool]]) -> str:
        return f"_seq IN (SELECT unnest({[seq for seq, _ in items if seq is not None]}::BIGINT[]))"

    ((longest,),) = records.rows(f"SELECT max(strlen({image})) FROM {view} WHERE {among(wanted)}")
    files = {(source.commit, source.number): source.path for source in records.snapshot.sources}
    size = _BATCH_BYTES // (longest or 1) + 1
    for batch in (wanted[start : start + size] for start in range(0, len(wanted), size)):
        rows = records.rows(f"SELECT _seq, {image}, _commit, _source FROM {view} WHERE {among(batch)}")
        found = {seq: (address, files.get((commit, source))) for seq, address, commit, source in rows}
        for seq, failed in batch:
            address, log = found.get(seq, (None, None))
            yield Output(address, failed, Path(log).parent if log else None, records.snapshot.path)


def _lot_sql(seed: int) -> str:
    return f"md5({literal(f'{seed}:')} || prompt_id || ':' || task_cell)"


def _place_sql(models: Sequence[Versioned]) -> str:
    return (
        f"CASE {' '.join(f'WHEN {action_sql(model)} THEN {place}' for place, model in enumerate(models))} END"
    )


def _outputs(
    records: Records, relation: str, models: Sequence[Versioned], keys: Sequence[PromptKey], preference: str
) -> Iterator[PromptOutputs]:
    if not keys:
        return
    wanted = ", ".join(
        f"({key}, {literal(cell)}, {literal(prompt)})" for key, (cell, prompt) in enumerate(keys)
    )
    # Votes may give a prompt a cell that its records lack, so the cell only settles which is meant.
    rows = records.rows(f"""
        SELECT key, model, text, _seq, failed FROM (
            SELECT key, {_place_sql(models)} AS model, {prompt_sql(records) or "NULL"} AS text, _seq,
                   {FAILED} AS failed, cell <> task_cell AS is_elsewhere, {preference} AS preference
            FROM {relation} JOIN (VALUES {wanted}) wanted(key, cell, prompt_id) USING (prompt_id)
        )
        QUALIFY row_number() OVER (PARTITION BY key, model ORDER BY is_elsewhere, preference, _seq) = 1
        ORDER BY model DESC
    """)
    texts = {key: text for key, _, text, *_ in rows if text}
    made = {(key, model): (seq, failed) for key, model, _, seq, failed in rows}
    by_key = (
        [made.get((key, model), (None, False)) for model in range(len(models))] for key in range(len(keys))
    )
    outputs = outputs_at(records, ROUTING, list(chain.from_iterable(by_key)))
    for key, (cell, prompt) in enumerate(keys):
        yield PromptOutputs(cell, prompt, texts.get(key), tuple(islice(outputs, len(models))))
