"""The queries of a paired design: both versions' scores on each prompt."""

from dataclasses import dataclass, field

import numpy as np

from gvss_cli.core.names import Versioned
from gvss_cli.core.results import Notes
from gvss_cli.core.text import counted, listed
from gvss_cli.evidence.gate.raters import with_raters
from gvss_cli.evidence.outputs import PromptOutputs
from gvss_cli.evidence.selection.select import Selection
from gvss_cli.evidence.selection.survey import action_sql
from gvss_cli.evidence.units import prompt_scores, with_prompt_weights
from gvss_cli.stats.matched_sets import Ints, Means, Sets

_WORST_PROMPTS = 10


@dataclass(frozen=True)
class LostPrompt:
    prompt_id: str
    task_cell: str
    baseline: float
    candidate: float
    prompt: str | None = None
    baseline_image: str | None = None
    candidate_image: str | None = None
    outputs: PromptOutputs | None = field(default=None, repr=False, compare=False)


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


def prompt_pairs(
    selection: Selection, baseline: Versioned, candidate: Versioned, notes: Notes
) -> PromptPairs:
    """A suite prompt that the candidate lacks is the worst case; in live traffic only shared prompts count."""
    pairs = rated_pairs(*with_raters(selection), baseline, candidate)
    _note_unpaired(selection, pairs.table, baseline, candidate, int(pairs.sets.absent.sum()), notes)
    return pairs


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
        USING (task_cell, prompt_id)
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


def worst_prompts(selection: Selection, table: str) -> list[LostPrompt]:
    rows = selection.records.rows(f"""
        SELECT prompt_id, task_cell, (old_worst + old_best) / 2, (new_worst + new_best) / 2 FROM {table}
        WHERE present AND new_best < old_worst
        ORDER BY round(new_best - old_worst, 9), task_cell, prompt_id LIMIT {_WORST_PROMPTS}
    """)
    value = selection.reward.value
    return [LostPrompt(prompt, cell, value(old), round(value(new), 12)) for prompt, cell, old, new in rows]


def _note_unpaired(
    selection: Selection, table: str, baseline: Versioned, candidate: Versioned, lacking: int, notes: Notes
) -> None:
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
    if not selection.is_suite:
        notes.warn("paired_live", "Only prompts that both versions served count; they may not be typical.")
