"""Who is best where: the capability map of the selected records."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from gvss_cli.capability.borrowing import lend, possible_loans
from gvss_cli.capability.cells import CellCapability, cell_capability, without_evidence
from gvss_cli.capability.limits import Eligibility, eligibility
from gvss_cli.capability.pairing import leads_by_cell
from gvss_cli.capability.priors import Priors
from gvss_cli.capability.results import CapabilityMap, Choice, MappedCell, PriceStep, Region
from gvss_cli.changes.rewards import warn_of_changes
from gvss_cli.core.errors import UsageError, suggest
from gvss_cli.core.names import Versioned
from gvss_cli.core.question import Confidence
from gvss_cli.core.results import Notes
from gvss_cli.core.settings import Settings
from gvss_cli.evidence.coverage import Support
from gvss_cli.evidence.selection.candidates import current_versions, versions_in_use, warn_of_departures
from gvss_cli.evidence.selection.select import Selection
from gvss_cli.evidence.selection.versions import Versions
from gvss_cli.stats.propensities import REFUTED

# Threads sum in varying order, which must not break a tie.
_DIGITS = 10


@dataclass(frozen=True)
class MapOptions:
    # In place of [utility] max_cost.
    max_cost: float | None = None
    priors: Priors = field(default_factory=Priors)
    # By provider: the most by which a new version is assumed to differ from the one before it.
    assumed_gaps: Mapping[str, float] = field(default_factory=dict)
    # The only versions to choose among; by default those in use.
    providers: Sequence[Versioned] = ()


def capability_map(
    selection: Selection,
    settings: Settings,
    confidence: Confidence,
    notes: Notes,
    options: MapOptions | None = None,
) -> CapabilityMap:
    """All intervals hold at once, and so do all separations and regret bounds. A suite's come from paired prompts."""
    options = options or MapOptions()
    limits = settings.routing_limits(options.max_cost)
    allowed = eligibility(selection, limits, notes)
    cells, unspent = _cells(selection, settings, confidence, notes, options, allowed)
    traffic: Counter[str] = Counter()
    candidates: dict[str, list[MappedCell]] = {}
    for cell in cells:
        traffic[cell.task_cell] += cell.n
        own = candidates.setdefault(cell.task_cell, [])
        if cell.in_use and cell.eligible:
            own.append(cell)
    options.priors.check_cells(traffic, notes)
    choices = [choose(name, traffic[name] / traffic.total(), own) for name, own in candidates.items()]
    if selection.is_suite:
        leaders = {c.task_cell: Versioned.parse(c.best) for c in choices if c.best}
        leads = leads_by_cell(selection, leaders, unspent)
        choices = [
            choose(c.task_cell, c.share, candidates[c.task_cell], leads.get(c.task_cell)) for c in choices
        ]
    if not all(choice.randomized or choice.reason == REFUTED for choice in choices):
        notes.warn(
            "not_randomized",
            "The router did not choose at random in some cells, so a provider may have had the easier requests "
            "there. Explore a little and log `propensity`, or run a suite.",
        )
    price_now = -(selection.reward.definition or {}).get("weights", {}).get("cost", 0.0)
    regrets = [choice.share * choice.regret_bound for choice in choices if choice.regret_bound is not None]
    method = confidence.method_for(fixed_size=selection.is_suite)
    return CapabilityMap(
        cells,
        choices,
        [region(action, choices) for action in dict.fromkeys(c.action for c in cells if c.in_use)],
        [step for own in candidates.values() for step in price_steps(own, price_now)],
        sum(regrets) if len(regrets) == len(choices) else None,
        selection.parameters()
        | limits.parameters()
        | {"alpha": confidence.alpha, "method": method, "assume_gap": options.assumed_gaps}
        | {"approximate": method.is_normal},
    )


def _cells(
    selection: Selection,
    settings: Settings,
    confidence: Confidence,
    notes: Notes,
    options: MapOptions,
    allowed: Eligibility,
) -> tuple[list[MappedCell], Confidence]:
    """The map's cells, and the error level that is left after proving any borrowed evidence."""
    versions = Versions(selection.survey, settings.current)
    for name in sorted(set(options.assumed_gaps) - set(versions.providers)):
        raise UsageError(
            "unknown_provider", f"--assume-gap: no record has '{name}'. {suggest(name, versions.providers)}"
        )
    in_use = list(map(versions.resolve, options.providers)) or versions_in_use(
        selection, current_versions(selection, versions, settings.current, options.priors.names)
    )
    if not options.providers:
        warn_of_departures(selection, in_use, notes)
    warn_of_changes(selection, in_use, confidence.alpha, settings.gate.margin, notes)
    loans = possible_loans(selection, versions, in_use, options.assumed_gaps)
    proofs = sum(loan.declared is None for loan in loans)
    # Proving a difference spends error too.
    share = replace(confidence, alpha=confidence.alpha / (2 if proofs else 1))
    measured = cell_capability(selection, confidence, notes, share=share.alpha / confidence.alpha)
    found = {(cell.task_cell, cell.action): cell for cell in measured}
    actions = sorted({*selection.actions, *in_use}, key=Versioned.sort_key)
    cells = [
        _marked(found.get((name, a)) or without_evidence(name, a, selection.reward), in_use, allowed, options)
        for name in dict.fromkeys(name for name, _ in found)
        for a in actions
    ]
    for loan in loans:
        each = replace(share, alpha=share.alpha / max(proofs, 1))
        cells = lend(selection, cells, loan, settings.gate.margin, each, notes)
    return cells, share


