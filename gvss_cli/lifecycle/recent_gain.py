"""A gate on a router asks about today, and a gain is an average over the whole log."""

from collections.abc import Mapping
from dataclasses import replace

from gvss_cli.core.errors import NoEvidenceError
from gvss_cli.core.results import Notes, Verdict
from gvss_cli.core.times import from_micros, iso
from gvss_cli.lifecycle.contract import Inquiry
from gvss_cli.lifecycle.policy_values import JudgedPolicy, judge_policies
from gvss_cli.routing.changes import warn_of_changes
from gvss_cli.routing.choice.limits import Caps
from gvss_cli.store.selection.select import Selection, select

# Shares of the log's time. Whatever changed, and whenever, one of these lies mostly after it.
_RECENT = (1 / 2, 1 / 8, 1 / 32)


def checked_for_recency(
    inquiry: Inquiry, selection: Selection, values: Mapping[str, JudgedPolicy], required: float
) -> list[JudgedPolicy]:
    """This can only withhold a verdict. `values` are by the names that were asked for."""
    alpha, margin, checked = inquiry.confidence.alpha, inquiry.settings.gate.margin, dict(values)
    # A gain depends on the versions that the policy leaves as much as on those that it takes.
    if changed := warn_of_changes(selection, selection.actions, alpha, margin, inquiry.notes):
        return [replace(value, differs_since=changed) for value in values.values()]
    first, last = selection.order.span(selection.strata)
    if selection.is_suite or not selection.order.by_time or first == last:
        return list(values.values())
    survey = selection.survey.asking(replace(selection.survey.scoring, traffic=selection.traffic))
    for share in _RECENT:
        decided = [
            name for name, v in checked.items() if v.verdict_on_gain(required) is not Verdict.INCONCLUSIVE
        ]
        since = (last - int(share * (last - first))) // 10**6 * 10**6
        try:
            recent = select(survey.keeping(f"{selection.order.sql} >= {since}", "earlier"), Notes())
            judged = (
                judge_policies(replace(inquiry, notes=Notes()), recent, decided, Caps()) if decided else []
            )
        except NoEvidenceError:
            break
        for name, now in zip(decided, judged, strict=True):
            whole, (low, high) = checked[name], now.gain.interval
            differs = whole.gain.estimate is not None and not low <= whole.gain.estimate <= high
            if differs and now.verdict_on_gain(required) is not whole.verdict_on_gain(required):
                checked[name] = replace(whole, differs_since=from_micros(since))
                inquiry.notes.warn(
                    "gain_changed",
                    f"Since {iso(from_micros(since))} the gain of {whole.policy} is between {low:+.3f} and "
                    f"{high:+.3f}, unlike that over the whole log. The router or a provider has changed.",
                )
    return list(checked.values())
