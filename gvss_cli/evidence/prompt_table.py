"""A suite as a table of plain numbers, with a row for each prompt and a column for each model."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from gvss_cli.core.names import Versioned
from gvss_cli.evidence.gate.table import with_raters
from gvss_cli.evidence.selection.select import Selection
from gvss_cli.evidence.units import prompt_scores
from gvss_cli.stats.histogram import Floats
from gvss_cli.stats.matched_sets import Flags, Ints
from gvss_cli.store.sql_text import literal


@dataclass(frozen=True)
class PromptTable:
    """Repeats of a prompt are averaged, and a failed call scores 0. Records with no prompt_id are left out."""

    models: list[Versioned]
    cells: list[str]
    # A temporary table with each prompt's `_row`, `task_cell` and `prompt_id`, to join to the records.
    prompts: str
    # By prompt: its index in `cells`, and its unit of evidence, which is its own row unless --unit groups prompts.
    cell: Ints
    unit: Ints
    # The rest are by prompt and model.
    ran: Flags
    # On the 0 to 1 scale. Where the score is unknown, or the model never ran the prompt, these are 0 and 1.
    worst: Floats
    best: Floats
    # Whether the prompt was left unscored by chance, so that the scored ones stand for it.
    skipped: Flags
    # Whether all of its calls failed.
    failed: Flags
    # One over its chance of being scored.
    weight: Floats
    # The mean over the calls that logged a cost, or NaN.
    cost: Floats
    # With a last axis for the raters: how much more of the score is each one's than usual.
    raters: Floats
    # Whether --unit groups the prompts.
    has_units: bool

    def by_cell(self, values: np.ndarray) -> Floats:
        """Sums over each cell's prompts, which are in the order of their cells."""
        return np.add.reduceat(values, np.searchsorted(self.cell, range(len(self.cells))), dtype=float)


def prompt_table(selection: Selection, models: Sequence[Versioned]) -> PromptTable:
    records, (selection, raters) = selection.records, with_raters(selection)
    named = ", ".join(
        f"({literal(model.name)}, {literal(model.version)}::VARCHAR, {column})"
        for column, model in enumerate(models)
    )
    own = f"""(
        FROM {selection.relation} JOIN (VALUES {named}) models(_model, _model_version, _column)
        ON provider = _model AND provider_version IS NOT DISTINCT FROM _model_version WHERE prompt_id IS NOT NULL
    )"""
    group = f"min({selection.unit.sql})" if selection.unit else "task_cell, prompt_id"
    prompts = records.table(f"""
        SELECT task_cell, prompt_id, (row_number() OVER (ORDER BY task_cell, prompt_id) - 1)::INT AS _row,
               dense_rank() OVER (ORDER BY task_cell) - 1 AS _cell, dense_rank() OVER (ORDER BY {group}) - 1 AS _group
        FROM {own} GROUP BY 1, 2
    """)
    cell, unit = records.arrays(f"SELECT _cell, _group FROM {prompts} ORDER BY _row").values()
    # Grouping by two small numbers takes a fraction of the time and memory that grouping by names does.
    numbered = f"""(
        SELECT * REPLACE (_row AS prompt_id, _column AS provider, false AS provider_version, false AS task_cell)
        FROM {own} JOIN {prompts} USING (task_cell, prompt_id)
    )"""
    found = records.arrays(f"""
        SELECT prompt_id AS _row, provider AS _column, present, worst, best, skipped, kind, relative_weight,
               coalesce(cost, 'nan'::DOUBLE) AS cost, {", ".join(raters)}
        FROM {prompt_scores(replace(selection, relation=numbered, unit=None), also=["cost", *raters])}
    """)

    def spread(name: str, absent: float) -> np.ndarray:
        values = np.full((len(cell), len(models)), absent, order="F")
        values[found["_row"], found["_column"]] = found.pop(name)
        return values

    return PromptTable(
        models=list(models),
        cells=[name for (name,) in records.rows(f"SELECT DISTINCT task_cell FROM {prompts} ORDER BY 1")],
        prompts=prompts,
        cell=cell,
        unit=unit,
        ran=spread("present", False),
        worst=spread("worst", 0.0),
        best=spread("best", 1.0),
        skipped=spread("skipped", False),
        failed=spread("kind", False),
        weight=spread("relative_weight", 1.0),
        cost=spread("cost", np.nan),
        raters=np.dstack([np.empty((len(cell), len(models), 0)), *(spread(name, 0.0) for name in raters)]),
        has_units=bool(selection.unit),
    )


def as_one_cell(selection: Selection) -> Selection:
    """The same suite with all of its prompts in the cell `all`. Two cells may use one id for different prompts."""
    cell = "'all' AS task_cell, length(task_cell) || ':' || task_cell || prompt_id AS prompt_id"
    return replace(selection, relation=f"(SELECT * REPLACE ({cell}) FROM {selection.relation})")
