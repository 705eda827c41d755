"""A gate on a router asks about today, so its verdict must also hold since the log last changed.

A gain depends on what each version earns, on what the router earns by its choices, and on the mix of cells.
"""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from datetime import datetime

import numpy as np

from gvss_cli.capability.limits import Caps
from gvss_cli.changes.rewards import changes_in, warn_of_changes
from gvss_cli.core.errors import NoEvidenceError
from gvss_cli.core.margin import Margin
from gvss_cli.core.names import Versioned
from gvss_cli.core.results import Notes, Verdict
from gvss_cli.core.times import iso
from gvss_cli.evidence.conditions import dated_from
from gvss_cli.evidence.daily import DailyScores, as_one_version, daily_scores, hourly_scores
from gvss_cli.evidence.selection.select import Selection, select
from gvss_cli.evidence.selection.survey import Order
from gvss_cli.models.contract import Inquiry
from gvss_cli.policy.values import JudgedPolicy, judge_policies
from gvss_cli.stats.days import Calendar, Flags
from gvss_cli.stats.histogram import Floats, Histogram, Sample
from gvss_cli.stats.regimes import Found, find_changes
from gvss_cli.stats.scan import PERIOD_SECONDS

_ROUTER = Versioned("router")


def held_since_last_change(
    inquiry: Inquiry, selection: Selection, values: Mapping[str, JudgedPolicy], required: float
) -> list[JudgedPolicy]:
    """This can only withhold a verdict. `values` are by the names that were asked for."""
    warn_of_changes(
        selection, selection.actions, inquiry.confidence.alpha, inquiry.settings.gate.margin, inquiry.notes
    )
    decided = {
        name: value
        for name, value in values.items()
        if not value.breaches and value.verdict_on_gain(required) is not Verdict.INCONCLUSIVE
    }
    if not decided:
        return list(values.values())
    # A change smaller than the margin matters too, if it could carry a gain across what is required.
    spare = min(abs(sum(value.gain.interval) / 2 - required) for value in decided.values())
    if not (last := max(_changes(inquiry, selection, spare), default=None)):
        return list(values.values())

    since, what = last
    survey = selection.survey.asking(replace(selection.survey.scoring, traffic=selection.traffic))
    try:
        recent = select(survey.keeping(dated_from(since), "earlier"), Notes())
        judged = judge_policies(replace(inquiry, notes=Notes()), recent, list(decided), Caps())
        verdicts = [value.verdict_on_gain(required) for value in judged]
    except NoEvidenceError:
        verdicts = [Verdict.INCONCLUSIVE] * len(decided)
    checked, time = dict(values), iso(since).removesuffix("T00:00:00Z")
    for (name, whole), verdict in zip(decided.items(), verdicts, strict=True):
        if verdict is not whole.verdict_on_gain(required):
            checked[name] = replace(whole, differs_since=since)
            inquiry.notes.warn(
                "gain_changed",
                f"{what} changed around {time}, and the records since then do not bear out the verdict on "
                f"{whole.policy} that the whole log gives. To judge them alone, use --since {time}.",
            )
    return list(checked.values())


def _changes(inquiry: Inquiry, selection: Selection, spare: float) -> Iterator[tuple[datetime, str]]:
    """Those that lasted, each with what changed."""
    # A version with no times has no days to test, and must not hide those of the others.
    dated = [action for action in selection.actions if Order.of(selection.strata_of(action)).by_time]
    if not dated:
        return
    gate, (first, last) = inquiry.settings.gate, Order(by_time=True).span(selection.strata)
    alpha, scale = inquiry.confidence.alpha / (len(selection.actions) + 2), selection.reward.scale
    has_days = selection.is_suite or last - first > 2 * PERIOD_SECONDS * 1_000_000
    margin = (
        Margin(min(spare, gate.margin.at(1.0, scale) * scale), gate.margin.share) if has_days else gate.margin
    )

    def scores_of(whose: Selection, action: Versioned) -> tuple[DailyScores, list[datetime]]:
        if not has_days:
            return hourly_scores(whose, action)
        daily = daily_scores(whose, action)
        return daily, list(filter(None, map(daily.midnight, range(len(daily.units)))))

    for action in dated:
        daily, times = scores_of(selection, action)
        found = changes_in(daily, alpha, margin, scale)
        yield from ((times[change.start], f"The rewards of {action}") for change in found if change.lasted)
    if not selection.is_suite:
        daily, times = scores_of(as_one_version(selection, _ROUTER), _ROUTER)
        for what, found in (
            ("What the router earns", changes_in(daily, alpha, margin, scale)),
            ("The mix of cells", _changes_in_mix(daily, alpha, gate.tv_margin)),
        ):
            yield from ((times[change.start], what) for change in found if change.lasted)


def _changes_in_mix(daily: DailyScores, alpha: float, tv_margin: float) -> list[Found]:
    def matters(differences: Floats, _: Floats) -> Flags:
        return np.asarray(np.abs(differences).sum(axis=-1, keepdims=True) / 2 > tv_margin)

    shares = Histogram.binary(daily.units, daily.units.sum(axis=1, keepdims=True))
    return find_changes(Sample.known(shares), Calendar(daily.calendar.days), alpha, matters)
