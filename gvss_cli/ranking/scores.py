"""Ranks models by their scores: a suite prompt by prompt, and a router's log by its propensities."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import combinations

import numpy as np

from gvss_cli.capability.cells import CellCapability, cell_capability
from gvss_cli.capability.pairing import on_equal_prompts, pair_bounds
from gvss_cli.changes.rewards import warn_of_changes
from gvss_cli.core.errors import NoEvidenceError
from gvss_cli.core.margin import Margin
from gvss_cli.core.names import Versioned
from gvss_cli.core.own_units import OwnUnits
from gvss_cli.core.question import Confidence, Scoring, Traffic
from gvss_cli.core.results import Notes
from gvss_cli.core.table_files import ANY_CELL
from gvss_cli.core.text import listed
from gvss_cli.evidence.contents import cells_of
from gvss_cli.evidence.coverage import Support
from gvss_cli.evidence.periods import Span, live_span, shared_span
from gvss_cli.evidence.prices import Prices
from gvss_cli.evidence.prompt_table import PromptTable, as_one_cell, prompt_table
from gvss_cli.evidence.selection.by_field import survey_by
from gvss_cli.evidence.selection.candidates import current_versions, versions_in_use
from gvss_cli.evidence.selection.select import Selection, exclude_uncompared, in_traffic, select
from gvss_cli.evidence.selection.survey import Survey
from gvss_cli.evidence.selection.versions import Versions
from gvss_cli.models.contract import Inquiry
from gvss_cli.ope.evaluate import evaluate
from gvss_cli.ope.policies import Policy
from gvss_cli.ranking.ranks import Contest, RankedModel, Ranking
from gvss_cli.stats.matched_sets import Flags

# By cell, its models in one order for all cells.
Groups = dict[str, list[RankedModel]]


def rank_scores(
    inquiry: Inquiry, scoring: Scoring, names: Sequence[str], by: str | None, prices: Prices
) -> Ranking:
    settings, notes, confidence = inquiry.settings, inquiry.notes, inquiry.confidence
    if by:
        survey = survey_by(inquiry.records, settings, inquiry.filters, scoring, by, notes)
    else:
        survey = inquiry.survey(scoring)
    prices.check(stratum.action for stratum in survey.strata)
    selection, models = _selected(inquiry, survey, names)
    prices = prices.with_costs_of(selection)
    if selection.is_suite and not by:
        selection = as_one_cell(selection)
    # Over several cells, neither the cells' own intervals nor `ope`'s is always narrower, so they share alpha.
    is_weighed = not (selection.is_suite or by) and selection.is_randomized and len(cells_of(selection)) > 1
    cells = cell_capability(selection, confidence, notes, share=0.5 if is_weighed else 1)
    groups: Groups = {}
    for cell in (cell for cell in cells if cell.action in models):
        groups.setdefault(cell.task_cell, []).append(_model(cell, cell.task_cell if by else None))
    is_fair = all(cell.support is not Support.OBSERVED_NONRANDOM for cell in cells)
    table, margin = (
        _paired_table(selection, models, notes) if selection.is_suite else None,
        settings.gate.margin,
    )
    if not selection.is_suite:
        warn_of_changes(selection, models, confidence.alpha, margin, notes)
    if not selection.is_suite and not by:
        overall = _over_all_cells(groups)
        if is_weighed:
            overall, is_fair = _by_propensities(inquiry, selection, models, overall, is_fair), True
        groups = {ANY_CELL: overall}
    contests = (
        _paired(selection, table, groups, confidence, margin)
        if table
        else _unpaired(selection, groups, margin)
    )
    found = [contest.ranked(near, allowed, prices) for contest, near, allowed in contests]
    found.sort(key=lambda group: -sum(model.n for model in group[0]))
    units = OwnUnits.of(selection.reward.definition)
    return Ranking(
        [_in_own_units(model, units) for own, _ in found for model in own],
        [replace(pick, margin=units.gain(pick.margin)) for _, pick in found],
        inquiry.parameters(selection) | margin.parameters() | {"by": by, "paired": bool(table)},
        is_fair,
    )


def _in_own_units(model: RankedModel, units: OwnUnits) -> RankedModel:
    estimate = None if model.estimate is None else units.value(model.estimate)
    return replace(model, estimate=estimate, interval=model.interval and units.interval(model.interval))


def _selected(inquiry: Inquiry, survey: Survey, names: Sequence[str]) -> tuple[Selection, list[Versioned]]:
    """The models named, or else those in use, in whichever of the suite and live traffic has more of them."""
    versions, notes = Versions(survey, inquiry.settings.current), Notes()
    named = {versions.require(Versioned.parse(name)) for name in names}

    def models_in(traffic: Traffic) -> int:
        found = {stratum.action for stratum in survey.kept if in_traffic(stratum, traffic)}
        return len(found & named if named else {action.name for action in found})

    if not survey.scoring.traffic and models_in(Traffic.SUITE) > models_in(Traffic.LIVE):
        survey = survey.asking(replace(survey.scoring, traffic=Traffic.SUITE))
    # A router's log keeps its other choices, which are needed to weigh it.
    compared = named if survey.scoring.traffic is Traffic.SUITE else set()
    selection = select(survey, notes, compared)
    if compared:
        exclude_uncompared(survey, [(model, Traffic.SUITE) for model in named], notes)
    for model in sorted(named - set(selection.actions), key=Versioned.sort_key):
        raise NoEvidenceError(
            "not_comparable",
            f"{model} has no {selection.traffic} record among those selected. Leave it out, run it on the same "
            "prompts as the others, or choose other records.",
        )
    wanted = named or versions_in_use(selection, current_versions(selection, versions, {}))
    models = [model for model in selection.actions if model in wanted]
    spans = {model: live_span(selection, model) for model in models if not selection.is_suite}
    if not named and (gone := [model for model, span in spans.items() if span.through is not None]):
        inquiry.notes.warn(
            "provider_gone", f"{listed(gone)} stopped getting traffic, and is ranked only if named."
        )
        models = [model for model in models if model not in gone]
    if len(models) < 2:
        raise NoEvidenceError(
            "one_model",
            f"A ranking needs two models, and there is {f'only {models[0]}' if models else 'none'}. Add another "
            "model's records, or read the column that names the model with --map provider=COLUMN.",
        )
    # Scores from different periods may differ for other reasons than the model.
    if partial := [model for model in models if spans.get(model, Span()) != Span()]:
        if (span := shared_span(spans[model] for model in models)) is None:
            raise NoEvidenceError(
                "not_comparable", f"{listed(partial)} were never all live at once. Run them on one suite."
            )
        selection = select(
            survey.keeping(span.condition(selection), "outside_shared_period"), notes := Notes()
        )
        message = (
            f"Only the period in which {listed(partial)} was live counts. To use more, name other models."
        )
        inquiry.notes.warn("partial_period", message)
    inquiry.notes.absorb(notes)
    return selection, [model for model in models if model in selection.actions]


def _model(cell: CellCapability, group: str | None) -> RankedModel:
    return RankedModel(
        str(cell.action),
        cell.estimate,
        cell.interval,
        cost=cell.cost,
        latency=cell.latency,
        failure_rate=cell.failure_rate,
        n=cell.n,
        group=group,
        reason=cell.reason,
    )


def _over_all_cells(groups: Groups) -> list[RankedModel]:
    """Each model's figures at the traffic's mix of cells, whichever cells the router sent to it."""
    traffic = np.array([sum(model.n for model in own) for own in groups.values()])

    def mean(values: Sequence[float | None]) -> float | None:
        known = np.array(values, dtype=float)
        weight = traffic * ~np.isnan(known)
        return float(np.nan_to_num(known) @ weight / weight.sum()) if weight.any() else None

    mixed = []
    for own in zip(*groups.values(), strict=True):
        low, high = np.average([model.interval or () for model in own], axis=0, weights=traffic).tolist()
        gaps = [
            f"in {cell}, {m.reason}"
            for cell, m, n in zip(groups, own, traffic, strict=True)
            if n and m.reason
        ]
        mixed.append(
            replace(
                own[0],
                estimate=None if gaps else mean([model.estimate for model in own]),
                interval=(low, high),
                cost=mean([model.cost for model in own]),
                latency=mean([model.latency for model in own]),
                failure_rate=mean([model.failure_rate for model in own]),
                n=sum(model.n for model in own),
                reason=gaps[0] if gaps else None,
            )
        )
    return mixed


def _by_propensities(
    inquiry: Inquiry,
    selection: Selection,
    models: Sequence[Versioned],
    mixed: Sequence[RankedModel],
    is_fair: bool,
) -> list[RankedModel]:
    """What each would earn on all of the traffic, as in `ope`. The cells' bounds hold too if all were randomised."""
    policies = [Policy(str(model), {ANY_CELL: {model: 1.0}}) for model in models]
    each, notes = replace(inquiry.confidence, alpha=inquiry.confidence.alpha / 2 / len(models)), Notes()
    values, found = evaluate(selection, policies, each, inquiry.settings.routing.floor, notes), []
    notes.warnings = [notice for notice in notes.warnings if notice.code != "no_probabilities_or_floor"]
    inquiry.notes.absorb(notes)
    for model, value in zip(mixed, values, strict=True):
        low, high = np.clip(
            model.interval if is_fair and model.interval else value.interval, *value.interval
        ).tolist()
        estimate = None if value.estimate is None else min(max(value.estimate, low), high)
        found.append(replace(model, estimate=estimate, interval=(low, high), reason=value.reason))
    return found


