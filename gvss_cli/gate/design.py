"""How two versions' records came to be, and so how they are matched: by prompt, by time, or by the calendar."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from gvss_cli.changes.present import lasting_changes
from gvss_cli.core.names import Pair
from gvss_cli.core.results import Notes
from gvss_cli.core.text import listed
from gvss_cli.core.times import from_micros, iso, to_micros
from gvss_cli.evidence.confounding import confounded_cells
from gvss_cli.evidence.daily import history_of
from gvss_cli.evidence.gate.prompt_pairs import (
    PromptPairs,
    has_prompt_ids,
    note_unpaired,
    prompt_pairs,
    rated_pairs,
)
from gvss_cli.evidence.gate.slices import Slice, Sliced, Slicer, has_prompts
from gvss_cli.evidence.gate.table import EvidenceTable, Stretch, TableReader
from gvss_cli.evidence.selection.select import Selection
from gvss_cli.evidence.selection.survey import DAY_MICROS
from gvss_cli.gate.mix import Balance, TrafficMix, balance, traffic_mix
from gvss_cli.gate.results import Design, Mix, Rules
from gvss_cli.stats.days import Calendar, DailySums, days_error, days_trend
from gvss_cli.stats.histogram import Floats, ratio
from gvss_cli.stats.matched_sets import (
    Flags,
    Ints,
    Rows,
    Sets,
    matched_sets,
    matched_units,
    neighbours,
    row_means,
    unlike_times,
)

_PARTS_OF_A_DAY = 4
_SLOTS = 7 * _PARTS_OF_A_DAY
# A calendar will do for a cell if the baseline ran in the slots of this share of the candidate's rows,
# and if it leaves this share of the sets that there would be without one.
_COVERED, _SETS_LEFT = 0.8, 0.2
_MANY_TURNS, _FEWEST_TURNS = 200, 20
_BASELINE_MICROS = 28 * DAY_MICROS


class TimeEffects(NamedTuple):
    """By row: a correction for when each version ran, the error that remains, and what a trend could explain."""

    shift: Floats
    error: Floats
    trend: Floats


@dataclass(frozen=True)
class Matched:
    """The sets that a table's rows make, with each row's group and its weight in them."""

    rows: Rows
    sets: Sets
    group: Ints
    influence: Floats
    # Whether each row is on a weekend that was kept apart; None unless the rows were matched by the calendar.
    weekend: Flags | None
    has_units: bool

    def time_effects(self, part: Ints, parts: int, kept: Floats | float = 1.0) -> Floats:
        """Those of `TimeEffects`, for rows in these parts."""
        influence, effects = self.influence * kept, np.zeros((3, parts))
        if self.has_units:
            effects[:2] = unlike_times(self.rows, self.group, influence, part, parts)
        if self.weekend is not None:
            error, effects[2] = day_effects(self.rows, self.weekend, influence, part, parts)
            effects[1] = np.hypot(effects[1], error)
        return effects


@dataclass(frozen=True)
class Matching:
    """Arrays by row have the overall first, then each cell, and then each slice."""

    design: Design
    cells: list[str]
    # The cells' sets, and then the slices', which are numbered on from the cells.
    in_cells: Sets
    # The same as `in_cells`, unless one unit can be in several cells.
    overall: Sets
    n_baseline: Floats
    n_candidate: Floats
    time_effects: TimeEffects
    slices: list[Slice] = field(default_factory=list)
    # The table of the slices' pairs, if they are paired.
    slice_pairs: str | None = None
    # A paired design has these, and the others have the rest.
    pairs: PromptPairs | None = None
    table: EvidenceTable | None = None
    matched: Matched | None = None
    balance: Balance | None = None
    mix: Mix | None = None
    traffic: TrafficMix | None = None
    reweighted_cells: Collection[str] = ()

    @property
    def parts(self) -> int:
        return len(self.cells) + len(self.slices)

    def with_slices(self, sliced: Sliced, sets: Sets, used: Floats, effects: Floats) -> "Matching":
        """`used` counts each version's units by slice, after any thinning."""
        old, new = np.where(sliced.is_thinned, sliced.n, used)
        return replace(
            self,
            slices=sliced.slices,
            in_cells=self.in_cells.followed_by(replace(sets, cell=sets.cell + len(self.cells))),
            n_baseline=np.append(self.n_baseline, old),
            n_candidate=np.append(self.n_candidate, new),
            time_effects=TimeEffects(*np.hstack([np.array(self.time_effects), effects])),
        )


