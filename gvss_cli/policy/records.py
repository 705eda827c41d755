"""Which records a policy was fitted on, which were held back, and which came later, as SQL."""

from collections.abc import Mapping
from datetime import datetime

from gvss_cli.changes.regime_start import cut_at
from gvss_cli.changes.rewards import ModelHistory
from gvss_cli.core.errors import UsageError
from gvss_cli.core.names import Versioned
from gvss_cli.core.question import Traffic
from gvss_cli.core.results import Json
from gvss_cli.core.windows import Boundary, Window
from gvss_cli.evidence.confounding import BEFORE_CHANGE
from gvss_cli.evidence.model_records import after_validity_sql, beyond_sql, later_sql
from gvss_cli.evidence.pair_scores import Pair
from gvss_cli.evidence.selection.select import Selection, traffic_sql
from gvss_cli.evidence.selection.survey import Survey, action_sql
from gvss_cli.models.registry import Registry
from gvss_cli.store.records import Records
from gvss_cli.store.schema import ROUTING
from gvss_cli.store.sql_text import all_of, any_of, literal

# Where a pair's scores changed, the boundary before which its records describe something that is gone.
Changes = Mapping[Pair, Boundary]

_BUCKETS = 1_000_000


def held_back_sql(records: Records, share: float, unit: str | None, *, is_suite: bool) -> str:
    """A unit, or a suite's prompt, is kept whole. The lowest bit of `_draw` is left to the estimators' folds."""
    try:
        wholes = [records.field_sql(ROUTING, unit)] if unit else []
    except UsageError:
        # Another store lacks the field, so none of its records is known to have been held back.
        return "false"
    hashes = [f"md5_number_lower({name}::VARCHAR)" for name in wholes + ["prompt_id"] * is_suite]
    draw = f"coalesce({', '.join([*hashes, '_draw >> 1'])})"
    return f"({draw} % {_BUCKETS} < {round(share * _BUCKETS)})" if share else "false"


def knows_commits(registry: Registry, artifact: Json) -> bool:
    """False for another store's policy, or if its records were retracted and may have come in again."""
    return registry.holds(artifact) and not registry.retracted_commits(artifact)


def after_policy_sql(registry: Registry, artifact: Json, *, undated: bool) -> str:
    if knows_commits(registry, artifact):
        return later_sql(Window.of(artifact))
    return after_validity_sql(artifact, undated=undated)


def unseen_sql(records: Records, registry: Registry, artifact: Json) -> str:
    traffic, share = Traffic(artifact["version_key"]["traffic"]), artifact["parameters"]["holdout"]
    is_suite, later = traffic is Traffic.SUITE, after_policy_sql(registry, artifact, undated=False)
    its_traffic = traffic_sql(traffic)
    held_back = held_back_sql(records, share, artifact["parameters"].get("holdout_unit"), is_suite=is_suite)
    if not knows_commits(registry, artifact):
        # Without an id, a record's draw comes from its place in the store.
        held_back += f" AND {'prompt_id' if is_suite else 'id'} IS NOT NULL"
    unseen = any_of([f"NOT ({its_traffic})", held_back, later])
    if not is_suite:
        return unseen
    # Running a prompt again does not make it new.
    seen_prompts = f"SELECT prompt_id FROM routing WHERE prompt_id IS NOT NULL AND NOT {unseen}"
    return f"({unseen} AND NOT ({its_traffic} AND coalesce(prompt_id IN ({seen_prompts}), false)))"


def after_changes(survey: Survey, changes: Changes) -> Survey:
    cuts = (
        f"NOT (task_cell = {literal(cell)} AND {action_sql(action)}) OR {beyond_sql(boundary)}"
        for (cell, action), boundary in changes.items()
    )
    return survey.keeping(all_of(cuts), BEFORE_CHANGE) if changes else survey


def lasting_changes(
    selection: Selection, histories: Mapping[Versioned, ModelHistory], fitted: Window | None
) -> dict[Pair, Boundary]:
    """Each pair's last one."""
    return {
        (cell, action): cut_at(change, selection.records, fitted)
        for action, history in histories.items()
        for change in history.lasting
        for moved in change.cells
        for cell in (history.cells if moved.task_cell is None else [moved.task_cell])
    }


def changes_as_json(changes: Changes) -> list[Json]:
    return [
        {"task_cell": cell, "provider": str(action), "after": changes[cell, action]}
        for cell, action in sorted(changes, key=str)
    ]


def saved_changes(artifact: Json) -> dict[Pair, Boundary]:
    return {
        (entry["task_cell"], Versioned.parse(entry["provider"])): Boundary(
            entry["after"]["commit"],
            entry["after"]["time"] and datetime.fromisoformat(entry["after"]["time"]),
        )
        for entry in artifact["parameters"]["changes"]
    }