def _paired_table(selection: Selection, models: Sequence[Versioned], notes: Notes) -> PromptTable | None:
    table = prompt_table(selection, models)
    if table.ran.any(axis=0).all():
        return table
    notes.warn(
        "no_prompt_ids",
        "Some models' records have no prompt_id, so they are not paired and each counts as independent. Log it, or "
        "use --map prompt_id=COLUMN: pairs need far fewer prompts.",
    )
    return None


def _paired(
    selection: Selection, table: PromptTable, groups: Groups, confidence: Confidence, margin: Margin
) -> Iterator[tuple[Contest, Flags, float]]:
    """Each group's contest, which of its models are proven near the leader, and by what margin."""
    count, cells, method = len(table.models), len(table.cells), confidence.method_for(fixed_size=True)
    pairs = list(combinations(range(count), 2))
    first, second = np.transpose(pairs)
    bounds = pair_bounds(table, pairs, confidence.alpha / cells / (count * (count - 1)), method)
    beats, met = np.zeros((2, count, count, cells), bool)
    beats[first, second], beats[second, first] = bounds.low > 0, bounds.high < 0
    met[first, second] = bounds.shared > 0
    strength, ran = on_equal_prompts(table)[0], table.by_cell(table.ran)
    contests, leaders = [], []
    for row, (cell, prompts) in enumerate(zip(table.cells, np.bincount(table.cell), strict=True)):
        kept = np.flatnonzero(ran[row])
        models = [replace(groups[cell][column], partial=bool(ran[row, column] < prompts)) for column in kept]
        among = np.ix_(kept, kept)
        contests.append(
            (Contest(models, strength[row, kept], beats[..., row][among], met[..., row][among]), kept)
        )
        leaders.append(kept[contests[-1][0].order()[0]])
    # Only the leader's pairs bear on the margin, so they share alpha among themselves.
    rivals = [(np.array(leaders), column) for column in range(count)]
    behind = pair_bounds(table, rivals, confidence.alpha / cells / (count - 1), method).high
    for row, (contest, kept) in enumerate(contests):
        allowed = margin.at(strength[row, leaders[row]], selection.reward.scale)
        yield contest, behind[kept, row] < allowed, selection.reward.difference(allowed)


def _unpaired(selection: Selection, groups: Groups, margin: Margin) -> Iterator[tuple[Contest, Flags, float]]:
    """As `_paired`, from intervals that all hold at once."""
    reward = selection.reward
    for models in filter(None, ([model for model in own if model.n] for own in groups.values())):
        figures = np.array([(model.estimate, *(model.interval or ())) for model in models], dtype=float)
        estimate, low, high = (figures.T - reward.offset) / reward.scale
        contest = Contest(models, estimate, low[:, None] > high, np.ones((len(models), len(models)), bool))
        leader = contest.order()[0]
        allowed = margin.at(estimate[leader], reward.scale)
        yield contest, high[leader] - low < allowed, reward.difference(allowed)