def match(selection: Selection, pair: Pair, rules: Rules, alpha: float, notes: Notes) -> Matching:
    """Reads the design from counts and times alone, and never from a score."""
    wants_pairs = selection.is_suite or rules.pair_live
    if wants_pairs and has_prompt_ids(selection, pair[0]):
        return _by_prompt(selection, pair, rules, notes)
    matcher = TimeMatcher.of(selection, pair, rules, alpha)
    if selection.has_propensities and not wants_pairs:
        return matcher.whole(notes)
    if has_prompt_ids(selection, pair[0]):
        notes.warn(
            "not_paired",
            "These are live records, so prompt_id is not used. If both versions ran one suite, add --paired, "
            "or ingest with --set traffic=suite: pairs need far fewer prompts.",
        )
    elif wants_pairs or (selection.records.commit is None and not matcher.reader.is_dated):
        fix = "Log prompt_id, or use --map prompt_id=COLUMN"
        if has_prompts(selection):
            fix = "If both ran the same prompts, pair them by their text with --map prompt_id=prompt"
        notes.warn(
            "no_prompt_ids",
            f"{pair[0]}'s records have no prompt_id, so they are not paired and each counts as independent. "
            f"{fix}: pairs need far fewer prompts.",
        )
    return matcher.whole(notes)


def _by_prompt(selection: Selection, pair: Pair, rules: Rules, notes: Notes) -> Matching:
    pairs = prompt_pairs(selection, pair)
    note_unpaired(selection, pair, pairs, notes)
    in_cells, cells = _one_set_a_unit(pairs), len(pairs.cells)
    overall = pairs.sets if pairs.unit is None else pairs.sets.merged(pairs.unit)
    old, new = np.column_stack([_paired_units(overall, cells).sum(axis=1), _paired_units(in_cells, cells)])
    effects = TimeEffects(*np.zeros((3, 1 + cells)))
    matching = Matching(Design.PAIRED, pairs.cells, in_cells, overall, old, new, effects, pairs=pairs)
    sliced = Slicer(selection, pair[1], rules.slicing, is_paired=True).sliced(rules.margin, (), notes)
    if not sliced:
        return matching
    pairs, count = rated_pairs(sliced.selection, sliced.raters, *pair), len(sliced.slices)
    sets = _one_set_a_unit(pairs)
    sets = replace(sets, cell=np.array(pairs.cells, np.intp)[sets.cell])
    matching = replace(matching, slice_pairs=pairs.table)
    return matching.with_slices(sliced, sets, _paired_units(sets, count), np.zeros((3, count)))


def _one_set_a_unit(pairs: PromptPairs) -> Sets:
    """In each cell."""
    sets = pairs.sets
    return sets if pairs.unit is None else sets.merged(pairs.unit * len(pairs.cells) + sets.cell)


def _paired_units(sets: Sets, cells: int) -> Floats:
    """By version and cell."""
    return np.array([np.bincount(sets.cell, sets.absent < most, cells) for most in (np.inf, 1 - 1e-9)], float)


