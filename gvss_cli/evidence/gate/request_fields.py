"""The fields that describe a request, as against what came of it. Only those may cut a comparison into slices."""

import re
from collections.abc import Collection
from dataclasses import dataclass

from gvss_cli.core.errors import UsageError
from gvss_cli.core.names import Versioned
from gvss_cli.core.privacy import is_private, name_words
from gvss_cli.evidence.prompt_text import prompt_sql
from gvss_cli.evidence.selection.by_field import follows_the_choice
from gvss_cli.evidence.selection.select import Selection
from gvss_cli.evidence.selection.survey import action_sql
from gvss_cli.store.fields import keys_of
from gvss_cli.store.records import Records
from gvss_cli.store.runs import RUN_FIELD
from gvss_cli.store.schema import EXTRA, ROUTING, loose

# Never NULL. A record with no prompt_id is a prompt of its own.
PROMPT_KEY = "gvss_hash(row(task_cell, coalesce('=' || prompt_id, _seq::VARCHAR)))"

_FEW_VALUES = 30
# A longer value is content, such as an embedded image, and names no kind of request.
_LONGEST_VALUE = 1000
_SAMPLED_RECORDS = 20_000
# A request's field is the same for both versions, but for slips of the pen.
_SLIPS = 0.02
_OUTCOME_NAME = re.compile(
    r"^(errors?|judge|eval|response|results?|fail\w*|finish|scores?|grad(e|er|ing))\b|\b("
    r"scores?|rewards?|ratings?|stars|grade|verdict|judge|rater|votes?|winner|pass(ed)?|fail\w*|success\w*|ok|"
    r"errors?|status|reason|results?|outcome|correct|accepted|rejected|flag(ged)?|blocked|filtered|refus\w+|nsfw|"
    r"(un)?safe(ty)?|latency|duration|cost|retr(y|ies|ied)|output|response|feedback|thumbs?|liked?|click(ed|s)?|"
    r"download(ed|s)?|saved|shared|regenerated|image|model|provider)$"
)


@dataclass(frozen=True)
class RequestFields:
    """`usable` has SQL by name. `doubted` have few values too, but are private or may tell what came of the request."""

    usable: dict[str, str]
    doubted: list[str]


def sounds_like_an_outcome(name: str) -> bool:
    return bool(_OUTCOME_NAME.search(name_words(name.removeprefix("task_context."))))


def named_field(records: Records, name: str, metrics: Collection[str]) -> str:
    """SQL for a field that the user named."""
    if follows_the_choice(records, name) or loose(name) in map(loose, metrics):
        raise UsageError(
            "cut_after_choice",
            f"--by {name} would cut by what came of each request, so the versions would be compared on unlike "
            "requests. Name a field that is known before the call.",
        )
    return f"{records.field_sql(ROUTING, name)}::VARCHAR"


def request_fields(
    selection: Selection,
    candidate: Versioned,
    metrics: Collection[str],
    *,
    is_paired: bool,
    at_a_glance: bool = False,
) -> RequestFields:
    """The user's own fields that have few values, as a sample of the records shows them.

    A glance takes the first records for its sample, which spares a scan and will do for a hint.
    """
    records, fields = selection.records, own_fields(selection, metrics)
    if not fields:
        return RequestFields({}, [])
    every = sum(stratum.n for stratum in selection.strata) // _SAMPLED_RECORDS + 1
    prompt = PROMPT_KEY if is_paired else "_draw"
    sampled = f"LIMIT {_SAMPLED_RECORDS}" if at_a_glance else f"WHERE ({prompt} >> 8) % {every} = 0"
    columns = (f"left({sql}, {_LONGEST_VALUE}) AS field_{index}" for index, sql in enumerate(fields.values()))
    sample = records.table(f"""
        SELECT {prompt} AS prompt, {action_sql(candidate)} AS is_new, {", ".join(columns)}
        FROM {selection.relation} {sampled}
    """)
    usable, doubted = {}, []
    for index, (name, sql) in enumerate(fields.items()):
        column = f"field_{index}"
        query = f"SELECT DISTINCT {column} FROM {sample} WHERE {column} IS NOT NULL LIMIT {_FEW_VALUES + 1}"
        values = [value for (value,) in records.rows(query)]
        is_content = any(value.startswith(("{", "[")) or len(value) == _LONGEST_VALUE for value in values)
        if is_content or not 2 <= len(values) <= _FEW_VALUES:
            continue
        is_doubted = _differs_by_version(records, sample, column) if is_paired else _look_like_scores(values)
        if is_doubted or sounds_like_an_outcome(name) or is_private(name, values):
            doubted.append(name)
        else:
            usable[name] = sql
    return RequestFields(usable, doubted)


def own_fields(
    selection: Selection, metrics: Collection[str], *, with_prompt: bool = False
) -> dict[str, str]:
    """SQL for the fields that the schema does not name, but for the metrics and the unit."""
    records = selection.records
    names = keys_of(records.snapshot, ROUTING, EXTRA)
    names += [f"task_context.{key}" for key in keys_of(records.snapshot, ROUTING, "task_context")]
    taken = {*map(loose, [*metrics, RUN_FIELD]), loose(selection.unit.name if selection.unit else "")}
    text = "" if with_prompt else prompt_sql(records) or ""
    by_sql = {records.field_sql(ROUTING, name): name for name in reversed(names) if loose(name) not in taken}
    return {name: f"{sql}::VARCHAR" for sql, name in reversed(by_sql.items()) if sql not in text}


def _differs_by_version(records: Records, sample: str, column: str) -> bool:
    ((share,),) = records.rows(f"""
        SELECT coalesce(avg((old <> new)::INT), 0) FROM (
            SELECT list_sort(list(DISTINCT {column}) FILTER (NOT is_new)) AS old,
                   list_sort(list(DISTINCT {column}) FILTER (is_new)) AS new
            FROM {sample} WHERE {column} IS NOT NULL GROUP BY prompt
        )
    """)
    return bool(share > _SLIPS)


def _look_like_scores(values: list[str]) -> bool:
    """Fractions, or marks out of ten. With no pairs, nothing else tells a score from a setting."""
    return all(re.fullmatch(r"0?[.,]\d+|(\d|10)([.,]0+)?", value) for value in values)
