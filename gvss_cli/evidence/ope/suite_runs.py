"""A suite's prompts, and the scores that a policy would get on them."""

from collections import Counter
from dataclasses import dataclass

from gvss_cli.core.errors import NoEvidenceError
from gvss_cli.core.names import Versioned
from gvss_cli.evidence.ope.choices import Choices, with_choices
from gvss_cli.evidence.selection.select import Selection
from gvss_cli.evidence.tally import Tally, tally
from gvss_cli.evidence.units import prompt_scores, with_prompt_weights
from gvss_cli.stats.histogram import PAIR_EDGES, SCORE_EDGES, Floats


@dataclass(frozen=True)
class SuiteRuns:
    """How many prompts each cell has, and how many of them each version ran."""

    prompts: dict[str, int]
    ran: Counter[tuple[str, Versioned]]
    _selection: Selection
    _table: str

    @classmethod
    def of(cls, selection: Selection) -> "SuiteRuns":
        records = selection.records
        table = records.table(f"""SELECT *, 1 / count(*) OVER (PARTITION BY task_cell, prompt_id) AS logged_share
                                  FROM {prompt_scores(selection)}""")
        if records.rows(f"SELECT 1 FROM {table} WHERE prompt_id IS NULL LIMIT 1"):
            raise NoEvidenceError(
                "no_prompt_ids",
                "Some suite records have no prompt_id. Log it, so that providers can be matched.",
            )
        cells = f"SELECT task_cell, count(DISTINCT prompt_id) FROM {table} GROUP BY 1 ORDER BY 1"
        runs = f"SELECT task_cell, count(*), provider, provider_version FROM {table} GROUP BY ALL"
        ran = Counter({(cell, Versioned(*action)): n for cell, n, *action in records.rows(runs)})
        return cls(dict(records.rows(cells)), ran, selection, table)

    def scores_and_gains(self, choices: Choices) -> tuple[Tally, Tally]:
        """A gain g is tallied as (g + 1) / 2. A version that did not run a prompt could score anything."""
        scores = f"""(
            SELECT task_cell, true AS present, max(relative_weight) AS relative_weight,
                   {"min(_unit) AS _unit," if self._selection.unit else ""}
                   sum(share * worst) AS worst, 1 - sum(share * (1 - best)) AS best,
                   sum(least(moved * worst, moved * best)) AS gain_worst,
                   sum(greatest(moved * worst, moved * best)) + 1 - sum(share) AS gain_best,
                   bool_or(skipped AND share > 0) AS skipped, bool_and(kind OR share = 0) AS kind,
                   bool_or(skipped) AS any_skipped, bool_and(kind) AS all_failed
            FROM (
                SELECT *, CASE WHEN _keeps_logged THEN logged_share ELSE _chance END AS share,
                       share - logged_share AS moved
                FROM {with_choices(self._table, choices)}
            ) GROUP BY task_cell, prompt_id
        )"""
        gains = f"""(SELECT * REPLACE ((gain_worst + 1) / 2 AS worst, (gain_best + 1) / 2 AS best,
                     any_skipped AS skipped, all_failed AS kind) FROM {scores})"""
        return self._tallied(scores, SCORE_EDGES), self._tallied(gains, PAIR_EDGES)

    def _tallied(self, prompts: str, edges: Floats) -> Tally:
        units = with_prompt_weights(self._selection, prompts, "task_cell")
        if self._selection.unit:
            units = f"""(
                SELECT '' AS task_cell, true AS present, avg(prompt.weight) AS weight,
                       weighted_avg(prompt.worst, prompt.weight) AS worst,
                       weighted_avg(prompt.best, prompt.weight) AS best
                FROM {units} prompt GROUP BY _unit
            )"""
        return tally(self._selection.records, units, ["task_cell"], edges).total()
