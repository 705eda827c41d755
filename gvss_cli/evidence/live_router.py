"""What a router's log says of the router: which policy is live, and who was on offer for each request."""

import json
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, replace

from gvss_cli.core.names import Versioned
from gvss_cli.core.text import listed
from gvss_cli.core.word_rule import POLICY_CELL
from gvss_cli.evidence.conditions import Condition
from gvss_cli.evidence.selection.select import Selection
from gvss_cli.evidence.selection.survey import DAY_MICROS
from gvss_cli.store.fields import known_field_sql
from gvss_cli.store.schema import ROUTING
from gvss_cli.store.sql_text import literal, one_of

Shares = dict[Versioned, float]

# Policies that took turns in this many of the last requests are all live.
_LAST_REQUESTS = 20
# A provider that no request was offered for this long is taken to be retired, until it is offered again.
_RETIRED_AFTER = DAY_MICROS // 2


@dataclass(frozen=True)
class Offer:
    """The requests of one cell and policy for which the same versions had a chance."""

    cell: str
    policy_version: str
    keys: str
    # The places of the first request and the last.
    span: tuple[int, int]
    # The last one's chances, and whether the others had the same.
    chances: Shares
    is_fixed: bool
    # The providers that this policy offers here, but did not for these requests.
    down: frozenset[str] = frozenset()

    @property
    def providers(self) -> set[str]:
        return {action.name for action in self.chances}


def live_versions(selection: Selection) -> list[str]:
    """The `policy_version` of the latest requests, however young they are."""
    if selection.is_suite or not selection.records.has("routing", "policy_version"):
        return []
    rows = selection.records.rows_once(f"""
        SELECT DISTINCT policy_version FROM (
            SELECT policy_version FROM {_routed(selection)}
            ORDER BY {selection.order.newest_first_sql()} LIMIT {_LAST_REQUESTS}
        ) ORDER BY 1
    """)
    return [version for (version,) in rows]


def chosen_by(versions: list[str]) -> Condition:
    return Condition(one_of("policy_version", versions))


def offers_of(selection: Selection) -> list[Offer]:
    """Oldest first. There are none unless both `probabilities` and `policy_version` are logged."""
    if not (selection.records.has("routing", "probabilities") and live_versions(selection)):
        return []
    rows = selection.records.rows_once(f"""
        SELECT task_cell, policy_version, _keys, (min(first), max(last)), arg_max(probabilities, last),
               count(*) = 1 AND NOT bool_or(by_words), bool_or(by_words)
        FROM {_listings(selection)} GROUP BY 1, 2, 3 ORDER BY max(last), 1, 2, 3
    """)
    offers, by_words = [], {row[1] for row in rows if row[-1]}
    for cell, version, keys, span, listing, is_fixed, _ in rows:
        chances = {Versioned.parse(key): chance for key, chance in json.loads(listing).items() if chance}
        offers.append(Offer(cell, version, keys, span, chances, is_fixed))
    of_policy, in_cell = defaultdict[str, set[str]](set), defaultdict[str, set[str]](set)
    for offer in offers:
        of_policy[offer.policy_version] |= offer.providers
        in_cell[offer.cell] |= offer.providers
    # A policy that reads words may pass over a provider that is up.
    return [
        o
        if o.policy_version in by_words
        else replace(o, down=frozenset(of_policy[o.policy_version] & in_cell[o.cell] - o.providers))
        for o in offers
    ]


def retired_providers(selection: Selection) -> set[str]:
    """Those that the router used to offer, and lately has not."""
    last = {name: offer.span[1] for offer in offers_of(selection) for name in offer.providers}
    newest = max(last.values(), default=0)
    return {name for name in last if selection.order.by_time and newest - last[name] > _RETIRED_AFTER}


def while_on_offer(selection: Selection, table: Mapping[str, Shares], default: Shares) -> Condition:
    """Leaves out the stretch in which the router did not offer some version of this table, though it was not down."""
    lacking = [
        place
        for offer in offers_of(selection)
        for action in table.get(offer.cell, default)
        if action.name not in offer.down and not any(key.covers(action) for key in offer.chances)
        for place in offer.span
    ]
    return Condition(
        f"{selection.order.sql} NOT BETWEEN {min(lacking)} AND {max(lacking)}" if lacking else "true"
    )


def by_availability(selection: Selection) -> tuple[Selection, dict[str, Offer]]:
    """The requests for which a provider was down are put in cells of their own, which are also given by name."""
    partial = [
        (f"{o.cell} without {listed(sorted(o.down), most=99)}", o) for o in offers_of(selection) if o.down
    ]
    if not partial:
        return selection, {}
    names = ", ".join(
        f"({', '.join(map(literal, (name, offer.cell, offer.policy_version, offer.keys)))})"
        for name, offer in partial
    )
    parts = selection.records.table(f"""
        SELECT task_cell, policy_version, probabilities, _part FROM {_listings(selection)}
        JOIN (VALUES {names}) _(_part, task_cell, policy_version, _keys) USING (task_cell, policy_version, _keys)
    """)
    relation = f"""(
        SELECT * EXCLUDE (_part) REPLACE (coalesce(_part, task_cell) AS task_cell)
        FROM {selection.relation} LEFT JOIN {parts} USING (task_cell, policy_version, probabilities)
    )"""
    return replace(selection, relation=relation), dict(partial)


def _routed(selection: Selection) -> str:
    """What a fit holds back, or leaves out as outdated or too young, still shows what the router did."""
    survey = selection.survey
    kept = one_of("_left_out", ["unsettled", *survey.leaving_out])
    return f"""(
        FROM {survey.relation} WHERE coalesce({kept}, true) AND traffic = 'production' AND policy_version IS NOT NULL
    )"""


def _listings(selection: Selection) -> str:
    entries, order = "map_entries(probabilities::JSON::MAP(VARCHAR, DOUBLE))", selection.order.sql
    is_by_cell = selection.survey.cell == "task_cell"
    row = known_field_sql(selection.records.snapshot, ROUTING, POLICY_CELL) if is_by_cell else None
    return selection.records.table(f"""
        SELECT *, to_json(list_sort([entry.key FOR entry IN {entries} IF entry.value > 0]))::VARCHAR AS _keys FROM (
            SELECT task_cell, policy_version, probabilities, min({order}) AS first, max({order}) AS last,
                   count({row or "NULL"}) > 0 AS by_words
            FROM {_routed(selection)} WHERE probabilities IS NOT NULL GROUP BY 1, 2, 3
        )
    """)
