"""How two versions' records came to be, and so how they are matched: by prompt, by time, or by the calendar."""

from collections.abc import Collection
from dataclasses import dataclass, field, replace
from datetime import datetime

import numpy as np

from gvss_cli.changes.rewards import scan_rewards
from gvss_cli.core.names import Pair
from gvss_cli.core.results import Notes
from gvss_cli.core.text import counted, listed
from gvss_cli.core.times import from_micros, iso
from gvss_cli.evidence.confounding import confounded_cells
from gvss_cli.evidence.daily import history_of
from gvss_cli.evidence.gate.prompt_pairs import PromptPairs, has_prompt_ids, prompt_pairs, rated_pairs
from gvss_cli.evidence.gate.slices import Slice, Sliced, Slicer, has_prompts
from gvss_cli.evidence.gate.unpaired import DAY_MICROS, Served, Stretch, Unpaired
from gvss_cli.evidence.selection.select import Selection
from gvss_cli.gate.calendar import day_errors, like_times
from gvss_cli.gate.mix import Balance, TrafficMix, balance, traffic_mix
from gvss_cli.gate.results import Design, Mix, Rules
from gvss_cli.gate.slices import slices_of
from gvss_cli.stats.histogram import Floats, ratio
from gvss_cli.stats.matched_sets import Flags, Sets, Units, matched_sets, neighbours

_MANY_TURNS, _FEWEST_TURNS = 200, 20
_BASELINE_MICROS = 28 * DAY_MICROS
_SHARE_WORTH_A_WORD = 0.1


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
    day_errors: Floats
    is_dated: bool = False
    # Unpaired designs only.
    balance: Balance | None = None
    mix: Mix | None = None
    traffic: TrafficMix | None = None
    reweighted_cells: Collection[str] = ()
    # Paired designs only.
    prompts_table: str | None = None
    slices: list[Slice] = field(default_factory=list)

    @property
    def parts(self) -> int:
        return len(self.cells) + len(self.slices)

    def with_slices(self, sliced: Sliced, sets: Sets, used: Floats, errors: Floats) -> "Matching":
        """`used` counts each version's units by slice, after any thinning."""
        old, new = np.where(sliced.is_thinned, sliced.n, used)
        return replace(
            self,
            slices=sliced.slices,
            in_cells=self.in_cells.followed_by(replace(sets, cell=sets.cell + len(self.cells))),
            n_baseline=np.append(self.n_baseline, old),
            n_candidate=np.append(self.n_candidate, new),
            day_errors=np.append(self.day_errors, errors),
        )


def match(selection: Selection, pair: Pair, rules: Rules, alpha: float, notes: Notes) -> Matching:
    if selection.is_suite or rules.pair_live:
        if has_prompt_ids(selection, pair[0]):
            matching = _by_prompt(selection, pair, notes)
            slicer = Slicer(selection, pair[1], is_paired=True)
            sliced = slices_of(slicer, rules, set(), notes) if rules.slicing.is_asked_for else None
            return _slices_by_prompt(matching, sliced, pair) if sliced else matching
        fix = "Log prompt_id, or use --map prompt_id=COLUMN"
        if has_prompts(selection):
            fix = "If both ran the same prompts, pair them by their text with --map prompt_id=prompt"
        notes.warn(
            "no_prompt_ids",
            f"{pair[0]}'s records have no prompt_id, so they are not paired and each counts as independent. "
            f"{fix}: pairs need far fewer prompts.",
        )
    elif not selection.has_propensities and has_prompt_ids(selection, pair[0]):
        notes.warn(
            "not_paired",
            "These are live records, so prompt_id is not used. If both versions ran one suite, add --paired, "
            "or ingest with --set traffic=suite: pairs need far fewer prompts.",
        )
    declared = [cell for cell, share in rules.mix.items() if share]
    log = Unpaired(selection, pair, rules.margin, declared, _reweighted_cells(selection, pair, notes))
    design, served = _designed(log, alpha, notes)
    notes.exclude("other_period", int(served.left_out.sum()))
    if rules.mix and (unlisted := [cell for cell in served.cells if cell not in rules.mix]):
        notes.warn("cells_outside_mix", f"The declared mix gives no share to {listed(unlisted)}.")
    matching, slicer = (
        _by_time(log, design, served, rules),
        Slicer(selection.where(served.within), pair[1], False),
    )
    sliced = (
        slices_of(slicer, rules, set(log.reweighted_cells), notes) if rules.slicing.is_asked_for else None
    )
    return _slices_by_time(matching, sliced, log) if sliced else matching


