"""The gate's queries: two versions' records, reduced to paired or unpaired evidence."""

from dataclasses import dataclass

import numpy as np

from gvss_cli.core.names import Versioned
from gvss_cli.core.results import Notes
from gvss_cli.core.text import counted, listed
from gvss_cli.routing.gate.matched_pairs import MatchedPairs, draw_cells, match
from gvss_cli.routing.gate.queues import first_units
from gvss_cli.routing.gate.results import LostPrompt, Mix
from gvss_cli.routing.tally import Tally, tally
from gvss_cli.routing.units import PAIR_KEYS, evidence_units, prompt_scores, with_prompt_weights
from gvss_cli.stats.histogram import PAIR_EDGES, Floats, ratio
from gvss_cli.stats.two_sample import Difference, Paired, Unpaired
from gvss_cli.store.selection.select import Selection
from gvss_cli.store.selection.survey import action_sql

_RECORDS_FOR_EARLIER_MIX = 1000
_WORST_PROMPTS = 10


@dataclass(frozen=True)
class Figures:
    """Point estimates, NaN where not identified. `at_best` takes unknown scores in the candidate's favour."""

    estimate: Floats
    at_best: Floats
    baseline_mean: Floats
    n_baseline: Floats
    n_candidate: Floats

    @property
    def deciding(self) -> Floats:
        """What must be beyond the margin for a failure."""
        return np.where(np.isnan(self.estimate), self.at_best, self.estimate)


@dataclass(frozen=True)
class Evidence:
    cells: list[str]
    by_cell: Difference
    cell_figures: Figures
    overall: Paired | MatchedPairs
    overall_figures: Figures
    mix: Mix | None = None
    pairs_table: str | None = None


def has_prompt_ids(selection: Selection, action: Versioned) -> bool:
    query = f"SELECT 1 FROM {selection.relation} WHERE {action_sql(action)} AND prompt_id IS NOT NULL LIMIT 1"
    return selection.records.has("routing", "prompt_id") and bool(selection.records.rows(query))


def paired_evidence(
    selection: Selection, baseline: Versioned, candidate: Versioned, notes: Notes
) -> Evidence:
    """A suite prompt that the candidate lacks is the worst case; in live traffic only shared prompts count."""
    prompts = prompt_scores(selection)
    table = selection.records.table(f"""
        SELECT task_cell, prompt_id, new.worst IS NOT NULL AS present,
               coalesce((new.worst - old.best + 1) / 2, 0) AS worst,
               coalesce((new.best - old.worst + 1) / 2, 1) AS best,
               (old.worst + old.best) / 2 AS baseline, old.kind::TINYINT + 2 * new.kind::TINYINT AS kind,
               new.worst IS NOT NULL AND (old.skipped OR new.skipped) AS skipped,
               greatest(old.relative_weight, new.relative_weight) AS relative_weight
        FROM (FROM {prompts} WHERE {action_sql(baseline)}) old
        {"LEFT" if selection.is_suite else "INNER"} JOIN (FROM {prompts} WHERE {action_sql(candidate)}) new
        USING (task_cell, prompt_id)
        """)
    pairs = with_prompt_weights(selection, table, "task_cell")
    by_cell = tally(selection.records, pairs, ["task_cell"], PAIR_EDGES, also=["baseline"])
    _note_unpaired(selection, table, baseline, candidate, int(by_cell.sums["absent"].sum()), notes)
    total = by_cell.total()
    return Evidence(
        cells=[str(cell) for (cell,) in by_cell.keys],
        by_cell=Paired(by_cell.sample),
        cell_figures=_paired_figures(by_cell),
        overall=Paired(total.sample),
        overall_figures=_paired_figures(total),
        pairs_table=table,
    )


def worst_prompts(selection: Selection, pairs_table: str) -> list[LostPrompt]:
    rows = selection.records.rows(f"""
        SELECT prompt_id, task_cell, baseline, baseline + worst + best - 1 FROM {pairs_table}
        WHERE present AND best < 0.5 ORDER BY round(best, 9), task_cell, prompt_id LIMIT {_WORST_PROMPTS}
    """)
    value = selection.reward.value
    return [LostPrompt(prompt, cell, value(old), round(value(new), 12)) for prompt, cell, old, new in rows]


