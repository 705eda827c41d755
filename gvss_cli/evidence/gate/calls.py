"""Every call of the compared period, scored or not: what it cost, and whether as many were logged as were drawn."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from gvss_cli.core.names import Pair, Versioned
from gvss_cli.core.results import Cause, Notes
from gvss_cli.core.text import listed
from gvss_cli.evidence.gate.doubts import LATEST_SHARE, Doubt
from gvss_cli.evidence.gate.table import EvidenceTable, Stretch
from gvss_cli.evidence.propensities.draws import is_testable, refutation
from gvss_cli.evidence.selection.select import CERTAIN, Selection, select, traffic_sql
from gvss_cli.evidence.selection.survey import action_sql
from gvss_cli.evidence.selection.versions import CONVINCING_ABSENCE
from gvss_cli.evidence.tally import optional
from gvss_cli.stats.histogram import Floats, ratio
from gvss_cli.stats.matched_sets import row_means
from gvss_cli.stats.propensities import FIX, REFUTED, Refutation, shortfalls
from gvss_cli.store.sql_text import one_of

# A gap between the versions' counts is suspect from this many standard errors. One of many cells needs more.
_SUSPECT_ERRORS = 2.5
_MATERIAL_SHORTFALL = 0.01
# If each version logs its own chance, their sums of 1/propensity add up to twice the requests. If both log their
# provider's chance, they add up to the requests once. This ratio tells the two cases apart.
_TWICE = 1.25


@dataclass(frozen=True)
class BeforeAndAfter:
    """Means for a call; None where none was logged."""

    baseline: float | None
    candidate: float | None


@dataclass(frozen=True)
class SideEffects:
    """What changed besides the score. These are plain means with no interval, at the candidate's mix of cells."""

    cost: BeforeAndAfter
    latency: BeforeAndAfter
    failure_rate: BeforeAndAfter