@dataclass(frozen=True)
class TimeMatcher:
    """Matches records that are not paired: with their neighbours in time, or with like times of the week."""

    reader: TableReader
    rules: Rules
    alpha: float
    # What to make of unknown scores, if they are not to stay unknown.
    reading: Callable[[Rows], Rows] | None = None

    @classmethod
    def of(cls, selection: Selection, pair: Pair, rules: Rules, alpha: float) -> "TimeMatcher":
        declared = [cell for cell, share in rules.mix.items() if share]
        # A router treats two versions of one provider alike, but may give another provider the easier requests.
        reweighted = confounded_cells(selection) if pair[0].name != pair[1].name else set()
        return cls(TableReader(selection, pair, rules.margin, declared, reweighted), rules, alpha)

    def whole(self, notes: Notes) -> Matching:
        reader, rules, (design, table) = self.reader, self.rules, self._designed(notes)
        selection, (baseline, candidate) = reader.selection, reader.pair
        notes.exclude("other_period", int(table.left_out.sum()))
        if rules.mix and (unlisted := [cell for cell in table.cells if cell not in rules.mix]):
            notes.warn("cells_outside_mix", f"The declared mix gives no share to {listed(unlisted)}.")
        if baseline.name != candidate.name and design is Design.CONCURRENT and not selection.has_propensities:
            notes.warn(
                "not_randomized",
                "No propensity shows that these requests were assigned at random, so the comparison assumes "
                "that those within a cell are alike.",
            )
        slicer = Slicer(selection.where(table.within), candidate, rules.slicing, is_paired=False)
        matching = self._matching(design, table)
        sliced = slicer.sliced(rules.margin, reader.reweighted_cells, notes)
        return self._with_slices(matching, sliced) if sliced else matching

    def since(self, start: int, design: Design, end: int | None = None) -> Matching:
        """The candidate's records from this time on, against the baseline's that the design goes with them."""
        old, new = self.reader.spans
        stretch = start, min(old[1], new[1]) if design is Design.CONCURRENT else end or new[1]
        against = stretch if design is Design.CONCURRENT else self._steady_stretch(stretch)
        return self._matching(design, self.reader.read(against, stretch))

    def _designed(self, notes: Notes) -> tuple[Design, EvidenceTable]:
        reader = self.reader
        (baseline, candidate), (old, new) = reader.pair, reader.spans
        both = max(old[0], new[0]), min(old[1], new[1])
        overlap = both[0] <= both[1]
        if not reader.is_dated:
            if overlap or reader.selection.is_randomized:
                return Design.CONCURRENT, reader.read()
            notes.warn(
                "never_ran_together",
                f"As far as these records show, {baseline} and {candidate} never ran together, so anything else that "
                f"changed between their runs is charged to {candidate}. Log `time`, and run both at once if you can.",
            )
            return Design.BEFORE_AFTER, reader.read()
        if overlap and _took_turns(table := reader.read(both, both)):
            return Design.CONCURRENT, table
        stretch = self._steady_stretch(new)
        notes.warn(
            "never_ran_together",
            f"{baseline} and {candidate} never ran together{', but for a brief overlap' if overlap else ''}, so "
            f"anything else that changed between them is charged to {candidate}. The baseline is {baseline} from "
            f"{_shown(stretch[0])} to {_shown(stretch[1])}. To be sure, run both at once.",
        )
        return Design.BEFORE_AFTER, reader.read(stretch)

    def _steady_stretch(self, new: Stretch) -> Stretch:
        """The baseline's four weeks next to the candidate's stretch, as far as it did not change in them."""
        selection, baseline, old = self.reader.selection, self.reader.pair[0], self.reader.spans[0]
        before, after = min(new[0], old[1]), max(new[1], old[0])
        first, last = max(old[0], before - _BASELINE_MICROS), min(old[1], after + _BASELINE_MICROS)
        if last - first < 2 * DAY_MICROS:
            return first, last
        if not self.reader.reweighted_cells:
            selection = selection.unweighted()
        # A change is seen against the days before it, so the search starts earlier.
        history = history_of(selection, baseline, first - _BASELINE_MICROS, last)
        changes = [
            to_micros(time) for time in lasting_changes(history, baseline, self.alpha, self.rules.margin)
        ]
        return (
            max([first, *(time for time in changes if time < before)]),
            min([last, *(time - 1 for time in changes if time > after)]),
        )

    def _matching(self, design: Design, table: EvidenceTable) -> Matching:
        reader, cells = self.reader, len(table.cells)
        rows = self.reading(table.rows) if self.reading else table.rows
        in_cells = self._matched(rows, cells, design)
        overall = in_cells if rows.is_overall.all() else self._matched(rows[rows.is_overall], cells, design)

        declared = np.array([self.rules.mix.get(cell, 0.0) for cell in table.cells])
        # Reweighted, each provider's records already stand for all of the traffic.
        shares_traffic = design is Design.CONCURRENT and not reader.reweighted_cells
        mix = traffic_mix(
            declared, table.earlier, table.traffic[0], table.traffic[1] if shares_traffic else None
        )
        sets = np.bincount(overall.sets.cell, minlength=cells).astype(float)
        mean = float(ratio(overall.sets.old.worst.sum(), sets.sum()))
        balanced = balance(sets, mix, self.rules.margin.at(mean, reader.selection.reward.scale))

        whole = overall.time_effects(np.zeros_like(overall.rows.cell), 1, balanced.kept[overall.rows.cell])
        unseen = [
            cell for cell, share, n in zip(table.cells, mix.shares, sets, strict=True) if share and not n
        ]
        shares = dict(zip(table.cells, mix.shares.tolist(), strict=True))
        old, new = np.column_stack([table.n_overall.sum(axis=1), table.n])
        return Matching(
            design,
            table.cells,
            in_cells.sets,
            overall.sets,
            old,
            new,
            TimeEffects(*np.hstack([whole, in_cells.time_effects(rows.cell, cells)])),
            table=table,
            matched=in_cells,
            balance=balanced,
            mix=Mix(mix.source, shares, unseen, float(mix.shares[sets == 0].sum())),
            traffic=mix,
            reweighted_cells=reader.reweighted_cells,
        )

    def _with_slices(self, matching: Matching, sliced: Sliced) -> Matching:
        """A slice's rows are matched within their own cells, so that a shift in its mix of cells is no change."""
        table = TableReader(
            sliced.selection, self.reader.pair, self.rules.margin, sliced_raters=sliced.raters
        ).read()
        slice_of = np.array([name.partition(":")[0] for name in table.cells], np.intp)
        count = len(sliced.slices)
        found = self._matched(table.rows[table.rows.is_overall], len(table.cells), matching.design)
        used = np.array([np.bincount(slice_of, n, count) for n in table.n_overall], float)
        sets = replace(found.sets, cell=slice_of[found.sets.cell])
        return matching.with_slices(sliced, sets, used, found.time_effects(slice_of[found.rows.cell], count))

    def _matched(self, rows: Rows, cells: int, design: Design) -> Matched:
        group, weekend, is_dated = rows.cell, None, self.reader.is_dated
        if is_dated:
            group, weekend = (
                like_times(rows, cells) if design is Design.BEFORE_AFTER else (neighbours(rows), None)
            )
        has_units = is_dated and bool(self.reader.selection.unit)
        sets, influence = (matched_units if has_units else matched_sets)(rows, group)
        return Matched(rows, sets, group, influence, weekend, has_units)


