"""`--since-fit`: an alarm that the records already raised when the newest model was fitted is not repeated."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from functools import cache
from typing import Any, cast

from gvss_cli.changes.present import SAME_CHANGE
from gvss_cli.changes.rewards import RewardChange, RewardScan
from gvss_cli.core.artifacts import Artifact
from gvss_cli.core.names import Versioned
from gvss_cli.core.results import Json
from gvss_cli.core.windows import Boundary, Window
from gvss_cli.diagnostics.comparisons import RowScan
from gvss_cli.diagnostics.silent_changes import SilentChange
from gvss_cli.models.registry import Registry, read_model

Scan = RewardScan | RowScan
Change = RewardChange | SilentChange


@dataclass(frozen=True)
class RefittedChange:
    """A change that raises no alarm, since `model` was fitted after it was found."""

    provider: str
    kind: str
    change_time: datetime
    model: str


def without_known_changes(
    scans: Sequence[Scan], registry: Registry, scan_at: Callable[[Boundary], Sequence[Scan]]
) -> tuple[list[Scan], list[RefittedChange]]:
    """`scan_at` runs the same scan on the records that a fit could see.

    Dates would not do: scores that arrive late can show a change on days that a model has already covered.
    """
    scan_once, kept, refitted = cache(scan_at), [], []
    for scan in scans:
        changes: Sequence[Change] = scan.changes
        if changes and (model := _newest_model(registry, scan)):
            then = [other for other in scan_once(Window.of(model).end) if _subject(other) == _subject(scan)]
            known = _count_known(changes, then[0].changes if then else [], model)
            refitted += [
                RefittedChange(scan.provider, scan.kind, c.change_time, model["id"]) for c in changes[:known]
            ]
            scan = replace(scan, alarm=known < len(changes), changes=cast(Any, changes[known:]))
        kept.append(scan)
    return kept, refitted


def _subject(scan: Scan) -> tuple[str, str, str]:
    return scan.kind, scan.provider, scan.version if isinstance(scan, RowScan) else scan.metric


def _newest_model(registry: Registry, scan: Scan) -> Artifact | None:
    models = (read_model(entry.path) for entry in reversed(registry.entries))
    return next((m for m in models if _covers(m, scan) and not registry.retracted_commits(m)), None)


def _covers(model: Artifact, scan: Scan) -> bool:
    key = cast(Json, model["version_key"])
    if isinstance(scan, RowScan):
        return model["kind"] == "diagnostic" and all(key.get(k, v) == v for k, v in scan.version_key.items())
    if model["kind"] == "capability":
        return scan.provider == str(Versioned(key["provider"], key["provider_version"]))
    return model["kind"] == "policy" and scan.provider in key["providers"]


def _count_known(changes: Sequence[Change], earlier: Sequence[Change], model: Artifact) -> int:
    """How many of the first changes had been found by then, or came before all of the model's records."""
    began, unmatched = model["validity_interval"][0], list(earlier)
    for count, change in enumerate(changes):
        same = next((other for other in unmatched if _is_same(change, other)), None)
        if same:
            unmatched.remove(same)
        elif not began or datetime.fromisoformat(began) < change.change_time:
            return count
    return len(changes)


def _is_same(change: Change, other: Change) -> bool:
    return (
        change.first_alarm == other.first_alarm or abs(change.change_time - other.change_time) <= SAME_CHANGE
    )
