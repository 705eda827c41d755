"""Whether a policy still holds, in which cells it does not, and what keeping it would cost."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Final, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gvss_cli.capability.limits import eligibility
from gvss_cli.changes.rewards import ModelHistory, blindness, is_blind, model_history, unseen_loss
from gvss_cli.core.artifacts import PolicyArtifact
from gvss_cli.core.errors import NoEvidenceError, UsageError
from gvss_cli.core.names import Versioned
from gvss_cli.core.question import Filters, Method, Scoring
from gvss_cli.core.results import Json, Notes, plain
from gvss_cli.core.text import counted, listed
from gvss_cli.core.windows import Boundary, Window
from gvss_cli.evidence.conditions import passing
from gvss_cli.evidence.model_records import Fit, has_later
from gvss_cli.evidence.pair_scores import Pair, PairScores, pair_scores
from gvss_cli.evidence.selection.candidates import current_versions, versions_in_use
from gvss_cli.evidence.selection.reward import reward_for
from gvss_cli.evidence.selection.select import Selection, select, survey_routing
from gvss_cli.evidence.selection.versions import Versions
from gvss_cli.models.contract import Check, Kind, ModelVerdict, Status
from gvss_cli.models.policy_table import PolicyTable
from gvss_cli.models.saved_question import saved_population, saved_scoring, saved_settings, scoring_key
from gvss_cli.policy.records import after_changes, after_policy, last_changes, saved_changes
from gvss_cli.stats.bounds import mean_interval
from gvss_cli.stats.histogram import Floats, ratio
from gvss_cli.store.schema import OUTCOME, ROUTING

_REFIT = "Run 'gvss fit policy'."
# Half of the error level goes to the scan for changes, and a quarter to each other test.
_TESTS = 4
# Limits are judged by estimates, which need this many later records.
_ENOUGH_FOR_LIMITS = 100
_INSTRUMENTS: Final = ("evaluator", "evaluator_version", "encoder_version")


class Regret(NamedTuple):
    """What a table of probabilities loses against a cell's best version."""

    estimate: float | None
    bound: float


@dataclass(frozen=True)
class StaleCell:
    task_cell: str
    traffic_share: float
    causes: list[str]
    regret: float | None
    regret_bound: float