def _took_turns(table: EvidenceTable) -> bool:
    """Versions ran side by side if they took turns 200 times, or through a quarter of the candidate's run.

    A switch-over that took some minutes is neither, and nor is a rollback or a stray record.
    """
    turns, (old, new) = table.rows.switches, table.n_overall.sum(axis=1)
    fewest = max(min(_FEWEST_TURNS, table.in_all.min() / 4), min(old, new) / 4)
    return bool(turns >= _MANY_TURNS + len(table.cells) or (turns >= fewest and new >= table.in_all[1] / 4))


def _shown(micros: int) -> str:
    return iso(from_micros(micros))[:16].replace("T", " ")


def like_times(rows: Rows, cells: int) -> tuple[Ints, Flags]:
    """Groups by cell, weekday and part of the day, or by as much of that as each cell's baseline covers.

    Also says which rows are on a weekend that is kept apart from the working week.
    """
    weekday, part = (rows.time.astype(np.intp) + 3) % 7, _part_of_day(rows)
    weekend = weekday >= 5
    calendars = [
        weekday * _PARTS_OF_A_DAY + part,
        weekday,
        weekend * _PARTS_OF_A_DAY + part,
        weekend * 1,
        part,
    ]
    slot, is_apart, is_open = np.zeros_like(part), np.zeros(cells, bool), np.ones(cells, bool)
    for calendar in calendars:
        old, new = _counts(rows, calendar, cells)
        covers = (new * (old > 0)).sum(axis=1) >= _COVERED * new.sum(axis=1)
        leaves = np.minimum(old, new).sum(axis=1) >= _SETS_LEFT * np.minimum(old.sum(axis=1), new.sum(axis=1))
        chosen = is_open & covers & leaves
        slot, is_open = np.where(chosen[rows.cell], calendar, slot), is_open & ~chosen
        is_apart |= chosen & (calendar is not part)
        if not is_open.any():
            break
    # The candidate's rows in a slot that the baseline lacks join its busiest one, so that none is dropped.
    old = _counts(rows, slot, cells)[0]
    slot = np.where(old[rows.cell, slot] > 0, slot, old.argmax(axis=1)[rows.cell])
    return rows.cell * _SLOTS + slot, weekend & is_apart[rows.cell]


