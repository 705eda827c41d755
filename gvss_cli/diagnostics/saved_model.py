"""A saved diagnostic model's place among the store's records: those it used, and which version is current."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Final

from gvss_cli.core.artifacts import DiagnosticArtifact
from gvss_cli.core.question import Filters
from gvss_cli.core.results import Json
from gvss_cli.core.windows import Window
from gvss_cli.diagnostics.row_changes import Sides
from gvss_cli.diagnostics.silent_changes import last_changed_commit
from gvss_cli.diagnostics.vocabulary import Vocabulary
from gvss_cli.evidence.conditions import EVERY_RECORD, Condition, of_provider, passing
from gvss_cli.evidence.injections.counts import Injections, Pairs
from gvss_cli.evidence.injections.keys import NAME_FIELDS, key_fields, keys_among, serving_version, with_key
from gvss_cli.evidence.injections.rows import Row, saved_tally
from gvss_cli.evidence.model_records import after_validity, later_than, saved_filters, used_in
from gvss_cli.models.contract import Inquiry
from gvss_cli.models.registry import Registry
from gvss_cli.store.schema import INJECTION, loose

KIND_NAME: Final = "diagnostic"


@dataclass(frozen=True)
class SavedModel:
    artifact: DiagnosticArtifact
    inquiry: Inquiry

    @property
    def key(self) -> Json:
        return dict(self.artifact["version_key"])

    @cached_property
    def is_held(self) -> bool:
        return self.inquiry.registry.holds(self.artifact)

    @property
    def can_be_recounted(self) -> bool:
        """Whether the store still has exactly the records behind its counts, each with its full weight."""
        plain_counts = not self.artifact["parameters"]["half_life_seconds"]
        return plain_counts and self.is_held and not self.inquiry.registry.retracted_commits(self.artifact)

    @cached_property
    def injections(self) -> Injections:
        probes, bins = Vocabulary.of(self.artifact).probes, self.artifact["parameters"]["report_bins"]
        return Injections(
            self.inquiry.records, probes, bins, self.artifact["reports"], saved_unit(self.artifact)
        )

    @property
    def population(self) -> list[tuple[str, str]]:
        """Its --where filters, but for those on a version, which must not hide the next one."""
        versions = {loose(name) for name in self.key if name not in NAME_FIELDS}
        return [pair for pair in saved_filters(self.artifact).where if loose(pair[0]) not in versions]

    @property
    def used(self) -> Condition:
        records = self.inquiry.records
        filters = passing(records, INJECTION, saved_filters(self.artifact))
        return filters & with_key(records, self.key) & used_in(Window.of(self.artifact))

    @property
    def later(self) -> Condition:
        """Among the records with its key. Only times carry over from another store."""
        return later_than(Window.of(self.artifact)) if self.is_held else after_validity(self.artifact)

    def changed_commit(self, chosen: Condition, alpha: float, margin: float) -> int | None:
        """The later commit with which the latest regime of these records begins, if they changed."""
        if not self.is_held:
            return None
        return last_changed_commit(
            self.injections, chosen, Window.of(self.artifact).end.commit, alpha, margin
        )

    def against(self, candidate: Condition) -> Sides:
        """The model's own counts, and those of records that it did not use."""
        injections = self.injections
        pairs: dict[Row, Pairs] | None
        if self.can_be_recounted:
            pairs = injections.pairs(self.used, candidate)
        else:
            pairs = {} if self.is_held and not self.artifact["has_fixtures"] else None
        return Sides(saved_tally(self.artifact), injections.among(candidate).tally(), pairs)


def saved_unit(artifact: DiagnosticArtifact) -> str | None:
    """Release 0.1 saved none."""
    return artifact["parameters"].get("unit")


def current_key(
    inquiry: Inquiry, key: Json, scope: Condition = EVERY_RECORD, declared: Mapping[str, str] = {}
) -> Json | None:
    """The key that has taken this one's place, or itself. None if nothing here speaks of its provider.

    Versions that are declared, or that serve the provider's traffic, come first. The rest are the last seen.
    """
    records, settings, pooled = inquiry.records, inquiry.settings, "provider_version" not in key
    fields = list(dict.fromkeys([*key, *key_fields(settings, Filters(pool_versions=pooled))]))
    pinned = {
        name: value for name in fields for given, value in declared.items() if loose(given) == loose(name)
    }
    if not pooled and key["provider"] and "provider_version" not in pinned:
        version = (settings.current | dict(declared)).get(key["provider"])
        if not version and key["provider_version"] is not None:
            version = serving_version(records, key["provider"])
        pinned |= {"provider_version": version} if version else {}
    seen = keys_among(records, fields, scope & of_provider(key["provider"]))
    if not seen and not pinned:
        return None
    seen = [other for other in seen if pinned.items() <= other.items()] or seen or [key]
    own = [other for other in seen if other["evidence"] == key["evidence"]] or [key]
    # Records of the other kind of evidence also show that a version changed, where both kinds log it.
    newer = {name: value for name, value in seen[-1].items() if value is not None and own[-1].get(name)}
    return own[-1] | newer | pinned | {"evidence": key["evidence"]}


def newest_bins(registry: Registry, provider: str | None) -> list[float]:
    """Numeric reports are binned as in the provider's newest model."""
    models = (m for m in registry.newest_first(KIND_NAME) if m["version_key"]["provider"] == provider)
    return next((list(model["parameters"]["report_bins"]) for model in models), [])
