"""A pass must also hold for the latest records, and for the average request. An average over all can hide either."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import datetime

import numpy as np

from gvss_cli.core.names import Pair
from gvss_cli.core.question import Method, Missing, Traffic
from gvss_cli.core.results import Cause, Finding, FindingKind, Notes, blocked
from gvss_cli.core.times import from_micros, iso, to_micros
from gvss_cli.core.votes import VOTES
from gvss_cli.evidence.gate.recency import latest_run, young_loss
from gvss_cli.evidence.gate.slices import Slicing
from gvss_cli.evidence.selection.select import Selection, select
from gvss_cli.evidence.selection.survey import DAY_MICROS
from gvss_cli.gate.design import Matching, TimeMatcher, match
from gvss_cli.gate.results import Comparison, Design, Rules
from gvss_cli.gate.statuses import ErrorLevels, bounds_of
from gvss_cli.gate.weighing import Estimates, weigh
from gvss_cli.stats.histogram import Floats, ratio
from gvss_cli.stats.matched_sets import Rows, matched_sets, row_means

_FEWEST_SETS = 8
# With fewer records than this after the baseline's last, the candidate has not gone on alone.
_FEWEST_ALONE = 20
# In mid-run, a shorter stretch of candidate records with no match may only mean that the baseline has little traffic.
_LONG_ALONE = 100
_MOST_DROPS_TESTED, _MOST_STEPS = 4, 3
# A stretch that is this many standard errors within the margin would hold in any case.
_SURE_ERRORS = 4


@dataclass(frozen=True)
class LatestCheck:
    """`found` is the comparison so far, and `whole` its estimates."""

    found: Comparison
    whole: Estimates
    selection: Selection
    pair: Pair
    rules: Rules
    levels: ErrorLevels

    def findings(self) -> Iterator[tuple[Finding, datetime | None]]:
        """Each finding, with the time from which the candidate is worse by the margin, or None."""
        selection, estimates = self.selection, self.whole
        rules, averages = replace(self.rules, slicing=Slicing()), [_average_request(estimates)]
        if estimates.matching.pairs and (run := latest_run(selection, self.pair[1])):
            latest = match(selection.where(run[0]), self.pair, rules, self.levels.alpha, Notes())
            yield from self._losses(self._weighed(latest), run[1])
        if self._pairs_hide_time():
            selection = replace(selection, traffic=Traffic.LIVE)
        elif estimates.matching.pairs:
            yield from self._averages(averages)
            return
        matcher = TimeMatcher.of(selection, self.pair, rules, self.levels.alpha)
        if estimates.matching.pairs:
            estimates = self._weighed(matcher.whole(Notes()))
            # Each voter weighs the same, however many votes they cast.
            averages += [estimates.of_records[0]] if selection.reward.name != VOTES else []
        if matcher.reader.is_dated:
            # Unknown scores must not hide a drop. Side by side they count as 0, since a backlog that both versions
            # share cancels. Otherwise they are left out.
            is_concurrent = estimates.matching.design is Design.CONCURRENT
            matcher = replace(matcher, reading=Rows.at_worst if is_concurrent else Rows.known)
            if selection.has_unknown:
                estimates = self._weighed(matcher.whole(Notes()))
            yield from self._drops(matcher, estimates)
            yield from self._alone(matcher, estimates) if is_concurrent else ()
            yield from self._unsettled(matcher, is_concurrent=is_concurrent)
        yield from self._averages(averages)

    def _weighed(self, matching: Matching) -> Estimates:
        return weigh(matching, self.rules.margin, self.selection.reward.scale)

    def _pairs_hide_time(self) -> bool:
        """Whether pairing could hide a late drop, so that the records must also be matched by time.

        Pairs leave out live prompts that only one version served, and average a prompt's runs over all their times.
        """
        selection, pairs = self.selection, self.whole.matching.pairs
        if not pairs or (selection.survey.scoring.is_sample and selection.reward.name != VOTES):
            return False
        (began, ended), (first, last) = (
            selection.order.span(selection.strata_of(action)) for action in self.pair
        )
        is_spread = selection.order.by_time and (
            last - first > DAY_MICROS or max(began, first) < min(ended, last)
        )
        if selection.reward.name == VOTES:
            return is_spread and last - first > DAY_MICROS
        return not selection.is_suite or (
            is_spread and selection.count_of(self.pair[1]) >= 2 * len(pairs.sets.cell)
        )

    def _averages(self, averages: list[float]) -> Iterator[tuple[Finding, None]]:
        found, margin = self.found, self.whole.margin[0]
        lost = [change for change in averages if change < -margin]
        if lost and self.whole.of_records[0] > -margin:
            loss = -self.selection.reward.difference(min(lost))
            reason = (
                f"is worse than {found.rival} by about {loss:.2g} on the average record, though not for the "
                f"average {found.unit_noun}"
            )
            remedy = f"Look at the {found.unit_noun}s with the most records, and at those that only one version served."
            yield blocked(Cause.AVERAGE_REQUEST, reason, remedy), None

    def _drops(
        self, matcher: TimeMatcher, whole: Estimates, steps: int = _MOST_STEPS
    ) -> Iterator[tuple[Finding, datetime | None]]:
        """If the latest records are proven lower than the whole, the claim must hold on them too."""
        for row, start in self._likely_drops(whole)[:_MOST_DROPS_TESTED]:
            recent = self._weighed(matcher.since(start, whole.matching.design))
            cell, cells = whole.matching.cells[row - 1] if row else None, recent.matching.cells
            if cell is not None and cell not in cells:
                continue
            own = 0 if cell is None else 1 + cells.index(cell)
            most = recent.change.seen()[[own]].upper(self._error(cell), Method.ANYTIME)[0]
            has_dropped = most < whole.of_records[row]
            is_beyond = has_dropped and recent.of_records[own] < -recent.margin[own]
            if is_beyond or (not row and _average_request(recent) < -recent.margin[0]):
                yield self._worse_since(start, cell)
            elif (
                has_dropped
                and self._must_pass(cell)
                and bounds_of(recent, self.levels, np.array([own]))[2][0][0] <= 0
            ):
                reason = f"fell around {_minute(start)}, and has too few records since to rule out the margin"
                yield Finding(FindingKind.OPEN, reason, "Wait for more traffic.", Cause.CHANGED), None
            elif not row and steps > 1:
                # One change can hide a later one.
                yield from self._drops(matcher, recent, steps - 1)

    def _alone(self, matcher: TimeMatcher, whole: Estimates) -> Iterator[tuple[Finding, datetime | None]]:
        """Where the candidate had all the traffic, its records are set against the baseline's at other times."""
        table, matched, (old, new) = whole.matching.table, whole.matching.matched, matcher.reader.spans
        assert table and matched
        rows, start = matched.rows, old[1] + 1
        newest = np.flatnonzero(rows.is_new)[np.argsort(-rows.time[rows.is_new], kind="stable")]
        # Count +1 for an unmatched record and -1 for a matched one, so that one stray match does not end a stretch.
        unmatched, times = (
            np.where(matched.influence[newest] > 0, -1, 1),
            (rows.time[newest] * DAY_MICROS).astype(int),
        )
        by_cell = np.argsort(rows.cell[newest], kind="stable")
        # Find the stretch in any one cell where unmatched records most outnumber matched ones. A large negative step at
        # each cell's start resets the running sum.
        fresh = np.diff(rows.cell[newest][by_cell], prepend=0) > 0
        running = np.cumsum(unmatched[by_cell] - len(newest) * fresh)
        gained = running - np.minimum.accumulate(np.minimum(running, 0))
        surplus = np.cumsum(unmatched)
        if gained.max(initial=0) >= max(_LONG_ALONE, surplus.max(initial=0) + 1):
            first = int(gained.argmax())
            last = np.flatnonzero(gained[:first] <= 0).max(initial=0)
            began, ended = times[by_cell[[first, last]]].tolist()
            between = self._weighed(matcher.since(began, Design.BEFORE_AFTER, ended))
            is_over = ended < new[1] - DAY_MICROS / 4
            yield from self._losses(between, began, ended if is_over else None)
            yield from () if is_over else self._drops(replace(matcher, reading=Rows.known), between)
        if surplus.max(initial=0) >= _FEWEST_ALONE:
            start = int(times[surplus.argmax()])
        elif new[1] < start or table.left_out[1] < _FEWEST_ALONE:
            return
        alone = self._weighed(matcher.since(start, Design.BEFORE_AFTER))
        yield from self._losses(alone, start)
        matcher = replace(matcher, reading=Rows.known)
        if self.selection.has_unknown:
            alone = self._weighed(matcher.since(start, Design.BEFORE_AFTER))
        yield from self._drops(matcher, alone)

    def _unsettled(
        self, matcher: TimeMatcher, *, is_concurrent: bool
    ) -> Iterator[tuple[Finding, datetime | None]]:
        """Findings for a collapse among the requests that are too young to settle.

        They can be judged because the baseline's requests of the same age lack as many scores.
        """
        survey = self.selection.survey
        if not (survey.scoring.is_settle_default and survey.scoring.settled_before):
            return
        start, survey = to_micros(survey.scoring.settled_before), survey.with_unsettled()
        old, new = (young_loss(self.selection, action) for action in self.pair)
        if new > old and self.whole.of_records[0] - (new - old) < -self.whole.margin[0]:
            yield self._worse_since(start, None)
        if not is_concurrent:
            return
        every = select(survey.asking(replace(survey.scoring, missing=Missing.RANDOM)), Notes(), self.pair)
        if set(self.pair) <= set(every.actions):
            matcher = replace(matcher, reader=replace(matcher.reader, selection=every))
            young = matcher.since(start, Design.CONCURRENT)
            yield from self._losses(self._weighed(young), start)

    def _losses(
        self, recent: Estimates, start: int | None, end: int | None = None
    ) -> Iterator[tuple[Finding, datetime | None]]:
        """Findings for the rows whose recent loss is beyond the margin, and proven to be a loss.

        A cell's bound allows for good and bad days. The overall's does not.
        """
        change = recent.change.seen()
        change = replace(change, shared_error=np.append(0, change.shared_error[1:]))
        is_beyond = recent.of_records < -recent.margin
        for row in np.flatnonzero(is_beyond[: 1 if len(recent.matching.cells) == 1 else None]).tolist():
            cell = recent.matching.cells[row - 1] if row else None
            if change[[row]].upper(self._error(cell), Method.ANYTIME)[0] < 0:
                yield self._worse_since(start, cell, end)

    def _likely_drops(self, whole: Estimates) -> list[tuple[int, int]]:
        """Rows whose latest sets look lower than the rest, each with the likeliest start; the clearest first."""
        matched, cells = whole.matching.matched, whole.matching.cells
        assert matched
        sets = matched_sets(matched.rows, matched.group)[0] if matched.has_units else matched.sets
        newest = np.argsort(-sets.time, kind="stable")
        by_cell = newest[np.argsort(sets.cell[newest], kind="stable")]
        members = [newest, *np.split(by_cell, np.cumsum(np.bincount(sets.cell, minlength=len(cells)))[:-1])]
        differences, found = sets.new.best - sets.old.worst, []
        for row, own in enumerate(members[: 1 if len(cells) == 1 else None]):
            if len(own) > _FEWEST_SETS and whole.of_records[row] > -whole.margin[row]:
                score, length = _latest_drop(differences[own], whole.margin[row])
                # A proof needs about this normal score, so a smaller one is not worth reading the records again.
                if score**2 > 3 - 2 * np.log(self._error(cells[row - 1] if row else None)):
                    found.append((bool(row), -score, row, int(sets.time[own[length - 1]] * DAY_MICROS)))
        return [(row, start) for *_, row, start in sorted(found)]

    def _must_pass(self, cell: str | None) -> bool:
        return cell is None or any(own.critical and own.task_cell == cell for own in self.found.cells)

    def _error(self, cell: str | None) -> float:
        return self.levels.alpha / 2 / (1 if self._must_pass(cell) else len(self.found.cells))

    def _worse_since(
        self, start: int | None, cell: str | None, end: int | None = None
    ) -> tuple[Finding, datetime | None]:
        found, since = self.found, _minute(start) if start else None
        was, when = (
            ("was", f"from {since} to {_minute(end)}")
            if end
            else ("has been", f"since {since or 'its last run'}")
        )
        reason = (
            f"{was} worse than {found.rival} by more than {found.margin_text} "
            f"{'overall' if cell is None else f'in {cell}'} {when}, though not over the whole period"
        )
        return blocked(Cause.CHANGED, reason, "Find out what changed then."), datetime.fromisoformat(
            since
        ) if since else None


