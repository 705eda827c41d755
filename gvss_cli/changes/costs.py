"""When a version's price or speed last changed, so that a limit is judged on what it is now."""

from datetime import datetime

from gvss_cli.changes.rewards import changes_in
from gvss_cli.core.margin import Margin
from gvss_cli.core.names import Versioned
from gvss_cli.evidence.costs import scored_against_limit
from gvss_cli.evidence.daily import daily_scores
from gvss_cli.evidence.selection.select import Selection

# A version can be arbitrarily close to its limit, so no change is too small to matter.
_ANY_SIZE = Margin(0.0, None)


def last_changes(selection: Selection, column: str, limit: float, alpha: float) -> dict[Versioned, datetime]:
    """In `cost` or `latency`, by the test for changes in rewards. Only those that lasted count."""
    measured, found = scored_against_limit(selection, column, limit), {}
    for action in selection.actions:
        daily = daily_scores(measured, action)
        for change in changes_in(daily, alpha / len(selection.actions), _ANY_SIZE, 1.0):
            if change.lasted and (day := daily.midnight(change.start)):
                found[action] = day
    return found
