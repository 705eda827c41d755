"""Failed calls that the weights miss, because the log lacks their propensity or their version."""

from gvss_cli.evidence.selection.reward import FAILED
from gvss_cli.evidence.selection.select import Selection
from gvss_cli.store.sql_text import one_of


def lost_failures(selection: Selection, *, by_version: bool) -> dict[str, float]:
    """By provider, about what share of the requests those calls would stand for if it got them all.

    Records that lack a propensity whether or not they failed flatter nobody, so only the excess counts.
    """
    strata = selection.strata
    named = {s.action.name for s in strata if s.action.version and by_version}
    unplaced = sorted({s.action.name for s in strata if s.failed and not s.action.version} & named)
    lacks_propensity = any(s.failed and s.with_propensity < s.n for s in strata)
    if not (selection.has_propensities and (unplaced or lacks_propensity)):
        return {}
    is_unplaced = f"provider_version IS NULL AND {one_of('provider', unplaced)}" if unplaced else "false"
    order, relation = selection.order.sql, selection.relation
    rows = selection.records.rows_once(f"""
        SELECT provider, count(*), coalesce(sum(1 / propensity) FILTER ({FAILED} AND {is_unplaced}), 0),
               count(*) FILTER (propensity IS NULL AND {FAILED})
                   - count(*) FILTER (propensity IS NULL AND NOT {FAILED})
                   * count(propensity) FILTER ({FAILED}) / greatest(count(propensity) FILTER (NOT {FAILED}), 1),
               coalesce(avg(1 / propensity), 1)
        FROM {relation} WHERE {order} >= (SELECT min({order}) FROM {relation} WHERE propensity IS NOT NULL)
        GROUP BY provider
    """)
    total = sum(row[1] for row in rows)
    return {name: (reach + max(excess, 0) * weight) / total for name, _, reach, excess, weight in rows}
