"""Policy values from a suite. Every provider ran every prompt, so nothing needs reweighting."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from gvss_cli.core.errors import NoEvidenceError, UsageError
from gvss_cli.core.question import Method
from gvss_cli.core.results import Notes
from gvss_cli.evidence.selection.select import Selection
from gvss_cli.evidence.tally import Tally, optional, tally
from gvss_cli.evidence.units import prompt_scores, with_prompt_weights
from gvss_cli.ope import explain
from gvss_cli.ope.policies import Policy
from gvss_cli.ope.results import Estimators, Gain, Gap, PolicyValue
from gvss_cli.stats.bounds import mean_interval
from gvss_cli.stats.histogram import PAIR_EDGES, SCORE_EDGES, Floats
from gvss_cli.stats.normal import FEWEST_UNITS
from gvss_cli.stats.two_sample import Paired
from gvss_cli.store.sql_text import literal


@dataclass(frozen=True)
class SuiteEvaluation:
    """The logging policy of a suite is the mean of the versions that ran each prompt."""

    selection: Selection
    alpha: float
    method: Method
    notes: Notes

    def values(self, policies: Sequence[Policy]) -> list[PolicyValue]:
        records = self.selection.records
        table = records.table(f"""SELECT *, 1 / count(*) OVER (PARTITION BY task_cell, prompt_id) AS logged_share
                FROM {prompt_scores(self.selection)}""")
        if records.rows(f"SELECT 1 FROM {table} WHERE prompt_id IS NULL LIMIT 1"):
            raise NoEvidenceError(
                "no_prompt_ids",
                "Some suite records have no prompt_id. Log it, so that providers can be matched.",
            )
        prompts = dict(
            records.rows(f"SELECT task_cell, count(DISTINCT prompt_id) FROM {table} GROUP BY ALL ORDER BY 1")
        )
        ran = records.rows(
            f"SELECT task_cell, provider, provider_version, count(*) FROM {table} GROUP BY ALL"
        )
        found = [self._value(policy, table, prompts, {row[:3]: row[3] for row in ran}) for policy in policies]
        explain.warn_if_exact(found, self.method, self.notes)
        return found

    def _value(
        self, policy: Policy, table: str, prompts: dict[str, int], ran: dict[tuple[str | None, ...], int]
    ) -> PolicyValue:
        if policy.column:
            raise UsageError("bad_option", f"{policy.name} needs live traffic; a suite has no logged choice.")
        explain.check_cells(policy, list(prompts), self.notes)
        reward, n = self.selection.reward, sum(prompts.values())
        by_prompt = self._by_prompt(policy, table, list(prompts))
        scores = self._tallied(by_prompt, SCORE_EDGES)
        pairs = self._tallied(
            f"""(SELECT * REPLACE ((gain_worst + 1) / 2 AS worst, (gain_best + 1) / 2 AS best,
                 any_skipped AS skipped, all_failed AS kind) FROM {by_prompt})""",
            PAIR_EDGES,
        )
        has_enough = min(scores.sample.worst.n[0], pairs.sample.worst.n[0]) >= FEWEST_UNITS - 1e-9
        method = self.method if has_enough else self.method.exact
        low, high = mean_interval(scores.sample, self.alpha, method)
        gain = (
            (0, 0)
            if policy.is_logged
            else [end[0] for end in Paired(pairs.sample).interval(self.alpha, method)]
        )
        gaps = [
            Gap(cell, *action, share * (count - ran.get((cell, *action), 0)) / n)
            for cell, count in prompts.items()
            for action, share in (policy.choice(cell) or {}).items()
            if ran.get((cell, *action), 0) < count
        ]
        value = PolicyValue(
            policy=policy.name,
            supported=not gaps,
            estimate=None,
            interval=(reward.value(low[0]), reward.value(high[0])),
            estimators=Estimators(),
            n=int(scores.n[0]),
            effective_n=float(scores.sample.worst.n[0]),
            unsupported=gaps,
            unsupported_mass=sum(gap.mass for gap in gaps),
            gain=Gain(None, (reward.difference(gain[0]), reward.difference(gain[1]))),
            providers=[str(action) for action in policy.actions],
            approximate=method.is_normal,
        )
        mean = optional(reward.value(scores.estimate()[0]))
        if gaps or mean is None:
            unknown = float((scores.mean("best") - scores.mean("worst"))[0])
            problem = (
                explain.unsupported(self.selection, policy, gaps)
                if gaps
                else explain.unknown_rewards(self.selection, unknown)
            )
            return replace(value, reason=problem.reason, next_step=problem.next_step)
        gained = optional(reward.difference(round(2 * pairs.estimate()[0] - 1, 13)))
        # With every choice observed, the four estimators are the same mean.
        return replace(
            value,
            estimate=mean,
            estimators=Estimators(mean, mean, mean, mean),
            gain=replace(value.gain, estimate=gained),
        )

    def _tallied(self, prompts: str, edges: Floats) -> Tally:
        units = with_prompt_weights(self.selection, prompts, "task_cell")
        if self.selection.unit:
            units = f"""(
                SELECT '' AS task_cell, true AS present, avg(prompt.weight) AS weight,
                       weighted_avg(prompt.worst, prompt.weight) AS worst,
                       weighted_avg(prompt.best, prompt.weight) AS best
                FROM {units} prompt GROUP BY _unit
            )"""
        return tally(self.selection.records, units, ["task_cell"], edges).total()

    def _by_prompt(self, policy: Policy, table: str, cells: list[str]) -> str:
        """Each prompt's score under the policy, and its gain. A version that did not run it could score anything."""
        shares = ", ".join(
            f"({literal(cell)}, {literal(action.name)}, {literal(action.version)}, {literal(share)})"
            for cell in cells
            for action, share in (policy.choice(cell) or {}).items()
        )
        kept = ", ".join(["NULL", *(literal(cell) for cell in cells if policy.choice(cell) is None)])
        chosen = shares or "('', '', '', 0.0)"
        return f"""(
            SELECT task_cell, true AS present, max(relative_weight) AS relative_weight,
                   {"min(_unit) AS _unit," if self.selection.unit else ""}
                   sum(share * worst) AS worst, 1 - sum(share * (1 - best)) AS best,
                   sum(least(moved * worst, moved * best)) AS gain_worst,
                   sum(greatest(moved * worst, moved * best)) + 1 - sum(share) AS gain_best,
                   bool_or(skipped AND share > 0) AS skipped, bool_and(kind OR share = 0) AS kind,
                   bool_or(skipped) AS any_skipped, bool_and(kind) AS all_failed
            FROM (
                SELECT *, CASE WHEN task_cell IN ({kept}) THEN logged_share ELSE coalesce(_share, 0) END AS share,
                       share - logged_share AS moved
                FROM {table} LEFT JOIN (VALUES {chosen}) chosen(_cell, _provider, _version, _share)
                ON task_cell = _cell AND provider = _provider
                   AND provider_version IS NOT DISTINCT FROM _version::VARCHAR
            ) GROUP BY task_cell, prompt_id
        )"""
