"""The prompts that people rated, among those that an automatic judge scored."""

from dataclasses import dataclass

import numpy as np

from gvss_cli.evidence.gate.prompt_pairs import weighted_pairs
from gvss_cli.evidence.selection.select import Selection
from gvss_cli.ingest.batch import query
from gvss_cli.stats.histogram import Floats
from gvss_cli.stats.matched_sets import Flags, Ints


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