def day_effects(
    rows: Rows, weekend: Flags, influence: Floats, part: Ints, parts: int
) -> tuple[Floats, Floats]:
    """For each part: the error that whole days put on its difference, and what the baseline's trend explains."""
    number = np.floor(rows.time).astype(np.intp)
    number -= (first := number.min(initial=2**31))
    is_seen = np.bincount(number, minlength=1) > 0
    days, place = np.flatnonzero(is_seen) + first, (np.cumsum(is_seen)[number] - 1) * parts + part

    def by_day(values: Floats) -> Floats:
        return np.bincount(place, values, len(days) * parts).reshape(len(days), parts).astype(float)

    known = (~rows.is_new & (rows.best - rows.worst < 1e-9)).astype(float)
    slot = (rows.cell * _PARTS_OF_A_DAY + _part_of_day(rows)) * 2 + weekend
    score, time = (
        known * (values - row_means(values, slot, slot.max(initial=0) + 1, known)[slot])
        for values in (rows.worst, number.astype(float))
    )
    n, sums = by_day(known), by_day(score)
    baseline = DailySums(n, sums, by_day(score**2) - ratio(sums**2, n), Calendar(days.astype(float)))
    old, new = by_day(influence * ~rows.is_new), by_day(influence * rows.is_new)
    error = days_error(baseline, row_means(rows.worst, part, parts, known), (old, new))
    slope, slope_error = days_trend(baseline, ratio(by_day(time), n))
    apart = ratio(days @ new, new.sum(axis=0)) - ratio(days @ old, old.sum(axis=0))
    return np.hypot(error, slope_error * apart), slope * apart


def _part_of_day(rows: Rows) -> Ints:
    return (rows.time * _PARTS_OF_A_DAY).astype(np.intp) % _PARTS_OF_A_DAY


def _counts(rows: Rows, slot: Ints, cells: int) -> Ints:
    """By version, cell and slot."""
    place = (rows.is_new * cells + rows.cell) * _SLOTS + slot
    return np.bincount(place, minlength=2 * cells * _SLOTS).reshape(2, cells, _SLOTS)
