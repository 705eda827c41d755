"""Choosing one evaluator and one encoder, since scores and cells from different ones do not mix."""

from collections.abc import Callable, Sequence

from gvss_cli.core.errors import UsageError, suggest
from gvss_cli.core.names import Versioned
from gvss_cli.evidence.selection.survey import Order, Stratum, Survey
from gvss_cli.evidence.selection.versions import most_recent
from gvss_cli.store.sql_text import any_of, equals, literal
from gvss_cli.store.views import stored_view


def evaluator_label(evaluator: Versioned) -> str:
    return str(evaluator) or "(unnamed)"


def evaluator_sql(evaluators: Sequence[Versioned]) -> str:
    return any_of(
        f"coalesce(evaluator, '') = {literal(name)} AND {equals('evaluator_version', version)}"
        for name, version in evaluators
    )


def settle_evaluators(
    survey: Survey, strata: Sequence[Stratum], scope: str, *, comparing: bool
) -> tuple[Survey, list[Versioned], bool]:
    """The survey as the chosen evaluators see it; those evaluators; and whether scores come as outcomes."""
    overlapping = _overlapping_evaluators(survey)
    known = overlapping | {stratum.evaluator for stratum in survey.strata if stratum.evaluator}
    evaluators = _choose_evaluators(survey, strata, scope, known, comparing=comparing)
    if overlapping and len(evaluators) == 1 and len(known) > 1:
        survey = survey.seen_by(evaluators[0])
    return survey, evaluators, bool(overlapping)


def _overlapping_evaluators(survey: Survey) -> set[Versioned]:
    """Where scores come as outcomes, one evaluator's may hide another's: all that may be hidden."""
    records = survey.records
    if not survey.reward.from_evaluator or not records.count("outcome"):
        return set()
    query = """SELECT DISTINCT coalesce(evaluator, ''), evaluator_version FROM {}
               WHERE reward IS NOT NULL OR accepted IS NOT NULL OR quality_metrics IS NOT NULL"""
    found = records.rows(query.format("outcome"))
    if found and survey.scoring.evaluator:
        found += records.rows(query.format(stored_view("routing")))
    return {Versioned(*row) for row in found}


def _choose_evaluators(
    survey: Survey, strata: Sequence[Stratum], scope: str, known: set[Versioned], *, comparing: bool
) -> list[Versioned]:
    """The evaluator named, else the current one. Several only under --pool-versions."""
    wanted = survey.scoring.evaluator if survey.reward.from_evaluator else None
    present = {stratum.evaluator for stratum in strata if stratum.evaluator}
    matching = {evaluator for evaluator in known if _matches(evaluator, wanted)} if wanted else present
    if wanted and not matching:
        names = suggest(str(wanted), map(evaluator_label, known))
        raise UsageError("unknown_evaluator", f"No record was scored by '{wanted}'. {names}")
    choices = sorted(matching & present or matching, key=Versioned.sort_key)
    if len(choices) < 2 or survey.filters.pool_versions:
        return choices
    if comparing:
        choices = _covering_most(choices, strata, lambda stratum: stratum.evaluator)
    columns = "coalesce(evaluator, ''), evaluator_version"
    recent = most_recent(
        survey, Order.of(strata), columns, f"{scope} AND _evaluated AND {evaluator_sql(choices)}"
    )
    return [recent or choices[-1]]


def choose_encoder(survey: Survey, strata: Sequence[Stratum], scope: str, *, comparing: bool) -> str | None:
    def encoder_of(stratum: Stratum) -> Versioned:
        return Versioned("", stratum.encoder_version)

    choices = sorted(set(map(encoder_of, strata)), key=Versioned.sort_key)
    if comparing:
        choices = _covering_most(choices, strata, encoder_of)
    if len(choices) == 1:
        return choices[0].version
    among = any_of(equals("encoder_version", choice.version) for choice in choices)
    recent = most_recent(survey, Order.of(strata), "'', encoder_version", f"{scope} AND {among}")
    return (recent or choices[-1]).version


def _matches(evaluator: Versioned, wanted: Versioned) -> bool:
    if wanted.version is not None:
        return evaluator == wanted
    # Logs often give only `evaluator_version`, which then serves as the name.
    return wanted.name == (evaluator.name or evaluator.version)


def _covering_most(
    choices: list[Versioned], strata: Sequence[Stratum], of: Callable[[Stratum], Versioned | None]
) -> list[Versioned]:
    """Those that saw the most of the providers being compared."""
    reach = {choice: len({s.action for s in strata if of(s) == choice}) for choice in choices}
    return [choice for choice in choices if reach[choice] == max(reach.values())]
