"""What counts as evidence: independent labels on which a fixture's records agree, and each unit once."""

from collections.abc import Sequence

from gvss_cli.core.results import Notes
from gvss_cli.evidence.conditions import Condition
from gvss_cli.evidence.selection.unit import is_off
from gvss_cli.store.fields import known_field_sql
from gvss_cli.store.records import Records
from gvss_cli.store.schema import INDEPENDENT_LABEL_SOURCES, INJECTION, ROUTING
from gvss_cli.store.sql_text import any_of, literal

_INDEPENDENT = f"coalesce(label_source IN {INDEPENDENT_LABEL_SOURCES}, false)"
# Records that agree on these describe one image, so their labels must agree too.
_MOMENT = ("fixture_id", "episode_id", "step", "injection_mechanism")
FIXTURE = "fixture_id"


def labelled_sql(
    condition: Condition, probes: Sequence[str], report: str, unit: str, *, repeats: bool
) -> str:
    """The records with `_unit`, `_probe`, `_before`, `_after`, `_report` and `_left_out`, NULL for evidence.

    The two states are NULL unless an independent label, and no dispute, gives them. A dispute needs a
    fixture that `repeats`.
    """
    probe = any_of(f"action = {literal(name)}" for name in probes)
    unmoved = "(next_label IS NULL OR next_label = failure_label)"
    chosen = f"(SELECT * FROM injection WHERE {condition})"
    as_given = f"(SELECT *, failure_label AS _first, next_label AS _second, false AS _disputed FROM {chosen})"
    return f"""(
        SELECT *, CASE WHEN failure_label IS NULL AND next_label IS NULL THEN 'unlabelled'
                       WHEN NOT {_INDEPENDENT} THEN 'not_independent'
                       WHEN _disputed THEN 'disputed_label'
                       WHEN _after IS NULL THEN 'no_next_label'
                       WHEN _report IS NULL AND (_probe OR _before IS NULL) THEN 'no_report'
                  END AS _left_out
        FROM (
            SELECT *, {unit} AS _unit, {probe} AS _probe, {report} AS _report,
                   CASE WHEN {_INDEPENDENT} AND NOT _disputed THEN _first END AS _before,
                   CASE WHEN {_INDEPENDENT} AND NOT _disputed
                        THEN CASE WHEN {probe} AND {unmoved} THEN _first ELSE _second END
                   END AS _after
            FROM {_adjudicated_sql(chosen) if repeats else as_given}
        )
    )"""


def _adjudicated_sql(chosen: str) -> str:
    """The records with `_first` and `_second`, their labels after adjudication, and `_disputed`."""
    # Outside one step of one episode, a fixture's next_label may differ by chance.
    outcome = "CASE WHEN episode_id IS NOT NULL THEN next_label END"
    same = " AND ".join(f"{name} IS NOT DISTINCT FROM _{name}" for name in _MOMENT)
    return f"""(
        SELECT chosen.*, coalesce(_first_ruling, failure_label) AS _first,
               coalesce(_second_ruling, next_label) AS _second,
               coalesce(_first_differs AND _first_ruling IS NULL, false)
               OR coalesce(_second_differs AND _second_ruling IS NULL, false) AS _disputed
        FROM {chosen} chosen LEFT JOIN (
            SELECT {", ".join(f"{name} AS _{name}" for name in _MOMENT)},
                   {_dispute_sql("failure_label", "_first")}, {_dispute_sql(outcome, "_second")}
            FROM {chosen}
            WHERE {_INDEPENDENT} AND fixture_id IS NOT NULL AND (episode_id IS NULL OR step IS NOT NULL)
            GROUP BY {", ".join(_MOMENT)} HAVING _first_differs OR _second_differs
        ) ON {same}
    )"""


def _dispute_sql(label: str, name: str) -> str:
    ruling = f"CASE WHEN label_source = 'adjudication' THEN {label} END"
    return f"""min({label}) <> max({label}) AS {name}_differs,
               CASE WHEN min({ruling}) = max({ruling}) THEN min({ruling}) END AS {name}_ruling"""


def injection_unit(records: Records, name: str | None, notes: Notes) -> str | None:
    """The unit that replaces the fixture, if injection records have that field. Routing shares the setting."""
    if name is None or is_off(name):
        return None
    if known_field_sql(records.snapshot, INJECTION, name):
        return name
    if not known_field_sql(records.snapshot, ROUTING, name):
        notes.warn(
            "unit_unused",
            f"No record has the field '{name}', so it is not the unit of evidence: each fixture counts once. "
            "Check --unit, or unit in gvss.toml.",
        )
    return None


def unit_sql(records: Records, name: str | None) -> str:
    """A record that lacks the field counts with its fixture. NULL means that it is a unit of its own."""
    field = name and known_field_sql(records.snapshot, INJECTION, name)
    return f"coalesce('=' || ({field})::VARCHAR, 'fixture ' || {FIXTURE})" if field else FIXTURE
