"""The provider versions among which there is a choice today."""

from collections.abc import Iterable, Mapping

from gvss_cli.core.names import Versioned
from gvss_cli.core.results import Notes
from gvss_cli.core.text import listed
from gvss_cli.evidence.periods import live_span
from gvss_cli.evidence.selection.select import Selection
from gvss_cli.evidence.selection.versions import Versions
from gvss_cli.store.schema import UNKNOWN_PROVIDER


def current_versions(
    selection: Selection, versions: Versions, declared: Mapping[str, str], newcomers: Iterable[Versioned] = ()
) -> list[Versioned]:
    """One version of each selected provider, and the newcomers: those named, or declared with no record."""
    chosen = {versions.resolve(name) for name in newcomers if name.version or not versions.of(name.name)}
    chosen |= {versions.resolve(Versioned(name)) for name in declared if not versions.of(name)}
    for name in {action.name for action in selection.actions} - {UNKNOWN_PROVIDER}:
        current, known = versions.current(name), versions.of(name)
        # Filters that leave out the current version ask about the ones that they keep.
        is_filtered_out = current in known and current not in selection.actions and name not in declared
        chosen.add([v for v in known if v in selection.actions][-1] if is_filtered_out else current)
    return sorted(chosen, key=Versioned.sort_key)


def warn_of_departures(selection: Selection, actions: Iterable[Versioned], notes: Notes) -> None:
    gone = [action for action in actions if live_span(selection, action).through is not None]
    if gone and not selection.is_suite:
        notes.warn(
            "provider_gone",
            f"{listed(gone)} stopped getting traffic, and is still taken to be on offer. If it is retired, name "
            "the others with --provider.",
        )


def versions_in_use(selection: Selection, current: Iterable[Versioned]) -> list[Versioned]:
    """The current versions, and the others that still serve, such as a canary. In a suite, all that ran."""
    chosen = set(current)
    for action in selection.actions:
        strata = selection.strata_of(action)
        only_failed = not action.version and all(stratum.failed == stratum.n for stratum in strata)
        is_replaced = any(other.name == action.name and other not in selection.actions for other in chosen)
        serves = selection.is_suite or (live_span(selection, action).through is None and not is_replaced)
        if serves and not only_failed and action.name != UNKNOWN_PROVIDER:
            chosen.add(action)
    return sorted(chosen, key=Versioned.sort_key)