def _by_prompt(selection: Selection, pair: Pair, notes: Notes) -> Matching:
    pairs = prompt_pairs(selection, *pair, notes)
    in_cells, overall = (
        _one_set_a_unit(pairs),
        pairs.sets if pairs.unit is None else pairs.sets.merged(pairs.unit),
    )
    old, new = np.column_stack(
        [_paired_units(overall, len(pairs.cells)).sum(axis=1), _paired_units(in_cells, len(pairs.cells))]
    )
    return Matching(
        Design.PAIRED, pairs.cells, in_cells, overall, old, new, np.zeros(len(old)), prompts_table=pairs.table
    )


def _slices_by_prompt(matching: Matching, sliced: Sliced, pair: Pair) -> Matching:
    pairs, count = rated_pairs(sliced.selection, sliced.raters, *pair), len(sliced.slices)
    sets = _one_set_a_unit(pairs)
    sets = replace(sets, cell=np.array(pairs.cells, np.intp)[sets.cell])
    return matching.with_slices(sliced, sets, _paired_units(sets, count), np.zeros(count))


def _one_set_a_unit(pairs: PromptPairs) -> Sets:
    """In each cell."""
    sets = pairs.sets
    return sets if pairs.unit is None else sets.merged(pairs.unit * len(pairs.cells) + sets.cell)


def _paired_units(sets: Sets, cells: int) -> Floats:
    """By version and cell."""
    return np.array([np.bincount(sets.cell, sets.absent < most, cells) for most in (np.inf, 1 - 1e-9)], float)


def _reweighted_cells(selection: Selection, pair: Pair, notes: Notes) -> set[str]:
    """A router treats two versions of one provider alike, but may give another provider the easier requests."""
    if pair[0].name == pair[1].name or selection.is_suite:
        return set()
    if not selection.is_randomized:
        notes.warn(
            "not_randomized",
            "No propensity shows that these requests were assigned at random, so the comparison assumes "
            "that those within a cell are alike.",
        )
    return confounded_cells(selection)


def _designed(log: Unpaired, alpha: float, notes: Notes) -> tuple[Design, Served]:
    (baseline, candidate), (old, new) = log.pair, log.spans
    both = max(old[0], new[0]), min(old[1], new[1])
    if not log.is_dated:
        if both[0] <= both[1] or log.selection.is_randomized:
            return Design.CONCURRENT, log.served()
        notes.warn(
            "never_ran_together",
            f"As far as these records show, {baseline} and {candidate} never ran together, so anything else that "
            f"changed between their runs is charged to {candidate}. Log `time`, and run both at once if you can.",
        )
        return Design.BEFORE_AFTER, log.served()
    if both[0] <= both[1]:
        served = log.served(both, both)
        if _took_turns(served):
            if served.left_out[1] > _SHARE_WORTH_A_WORD * sum(
                s.n for s in log.selection.strata_of(candidate)
            ):
                notes.warn(
                    "ran_alone",
                    f"{candidate} is judged only while {baseline} ran beside it, from {_shown(both[0])} to "
                    f"{_shown(both[1])}, which leaves out {counted(int(served.left_out[1]), 'record')} of it. "
                    "'gvss drift-test --scan' watches those.",
                )
            return Design.CONCURRENT, served
    stretch = _steady_stretch(log, alpha)
    notes.warn(
        "never_ran_together",
        f"{baseline} and {candidate} never ran together{', but for a brief overlap' * (both[0] <= both[1])}, so "
        f"anything else that changed between them is charged to {candidate}. The baseline is {baseline} from "
        f"{_shown(stretch[0])} to {_shown(stretch[1])}. To be sure, run both at once.",
    )
    return Design.BEFORE_AFTER, log.served(stretch)


def _took_turns(served: Served) -> bool:
    """Often enough to judge by, or else through a good part of the candidate's run.

    A switch-over that took some minutes is neither, and nor is a rollback or a stray record.
    """
    turns, (old, new) = served.units.switches, served.n_overall.sum(axis=1)
    fewest = max(min(_FEWEST_TURNS, served.in_all.min() / 4), min(old, new) / 4)
    return bool(turns >= _MANY_TURNS + len(served.cells) or (turns >= fewest and new >= served.in_all[1] / 4))


