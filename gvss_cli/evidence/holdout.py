"""Which records a policy's fit holds back, and which it has not seen."""

from gvss_cli.core.errors import UsageError
from gvss_cli.core.question import Traffic
from gvss_cli.evidence.conditions import EVERY_RECORD, Condition
from gvss_cli.evidence.selection.select import traffic_sql
from gvss_cli.store.records import Records
from gvss_cli.store.schema import ROUTING

_BUCKETS = 1_000_000


def held_back(records: Records, share: float, unit: str | None, *, is_suite: bool) -> Condition:
    """A unit, or a suite's prompt, is kept whole. The lowest bit of `_draw` is left to the estimators' folds."""
    try:
        wholes = [records.field_sql(ROUTING, unit)] if unit else []
    except UsageError:
        # Another store lacks the field, so none of its records is known to have been held back.
        return ~EVERY_RECORD
    hashes = [f"md5_number_lower({name}::VARCHAR)" for name in wholes + ["prompt_id"] * is_suite]
    draw = f"coalesce({', '.join([*hashes, '_draw >> 1'])})"
    return Condition(f"{draw} % {_BUCKETS} < {round(share * _BUCKETS)}") if share else ~EVERY_RECORD


def drawn_alike_in_any_store(*, is_suite: bool) -> Condition:
    """Without an id, a record's draw comes from its place in the store."""
    return Condition(f"{'prompt_id' if is_suite else 'id'} IS NOT NULL")


def unseen_by_fit(traffic: Traffic, left_out: Condition) -> Condition:
    """`left_out` are the records of its `traffic` that the fit did not read."""
    its_traffic = Condition(traffic_sql(traffic))
    unseen = ~its_traffic | left_out
    if traffic is not Traffic.SUITE:
        return unseen
    # Running a prompt again does not make it new.
    seen_prompts = f"SELECT prompt_id FROM routing WHERE prompt_id IS NOT NULL AND {~unseen}"
    return unseen & ~(its_traffic & Condition(f"coalesce(prompt_id IN ({seen_prompts}), false)"))