def unpaired_evidence(
    selection: Selection,
    baseline: Versioned,
    candidate: Versioned,
    declared_mix: dict[str, float],
    reweighted_cells: set[str],
    *,
    shuffle: bool = False,
) -> Evidence:
    began = selection.order.span(selection.strata_of(candidate))[0]
    is_dated = selection.order.by_time and not selection.is_suite
    earlier = f"{selection.order.sql} < {began}" if is_dated else "false"
    units = f"(SELECT *, ({earlier})::INT AS earlier FROM {evidence_units(selection, reweighted_cells)})"
    both = tally(selection.records, units, PAIR_KEYS, also=["earlier"])
    cells = sorted(
        {str(key[0]) for key in both.keys} | {cell for cell, share in declared_mix.items() if share}
    )
    old, new = (both.at([(cell, *action) for cell in cells]) for action in (baseline, candidate))

    source, shares = _mix(cells, old, declared_mix)
    seen = (old.n > 0) & (new.n > 0)
    draws = draw_cells(shares, int(min(old.n.sum(), new.n.sum())), f"{baseline}\n{candidate}")
    wanted = np.bincount(draws, minlength=len(cells)).clip(max=np.minimum(old.n, new.n).astype(np.intp))
    # Without times, the order of a file may be that of its scores; a fixed shuffle is safe from that,
    # and from a scored share that changed over time.
    by_time = is_dated and not (shuffle or selection.assumes_random)
    order = f"abs({selection.order.sql} - {began})" if by_time else "_draw"
    queues = (
        first_units(selection.records, f"(FROM {units} WHERE {action_sql(action)})", own, wanted, order)
        for action, own in ((baseline, old), (candidate, new))
    )
    pairs = match(draws, *queues)

    figures = Figures(
        new.estimate() - old.estimate(),
        np.where(seen, new.mean("best") - old.mean("worst"), np.nan),
        old.estimate(),
        old.n,
        new.n,
    )
    unseen = [cell for cell, share, is_seen in zip(cells, shares, seen, strict=True) if share and not is_seen]
    mix = Mix(source, dict(zip(cells, shares.tolist(), strict=True)), unseen, float(shares[~seen].sum()))
    return Evidence(
        cells=cells,
        by_cell=Unpaired(old.sample, new.sample),
        cell_figures=figures,
        overall=pairs,
        overall_figures=_at_mix(old, new, shares * seen),
        mix=mix,
    )


def _paired_figures(pairs: Tally) -> Figures:
    estimate = 2 * pairs.estimate() - 1
    at_best = np.where(pairs.n > 0, 2 * pairs.mean("best") - 1, np.nan)
    baseline = np.where(np.isnan(estimate), np.nan, pairs.mean("baseline"))
    return Figures(estimate, at_best, baseline, pairs.n + pairs.sums["absent"], pairs.n)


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


def _mix(cells: list[str], old: Tally, declared: dict[str, float]) -> tuple[str, Floats]:
    earlier = old.n * old.mean("earlier")
    if declared:
        source, counts = "declared", np.array([declared.get(cell, 0.0) for cell in cells])
    # The earlier traffic will not do if it lacks cells that matter now.
    elif round(earlier.sum()) >= _RECORDS_FOR_EARLIER_MIX and old.n[earlier == 0].sum() <= 0.01 * old.n.sum():
        source, counts = "baseline_before_candidate", earlier
    else:
        source, counts = "baseline", old.n
    return source, ratio(counts, counts.sum(), 1 / len(cells))


def _at_mix(old: Tally, new: Tally, shares: Floats) -> Figures:
    """Both versions' means at the same shares of the cells."""
    old_mean, new_mean = old.mixed(shares), new.mixed(shares)
    at_best = np.where(shares.any(), new_mean.mean("best") - old_mean.mean("worst"), np.nan)
    estimate = new_mean.estimate() - old_mean.estimate()
    return Figures(estimate, at_best, old_mean.estimate(), old.total().n, new.total().n)