def _latest_drop(newest_first: Floats, margin: float) -> tuple[float, int]:
    """The normal score and the length of the latest stretch that is most clearly below the mean of all."""
    n, spread = len(newest_first), max(newest_first.std(), 1e-9)
    lengths = np.arange(_FEWEST_SETS, n)
    means, errors = np.cumsum(newest_first)[lengths - 1] / lengths, spread / np.sqrt(lengths)
    scores = np.maximum(newest_first.mean() - means, 0) / errors * (means - _SURE_ERRORS * errors < -margin)
    likeliest = int(np.argmax(scores**2 / (1 - lengths / n)))
    return float(scores[likeliest]), int(lengths[likeliest])


def _average_request(estimates: Estimates) -> float:
    """The change with every request or prompt counted, where a unit counts once. NaN without a unit."""
    pairs, matched = estimates.matching.pairs, estimates.matching.matched
    if pairs and pairs.unit is not None:
        sets, weight = pairs.sets, pairs.sets.weight * (1 - pairs.sets.absent)
        changes = sets.new.best - sets.old.worst
    elif matched and matched.rows.unit.any():
        rows, group = matched.rows, matched.group
        weight = rows.weight * rows.is_new * (matched.influence > 0)
        changes = rows.best - row_means(rows.worst, group, group.max() + 1, rows.weight * ~rows.is_new)[group]
    else:
        return np.nan
    return float(ratio(weight @ changes, weight.sum(), np.nan) + estimates.rater_shift[0])


def _minute(micros: int) -> str:
    return iso(from_micros(micros).replace(second=0, microsecond=0))