class _Review:
    """A policy artifact against the store as it is now."""

    def __init__(self, check: Check, artifact: PolicyArtifact) -> None:
        self.check, self.artifact, self.key = check, artifact, artifact["version_key"]
        self.offered = [Versioned.parse(name) for name in self.key["providers"]]
        self.is_later = after_policy(check.registry, artifact, undated=True)
        self.selection = self._select()
        self.scores = pair_scores(self.selection, self.is_later)
        self.cells = sorted({cell for cell, _ in self.scores.pairs})
        self.later: Counter[str] = Counter()
        self.traffic: Counter[str] = Counter()
        for key, n in zip(self.scores.tallied.keys, self.scores.tallied.n, strict=True):
            self.traffic[str(key[0])] += int(n)
            self.later[str(key[0])] += int(n) if key[-1] else 0
        asked = {name: version for name, version in check.current.items() if name not in _INSTRUMENTS}
        self.declared = check.settings.current | {
            name: version for name, version in asked.items() if any(a.name == name for a in self.offered)
        }
        self.versions = Versions(self.selection.survey, self.declared)

    def _select(self) -> Selection:
        check, artifact, evaluator = self.check, self.artifact, self.artifact["parameters"]["evaluator"]
        scoring = saved_scoring(artifact, check)
        scoring = replace(scoring, evaluator=Versioned.parse(evaluator) if evaluator else None)
        settings = saved_settings(check.settings, artifact, check.unit)
        survey = survey_routing(check.records, settings, saved_population(artifact), scoring)
        if replace(check.filters, pool_versions=False) != Filters():
            survey = survey.keeping(~self.is_later | passing(check.records, ROUTING, check.filters), "where")
        if check.registry.holds(self.artifact):
            survey = after_changes(survey, saved_changes(self.artifact))
        self.survey = survey
        return select(survey, Notes())

    def later_unknown_share(self) -> float:
        n = self.scores.tallied.n * [bool(key[-1]) for key in self.scores.tallied.keys]
        return float(1 - ratio(self.scores.known @ n, n.sum()))

    def moved(self) -> dict[Pair, Boundary]:
        alpha, window = self.check.confidence.alpha / _TESTS, Window.of(self.artifact)
        pairs = [(cell, action) for cell in self.cells for action in self.offered]
        before, after = self.scores.at(pairs, False), self.scores.at(pairs, True)
        # Where the fitted records are not in this store, or were scored again, only its intervals remain.
        refuted = self._outside_saved_intervals(after, before.known == 0, alpha)
        if has_later(self.check.records, OUTCOME, window):
            refuted += self._outside_saved_intervals(before, before.known > 0, alpha)
        # All of such a pair's records describe the present.
        from_the_start = dict.fromkeys(refuted, Boundary(0, None))
        lasting = {action: (own.cells, own.lasting) for action, own in self.histories.items()}
        return from_the_start | last_changes(self.selection, lasting, window)

    @cached_property
    def histories(self) -> dict[Versioned, ModelHistory]:
        alpha, margin = self.check.confidence.alpha / 2 / len(self.offered), self.check.settings.gate.margin
        return {
            action: model_history(self.selection, action, alpha, margin, Fit(self.is_later))
            for action in self.offered
            if self.later.total()
        }

    def _outside_saved_intervals(
        self, scores: PairScores, tested: NDArray[np.bool_], alpha: float
    ) -> list[Pair]:
        saved = {
            (c["task_cell"], Versioned(c["provider"], c["provider_version"])): c["interval"]
            for c in self.artifact["cells"]
        }
        rows = [row for row, pair in enumerate(scores.pairs) if tested[row] and pair in saved]
        if not rows:
            return []
        low, high = mean_interval(scores.tallied.sample[rows], alpha / len(scores.pairs), Method.ANYTIME)
        value, pairs = self.selection.reward.value, [scores.pairs[row] for row in rows]
        return [
            pair
            for pair, least, most in zip(pairs, low, high, strict=True)
            if value(least) > saved[pair][1] or value(most) < saved[pair][0]
        ]

    def refuted(self) -> list[tuple[str, str]]:
        """Cells, each with what later records hold against the policy there although no score has moved."""
        table, saved = PolicyTable(self.artifact), self.artifact["parameters"]
        chances = {
            (cell, Versioned.parse(name)): chance
            for cell in self.cells
            for name, chance in table.chances(cell).items()
            if self.later[cell]
        }
        if not chances:
            return []
        scores, spare = self.scores.at(list(chances), True), np.array(list(chances.values())) - saved["floor"]
        lost = _proven_regrets(scores, spare.clip(min=0), self.check.confidence.alpha / _TESTS)
        best: dict[str, float] = {}
        for (cell, _), mean in zip(scores.pairs, scores.mean.tolist(), strict=True):
            best[cell] = max(best.get(cell, 0.0), mean)
        margin, scale = self.check.settings.gate.margin, self.selection.reward.scale
        worse = [cell for cell in lost if lost[cell] > margin.at(best[cell], scale)]
        found = [(cell, "it routes to a worse version") for cell in worse]
        later = self.selection.where(self.is_later)
        allowed = eligibility(later, self.check.settings.routing_limits(saved["max_cost"]), Notes())
        return found + [
            (cell, f"{action} breaks a limit")
            for (cell, action), n in zip(chances, scores.tallied.n, strict=True)
            if n >= _ENOUGH_FOR_LIMITS and allowed.breach(cell, action)
        ]

    def successors(self) -> dict[Versioned, Versioned]:
        """The versions on offer that are no longer in use, each with its provider's current one."""
        current = current_versions(self.selection, self.versions, self.declared)
        in_use = versions_in_use(self.selection, current)
        # One that had no records at the fit, and has none here, is yet to come.
        served = {Versioned(c["provider"], c["provider_version"]) for c in self.artifact["cells"] if c["n"]}
        served.update(self.selection.actions)
        return {
            action: now
            for action in self.offered
            if (now := self.versions.resolve(Versioned(action.name))) != action
            and now not in self.offered
            and (
                action.name in self.declared or (action in served and action not in in_use and now in in_use)
            )
        }

    def _scored_today(self) -> Selection:
        """A policy that was fitted to one version of an evaluator follows that evaluator's versions."""
        scoring = self.survey.scoring
        if not (scoring.evaluator and scoring.evaluator.version):
            return self.selection
        any_version = replace(scoring, evaluator=Versioned(scoring.evaluator.name))
        return select(self.survey.asking(any_version), Notes())

    def other_changes(self) -> list[str]:
        """Those that bear on every cell."""
        check, saved = self.check, self.artifact["parameters"]
        key = scoring_key(self._scored_today()) | {
            f: check.current[f] or None for f in _INSTRUMENTS if f in check.current
        }
        changes = [
            f"{field} is now {key[field] or '(none)'}"
            for field in _INSTRUMENTS
            if key[field] != self.key[field]
        ]
        if check.settings.utility:
            utility = plain(reward_for(check.records, Scoring(), check.settings.utility).definition)
            limits = check.settings.routing_limits(saved["max_cost"] if saved["max_cost_named"] else None)
            is_reweighted = utility != self.key["utility"] and "metric" not in (self.key["utility"] or {})
            if is_reweighted or not plain(limits.parameters()).items() <= saved.items():
                changes.append("[utility] has changed")
        if not saved["providers_named"]:
            names = {action.name for action in current_versions(self.selection, self.versions, self.declared)}
            changes += [f"{name} is new" for name in sorted(names - {action.name for action in self.offered})]
        return changes

    def regrets(
        self, moved: dict[Pair, Boundary], successors: dict[Versioned, Versioned]
    ) -> dict[str, Regret]:
        """Against each cell's best version now, from the records since any change."""
        selection, saved = self.selection, self.artifact["parameters"]
        if moved:
            selection = select(after_changes(self.survey, saved_changes(self.artifact) | moved), Notes())
        limits = self.check.settings.routing_limits(saved["max_cost"])
        allowed, table = eligibility(selection, limits, Notes()), PolicyTable(self.artifact)
        rivals = [] if saved["providers_named"] else current_versions(selection, self.versions, self.declared)
        chances: dict[Pair, float] = {}
        for cell in self.cells:
            own = {Versioned.parse(name): p for name, p in table.chances(cell).items()}
            for action in dict.fromkeys([*self.offered, *rivals]):
                pair = (cell, successors.get(action, action))
                if action in own or not allowed.breach(*pair):
                    chances[pair] = chances.get(pair, 0.0) + own.get(action, 0.0)
        return _regrets(pair_scores(selection), chances, selection.reward.scale, self.check.confidence.alpha)


