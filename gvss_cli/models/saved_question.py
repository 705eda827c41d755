"""The question that a model of routing records answers: as it is saved, and as it is asked again."""

from dataclasses import replace

from gvss_cli.core.artifacts import RoutingArtifact
from gvss_cli.core.question import Filters, Missing, Scoring, Traffic
from gvss_cli.core.results import Json, plain
from gvss_cli.core.settings import Settings, Utility
from gvss_cli.evidence.model_records import saved_filters
from gvss_cli.evidence.selection.select import Selection
from gvss_cli.models.contract import Check
from gvss_cli.store.schema import ROUTING, field_named

_VERSIONS = ("provider_version", "evaluator_version", "encoder_version")


def scoring_key(selection: Selection) -> Json:
    """What measured the records, and what counts as their reward."""
    evaluator, evaluator_version = selection.evaluator or (None, None)
    key: Json = plain(
        {
            "evaluator": evaluator or None,
            "evaluator_version": evaluator_version,
            "encoder_version": selection.encoder_version,
            "traffic": selection.traffic,
            "utility": selection.reward.definition,
        }
    )
    return key


def saved_scoring(artifact: RoutingArtifact, check: Check) -> Scoring:
    key = artifact["version_key"]
    definition = key["utility"] or {}
    return Scoring(
        metric=definition.get("metric"),
        range=(definition["range"][0], definition["range"][1]) if "range" in definition else None,
        settled_before=check.settled_before,
        missing=check.missing or Missing(artifact["parameters"]["missing"]),
        traffic=Traffic(key["traffic"]),
    )


def unit_parameters(selection: Selection) -> Json:
    """Empty where each request counts once and nobody asked for that."""
    name = selection.unit.name if selection.unit else selection.survey.unit
    return {"unit": name} if name else {}


def saved_settings(settings: Settings, artifact: RoutingArtifact, unit: str | None) -> Settings:
    """With the model's own utility, and its own unit unless `unit` names another."""
    definition = artifact["version_key"]["utility"] or {}
    return replace(
        settings,
        utility=Utility(definition["version"], definition["weights"], definition["ranges"])
        if "weights" in definition
        else None,
        unit=unit or artifact["parameters"].get("unit") or settings.unit,
    )


def saved_population(artifact: RoutingArtifact) -> Filters:
    """Its filters, but for those on a version, which must not hide the next one."""
    filters = saved_filters(artifact)
    kept = tuple(pair for pair in filters.where if field_named(ROUTING, pair[0]) not in _VERSIONS)
    return filters if filters.pool_versions else replace(filters, where=kept)