@dataclass(frozen=True)
class Calls:
    """Each sum has a row for either version, within its own stretch, and a column for each cell."""

    selection: Selection
    pair: Pair
    cells: list[str]
    sums: dict[str, Floats]
    stretches: Sequence[Stretch | None]

    @classmethod
    def of(cls, selection: Selection, pair: Pair, stretches: Sequence[Stretch | None]) -> "Calls":
        old, new = map(_during_sql, stretches)
        is_new, chance = action_sql(pair[1]), _chance_sql(pair)
        sums = {"n": "count(*)", "failed": "count(failure_status)", "clipped_off": "sum(_clipped_off)"}
        sums |= {f"{of}_{name}": f"{of}({name})" for name in ("cost", "latency") for of in ("count", "sum")}
        sums |= {"drawn": "count(_weight)", "reach": "sum(_weight)", "squares": "sum(_weight * _weight)"}
        rows = selection.records.rows(f"""
            SELECT task_cell, {is_new}, {", ".join(f"coalesce({total}, 0)::DOUBLE" for total in sums.values())}
            FROM (SELECT *, 1 / ({chance} + 1e-30) AS _weight FROM {_every_call(selection, pair)})
            WHERE CASE WHEN {is_new} THEN {new} ELSE {action_sql(pair[0])} AND {old} END GROUP BY 1, 2
        """)
        column_of = {cell: column for column, cell in enumerate(sorted({row[0] for row in rows}))}
        table = np.zeros((len(sums), 2, len(column_of)))
        for cell, side, *values in rows:
            table[:, int(side), column_of[cell]] = values
        return cls(selection, pair, list(column_of), dict(zip(sums, table, strict=True)), stretches)

    def lately(self, *, is_concurrent: bool) -> Iterator["Calls"]:
        """Yields the calls of the candidate's latest stretch, with the baseline's to compare them with.

        It yields nothing if no call was clipped or has a propensity, since there is then nothing to check.
        """
        old, new = self.stretches
        if new and (self.sums["clipped_off"].any() or self.sums["drawn"].any()):
            latest = int(new[1] - LATEST_SHARE * (new[1] - new[0])), new[1]
            yield Calls.of(self.selection, self.pair, (latest if is_concurrent else old, latest))

    def side_effects(self) -> SideEffects:
        ratios = ("sum_cost", "count_cost"), ("sum_latency", "count_latency"), ("failed", "n")
        return SideEffects(*(BeforeAndAfter(*map(optional, self._means(*names))) for names in ratios))

    def beyond_range(self, cells: list[str], slices: int) -> Iterator[Doubt]:
        """A doubt for what clipping hides.

        All calls beyond the range score 0, though one version's may be much worse.
        """
        if not self.sums["clipped_off"].any():
            return
        overall = float(np.nan_to_num(np.diff(self._means("clipped_off", "n"))[0]))
        by_cell = dict(
            zip(self.cells, np.diff(ratio(self.sums["clipped_off"], self.sums["n"]), axis=0)[0], strict=True)
        )
        hidden = np.array([overall, *(by_cell.get(cell, 0.0) for cell in cells), *[overall] * slices])
        yield Doubt(
            Cause.BEYOND_RANGE,
            f"its range hides how far some calls are beyond it, and so a change of {overall:+.2g}",
            "Widen the range, so that the slowest or dearest calls count in full.",
            bias=(np.maximum(-hidden, 0), np.maximum(hidden, 0)),
        )

    def in_new_cells(self, table: EvidenceTable, parts: int) -> Iterator[Doubt]:
        """A doubt if the candidate scores low in cells that the baseline lacks.

        Those cells have no weight in the mix, but may hold the failed or the hard calls under another name.
        """
        due = table.n[1] * ratio(table.n[0].sum(), table.n[1].sum())
        rows, is_new_cell = table.rows, (table.n[0] == 0) & (due > CONVINCING_ABSENCE)
        means = row_means(rows.best, rows.cell, len(table.cells), rows.weight * rows.is_new)
        shares = ratio(table.traffic[1], table.traffic[1].sum()) * is_new_cell
        lost = float(shares @ (rows.worst[~rows.is_new].mean() - means)) if table.n[0].any() else 0.0
        names = [cell for cell, is_new in zip(table.cells, is_new_cell, strict=True) if is_new]
        failed = ratio(self.sums["failed"][1] @ np.isin(self.cells, names), self.sums["n"][1].sum())
        if lost > _MATERIAL_SHORTFALL:
            reason = f"{shares.sum():.0%} of its calls are in cells that the baseline lacks, and score low"
            remedy = (
                f"Give both versions' calls the same cells, failed ones too. These differ: {listed(names)}."
            )
            bias = np.append(lost, np.zeros(parts))
            yield Doubt(Cause.UNSEEN_CELLS, reason, remedy, bias=(bias, 0.0), hidden_failures=float(failed))

    def more_failures(self) -> Iterator[Doubt]:
        """A doubt if more of the candidate's live calls fail.

        It is for a verdict that rests on people's view of a suite.
        """
        rates, n = self._means("failed", "n"), np.maximum(self.sums["n"].sum(axis=1), 1)
        if (excess := float(rates[1] - rates[0])) > _SUSPECT_ERRORS * np.sqrt(rates.mean() * (1 / n).sum()):
            reason = f"{excess:.0%} more of its live calls fail, and people judged only the suite"
            yield Doubt(Cause.UNKNOWN_SCORES, reason, "Find out why they fail.", bias=(excess, 0.0))

    def miscounted(self, alpha: float, *, is_concurrent: bool, is_reweighted: bool) -> Iterator[Doubt]:
        """A version whose records stand for too few of the requests has lost calls, or was not on offer for them."""
        selection, (baseline, candidate) = self.selection, self.pair
        is_one_provider = baseline.name == candidate.name
        if selection.is_suite or not selection.has_propensities or not is_testable(selection):
            return
        if is_concurrent and not is_one_provider and not selection.is_randomized:
            reason = "every propensity is 1, so the router picked the requests of each"
            yield Doubt(
                Cause.NOT_RANDOM, reason, "Route some requests at random, or run both on one suite.", (1, 1)
            )
        elif is_reweighted and (refuted := self._refutation(alpha)):
            yield Doubt(Cause.MISCOUNTED, f"{REFUTED}: {refuted}", FIX, (1, 1))
        elif any(lost := self._lost_shares(alpha, is_concurrent)):
            whose = self.pair[lost[1] >= lost[0]]
            reason = (
                f"by the logged chances, up to {max(lost):.0%} of {whose}'s calls are missing from the log"
            )
            remedy = "Log each call when it is drawn, with the chance that it really had, even if it never returns."
            if not is_one_provider:
                reason += ", or the two were not on offer for the same requests"
                remedy += " Keep the requests that both could take, with --where."
            yield Doubt(Cause.MISCOUNTED, reason, remedy, lost, hidden_failures=lost[1])

    def _lost_shares(self, alpha: float, is_concurrent: bool) -> tuple[float, float]:
        """The share of each version's calls that seem to be missing from the log.

        The worst cell counts for all, because the same code logged the cells that have too few records to show it.
        """
        shared, is_one_provider = (self.sums["drawn"] > 0).all(axis=0), self.pair[0].name == self.pair[1].name
        if not shared.any():
            return 0.0, 0.0
        drawn, reach, squares, requests = (
            np.column_stack([sums[:, shared].sum(axis=1), sums[:, shared]])
            for sums in (*(self.sums[name] for name in ("drawn", "reach", "squares")), self._requests())
        )
        own, weight = drawn, ratio(reach, drawn)
        if is_concurrent and is_one_provider and reach[:, 0].sum() < _TWICE * requests[0, 0]:
            # The chances are the provider's, so its missing calls could be either version's.
            drawn, reach, squares = (sums + sums[::-1] for sums in (drawn, reach, squares))
            due, variance, weight = requests, squares - 2 * reach + requests, weight - 1
        elif is_concurrent:
            due, variance = reach[::-1], squares + squares[::-1]
        else:
            # A call that is lost is also missing from the requests, so it lowers the gap by 1.
            due, weight = requests * ratio(reach, requests)[::-1], weight - 1
            variance = squares - 2 * reach + requests
            variance = variance + (ratio(variance, requests**2)[::-1] * requests**2)
        errors = np.sqrt(np.maximum(variance, 0))
        needed = np.append(
            _SUSPECT_ERRORS, np.full(shared.sum(), np.sqrt(2 * np.log(max(shared.sum(), 1) / alpha)))
        )
        gaps = due - reach - _MATERIAL_SHORTFALL * due
        if not (gaps > needed * errors).any():
            return 0.0, 0.0
        alike = self._requests_alike()
        is_short = gaps > needed * errors * np.sqrt(alike)
        # Where `probabilities` say who was on offer, a provider's outage is no loss of records.
        if is_one_provider and self.selection.records.has("routing", "probabilities"):
            is_proven = np.zeros_like(is_short)
        else:
            least = min(stratum.least_propensity or 1 for stratum in self.selection.strata)
            is_proven = shortfalls(reach / alike, requests / alike, least, alpha, _MATERIAL_SHORTFALL)
        if not (is_short & is_proven).any() and not (is_short.any() and self._refutation(alpha)):
            return 0.0, 0.0
        lost = is_short * ratio(due - reach + errors * np.sqrt(alike), np.maximum(weight, 1e-9))
        old, new = ratio(lost, lost + own).max(axis=1).tolist()
        return old, new

    def _requests(self) -> Floats:
        """By version and cell, the requests that the router drew for in that version's stretch, whoever served them."""
        (old, new), chance = map(_during_sql, self.stretches), _chance_sql(self.pair)
        rows = self.selection.records.rows(f"""
            SELECT task_cell, count(CASE WHEN {old} THEN {chance} END), count(CASE WHEN {new} THEN {chance} END)
            FROM {_every_call(self.selection)} WHERE {old} OR {new} GROUP BY 1
        """)
        by_cell = {cell: own for cell, *own in rows}
        return np.array([by_cell[cell] for cell in self.cells], float).T

    def _requests_alike(self) -> float:
        """The size of the average request's unit, which is how many requests share one draw of the router."""
        if not (unit := self.selection.unit):
            return 1.0
        sizes = f"(SELECT count(*) AS n FROM {self.selection.relation} GROUP BY {unit.sql})"
        return float(self.selection.records.rows(f"SELECT sum(n * n) / sum(n) FROM {sizes}")[0][0])

    def _refutation(self, alpha: float) -> Refutation | None:
        survey = self.selection.survey
        if survey.sides and survey.records.commit is not None:
            # The router knew nothing of a split time.
            survey = replace(survey, sides=()).taken()
        return refutation(
            select(survey.asking(replace(survey.scoring, traffic=self.selection.traffic)), Notes()), alpha
        )

    def _means(self, total: str, count: str) -> Floats:
        sums, counts = self.sums[total], self.sums[count]
        shares = counts[1] * (counts[0] > 0)
        plain = ratio(sums.sum(axis=1), counts.sum(axis=1), np.nan)
        return np.array([ratio(shares @ ratio(sums[0], counts[0]), shares.sum(), plain[0]), plain[1]])


def _every_call(selection: Selection, of: Sequence[Versioned] = ()) -> str:
    """SQL for the calls, including those of other encoders and evaluators. `of` limits it to those providers."""
    named = one_of("provider", sorted({action.name for action in of})) if of else "true"
    return f"""(FROM {selection.survey.relation}
                WHERE coalesce(_left_out = 'not_compared', true) AND {traffic_sql(selection.traffic)} AND {named})"""


def _during_sql(stretch: Stretch | None) -> str:
    during = "(time IS NULL OR time BETWEEN make_timestamp({}) AND make_timestamp({}))"
    return during.format(*stretch) if stretch else "true"


def _chance_sql(pair: Pair) -> str:
    """SQL for a record's propensity. Between one provider's versions a certain choice is NULL, since it was no draw."""
    is_one_provider = pair[0].name == pair[1].name
    return f"CASE WHEN propensity < {CERTAIN} THEN propensity END" if is_one_provider else "propensity"