def _regrets(
    found: PairScores, chances: Mapping[Pair, float], scale: float, alpha: float
) -> dict[str, Regret]:
    """By cell. `chances` has every rival, also those with no chance. The bounds hold all at once."""
    scores, share = found.at(list(chances)), np.array(list(chances.values()))
    low, high = mean_interval(scores.tallied.sample, alpha / len(chances), Method.ANYTIME)
    mean, rows_of = scores.tallied.estimate(), dict[str, list[int]]()
    for row, (cell, _) in enumerate(chances):
        rows_of.setdefault(cell, []).append(row)
    by_cell = {}
    for cell, rows in rows_of.items():
        used = [row for row in rows if share[row]]
        earned = share[used] @ mean[used]
        # If b is the best, the loss is what the other versions' traffic would have earned from b.
        bound = max(sum(share[a] * (high[b] - low[a]) for a in used if a != b) for b in rows)
        estimate = None if np.isnan(earned) else scale * max(float(np.nanmax(mean[rows]) - earned), 0.0)
        by_cell[cell] = Regret(estimate, scale * max(float(bound), 0.0))
    return by_cell


def _proven_regrets(scores: PairScores, spare: Floats, alpha: float) -> dict[str, float]:
    """By cell, what the `spare` chances of `scores.pairs` are proven to lose. The bounds hold all at once."""
    low, high = mean_interval(scores.tallied.sample, alpha / len(scores.pairs), Method.ANYTIME)
    cells = np.array([cell for cell, _ in scores.pairs], dtype=object)
    return {
        cell: float(spare[own] @ np.maximum(low[own].max() - high[own], 0))
        for cell in dict.fromkeys(cells)
        for own in [cells == cell]
    }


