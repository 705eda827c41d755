"""The prompts of a paired comparison one by one, for the gate's page."""

from collections.abc import Collection, Iterator
from typing import NamedTuple

from gvss_cli.core.names import Pair
from gvss_cli.evidence.outputs import PromptOutputs, each_telling_output, has_images
from gvss_cli.evidence.selection.select import Selection
from gvss_cli.store.sql_text import literal

OVERALL = "overall"


class ListedPrompt(NamedTuple):
    shown: PromptOutputs
    # None where a score is unknown.
    baseline: float | None
    candidate: float | None
    # What it is part of: OVERALL, `cell NAME`, and `slice NAME` for each of its slices.
    parts: list[str]


class PromptList:
    """It is read only when a page is written, and so must not outlive the command."""

    def __init__(
        self,
        selection: Selection,
        runs: Selection,
        pair: Pair,
        tables: tuple[str, str | None],
        slices: list[str],
    ) -> None:
        """`tables` hold the pairs of the cells, and of the `slices`. `runs` have the prompts' text and images."""
        self._selection, self._runs, self._pair = selection, runs, pair
        self._pairs, self._slice_pairs = tables
        self._slices, self.has_images = slices, has_images(runs.records)

    def most_telling(self, in_doubt: Collection[str], most: int) -> tuple[int, Iterator[ListedPrompt]]:
        """How many prompts there are, and the `most` that changed most within their parts.

        The losses of the parts `in_doubt` come soonest, then those of the whole, and then gains and other parts.
        """
        old, new = (
            f"CASE WHEN bool_and({side}_worst = {side}_best) THEN round(avg({side}_worst), 12) END AS {side}"
            for side in ("old", "new")
        )
        names = f"[{', '.join(literal(f'slice {name}') for name in self._slices)}]::VARCHAR[]"
        in_slices = f"""
            UNION ALL SELECT scores.*, ({names})[sliced.task_cell::INT + 1] FROM scores
            JOIN (SELECT DISTINCT task_cell, prompt_id FROM {self._slice_pairs}) sliced
            ON sliced.prompt_id = length(scores.task_cell) || ':' || scores.task_cell || scores.prompt_id"""
        doubted = f"list_contains([{', '.join(map(literal, in_doubt))}]::VARCHAR[], part)"
        by_loss, by_gain = (
            f"row_number() OVER (PARTITION BY part ORDER BY round(new - old, 9) {way}, task_cell, prompt_id)"
            for way in ("ASC", "DESC")
        )
        rows = self._selection.records.rows(f"""
            WITH scores AS (SELECT task_cell, prompt_id, {old}, {new} FROM {self._pairs} WHERE present GROUP BY 1, 2)
            SELECT task_cell, prompt_id, old, new, list(part ORDER BY part), count(*) OVER () FROM (
                SELECT *, CASE WHEN {doubted} THEN 1 WHEN part = '{OVERALL}' THEN 2 ELSE 8 END
                          * least({by_loss}, 3 * {by_gain}) AS turn
                FROM (
                    SELECT *, unnest(['{OVERALL}', 'cell ' || task_cell]) AS part FROM scores
                    {in_slices if self._slice_pairs else ""}
                )
            ) GROUP BY 1, 2, 3, 4 ORDER BY min(turn), 1, 2 LIMIT {most}
        """)
        gains = [place for place, (_, _, old, new, *_) in enumerate(rows) if (new or 0) > (old or 0)]
        keys, value = [row[:2] for row in rows], self._selection.reward.value
        outputs = each_telling_output(
            self._runs.survey, self._pair, keys, is_live=not self._runs.is_suite, gains=gains
        )
        listed = (
            ListedPrompt(
                shown, None if old is None else value(old), None if new is None else value(new), parts
            )
            for shown, (_, _, old, new, parts, _) in zip(outputs, rows, strict=True)
        )
        return rows[0][-1] if rows else 0, listed
