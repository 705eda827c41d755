"""`--by FIELD`: another field in place of the task cell."""

from gvss_cli.core.errors import UsageError
from gvss_cli.core.question import Filters, Scoring
from gvss_cli.core.results import Notes
from gvss_cli.core.settings import Settings
from gvss_cli.evidence.selection.select import survey_routing
from gvss_cli.evidence.selection.survey import Survey
from gvss_cli.store.records import Records
from gvss_cli.store.schema import OUTCOME_FIELDS, ROUTING

_MOST_VALUES = 5000
_AFTER_THE_CHOICE = ("provider", "provider_version", "propensity", "rating_probability", *OUTCOME_FIELDS)


def follows_the_choice(records: Records, name: str) -> bool:
    """Whether the field's value depends on which provider was chosen."""
    return records.field_sql(ROUTING, name).partition("[")[0] in _AFTER_THE_CHOICE


def is_cut_after_choice(survey: Survey) -> bool:
    """Whether --where keeps some of the router's choices and not others."""
    return any(follows_the_choice(survey.records, name) for name, _ in survey.filters.where)


def survey_by(
    records: Records, settings: Settings, filters: Filters, scoring: Scoring, name: str, notes: Notes
) -> Survey:
    cell = f"coalesce({records.field_sql(ROUTING, name)}::VARCHAR, '(none)')"
    kept = records.filter_sql(ROUTING, filters)
    if records.rows(f"SELECT count(DISTINCT {cell}) FROM routing WHERE {kept}")[0][0] > _MOST_VALUES:
        raise UsageError(
            "too_many_values", f"--by {name} has more than {_MOST_VALUES:,} values. Name a field with fewer."
        )
    if follows_the_choice(records, name):
        notes.warn(
            "cut_after_choice",
            f"{name} is known only once a provider is chosen, so its groups are not fair comparisons.",
        )
    return survey_routing(records, settings, filters, scoring, cell=cell)
