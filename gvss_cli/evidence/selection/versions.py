"""Which version of a provider is current, and which replaced which. Filters have no say in either."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import pairwise

from gvss_cli.core.errors import NoEvidenceError, UsageError, suggest
from gvss_cli.core.names import Versioned
from gvss_cli.evidence.selection.survey import DAY_MICROS, Order, Stratum, Survey, action_sql
from gvss_cli.store.sql_text import any_of

RECENT_RECORDS, _LAST_OFFERS = 1000, 200
# An absence is real once this many records were due and none came.
CONVINCING_ABSENCE = 15
# A version's start is not told by its first few records, whose times may be wrong.
_STRAY_RECORDS = 5


@dataclass(frozen=True)
class Upgrade:
    baseline: Versioned
    candidate: Versioned
    rolled_back: bool
    # Other versions that are newer than the baseline, and still in use.
    beside: list[Versioned]


class Versions:
    def __init__(self, survey: Survey, declared: Mapping[str, str]) -> None:
        self._survey, self._declared = survey, declared
        self._current: dict[str, Versioned] = {}
        self._strata: dict[str, list[Stratum]] = {}
        for stratum in survey.strata:
            self._strata.setdefault(stratum.action.name, []).append(stratum)

    @property
    def providers(self) -> list[str]:
        return sorted(self._strata)

    def of(self, provider: str) -> list[Versioned]:
        """The provider's versions, in the order in which they first appeared."""
        strata = self._strata.get(provider, [])
        order = Order.of(strata)
        return sorted(
            {stratum.action for stratum in strata},
            key=lambda action: (order.span(self._of(action))[0], action.sort_key()),
        )

    def current(self, provider: str) -> Versioned:
        if provider not in self._current:
            self._current[provider] = self._find_current(provider)
        return self._current[provider]

    def resolve(self, name: Versioned) -> Versioned:
        """A bare provider as its current version. The result may have no records."""
        if self._survey.filters.pool_versions:
            return Versioned(name.name)
        return name if name.version is not None else self.current(name.name)

    def require(self, name: Versioned) -> Versioned:
        action = self.resolve(name)
        if action not in self.of(name.name):
            known = self.of(name.name) or [a for provider in self.providers for a in self.of(provider)]
            raise NoEvidenceError(
                "unknown_provider",
                f"No record has the provider '{action}'. {suggest(str(action), map(str, known))} "
                "Ingest its records first.",
            )
        return action

    def upgrade(self, provider: str) -> Upgrade | None:
        """The provider's newest version against the one it replaces; None with one version only."""
        versions = self._releases(provider)
        if len(versions) < 2:
            return None
        order = Order.of(self._strata[provider])
        spans = {action: order.span(self._of(action)) for action in versions}
        # Versions that followed one another need no scan.
        are_apart = all(one[1] < two[0] for one, two in pairwise(spans.values()))
        starts = {action: span[0] for action, span in spans.items()}
        if order.by_time and not are_apart:
            starts |= self._starts(versions)
        versions.sort(key=lambda action: (starts[action], action.sort_key()))
        newest = versions[-1]
        first, last = starts[newest], spans[newest][1]
        replaced = self._most_recent_live(provider, before=first)
        baseline = replaced if replaced in versions[:-1] else versions[-2]
        before, n = (sum(stratum.n for stratum in self._of(action)) for action in (baseline, newest))
        during, after = n, 0
        if not are_apart:
            before, during, after = self._survey.records.rows(f"""
                SELECT count_if({order.sql} < {first} AND {action_sql(baseline)}),
                       count_if({order.sql} BETWEEN {first} AND {last}),
                       count_if({order.sql} > {last} AND traffic <> 'suite')
                FROM {self._survey.relation} WHERE {action_sql(baseline)} OR {action_sql(newest)}
            """)[0]
        share = n / max(during, 1)
        # Two versions that began together may be seen in either order, unless their names agree with it.
        in_order = before * share >= CONVINCING_ABSENCE or (
            before and baseline.sort_key() < newest.sort_key()
        )
        if not order.by_time or not in_order:
            cause = "began together" if order.by_time else "have no times"
            raise UsageError(
                "direction_unknown",
                f"The records of {baseline} and {newest} {cause}, so gvss cannot tell which is newer. "
                f"Name the baseline first:\n  gvss drift-test {baseline} {newest}\n"
                f"  gvss drift-test {newest} {baseline}",
            )
        was_live = any(stratum.traffic != "suite" for stratum in self._of(newest))
        # A log that lags, or one user's burst, is no rollback.
        lately = spans[baseline][1] - min(DAY_MICROS, (last - first) / 4)
        is_gone = was_live and after * share >= CONVINCING_ABSENCE and last < lately
        others = versions[versions.index(baseline) + 1 : -1]
        # A suite may have run after the last live request.
        last_live = order.span(s for s in self._strata[provider] if s.traffic != "suite")[1]
        in_use = (
            max(first, lately) if was_live or last_live < first - 7 * DAY_MICROS else last_live - DAY_MICROS
        )
        beside = [v for v in others if spans[v][1] >= in_use]
        return Upgrade(baseline, newest, is_gone, beside)

    def _starts(self, versions: list[Versioned]) -> dict[Versioned, int]:
        """Each version's start. A few early strays are skipped, but never more than half of its records."""
        rows = self._survey.records.rows(f"""
            SELECT provider, provider_version, min(epoch_us(time), {2 * _STRAY_RECORDS + 1})
            FROM {self._survey.relation} WHERE time IS NOT NULL AND {any_of(map(action_sql, versions))} GROUP BY 1, 2
        """)
        return {Versioned(name, version): first[(len(first) - 1) // 2] for name, version, first in rows}

    def _of(self, action: Versioned) -> list[Stratum]:
        return [stratum for stratum in self._strata[action.name] if stratum.action == action]

    def _releases(self, provider: str) -> list[Versioned]:
        """Calls that failed before a version was known are not a release."""
        versions = self.of(provider)
        return [v for v in versions if v.version or any(s.failed < s.n for s in self._of(v))] or versions

    def _find_current(self, provider: str) -> Versioned:
        if provider in self._declared and not self._survey.filters.pool_versions:
            return Versioned(provider, self._declared[provider])
        versions = self._releases(provider)
        if len(versions) < 2:
            return versions[0] if versions else Versioned(provider)
        order = Order.of(self._strata[provider])
        last_seen = max(versions, key=lambda action: order.span(self._of(action))[1])
        return self._offered_most(provider, order) or self._most_recent_live(provider) or last_seen

    def _offered_most(self, provider: str, order: Order) -> Versioned | None:
        """A router's last offers show a rollback at once, however little traffic the provider has."""
        if not self._survey.records.has("routing", "probabilities"):
            return None
        rows = self._survey.records.rows_once(f"""
            SELECT entry.key, sum(entry.value) FROM (
                SELECT unnest(map_entries(probabilities::JSON::MAP(VARCHAR, DOUBLE))) AS entry FROM (
                    SELECT probabilities FROM {self._survey.records.routing_sql()} WHERE traffic = 'production'
                    ORDER BY {order.newest_first_sql()} LIMIT {_LAST_OFFERS}
                )
            ) WHERE entry.value > 0 GROUP BY 1 ORDER BY 2 DESC, 1
        """)
        offered = (Versioned.parse(key) for key, _ in rows)
        return next((action for action in offered if action.version and action in self.of(provider)), None)

    def _most_recent_live(self, provider: str, before: int | None = None) -> Versioned | None:
        releases = self._releases(provider)
        live = [s for s in self._strata[provider] if s.traffic != "suite" and s.action in releases]
        order = Order.of(live if before is None else self._strata[provider])
        live = [stratum for stratum in live if before is None or order.span([stratum])[0] < before]
        if not live:
            return None
        if settled := _only_recent_version(live, order, before):
            return settled
        condition = "true" if before is None else f"{order.sql} < {before}"
        among = f"{any_of(map(action_sql, releases))} AND traffic <> 'suite' AND {condition}"
        return most_recent(self._survey, order, "provider, provider_version", among)


def most_recent(survey: Survey, order: Order, columns: str, condition: str) -> Versioned | None:
    """The name and version behind most of the last records: as many as the busier of the last two days had.

    So a rare provider's old version does not linger, and a canary is not current just because the rest of the log lags.
    """
    busier = (
        ", ".join(f"count_if(age = {age}) OVER ()" for age in (0, 1)) if order.by_time else RECENT_RECORDS
    )
    rows = survey.records.rows(f"""
        SELECT name, version FROM (
            FROM (
                SELECT *, (max(place) OVER () - place) // {DAY_MICROS} AS age FROM (
                    SELECT {columns}, {order.sql}, _seq FROM {survey.relation} WHERE {condition}
                    ORDER BY {order.newest_first_sql()} LIMIT {RECENT_RECORDS}
                ) recent(name, version, place, _seq)
            ) QUALIFY row_number() OVER (ORDER BY place DESC, _seq DESC) <= greatest({busier}, {2 * CONVINCING_ABSENCE})
        ) GROUP BY 1, 2 ORDER BY count(*) DESC, max(place) DESC, max(_seq) DESC LIMIT 1
    """)
    return Versioned(*rows[0]) if rows else None


def _only_recent_version(live: list[Stratum], order: Order, before: int | None) -> Versioned | None:
    """The current version, if the strata alone show it: it is the only one, or has lately had enough records alone."""
    actions = {stratum.action for stratum in live}
    if len(actions) == 1 or before is not None:
        return actions.pop() if len(actions) == 1 else None
    for action in actions:
        others_ended = order.span(stratum for stratum in live if stratum.action != action)[1]
        alone = sum(s.n for s in live if s.action == action and order.span([s])[0] > others_ended)
        if 2 * alone > RECENT_RECORDS:
            return action
    return None