def _steady_stretch(log: Unpaired, alpha: float) -> Stretch:
    """The baseline's four weeks next to the candidate, as far as it was steady in them."""
    selection, baseline, (old, new) = log.selection, log.pair[0], log.spans
    before, after = min(new[0], old[1]), max(new[1], old[0])
    first, last = max(old[0], before - _BASELINE_MICROS), min(old[1], after + _BASELINE_MICROS)
    if last - first < 2 * DAY_MICROS:
        return first, last
    # A change is seen against the days before it, so the search starts earlier.
    history = history_of(selection, baseline, first - _BASELINE_MICROS, last)
    scans = scan_rewards(history, [baseline], alpha, log.margin)
    changes = [_micros(change.change_time) for scan in scans for change in scan.changes]
    return (
        max([first, *(time for time in changes if time < before)]),
        min([last, *(time - 1 for time in changes if time > after)]),
    )


def _by_time(log: Unpaired, design: Design, served: Served, rules: Rules) -> Matching:
    cells, by_calendar = len(served.cells), log.is_dated and design is Design.BEFORE_AFTER

    units = served.units
    whole = units if units.is_overall.all() else units[units.is_overall]
    in_cells, influence, weekend = _matched(units, cells, design, log.is_dated)
    overall, whole_influence, whole_weekend = (
        (in_cells, influence, weekend) if whole is units else _matched(whole, cells, design, log.is_dated)
    )

    declared = np.array([rules.mix.get(cell, 0.0) for cell in served.cells])
    # Reweighted, each provider's records already stand for all of the traffic.
    shares_traffic = design is Design.CONCURRENT and not log.reweighted_cells
    mix = traffic_mix(
        declared, served.earlier, served.traffic[0], served.traffic[1] if shares_traffic else None
    )
    sets = np.bincount(overall.cell, minlength=cells).astype(float)
    mean = float(ratio(overall.old.worst.sum(), len(overall.cell)))
    balanced = balance(sets, mix, rules.margin.at(mean, log.selection.reward.scale))

    errors = np.zeros(1 + cells)
    if by_calendar:
        whole_influence = whole_influence * balanced.kept[whole.cell]
        errors[:1] = day_errors(whole, whole_weekend, whole_influence, np.zeros_like(whole.cell), 1)
        errors[1:] = day_errors(units, weekend, influence, units.cell, cells)
    unseen = [
        cell for cell, share, count in zip(served.cells, mix.shares, sets, strict=True) if share and not count
    ]
    shares = dict(zip(served.cells, mix.shares.tolist(), strict=True))
    old, new = np.column_stack([served.n_overall.sum(axis=1), served.n])
    shown = Mix(mix.source, shares, unseen, float(mix.shares[sets == 0].sum()))
    return Matching(
        design,
        served.cells,
        in_cells,
        overall,
        old,
        new,
        errors,
        log.is_dated,
        balanced,
        shown,
        mix,
        log.reweighted_cells,
    )


def _slices_by_time(matching: Matching, sliced: Sliced, log: Unpaired) -> Matching:
    """A slice's units are matched within their own cells, so that a shift in its mix of cells is no change."""
    served = Unpaired(sliced.selection, log.pair, log.margin, (), (), sliced.raters).served()
    slice_of, count = np.array([name.partition(":")[0] for name in served.cells], np.intp), len(sliced.slices)
    units = served.units[served.units.is_overall]
    sets, influence, weekend = _matched(units, len(served.cells), matching.design, log.is_dated)
    errors = np.zeros(count)
    if log.is_dated and matching.design is Design.BEFORE_AFTER:
        errors = day_errors(units, weekend, influence, slice_of[units.cell], count)
    used = np.array([np.bincount(slice_of, n, count) for n in served.n_overall], float)
    return matching.with_slices(sliced, replace(sets, cell=slice_of[sets.cell]), used, errors)


def _matched(units: Units, cells: int, design: Design, is_dated: bool) -> tuple[Sets, Floats, Flags]:
    """The sets; each unit's weight in them; and whether it is on a weekend that was kept apart."""
    if is_dated and design is Design.BEFORE_AFTER:
        group, weekend = like_times(units, cells)
    else:
        group, weekend = neighbours(units) if is_dated else units.cell, np.zeros_like(units.is_new)
    return *matched_sets(units, group), weekend


def _micros(time: datetime) -> int:
    return round((time - from_micros(0)).total_seconds() * 1e6)


def _shown(micros: int) -> str:
    return iso(from_micros(micros))[:16].replace("T", " ")
