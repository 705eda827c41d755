"""A saved diagnostic model's place among the store's records: those it used, and what is current.

The current regime of a version key begins after its last change that lasted.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from functools import cached_property
from typing import Final

from gvss_cli.changes.present import note_passing, was_undone
from gvss_cli.core.artifacts import DiagnosticArtifact
from gvss_cli.core.question import Filters, Method
from gvss_cli.core.results import Json, plain
from gvss_cli.core.text import listed
from gvss_cli.core.times import iso
from gvss_cli.core.windows import Boundary, Window
from gvss_cli.diagnostics.row_changes import RowChange, RowTest, Sides
from gvss_cli.diagnostics.silent_changes import (
    ChangeHistory,
    last_changed_commit,
    scan_history,
    within_day_noise,
)
from gvss_cli.diagnostics.vocabulary import Vocabulary
from gvss_cli.evidence.conditions import EVERY_RECORD, Condition, of_provider, passing
from gvss_cli.evidence.injections.counts import DAYS, Injections, Pairs
from gvss_cli.evidence.injections.keys import (
    NAME_FIELDS,
    extent,
    key_fields,
    key_label,
    keys_among,
    serving_version,
    with_key,
)
from gvss_cli.evidence.injections.rows import Row, saved_tally
from gvss_cli.evidence.model_records import (
    after_validity,
    filter_parameters,
    later_than,
    saved_filters,
    since_change,
    used_in,
)
from gvss_cli.models.contract import Inquiry
from gvss_cli.models.registry import Registry
from gvss_cli.stats.scan import PERIOD_SECONDS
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


def regime_start(
    inquiry: Inquiry, injections: Injections, key: Json, name: str, chosen: Condition
) -> Boundary | None:
    """`chosen` selects the key's records. Pooled versions are a mixture on request, and are left so."""
    if inquiry.filters.pool_versions:
        return None
    records, margin, alpha = inquiry.records, inquiry.settings.gate.tv_margin, inquiry.confidence.alpha / 2
    parent = _parent(inquiry, key, name)
    start = Window.of(parent.artifact).after if parent else None
    if start and not extent(records, chosen & since_change(start)).n:
        # The filters ask about the time before the change.
        parent, start = None, None
    began = parent and parent.artifact["validity_interval"][0]
    if start and began:
        whole = scan_history(injections, chosen, alpha, margin)
        start = None if was_undone(datetime.fromisoformat(began), whole.changes) else start
    remaining, message = chosen & since_change(start), None

    history = scan_history(injections, remaining, alpha, margin)
    note_passing(f"The diagnostic model for {key_label(key)}", history.changes, inquiry.notes)
    if changes := history.lasting:
        start = Boundary(records.commit or 0, changes[-1].change_time)
        moved = listed((row.row for row in changes[-1].rows), 3)
        message = f"changed around {iso(changes[-1].change_time)[:10]} with no new version ({moved})"
    if parent and history.days < 2 and (commit := parent.changed_commit(remaining, alpha, margin)):
        start, message = Boundary(commit - 1, None), f"changed in commit {commit} with no new version"
    elif parent:
        later = remaining & parent.later
        count, first_time, _ = extent(records, later)
        # Of two proven boundaries, the later one leaves fewer old records in.
        if count and (not changes or (first_time and first_time >= changes[-1].change_time)):
            rows = RowTest(alpha, Method.ANYTIME, margin).compare(parent.against(later), plan=False)
            rows = apart_from_day_noise(parent, rows, later, history, alpha)
            if moved := listed((row.row for row in rows if row.changed), 3):
                start = Window.of(parent.artifact).end
                message = f"has changed since {parent.artifact['id']} with no new version ({moved})"
    if message:
        inquiry.notes.warn(
            "change_detected",
            f"The diagnostic model for {key_label(key)} {message}. Only later records are used.",
        )
    return start


def apart_from_day_noise(
    model: SavedModel, rows: list[RowChange], later: Condition, history: ChangeHistory, alpha: float
) -> list[RowChange]:
    """Of a model against later records: a row has `changed` only if that stands out among days, and lasted."""
    last = model.artifact["validity_interval"][1]
    if not last or not any(row.changed for row in rows):
        return rows
    ended = datetime.fromisoformat(last)
    recent = [change for change in history.changes if change.first_alarm > ended - timedelta(days=1)]
    if any(change.lasted for change in recent):
        return rows
    if recent:
        return [replace(row, changed=False) for row in rows]
    fitted = DAYS.tallies(model.injections, model.used) if model.is_held else {}
    # Another store's model counts as one day.
    fitted = fitted or {int(ended.timestamp() // PERIOD_SECONDS): saved_tally(model.artifact)}
    ordinary = within_day_noise(model.injections, fitted, later, alpha)
    return [replace(row, changed=False) if row.row in ordinary else row for row in rows]


def _parent(inquiry: Inquiry, key: Json, name: str) -> SavedModel | None:
    """The newest model of the same population. What retracted records proved is no longer proven."""
    population = plain(filter_parameters(inquiry.filters))
    for artifact in inquiry.registry.newest_first(KIND_NAME, name):
        same = artifact["version_key"] == key and population.items() <= artifact["parameters"].items()
        if same and not inquiry.registry.retracted_commits(artifact):
            return SavedModel(artifact, inquiry)
    return None
