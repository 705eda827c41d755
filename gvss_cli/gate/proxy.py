"""A verdict on people's ratings of a random sample, beside an automatic judge's scores of every prompt."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from gvss_cli.core.errors import UsageError
from gvss_cli.core.margin import Margin
from gvss_cli.core.names import Pair, Versioned
from gvss_cli.core.question import Confidence, Traffic
from gvss_cli.core.results import Json, Notes, Verdict
from gvss_cli.core.text import counted
from gvss_cli.evidence.gate.prompt_pairs import has_prompt_ids, prompt_pairs
from gvss_cli.evidence.gate.rated_prompts import JudgedPrompts, half_rated, judged_prompts
from gvss_cli.evidence.selection.select import Selection, select
from gvss_cli.evidence.selection.survey import Survey
from gvss_cli.gate.compare import compare
from gvss_cli.gate.pairs import run_gate
from gvss_cli.gate.results import Comparison, Proxy, Rules
from gvss_cli.gate.weighing import Evidence
from gvss_cli.stats.histogram import Floats
from gvss_cli.stats.normal import FEWEST_UNITS
from gvss_cli.stats.prediction_powered import Gain, correlation, gain, sharpened
from gvss_cli.stats.sampling_checks import rank_sum_p, uneven_groups_p

# How often a sample that is random is said not to look so.
_FALSE_ALARMS = 0.01


@dataclass(frozen=True)
class Judge:
    survey: Survey
    margin: Margin

    def run_gate(
        self, people: Survey, pairs: Sequence[Pair], rules: Rules, confidence: Confidence, notes: Notes
    ) -> tuple[list[Comparison], Json]:
        """The gate on the prompts that people rated. Changes are compared, so live records are paired too."""
        traffic = people.scoring.traffic or _scored_traffic(people, pairs)
        sample = people.asking(replace(people.scoring, traffic=traffic, is_sample=True))
        found, used = run_gate(
            sample, pairs, replace(rules, pair_live=True), confidence, notes, self._compare
        )
        return found, used | {"proxy": self.survey.reward.name}

    def _compare(
        self,
        people: Selection,
        baseline: Versioned,
        candidate: Versioned,
        rules: Rules,
        confidence: Confidence,
        notes: Notes,
    ) -> Comparison:
        pair, judge = (baseline, candidate), self._selection(people, (baseline, candidate))
        tables = [prompt_pairs(selection, *pair, Notes()).table for selection in (people, judge)]
        prompts = judged_prompts(people, tables[0], judge, tables[1])
        if lone := half_rated(people, tables[0]):
            notes.warn(
                "half_rated",
                f"People rated only one version on {counted(lone, 'prompt')}, so those ratings are not used. Have "
                "them rate both versions on each prompt of the sample.",
            )
        # Where each prompt's chance of a rating was logged, the weights make up for an uneven sample.
        is_weighted = any(stratum.rated for stratum in people.strata)
        oddity = None if is_weighted else _oddity(prompts, judge.reward.name)
        if oddity:
            notes.warn(
                "sample_not_random",
                f"The rated prompts do not look like a random sample: they differ from the rest in {oddity}. The "
                "verdict may hold for them alone. Draw the prompts to rate at random, as 'gvss review' does.",
            )
        alone_rules = Rules(self.margin, rules.critical, pair_live=True, plan=False)
        alone = compare(judge, *pair, alone_rules, confidence, Notes())
        gains: list[Gain] = []

        def sharpen(evidence: Evidence) -> Evidence:
            gains.extend(_gains(evidence, prompts, np.ones_like(evidence.kept)))
            return _sharpened(evidence, gains, _gains(evidence, prompts, evidence.kept))

        # Predictions are of prompts, and say nothing exact of the mean over larger units.
        found = compare(people, *pair, rules, confidence, notes, None if people.unit else sharpen)
        both = prompts.is_rated & prompts.is_judged
        proxy = Proxy(
            metric=judge.reward.name,
            verdict=alone.verdict,
            estimate=alone.overall.estimate,
            interval=alone.overall.interval,
            correlation=correlation(_change(prompts)[both], _predicted(prompts)[both], prompts.weight[both]),
            n_rated=int(prompts.is_rated.sum()),
            n_judged=int(prompts.is_judged.sum()),
            looks_random=not oddity,
            narrowed=bool(gains) and gains[0] != Gain(),
        )
        return replace(found, proxy=proxy, next_step=_next_step(found, proxy, len(prompts.cell)))

    def _selection(self, people: Selection, pair: Pair) -> Selection:
        is_same_log = self.survey.records is people.records
        traffic = people.traffic if is_same_log else _scored_traffic(self.survey, [pair])
        judge = select(self.survey.asking(replace(self.survey.scoring, traffic=traffic)), Notes(), pair)
        if not (has_prompt_ids(people, pair[0]) and has_prompt_ids(judge, pair[0])):
            raise UsageError(
                "no_prompt_ids",
                f"--proxy compares changes on the same prompts, and {pair[0]}'s records have no prompt_id. Log it, "
                "or use --map prompt_id=COLUMN.",
            )
        return judge


def _scored_traffic(survey: Survey, pairs: Sequence[Pair]) -> Traffic:
    """The suite, unless only live records have scores."""
    own = [stratum for stratum in survey.kept if any(stratum.action in pair for pair in pairs)]
    scored = [stratum for stratum in own if stratum.evaluator] or own
    return Traffic.SUITE if any(stratum.traffic == Traffic.SUITE for stratum in scored) else Traffic.LIVE


def _change(prompts: JudgedPrompts) -> Floats:
    return prompts.new[0] - prompts.old[0]


def _predicted(prompts: JudgedPrompts) -> Floats:
    return prompts.judge_new - prompts.judge_old


def _oddity(prompts: JudgedPrompts, judge: str) -> str | None:
    """What sets the rated prompts apart from the others that could have been rated, if anything does."""
    could = ~prompts.has_failure
    judged, change = could & prompts.is_judged, _predicted(prompts)
    scores = {
        f"the change in {judge}": change,
        f"how far {judge} moved": np.abs(change),
        f"the baseline's {judge}": prompts.judge_old,
        f"the candidate's {judge}": prompts.judge_new,
    }
    chances = {name: rank_sum_p(values[judged], prompts.is_rated[judged]) for name, values in scores.items()}
    chances["their cells"] = uneven_groups_p(prompts.cell[could], prompts.is_rated[could])
    oddest = min(chances, key=chances.__getitem__)
    return oddest if chances[oddest] * len(chances) < _FALSE_ALARMS else None


def _gains(evidence: Evidence, prompts: JudgedPrompts, kept: Floats) -> list[Gain]:
    """By row, for the candidate's score less the `kept` share of the baseline's."""
    predicted, gains = _predicted(prompts), []
    places = {cell: place for place, cell in enumerate(prompts.cells)}
    for row, cell in enumerate([None, *evidence.matching.cells]):
        # A smaller row gets the exact bound, which reads more than a mean and a variance.
        if evidence.change.pairs.worst.n[row] < FEWEST_UNITS - 1e-9:
            gains.append(Gain())
            continue
        own = prompts.cell >= 0 if cell is None else prompts.cell == places.get(cell)
        drawn = own & (prompts.weight > 0)
        least, most = ((prompts.new[end] - kept[row] * prompts.old[1 - end])[drawn] for end in (0, 1))
        gains.append(gain((least, most), predicted[drawn], prompts.weight[drawn], predicted[own]))
    return gains + [Gain()] * len(evidence.matching.slices)


def _sharpened(evidence: Evidence, of_change: list[Gain], of_tested: list[Gain]) -> Evidence:
    shift = np.array([row.shift for row in of_change])
    return replace(
        evidence,
        change=sharpened(evidence.change, of_change),
        tested=sharpened(evidence.tested, of_tested),
        estimate=evidence.estimate + shift,
        at_best=evidence.at_best + shift,
        # Only the change is corrected, so each version's mean takes half of that.
        baseline_mean=evidence.baseline_mean - shift / 2,
    )


def _next_step(found: Comparison, proxy: Proxy, prompts: int) -> str | None:
    if found.verdict is Verdict.INCONCLUSIVE and not proxy.n_rated:
        return "Have people rate both versions on a random sample of the prompts."
    if not found.records_needed or found.unit != "prompt":
        return found.next_step
    unrated = prompts - proxy.n_rated
    return (
        f"Have people judge about {counted(found.records_needed, 'more prompt')}, drawn at random, for an even "
        "chance of a pass or a fail."
        + f" The suite has {unrated:,} left, so it needs new prompts too."
        * (found.records_needed > unrated)
    )
