"""A gate on a router asks about today, so its verdict must also hold since the log last changed.

A gain depends on what each version earns, on what the router earns by its choices, and on the mix of cells.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from datetime import datetime

import numpy as np

from gvss_cli.changes.present import has_days, lasting_changes, scores_over_time
from gvss_cli.changes.rewards import warn_of_changes
from gvss_cli.core.errors import NoEvidenceError
from gvss_cli.core.gate_settings import Limits
from gvss_cli.core.margin import Margin
from gvss_cli.core.names import Versioned
from gvss_cli.core.results import Cause, Finding, Notes, Verdict, blocked
from gvss_cli.core.times import iso
from gvss_cli.evidence.conditions import dated_from
from gvss_cli.evidence.daily import DailyScores, as_one_version
from gvss_cli.evidence.gate.recency import young_loss
from gvss_cli.evidence.selection.select import Selection, select
from gvss_cli.evidence.selection.survey import Order
from gvss_cli.models.contract import Inquiry
from gvss_cli.policy.baseline import Baseline
from gvss_cli.policy.values import JudgedPolicy, judge_policies
from gvss_cli.stats.days import Calendar, Flags
from gvss_cli.stats.histogram import Floats, Histogram, Sample
from gvss_cli.stats.regimes import Found, find_changes

_ROUTER = Versioned("router")


def judge_gains(
    inquiry: Inquiry,
    selection: Selection,
    names: Sequence[str],
    limits: Limits,
    required: float,
    baseline: Baseline | None,
) -> list[JudgedPolicy]:
    """The records since the last change can only withhold the verdict of the whole."""
    values = dict(
        zip(names, judge_policies(inquiry, selection, names, limits, required, baseline), strict=True)
    )
    alpha, margin = inquiry.confidence.alpha, inquiry.settings.gate.margin
    warn_of_changes(selection, selection.actions, alpha, margin, inquiry.notes)
    if passed := {name: value for name, value in values.items() if value.verdict is Verdict.PASS}:
        for name, doubt, least in _hidden_losses(inquiry, selection, passed, required, baseline):
            values[name] = replace(values[name], findings=[doubt], least_gain=least)
    decided = {
        name: v for name, v in values.items() if not v.breaches and v.verdict is not Verdict.INCONCLUSIVE
    }
    # A change smaller than the margin matters too, if it could carry a gain across what is required.
    spare = min((abs(sum(value.gain.interval) / 2 - required) for value in decided.values()), default=None)
    if spare is None or not (last := max(_changes(inquiry, selection, spare, baseline), default=None)):
        return list(values.values())

    since, what = last
    survey = selection.survey.asking(replace(selection.survey.scoring, traffic=selection.traffic))
    try:
        recent = select(survey.keeping(dated_from(since), "earlier"), Notes())
        quiet = replace(inquiry, notes=Notes())
        judged = judge_policies(quiet, recent, list(decided), Limits(), required, baseline)
        verdicts = [(value.verdict, value.gain.interval[0]) for value in judged]
    except NoEvidenceError:
        verdicts = [(Verdict.INCONCLUSIVE, -selection.reward.scale)] * len(decided)
    time = iso(since).removesuffix("T00:00:00Z")
    reason = f"gets another verdict from the records since {what} changed, around {time}"
    changed = blocked(Cause.CHANGED, reason, f"Judge the recent records alone, with --since {time}.")
    for (name, whole), (verdict, least) in zip(decided.items(), verdicts, strict=True):
        if verdict is not whole.verdict:
            values[name] = replace(whole, differs_since=since, findings=[changed], least_gain=least)
    return list(values.values())


def _hidden_losses(
    inquiry: Inquiry,
    selection: Selection,
    passed: Mapping[str, JudgedPolicy],
    required: float,
    baseline: Baseline | None,
) -> Iterator[tuple[str, Finding, float]]:
    """Findings for losses that a gain can hide: on the heaviest units' requests, and on those too young to settle."""
    if unit := selection.unit:
        names = list(passed)
        quiet, by_request = replace(inquiry, notes=Notes()), replace(selection.survey, unit="request")
        requests = replace(selection, survey=by_request, unit=None)
        for name, value in zip(
            names, judge_policies(quiet, requests, names, Limits(), None, baseline), strict=True
        ):
            if value.gain.estimate is not None and value.gain.estimate < required:
                reason = f"gains enough for the average {unit.name}, but not for the average request"
                remedy = "Judge requests, with --unit request."
                yield name, blocked(Cause.AVERAGE_REQUEST, reason, remedy), value.gain.estimate
    for action in selection.actions:
        users = [
            name for name, value in passed.items() if str(action) in value.providers or not value.providers
        ]
        if users and young_loss(selection, action) > inquiry.settings.gate.margin.largest:
            reason = f"may have lost its gain, since {action} does worse in the newest requests"
            yield from (
                (name, blocked(Cause.CHANGED, reason, "Find out what changed."), np.inf) for name in users
            )


def _changes(
    inquiry: Inquiry, selection: Selection, spare: float, baseline: Baseline | None
) -> Iterator[tuple[datetime, str]]:
    """The time of each change that lasted, and what changed."""
    # A version with no times has no days to test, and must not hide those of the others.
    dated = [action for action in selection.actions if Order.of(selection.strata_of(action)).by_time]
    if not dated:
        return
    gate, scale = inquiry.settings.gate, selection.reward.scale
    alpha, margin = inquiry.confidence.alpha / (len(selection.actions) + 2), gate.margin
    if has_days(selection):
        margin = Margin(min(spare, margin.at(1.0, scale) * scale), margin.share)
    for action in dated:
        for time in lasting_changes(selection, action, alpha, margin):
            yield time, f"the rewards of {action}"
    if not selection.is_suite:
        router = as_one_version(selection, _ROUTER)
        # If the gain is over the live policy, a change in what earlier policies earned does not affect it.
        for time in () if baseline else lasting_changes(router, _ROUTER, alpha, margin):
            yield time, "what the router earns"
        scores, starts = scores_over_time(router, _ROUTER)
        in_mix = _changes_in_mix(scores, alpha, gate.tv_margin)
        yield from ((starts[change.start], "the mix of cells") for change in in_mix if change.lasted)


def _changes_in_mix(daily: DailyScores, alpha: float, tv_margin: float) -> list[Found]:
    def matters(differences: Floats, _: Floats) -> Flags:
        return np.asarray(np.abs(differences).sum(axis=-1, keepdims=True) / 2 > tv_margin)

    shares = Histogram.binary(daily.units, daily.units.sum(axis=1, keepdims=True))
    return find_changes(Sample.known(shares), Calendar(daily.calendar.days), alpha, matters)
