"""Who is best where: the capability map of the selected records."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from gvss_cli.capability.borrowing import lend, possible_loans
from gvss_cli.capability.cells import CellCapability, cell_capability, without_evidence
from gvss_cli.capability.decide import choose, price_steps, region
from gvss_cli.capability.limits import Eligibility, eligibility
from gvss_cli.capability.priors import Priors
from gvss_cli.capability.results import CapabilityMap, MappedCell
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
    """All intervals, and so all separations and regret bounds, hold at once."""
    options = options or MapOptions()
    limits = settings.routing_limits(options.max_cost)
    cells = _cells(selection, settings, confidence, notes, options, eligibility(selection, limits, notes))
    traffic: Counter[str] = Counter()
    candidates: dict[str, list[MappedCell]] = {}
    for cell in cells:
        traffic[cell.task_cell] += cell.n
        own = candidates.setdefault(cell.task_cell, [])
        if cell.in_use and cell.eligible:
            own.append(cell)
    options.priors.check_cells(traffic, notes)
    choices = [choose(name, traffic[name] / traffic.total(), own) for name, own in candidates.items()]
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
) -> list[MappedCell]:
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
    return cells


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
