"""Verdicts on what people think: their votes, or their ratings of a sample beside an automatic judge's scores."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from gvss_cli.core.errors import NoEvidenceError, UsageError
from gvss_cli.core.margin import Margin
from gvss_cli.core.names import Pair
from gvss_cli.core.question import Confidence, Traffic
from gvss_cli.core.results import Cause, Notes
from gvss_cli.core.text import counted
from gvss_cli.core.votes import EVEN
from gvss_cli.evidence.gate.doubts import Doubt
from gvss_cli.evidence.gate.prompt_pairs import (
    JudgedPrompts,
    half_rated,
    has_prompt_ids,
    judged_prompts,
    prompt_pairs,
)
from gvss_cli.evidence.gate.votes import VOTE_SHARE, Runs, unvoted_prompts, weighed_votes
from gvss_cli.evidence.selection.select import Selection, select
from gvss_cli.evidence.selection.survey import Survey
from gvss_cli.gate.compare import FromPeople, compare
from gvss_cli.gate.results import Comparison, Proxy, Rules
from gvss_cli.gate.weighing import Estimates
from gvss_cli.stats.bounds import FEWEST_UNITS
from gvss_cli.stats.histogram import Floats
from gvss_cli.stats.prediction_powered import Gain, correlation, gain, sharpened
from gvss_cli.stats.sampling_checks import rank_sum_p, uneven_groups_p

# How often a sample that is random is said not to look so.
_FALSE_ALARMS = 0.01
_EVEN_CHANCE = "for an even chance of a pass or a fail."


@dataclass(frozen=True)
class AutomaticJudge:
    survey: Survey
    margin: Margin


@dataclass(frozen=True)
class People:
    """The prompts that people judged are taken for a random sample, and are always paired."""

    judge: AutomaticJudge | None
    has_votes: bool = False
    # What the votes are on, if that is at hand.
    runs: Runs | None = None

    def sample(self, survey: Survey, pairs: Sequence[Pair]) -> Survey:
        scored = {
            s.traffic == Traffic.SUITE
            for s in survey.kept
            if s.evaluator and any(s.action in p for p in pairs)
        }
        # Where people rated both a suite and live traffic, both are judged.
        traffic = survey.scoring.traffic or (None if len(scored) == 2 else _scored_traffic(survey, pairs))
        survey = survey.asking(replace(survey.scoring, traffic=traffic, is_sample=True))
        return replace(survey, reward=VOTE_SHARE).taken() if self.has_votes else survey

    def compare(
        self, selection: Selection, pair: Pair, rules: Rules, confidence: Confidence, notes: Notes
    ) -> Comparison:
        rules = replace(rules, pair_live=True)
        if not self.has_votes:
            live = _live_beside(self.judge.survey, pair, selection) if self.judge else None
            return self._beside_judge(
                selection, pair, rules, confidence, notes, FromPeople(selection, live=live)
            )
        selection, votes, doubts = weighed_votes(selection, pair, rules.margin.at(EVEN))
        has_several = (votes.voters or 0) > 1
        who = " Each voter weighs the same, so ask those with the fewest votes." if has_several else ""
        brought = FromPeople(
            calls := self._calls(),
            [*doubts, *(unvoted_prompts(self.runs, selection) if self.runs else ())],
            lambda _, units: f"Collect votes on about {units}, {_EVEN_CHANCE}{who}",
            live=self.runs and calls and _live_beside(*self.runs, calls),
        )
        found = self._beside_judge(selection, pair, rules, confidence, notes, brought)
        change, (low, high) = found.overall.estimate, found.overall.interval
        win_rate = None if change is None else round(EVEN + change, 12)
        return replace(found, win_rate=win_rate, votes=replace(votes, interval=(EVEN + low, EVEN + high)))

    def _calls(self) -> Selection | None:
        if not self.runs:
            return None
        try:
            calls = _in_scored_traffic(*self.runs)
        except NoEvidenceError:
            return None
        return calls if set(self.runs[1]) <= set(calls.actions) else None

    def _beside_judge(
        self,
        people: Selection,
        pair: Pair,
        rules: Rules,
        confidence: Confidence,
        notes: Notes,
        brought: FromPeople,
    ) -> Comparison:
        if not self.judge:
            return compare(people, pair, rules, confidence, notes, brought)
        survey = self.judge.survey
        judge = _in_scored_traffic(survey, pair, None if self.has_votes else people.traffic)
        if not (has_prompt_ids(people, pair[0]) and has_prompt_ids(judge, pair[0])):
            raise UsageError(
                "no_prompt_ids",
                f"--proxy compares changes on the same prompts, and {pair[0]}'s records have no prompt_id. Log it, "
                "or use --map prompt_id=COLUMN.",
            )
        rated = prompt_pairs(people, pair).table
        prompts = judged_prompts(people, rated, judge, prompt_pairs(judge, pair).table)
        # Where each prompt's chance of a rating was logged, the weights make up for an uneven sample.
        oddity = (
            None if any(stratum.rated for stratum in people.strata) else _oddity(prompts, judge.reward.name)
        )
        gains: list[Gain] = []

        def sharpen(estimates: Estimates) -> Estimates:
            gains.extend(_gains(estimates, prompts, np.ones_like(estimates.kept)))
            return _sharpened(estimates, gains, _gains(estimates, prompts, estimates.kept))

        def top_up(needed: int, units: str) -> str:
            step = f"Have people judge about {units}, drawn at random, {_EVEN_CHANCE}"
            left = int((~prompts.is_rated).sum())
            return (
                f"{step} The suite has {left:,} left, so it needs new prompts too." if needed > left else step
            )

        # Predictions are of prompts, and say nothing exact of the mean over larger units.
        brought = brought if people.unit else replace(brought, top_up=top_up, sharpen=sharpen)
        doubts = [*brought.doubts, *_doubts_of_sample(prompts, oddity, half_rated(people, rated))]
        found = compare(people, pair, rules, confidence, notes, replace(brought, doubts=doubts))
        for_judge = Rules(self.judge.margin, rules.critical, pair_live=True, plan=False)
        alone = compare(judge, pair, for_judge, confidence, Notes())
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
        return replace(found, proxy=proxy)


def _doubts_of_sample(prompts: JudgedPrompts, oddity: str | None, lone: int) -> Iterator[Doubt]:
    """The prompts that a sample cannot stand for have unknown scores."""
    rated = int(prompts.is_rated.sum())
    if lone or not rated:
        share = lone / (lone + rated) if rated else 1.0
        reason = "people rated " + (f"only one version on {counted(lone, 'prompt')}" if lone else "no prompt")
        remedy = "Have people rate both versions on each prompt of a random sample."
        yield Doubt(Cause.UNKNOWN_SCORES, reason, remedy, (share, share))
    if oddity:
        share = 1 - rated / max(int((~prompts.has_failure).sum()), rated, 1)
        reason = f"the rated prompts are no random sample: they differ from the rest in {oddity}"
        remedy = "Draw the prompts to rate at random, as 'gvss review' does."
        yield Doubt(Cause.NOT_RANDOM, reason, remedy, (share, share))


def _live_beside(survey: Survey, pair: Pair, judged: Selection) -> Selection | None:
    served = {stratum.action for stratum in survey.kept if stratum.traffic != Traffic.SUITE}
    is_beside = judged.is_suite and not survey.scoring.traffic and set(pair) <= served
    return _in_scored_traffic(survey, pair, Traffic.LIVE) if is_beside else None


def _in_scored_traffic(survey: Survey, pair: Pair, traffic: Traffic | None = None) -> Selection:
    traffic = traffic or _scored_traffic(survey, [pair])
    return select(survey.asking(replace(survey.scoring, traffic=traffic)), Notes(), pair)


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


def _gains(estimates: Estimates, prompts: JudgedPrompts, kept: Floats) -> list[Gain]:
    """By row, for the candidate's score less the `kept` share of the baseline's."""
    predicted, gains = _predicted(prompts), []
    places = {cell: place for place, cell in enumerate(prompts.cells)}
    for row, cell in enumerate([None, *estimates.matching.cells]):
        # A smaller row gets the exact bound, which reads more than a mean and a variance.
        if estimates.change.pairs.worst.n[row] < FEWEST_UNITS - 1e-9:
            gains.append(Gain())
            continue
        own = prompts.cell >= 0 if cell is None else prompts.cell == places.get(cell)
        drawn = own & (prompts.weight > 0)
        least, most = ((prompts.new[end] - kept[row] * prompts.old[1 - end])[drawn] for end in (0, 1))
        gains.append(gain((least, most), predicted[drawn], prompts.weight[drawn], predicted[own]))
    return gains + [Gain()] * len(estimates.matching.slices)


def _sharpened(estimates: Estimates, of_change: list[Gain], of_tested: list[Gain]) -> Estimates:
    shift = np.array([row.shift for row in of_change])
    return replace(
        estimates,
        change=sharpened(estimates.change, of_change),
        tested=sharpened(estimates.tested, of_tested),
        estimate=estimates.estimate + shift,
        at_best=estimates.at_best + shift,
        # Only the change is corrected, so each version's mean takes half of that.
        baseline_mean=estimates.baseline_mean - shift / 2,
    )