def _marked(
    cell: CellCapability, in_use: Sequence[Versioned], allowed: Eligibility, options: MapOptions
) -> MappedCell:
    breach = allowed.breach(cell.task_cell, cell.action)
    prior = options.priors.mean(cell.task_cell, cell.action)
    if prior is not None and not cell.n:
        cell = replace(cell, support=Support.PRIOR_ONLY, reason="there is only a prior")
    return MappedCell(
        **vars(cell), in_use=cell.action in in_use, eligible=not breach, breach=breach, prior=prior
    )


def choose(
    task_cell: str,
    share: float,
    candidates: Sequence[MappedCell],
    leads: Mapping[Versioned, float] | None = None,
) -> Choice:
    """`leads` has the least by which the leader beats each version that ran the same prompts."""
    leads = leads or {}
    estimated = sorted(
        (cell for cell in candidates if cell.estimate is not None),
        key=lambda cell: (-_quality(cell), cell.cost or 0),
    )
    ranked = estimated + [cell for cell in candidates if cell.estimate is None]
    bar = max((cell.interval[0] for cell in ranked), default=0.0)
    contenders = [
        cell
        for cell in ranked
        if (leads[cell.action] <= 0 if cell.action in leads else cell.interval[1] >= bar)
    ]
    names = [str(cell.action) for cell in contenders]
    randomized = all(cell.support is not Support.OBSERVED_NONRANDOM for cell in candidates)
    if any(cell.reason == REFUTED for cell in candidates):
        return Choice(task_cell, share, None, False, names, [], None, randomized, REFUTED)
    if not contenders or (
        contenders[0].estimate is None and (len(contenders) > 1 or not contenders[0].scored)
    ):
        reason = "no contender has an estimate" if candidates else "no provider is within the limits"
        return Choice(task_cell, share, None, False, names, [], None, randomized, reason)
    best = contenders[0]
    least = [leads.get(c.action, best.interval[0] - c.interval[1]) for c in ranked if c is not best]
    regret = max([0.0, *(-lead for lead in least)])
    pareto = [str(cell.action) for cell in _undominated(estimated)]
    return Choice(task_cell, share, names[0], len(contenders) == 1, names, pareto, regret, randomized)


def price_steps(candidates: Sequence[MappedCell], price_now: float) -> list[PriceStep]:
    """The upper envelope of the lines quality - price * cost. `price_now` is in the estimates already."""
    lines = [
        (_quality(cell) + price_now * cell.cost, round(cell.cost, _DIGITS), cell)
        for cell in candidates
        if cell.estimate is not None and cell.cost is not None
    ]
    if not lines or len(lines) < sum(cell.estimate is not None for cell in candidates):
        return []
    quality, cost, leader = max(lines, key=lambda line: (line[0], -line[1]))
    steps = [PriceStep(leader.task_cell, 0.0, str(leader.action))]
    while crossings := [((quality - q) / (cost - c), c, q, cell) for q, c, cell in lines if c < cost]:
        price, less, worse, leader = min(crossings, key=lambda crossing: crossing[:2])
        steps.append(PriceStep(leader.task_cell, price, str(leader.action), cost - less, quality - worse))
        cost, quality = less, worse
    return steps


def region(action: Versioned, choices: Sequence[Choice]) -> Region:
    name = str(action)
    won = [choice for choice in choices if choice.best == name]
    return Region(
        *action,
        best=[choice.task_cell for choice in won],
        separated=[choice.task_cell for choice in won if choice.separated],
        contending=[choice.task_cell for choice in choices if name in choice.contenders],
        pareto=[choice.task_cell for choice in choices if name in choice.pareto],
        share=sum((choice.share for choice in won), 0.0),
    )


def _quality(cell: MappedCell) -> float:
    return round(cell.estimate or 0.0, _DIGITS)


def _undominated(cells: Sequence[MappedCell]) -> list[MappedCell]:
    """By estimate, cost and latency. A measure that some version lacks is left out for all."""
    measures = [name for name in ("cost", "latency") if all(getattr(c, name) is not None for c in cells)]
    losses = [(-_quality(c), *(round(getattr(c, name), _DIGITS) for name in measures)) for c in cells]
    return [
        cell
        for cell, own in zip(cells, losses, strict=True)
        if not any(other != own and all(a <= b for a, b in zip(other, own, strict=True)) for other in losses)
    ]
