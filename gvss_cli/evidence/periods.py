"""The part of the log in which a provider version could have been chosen."""

from collections.abc import Iterable
from typing import NamedTuple

from gvss_cli.core.names import Versioned
from gvss_cli.evidence.conditions import Condition
from gvss_cli.evidence.selection.select import Selection
from gvss_cli.evidence.selection.versions import CONVINCING_ABSENCE
from gvss_cli.evidence.unit_shares import units_per_request


class Span(NamedTuple):
    """In the selection's order: after `after`, up to and including `through`. None is open."""

    after: int | None = None
    through: int | None = None

    def sql(self, order: str) -> str:
        ends = ((">", self.after), ("<=", self.through))
        return " AND ".join(f"{order} {sign} {end}" for sign, end in ends if end is not None) or "true"

    def condition(self, selection: Selection) -> Condition:
        return Condition(self.sql(selection.order.sql))


def live_span(selection: Selection, action: Versioned) -> Span:
    """The span in which the version was on offer. An end is open unless its absence there is too long to be chance.

    Its first record is left out. That record was picked for having chosen this version, so it would bias the span.
    """
    own = selection.strata_of(action)
    (start, end), (first, last) = selection.order.span(selection.strata), selection.order.span(own)
    least = min((s.least_propensity for s in own if s.least_propensity), default=1.0)
    if not own or first == last:
        return Span()
    if any(other.name == action.name and other != action for other in selection.actions):
        due_per_step = sum(stratum.n for stratum in own) / (last - first)
    elif least < 1:
        # A provider with one version may simply be rare, so count on its least propensity only.
        due_per_step = least * sum(stratum.n for stratum in selection.strata) / (end - start)
    else:
        return Span()
    due_per_step *= units_per_request(selection)
    return Span(
        first if (first - start) * due_per_step >= CONVINCING_ABSENCE else None,
        last if (end - last) * due_per_step >= CONVINCING_ABSENCE else None,
    )


def shared_span(spans: Iterable[Span]) -> Span | None:
    """None if the versions were never live together."""
    afters, throughs = zip(Span(), *spans, strict=True)
    after = max((end for end in afters if end is not None), default=None)
    through = min((end for end in throughs if end is not None), default=None)
    return None if after is not None and through is not None and after >= through else Span(after, through)
