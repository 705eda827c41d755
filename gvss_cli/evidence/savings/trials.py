"""What each model scored on each prompt of a suite, or may be taken to have scored on each request of a log."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from gvss_cli.core.names import Versioned
from gvss_cli.evidence.conditions import of_version
from gvss_cli.evidence.prompt_table import prompt_table
from gvss_cli.evidence.savings.words import text_sql, user_sql
from gvss_cli.evidence.selection.select import CERTAIN, Selection
from gvss_cli.evidence.unit_shares import with_shares
from gvss_cli.stats.histogram import Floats, ratio
from gvss_cli.stats.matched_sets import Flags, Ints
from gvss_cli.stats.propensities import shortfalls
from gvss_cli.store.sql_text import json_pointer

FOLDS = 10
# A larger log is thinned at random to this many requests times models, which bounds the memory.
_MOST_ENTRIES = 2_000_000


@dataclass(frozen=True)
class Trials:
    """A row for each prompt or request, and a column for each model."""

    models: list[Versioned]
    cells: list[str]
    is_suite: bool
    # A temporary table of `_row`, `_text` and `_user`, and each row's `_row` in it.
    prompts: str
    row: Ints
    cell: Ints
    unit: Ints
    # A unit is in one fold, and so are all the rows of one prompt.
    fold: Ints
    # How many requests a row stands for, and that as a share of its unit.
    weight: Floats
    mass: Floats
    # The chance that the model had of serving the row: 1 or 0 in a suite.
    chance: Floats
    served: Flags
    # On the 0 to 1 scale. Where the score is unknown, or the model did not serve, these are 0 and 1.
    worst: Floats
    best: Floats
    # NaN where none was logged.
    cost: Floats

    def where(self, kept: Flags) -> "Trials":
        arrays: dict[str, Any] = {n: v[kept] for n, v in vars(self).items() if isinstance(v, np.ndarray)}
        return self if kept.all() else replace(self, **arrays)

    def by_cell(self, values: Floats | Flags) -> Floats:
        """Weighted sums, as a table of cells by models."""
        sums = [np.bincount(self.cell, self.weight * column, len(self.cells)) for column in values.T]
        return np.column_stack(sums).astype(float)


def trials_of(selection: Selection, models: Sequence[Versioned], alpha: float) -> Trials:
    found = _of_suite(selection, models) if selection.is_suite else _of_log(selection, models, alpha)
    return found.where(found.weight > 0)


def _of_suite(selection: Selection, models: Sequence[Versioned]) -> Trials:
    records, table = selection.records, prompt_table(selection, models)
    prompts = records.table(f"""
        SELECT _row, prompt_id, _text, _user FROM {table.prompts} LEFT JOIN (
            SELECT prompt_id, min({text_sql(records)}) AS _text, min({user_sql(records)}) AS _user
            FROM {selection.relation} GROUP BY 1
        ) USING (prompt_id)
    """)
    (draw,) = records.arrays(
        f"SELECT md5_number_lower(coalesce(_text, prompt_id)) % {FOLDS} FROM {prompts} ORDER BY _row"
    ).values()
    # Failures are always known, so a scored prompt must stand for the skipped ones of each model.
    worked = table.ran & ~table.failed
    scored = np.where(worked & ~table.skipped, table.weight, 0.0)
    standing = np.where(worked, scored * ratio(worked.sum(axis=0), scored.sum(axis=0)), 1.0)
    weight = standing.prod(axis=1)
    return Trials(
        table.models,
        table.cells,
        True,
        prompts,
        row=np.arange(len(weight)),
        cell=table.cell,
        unit=table.unit,
        fold=table.unit % FOLDS if selection.unit else draw.astype(np.intp),
        weight=weight,
        mass=weight / np.bincount(table.unit)[table.unit],
        chance=table.ran.astype(float),
        served=table.ran,
        worst=table.worst,
        best=table.best,
        cost=table.cost,
    )


def _of_log(selection: Selection, models: Sequence[Versioned], alpha: float) -> Trials:
    records = selection.records
    ((count,),) = records.rows(f"SELECT count(*) FROM {selection.relation} WHERE weight > 0")
    every = count * len(models) // _MOST_ENTRIES + 1
    draw, unit = ("_unit_draw", "_unit") if selection.unit else ("_draw", "_seq")
    group = draw if selection.unit else "coalesce(md5_number_lower(_text), _draw)"
    chosen = " ".join(f"WHEN {of_version(model)} THEN {m}" for m, model in enumerate(models))
    # The keys of `probabilities` may name versions, which pooled records no longer have.
    is_unlisted = "true" if selection.survey.filters.pool_versions else "probabilities IS NULL"
    listed = ", ".join(
        f"""CASE WHEN {is_unlisted} THEN 'nan' ELSE coalesce(probabilities ->> {json_pointer([str(model)])},
            probabilities ->> {json_pointer([str(Versioned(model.name))])}, '0') END::DOUBLE AS chance{m}"""
        for m, model in enumerate(models)
    )
    prompts = records.table(f"""
        SELECT row_number() OVER (ORDER BY _seq) - 1 AS _row, {text_sql(records)} AS _text,
               {user_sql(records)} AS _user, task_cell, dense_rank() OVER (ORDER BY task_cell) - 1 AS _cell,
               dense_rank() OVER (ORDER BY {unit}) - 1 AS _group, ({group} % {FOLDS})::BIGINT AS _fold, weight,
               weight * _share AS _mass, CASE {chosen} ELSE -1 END AS _chosen,
               greatest(coalesce(propensity, 1), 1e-30) AS _propensity, coalesce(score, 0) AS _worst,
               coalesce(score, 1) AS _best, coalesce(cost, 'nan') AS _cost, {listed}
        FROM {with_shares(selection)} WHERE weight > 0 AND ({draw} >> 32) % {every} = 0
    """)
    found = records.arrays(f"SELECT * EXCLUDE (_text, _user, task_cell) FROM {prompts} ORDER BY _row")
    served = found["_chosen"][:, None] == np.arange(len(models))
    trials = Trials(
        list(models),
        [name for (name,) in records.rows(f"SELECT DISTINCT task_cell FROM {prompts} ORDER BY 1")],
        False,
        prompts,
        row=found["_row"],
        cell=found["_cell"],
        unit=found["_group"],
        fold=found["_fold"],
        weight=found["weight"],
        mass=found["_mass"],
        chance=np.column_stack([found[f"chance{m}"] for m in range(len(models))]),
        served=served,
        worst=np.where(served, found["_worst"][:, None], 0.0),
        best=np.where(served, found["_best"][:, None], 1.0),
        cost=np.where(served, found["_cost"][:, None], np.nan),
    )
    propensity = found["_propensity"][:, None]
    chance = np.where(np.isnan(trials.chance), _least_chances(trials, propensity, alpha), trials.chance)
    return replace(trials, chance=np.where(served, propensity, chance))


def _least_chances(trials: Trials, propensity: Floats, alpha: float) -> Floats:
    """For requests with no `probabilities`: a model's least propensity in the cell, if its draws cover the cell."""
    least = np.full((len(trials.cells), len(trials.models)), np.inf)
    np.minimum.at(least, trials.cell, np.where(trials.served, propensity, np.inf))
    units = replace(trials, weight=trials.mass / trials.weight.max(initial=1))
    reach, requests = units.by_cell(trials.served / propensity), units.by_cell(np.ones_like(trials.served))
    is_short = shortfalls(reach, requests, np.minimum(least, 1), alpha)
    return np.asarray(np.where(is_short | np.isinf(least), 0.0, least)[trials.cell] * (propensity < CERTAIN))
