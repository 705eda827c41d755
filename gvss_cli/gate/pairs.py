"""Which versions a drift test compares, and in which populations."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from gvss_cli.core.errors import NoEvidenceError, UsageError, suggest
from gvss_cli.core.names import Pair, Versioned
from gvss_cli.core.question import Confidence, Traffic
from gvss_cli.core.results import Json, Notes, Verdict
from gvss_cli.evidence.contents import every_cell
from gvss_cli.evidence.selection.select import Selection, exclude_uncompared, in_traffic, select
from gvss_cli.evidence.selection.survey import Order, Survey
from gvss_cli.evidence.selection.versions import Versions
from gvss_cli.gate.compare import compare
from gvss_cli.gate.results import EVERY_CELL, CellStatus, Comparison, Design, Overall, Rules

Comparer = Callable[[Selection, Versioned, Versioned, Rules, Confidence, Notes], Comparison]


def named_pair(versions: Versions, baseline: str, candidate: str) -> Pair:
    old, new = (versions.require(Versioned.parse(name)) for name in (baseline, candidate))
    if old == new:
        raise UsageError(
            "same_version",
            f"'{baseline}' and '{candidate}' both mean {old}. Name two versions, baseline first, "
            "and leave out --pool-versions.",
        )
    return old, new


def upgrade_pairs(versions: Versions, provider: str | None, notes: Notes) -> list[Pair]:
    """Each provider's newest version against the one it replaces; or one provider's, even if rolled back."""
    wanted = Versioned.parse(provider) if provider else None
    if wanted and wanted.version is not None:
        raise UsageError(
            "one_version", f"Name the baseline too ({wanted.name}@OLD {wanted}), or only the provider."
        )
    pairs = []
    for name in [versions.require(wanted).name] if wanted else versions.providers:
        upgrade = versions.upgrade(name)
        if upgrade and upgrade.rolled_back and not wanted:
            notes.warn("rolled_back", f"{upgrade.candidate} was rolled back, and is not judged.")
        elif upgrade:
            pairs.append((upgrade.baseline, upgrade.candidate))
    if not pairs:
        subject = f"{provider} has one version only" if provider else "No provider has a newer version in use"
        raise NoEvidenceError(
            "one_version_only",
            f"{subject}, so there is nothing to compare. Log provider_version and ingest the new version's "
            "records, or name two providers.",
        )
    return pairs


def run_gate(
    survey: Survey,
    pairs: Sequence[Pair],
    rules: Rules,
    confidence: Confidence,
    notes: Notes,
    compare: Comparer = compare,
) -> tuple[list[Comparison], Json]:
    """Compare each pair in its suite and in its live traffic, all within one alpha. Also gives the parameters."""
    populations = [survey.scoring.traffic] if survey.scoring.traffic else [Traffic.SUITE, Traffic.LIVE]
    shared = {
        pair: [traffic for traffic in populations if all(_has(survey, action, traffic) for action in pair)]
        for pair in pairs
    }
    tests = [(pair, traffic) for pair in pairs for traffic in shared[pair]]
    exclude_uncompared(survey, {(action, traffic) for pair, traffic in tests for action in pair}, notes)
    share = replace(confidence, alpha=confidence.alpha / max(len(tests), 1))

    comparisons = []
    parameters = survey.filters.parameters() | {"metric": survey.reward.name}
    for pair in pairs:
        if not shared[pair]:
            comparisons.append(_without_records(survey, pair, populations[-1], rules, share))
        for traffic in shared[pair]:
            selection = select(survey.asking(replace(survey.scoring, traffic=traffic)), notes, pair)
            parameters = selection.parameters()
            if set(pair) <= set(selection.actions):
                comparisons.append(compare(selection, *pair, rules, share, notes))
            else:
                comparisons.append(_without_records(survey, pair, traffic, rules, share, unlike=True))
    _require_known_cells(survey, rules, comparisons)
    parameters |= {
        "traffic": survey.scoring.traffic,
        "alpha": confidence.alpha,
        "method": comparisons[0].method if len({c.method for c in comparisons}) == 1 else None,
        **rules.margin.parameters(),
        **({"margin": comparisons[0].margin} if rules.margin.fixed is None else {}),
        "critical": rules.critical,
        "by": rules.slicing.by,
        "explore": rules.slicing.explore,
    }
    return comparisons, parameters


def _has(survey: Survey, action: Versioned, traffic: Traffic) -> bool:
    return any(stratum.action == action and in_traffic(stratum, traffic) for stratum in survey.kept)


def _require_known_cells(survey: Survey, rules: Rules, comparisons: list[Comparison]) -> None:
    compared = {
        cell.task_cell for c in comparisons for cell in c.cells if cell.n_baseline or cell.n_candidate
    }
    if doubtful := set(rules.critical) - compared - {EVERY_CELL}:
        known = every_cell(survey.records)
        for cell in sorted(doubtful - known):
            raise UsageError(
                "unknown_cell", f"No record has the critical cell '{cell}'. {suggest(cell, known)}"
            )


def _without_records(
    survey: Survey,
    pair: Pair,
    traffic: Traffic,
    rules: Rules,
    confidence: Confidence,
    *,
    unlike: bool = False,
) -> Comparison:
    lacking = [str(action) for action in pair if not any(s.action == action for s in survey.kept)]
    if unlike:
        why = "different evaluators or encoders handled them"
        pooling = ", or use --pool-versions if those work alike" * (not survey.filters.pool_versions)
        step = f"Score both with one evaluator and encoder{pooling}."
    elif lacking:
        why = f"no record of {' or '.join(lacking)} is left"
        filters = survey.filters
        narrowing = {"where": filters.where, "since": filters.since, "until": filters.until}
        used = [
            f"--{name}"
            for name, value in (narrowing | {"settle": survey.scoring.settled_before}).items()
            if value
        ]
        step = "Check that its records are there" + f", and loosen {' or '.join(used)}" * bool(used) + "."
    else:
        why = "they are not in the same traffic"
        step = "Run both on one suite, or give both live traffic."
    (old, new), design = (
        (Order.of(survey.kept).span(s for s in survey.kept if s.action == a) for a in pair),
        Design.PAIRED,
    )
    if traffic is not Traffic.SUITE:
        design = (
            Design.CONCURRENT
            if not lacking and max(old[0], new[0]) <= min(old[1], new[1])
            else Design.BEFORE_AFTER
        )
    why += "; in these records they never ran together" * (design is Design.BEFORE_AFTER)
    anything = (-survey.reward.scale, survey.reward.scale)
    return Comparison(
        baseline=str(pair[0]),
        candidate=str(pair[1]),
        metric=survey.reward.name,
        traffic=traffic,
        verdict=Verdict.INCONCLUSIVE,
        reason=f"cannot be compared with {pair[0]}{f' on {survey.reward.name}' * (rules.metrics > 1)}: {why}",
        design=design,
        paired=False,
        unit="record",
        alpha=confidence.alpha,
        method=confidence.method_for(fixed_size=traffic is Traffic.SUITE),
        margin=rules.margin.largest,
        overall=Overall(None, anything, CellStatus.UNDECIDED, None, None, 0, 0, why, anything),
        cells=[],
        next_step=step,
    )
