"""The queries of a paired design: both versions' scores on each prompt."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np

from gvss_cli.core.names import Pair, Versioned
from gvss_cli.core.results import Notes
from gvss_cli.core.text import counted, listed
from gvss_cli.core.votes import VOTERS
from gvss_cli.evidence.gate.request_fields import PROMPT_KEY, own_fields, sounds_like_an_outcome
from gvss_cli.evidence.gate.table import with_raters
from gvss_cli.evidence.selection.select import Selection
from gvss_cli.evidence.selection.survey import action_sql
from gvss_cli.evidence.units import prompt_scores, with_prompt_weights
from gvss_cli.ingest.batch import query
from gvss_cli.stats.histogram import Floats
from gvss_cli.stats.matched_sets import Flags, Ints, Means, Sets
from gvss_cli.store.schema import loose
from gvss_cli.store.sql_text import one_of

_WORST_PROMPTS = 10
_SAMPLED_PROMPTS = 20_000
_FEW_VALUES = 30
_MOSTLY = 0.8
# Rows that differ only in these are repeats of one prompt, made on purpose.
_OF_A_REPEAT = ("seed", "epoch", "repeat", "repeatindex", "sample", "sampleindex", "trial", "run")


@dataclass(frozen=True)
class LostPrompt:
    prompt_id: str
    task_cell: str
    baseline: float
    candidate: float
    prompt: str | None = None
    baseline_image: str | None = None
    candidate_image: str | None = None


@dataclass(frozen=True)
class PromptPairs:
    table: str
    cells: list[str]
    sets: Sets
    # With --unit, each prompt's.
    unit: Ints | None


def has_prompt_ids(selection: Selection, action: Versioned) -> bool:
    query = f"SELECT 1 FROM {selection.relation} WHERE {action_sql(action)} AND prompt_id IS NOT NULL LIMIT 1"
    return selection.records.has("routing", "prompt_id") and bool(selection.records.rows(query))


def prompt_pairs(selection: Selection, pair: Pair) -> PromptPairs:
    """A suite prompt that the candidate lacks is the worst case; in live traffic only shared prompts count."""
    return selection.once(f"pairs {pair}", lambda: rated_pairs(*with_raters(selection), *pair))


def rated_pairs(
    selection: Selection, raters: list[str], baseline: Versioned, candidate: Versioned
) -> PromptPairs:
    """For a selection that has these columns of raters."""
    records, prompts = selection.records, prompt_scores(selection, also=raters)
    more = [f"coalesce(new.{name} - old.{name}, 0) AS {name}" for name in raters]
    more += ["dense_rank() OVER (ORDER BY old._unit) AS unit"] if selection.unit else []
    table = records.table(f"""
        SELECT task_cell, prompt_id, new.worst IS NOT NULL AS present,
               CASE WHEN new.worst IS NULL THEN 0 ELSE old.worst END AS old_worst,
               CASE WHEN new.worst IS NULL THEN 1 ELSE old.best END AS old_best,
               coalesce(new.worst, 0) AS new_worst, coalesce(new.best, 1) AS new_best,
               old.kind::TINYINT + 2 * new.kind::TINYINT AS kind,
               new.worst IS NOT NULL AND (old.skipped OR new.skipped) AS skipped,
               greatest(old.relative_weight, new.relative_weight) AS relative_weight, {", ".join(more)}
        FROM (FROM {prompts} WHERE {action_sql(baseline)}) old
        {"LEFT" if selection.is_suite else "INNER"} JOIN (FROM {prompts} WHERE {action_sql(candidate)}) new
        USING (task_cell, prompt_id {", _unit" if selection.unit and selection.unit.splits_prompts else ""})
        """)
    pairs = weighted_pairs(selection, table)
    cells = f"(SELECT task_cell, row_number() OVER (ORDER BY task_cell) - 1 AS cell FROM {pairs} GROUP BY 1)"
    found = records.arrays(f"""
        SELECT * EXCLUDE (task_cell, prompt_id, kind, skipped, relative_weight)
        FROM {pairs} JOIN {cells} USING (task_cell)
    """)
    ones = np.ones(len(found["cell"]))
    old, new = (Means(found[f"{side}_worst"], found[f"{side}_best"], ones) for side in ("old", "new"))
    by_rater = np.reshape([found[name] for name in raters], (len(raters), len(ones))).T
    sets = Sets(found["cell"], found["weight"], old, new, 1.0 - found["present"], ones, by_rater)
    names = [cell for (cell,) in records.rows(f"SELECT task_cell FROM {cells} ORDER BY cell")]
    return PromptPairs(table, names, sets, found.get("unit"))


def weighted_pairs(selection: Selection, table: str) -> str:
    """A random sample stands for the whole suite, since a small cell may have no part in it."""
    return with_prompt_weights(
        selection, table, "present" if selection.survey.scoring.is_sample else "task_cell"
    )


def worst_prompts(selection: Selection, table: str, cells: Sequence[str]) -> list[LostPrompt]:
    """In these cells; with none, in all."""
    rows = selection.records.rows(f"""
        SELECT prompt_id, task_cell, avg(old_worst + old_best) / 2, avg(new_worst + new_best) / 2 FROM {table}
        WHERE present AND {one_of("task_cell", cells) if cells else "true"}
        GROUP BY 1, 2 HAVING avg(new_best - old_worst) < 0
        ORDER BY round(avg(new_best - old_worst), 9), task_cell, prompt_id LIMIT {_WORST_PROMPTS}
    """)
    value = selection.reward.value
    return [LostPrompt(prompt, cell, value(old), round(value(new), 12)) for prompt, cell, old, new in rows]


def note_unpaired(selection: Selection, pair: Pair, pairs: PromptPairs, notes: Notes) -> None:
    (baseline, candidate), table, lacking = pair, pairs.table, int(pairs.sets.absent.sum())
    unpaired = selection.records.rows(f"""
        SELECT count(*) FROM (FROM {selection.relation} WHERE weight > 0)
        ANTI JOIN (FROM {table} WHERE present) USING (task_cell, prompt_id)
        WHERE {action_sql(candidate) if selection.is_suite else "true"}
    """)[0][0]
    notes.exclude("unpaired_prompt", unpaired)
    if lacking:
        examples = selection.records.rows(
            f"SELECT coalesce(prompt_id, '(no id)') FROM {table} WHERE NOT present ORDER BY 1 LIMIT 3"
        )
        notes.warn(
            "missing_prompts",
            f"{candidate} lacks {counted(lacking, 'prompt')} of {baseline}'s, such as "
            f"{listed(prompt for (prompt,) in examples)}. Each counts as the worst case.",
        )


def note_merged_rows(
    selection: Selection,
    pair: Pair,
    actions: Sequence[Versioned],
    metrics: Collection[str],
    by: Collection[str],
    notes: Notes,
) -> None:
    """Says how many rows of these versions share a prompt, and in which columns they differ."""
    records, counts, columns = selection.records, [], dict[str, bool]()
    fields = own_fields(selection, metrics, with_prompt=True) | {"evaluator": "evaluator"}
    varies = ", ".join(
        f"min({sql}) <> max({sql}) AS field_{index}" for index, sql in enumerate(fields.values())
    )
    for action in actions:
        own = f"(FROM {selection.relation} WHERE {action_sql(action)})"
        ((rows, prompts),) = records.rows(f"""
            SELECT sum(n), count(*) FROM (SELECT count(*) AS n FROM {own} GROUP BY {PROMPT_KEY} HAVING n > 1)
        """)
        if not prompts:
            continue
        (differing,) = records.rows(f"""
            SELECT bool_or(COLUMNS(*)) FROM (
                SELECT {varies} FROM {own} WHERE ({PROMPT_KEY} >> 8) % {prompts // _SAMPLED_PROMPTS + 1} = 0
                GROUP BY {PROMPT_KEY}
            )
        """)
        counts.append(f"{counted(rows, 'row')} of {action} were averaged into {counted(prompts, 'prompt')}")
        columns |= {name: True for name, differs in zip(fields, differing, strict=True) if differs}
    merged = ", and ".join(counts)
    telling = [
        name for name in columns if loose(name) not in _OF_A_REPEAT and not sounds_like_an_outcome(name)
    ]
    if steps := _steps_to_tell_apart(selection, pair, {name: fields[name] for name in telling}, by):
        notes.warn("rows_merged", f"{merged}, though they differ in {listed(telling)}. {steps}")
    elif counts:
        differing_in = f", which differ in {listed(columns)}" if columns else ""
        notes.warn("rows_merged", f"Rows with one prompt_id count as repeats{differing_in}: {merged}.")


def _steps_to_tell_apart(
    selection: Selection, pair: Pair, fields: dict[str, str], by: Collection[str]
) -> str:
    """A prompt's id has the same values for both versions, as free text has not, and one prompt_id for each value."""
    ids, cuts, (old, new) = [], [], map(action_sql, pair)
    for name, sql in fields.items():
        ((count, shared, is_nested),) = selection.records.rows(f"""
            SELECT count(*), sum(n * is_shared::INT) / sum(n), bool_and(is_nested) FROM (
                SELECT count(*) AS n, bool_or({old}) AND bool_or({new}) AS is_shared,
                       min(prompt_id) = max(prompt_id) AS is_nested
                FROM {selection.relation} WHERE {sql} IS NOT NULL GROUP BY hash({sql})
            )
        """)
        if shared > _MOSTLY and is_nested and loose(name) not in map(loose, VOTERS):
            ids.append(f"If {name} is the prompt's real id, read it with --map prompt_id={name}.")
        elif shared > _MOSTLY and count <= _FEW_VALUES and loose(name) not in map(loose, by):
            cuts.append(f"To test each value of {name} as well, add --by {name}.")
    return " ".join(ids[:1] + cuts[:1])


@dataclass(frozen=True)
class JudgedPrompts:
    """An entry for each prompt. People's scores are 0 where `weight` is, and unknown ones are at either end."""

    cells: list[str]
    cell: Ints
    judge_old: Floats
    judge_new: Floats
    # Whether the judge scored both versions; else both of its scores are 0, and predict no change.
    is_judged: Flags
    # Whether people rated both. A prompt with a failed call may be known without that.
    is_rated: Flags
    has_failure: Flags
    weight: Floats
    old: tuple[Floats, Floats]
    new: tuple[Floats, Floats]


def half_rated(people: Selection, table: str) -> int:
    """How many prompts have a rating for one version only."""
    known = "(old_worst = old_best)::INT + (new_worst = new_best)::INT"
    return int(people.records.rows(f"SELECT count(*) FROM {table} WHERE kind = 0 AND {known} = 1")[0][0])


def judged_prompts(people: Selection, people_table: str, judge: Selection, judge_table: str) -> JudgedPrompts:
    """The tables are those of `prompt_pairs`. People's may be in another database, as votes are."""
    with people.records.explained():
        rated = people.records.relation(f"FROM {weighted_pairs(people, people_table)}").to_arrow_table()
    is_judged = "coalesce(judge.old_worst = judge.old_best AND judge.new_worst = judge.new_best, false)"
    ends = ", ".join(
        f"coalesce(batch.{name}, 0)::DOUBLE AS {name}"
        for name in ("weight", "old_worst", "old_best", "new_worst", "new_best")
    )
    table = query(
        judge.records,
        rated,
        f"""
        SELECT task_cell, dense_rank() OVER (ORDER BY task_cell) - 1 AS cell, {is_judged} AS is_judged,
               coalesce(judge.old_worst * is_judged::INT, 0)::DOUBLE AS judge_old,
               coalesce(judge.new_worst * is_judged::INT, 0)::DOUBLE AS judge_new,
               coalesce(batch.present AND NOT batch.skipped AND batch.kind = 0, false) AS is_rated,
               coalesce(judge.kind, 1) > 0 AS has_failure, {ends}
        FROM {judge_table} judge FULL JOIN batch USING (task_cell, prompt_id)
        WHERE prompt_id IS NOT NULL ORDER BY task_cell
        """,
    )
    found = {name: np.asarray(table[name]) for name in table.column_names[1:]}
    old, new = ((found.pop(f"{side}_worst"), found.pop(f"{side}_best")) for side in ("old", "new"))
    return JudgedPrompts(table["task_cell"].unique().to_pylist(), old=old, new=new, **found)