def _judge(check: Check, artifact: PolicyArtifact) -> ModelVerdict:
    try:
        review = _Review(check, artifact)
        successors, others = review.successors(), review.other_changes()
    except NoEvidenceError:
        reason = "This store has no records to check it on."
        return ModelVerdict(Status.UNIDENTIFIED, reason, "Ingest its traffic.")
    except UsageError as error:
        return ModelVerdict(Status.STALE, f"It cannot be checked against this store: {error.message}", _REFIT)
    moved, later = review.moved(), review.later.total()
    replaced = [f"{old} has given way to {new}" for old, new in successors.items()]
    faults = [(cell, f"{action} has changed") for cell, action in moved]
    faults += [fault for fault in review.refuted() if all(cell != fault[0] for cell, _ in moved)]
    scanned = {"changes": {str(action): history.changes for action, history in review.histories.items()}}
    if not (faults or replaced or others):
        if not {action.name for action in review.offered} & {*review.versions.providers}:
            reason = f"This store has no records of {listed(review.offered)}, so nothing here can test it."
            return ModelVerdict(Status.UNIDENTIFIED, reason, "Check --store, or ingest its traffic.")
        proof = f"{counted(later, 'later record')} do not contradict it"
        unknown = review.later_unknown_share()
        if is_blind(later, unknown):
            return ModelVerdict(Status.UNIDENTIFIED, *blindness(unknown), later)
        if doubt := unseen_loss(
            review.selection, review.offered, review.is_later, check.settings.gate.margin
        ):
            return ModelVerdict(Status.UNIDENTIFIED, *doubt, later)
        if unknown == 1:
            proof, later = "no later record has a known reward" if later else "there are no later records", 0
        evidence: Json = {"stale_cells": [], "stale_share": 0.0} | scanned
        reason = f"Its versions are current, and {proof}."
        return ModelVerdict(Status.VALID, reason, None, later, None, evidence)

    # Later traffic says which cells matter now.
    traffic, regret = review.later if later else review.traffic, review.regrets(moved, successors)
    stale = [
        StaleCell(cell, traffic[cell] / traffic.total(), causes, *regret[cell])
        for cell in review.cells
        if (causes := [cause for where, cause in faults if where == cell] + replaced + others)
    ]
    stale.sort(key=lambda cell: -cell.traffic_share)
    evidence = _evidence(artifact, stale) | scanned
    summary = listed([*(f"{cause} in {cell}" for cell, cause in faults), *replaced, *others], most=3)
    cost = f"at most {evidence['regret_bound']:.3f}"
    if evidence["regret"] is not None:
        cost = f"about {evidence['regret']:.3f} ({cost})"
    reason = (
        f"It is out of date on {evidence['stale_share']:.0%} of traffic: {summary}. Keeping it loses {cost} a "
        "request against the best choices in those cells."
    )
    return ModelVerdict(Status.INVALIDATED if faults else Status.STALE, reason, _REFIT, later, None, evidence)


def _evidence(artifact: PolicyArtifact, stale: list[StaleCell]) -> Json:
    def weighted(values: list[float | None]) -> float | None:
        known = [
            cell.traffic_share * value for cell, value in zip(stale, values, strict=True) if value is not None
        ]
        return sum(known) if len(known) == len(stale) else None

    return {
        "stale_cells": stale,
        "stale_share": sum(cell.traffic_share for cell in stale),
        "regret": weighted([cell.regret for cell in stale]),
        "regret_bound": weighted([cell.regret_bound for cell in stale]),
        "regret_when_fitted": weighted([_regret_when_fitted(artifact, cell.task_cell) for cell in stale]),
    }


def _regret_when_fitted(artifact: PolicyArtifact, task_cell: str) -> float | None:
    """The price of its exploration, by its own estimates."""
    own = [cell for cell in artifact["cells"] if cell["task_cell"] == task_cell and cell["probability"]]
    known = [(cell["probability"], cell["estimate"]) for cell in own if cell["estimate"] is not None]
    if not own or len(known) < len(own):
        return None
    return max(mean for _, mean in known) - sum(chance * mean for chance, mean in known)


# The newest policy of a name is the one that `route` draws from, whatever its versions.
KIND = Kind(lambda _check, _artifact: True, _judge)
