"""`drift-test` for diagnostic rows: two models, two sets of records, or one provider over time."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta

from gvss_cli.core.artifacts import DiagnosticArtifact
from gvss_cli.core.errors import NoEvidenceError, UsageError
from gvss_cli.core.names import Versioned
from gvss_cli.core.question import Confidence, Method
from gvss_cli.core.results import Json, Notes, Verdict
from gvss_cli.core.settings import Settings
from gvss_cli.core.text import listed
from gvss_cli.core.times import iso
from gvss_cli.diagnostics.row_changes import Design, RowChange, RowTest, Sides, verdict_of
from gvss_cli.diagnostics.saved_model import KIND_NAME, SavedModel, current_key, newest_bins, saved_unit
from gvss_cli.diagnostics.silent_changes import SilentChange, scan_history
from gvss_cli.diagnostics.vocabulary import injections_of, vocabulary_of
from gvss_cli.evidence.conditions import Condition, dated_before, dated_from, of_provider, passing
from gvss_cli.evidence.injections.counts import Injections, Pairs
from gvss_cli.evidence.injections.keys import DATED, extent, key_changes, key_label, selected_keys, with_key
from gvss_cli.evidence.injections.names import read_names
from gvss_cli.evidence.injections.rows import Row, saved_tally
from gvss_cli.evidence.selection.unit import is_off
from gvss_cli.models.contract import Inquiry
from gvss_cli.models.registry import Registry
from gvss_cli.store.schema import INJECTION, UNKNOWN_PROVIDER, loose


@dataclass(frozen=True)
class DiagnosticComparison:
    """`traffic` is the kind of evidence: real or synthetic."""

    baseline: str
    candidate: str
    traffic: str
    verdict: Verdict
    paired: bool
    rows: list[RowChange]
    tv_margin: float
    alpha: float
    method: Method
    version_changes: list[str]
    kind: str = KIND_NAME


@dataclass(frozen=True)
class RowScan:
    provider: str
    version: str
    version_key: Json
    days: int
    alarm: bool
    changes: list[SilentChange]
    kind: str = KIND_NAME


def compare_models(
    baseline: DiagnosticArtifact,
    candidate: DiagnosticArtifact,
    registry: Registry,
    settings: Settings,
    confidence: Confidence,
    notes: Notes,
    open_store: Callable[[], Inquiry],
) -> DiagnosticComparison:
    """By their own labelled counts, and paired by fixture where there is a store with both models' records."""
    if baseline["parameters"]["report_bins"] != candidate["parameters"]["report_bins"]:
        raise UsageError(
            "bins_differ", "The two models bin their reports differently. Refit with one --report-bins."
        )
    keys = baseline["version_key"], candidate["version_key"]
    units = {loose(saved_unit(artifact) or "") for artifact in (baseline, candidate)}
    asked = settings.unit and not is_off(settings.unit) and loose(settings.unit)
    if len(units) > 1 or (asked and asked not in units):
        counted_by = " and by ".join(dict.fromkeys(saved_unit(m) or "fixture" for m in (baseline, candidate)))
        notes.warn(
            "unit_differs",
            f"Models are compared as they were counted, which is by {counted_by}. To count by another field "
            "of the injection records, fit both with that --unit.",
        )
    pairs: dict[Row, Pairs] | None = None
    if not _may_share_records(baseline, candidate, registry):
        pairs = {} if not (baseline["has_fixtures"] and candidate["has_fixtures"]) else None
        if pairs is None and _holds(registry, baseline) and _holds(registry, candidate):
            inquiry = open_store()
            old, new = (SavedModel(artifact, inquiry) for artifact in (baseline, candidate))
            same_probes = set(old.injections.probes) == set(new.injections.probes)
            if same_probes and len(units) == 1 and old.can_be_recounted and new.can_be_recounted:
                pairs = replace(old.injections, known_reports=None).pairs(old.used, new.used)
    if pairs is None:
        notes.warn(
            "not_paired",
            "The models may share records or fixtures that cannot be paired here, so intervals are wider.",
        )
    sides = Sides(saved_tally(baseline), saved_tally(candidate), pairs)
    return _comparison(sides, (baseline["id"], candidate["id"]), keys, settings, confidence, notes)


def compare_records(
    inquiry: Inquiry, conditions: tuple[Condition, Condition], labels: tuple[str, str]
) -> DiagnosticComparison:
    """Two sets of injection records with none in common, each of one version key."""
    old, new = (_only_key(inquiry, *side) for side in zip(conditions, labels, strict=True))
    chosen = passing(inquiry.records, INJECTION, inquiry.filters)
    sides = Sides.read(_injections(inquiry), chosen & conditions[0], chosen & conditions[1], inquiry.notes)
    return _comparison(sides, labels, (old, new), inquiry.settings, inquiry.confidence, inquiry.notes)


def split_rows(inquiry: Inquiry, provider: Versioned, time: datetime) -> list[DiagnosticComparison]:
    """Before against after, for each of the provider's version keys that has records on both sides."""
    records, notes = inquiry.records, inquiry.notes
    splits = []
    for key, condition, injections in _watched(inquiry, provider):
        _, first, last = extent(records, condition)
        if first and last and first < time <= last:
            before, after = condition & dated_before(time), condition & dated_from(time)
            splits.append((key, Sides.read(injections, before, after, notes)))
        else:
            notes.warn(
                "not_split", f"The injection records of {key_label(key)} are not on both sides of that time."
            )
    comparisons = []
    for key, sides_read in splits:
        labels = f"{key_label(key)} before {iso(time)}", f"{key_label(key)} from {iso(time)}"
        share = Confidence(inquiry.confidence.alpha / len(splits), inquiry.confidence.method)
        comparisons.append(_comparison(sides_read, labels, (key, key), inquiry.settings, share, notes))
    return comparisons


def scan_rows(inquiry: Inquiry, provider: Versioned) -> list[RowScan]:
    """One scan for each of the provider's version keys that has dated records. They share the error level."""
    watched = _watched(inquiry, provider)
    scans = []
    for key, condition, injections in watched:
        injections.among(condition).note_left_out(inquiry.notes)
        alpha = inquiry.confidence.alpha / len(watched)
        history = scan_history(injections, condition, alpha, inquiry.settings.gate.tv_margin)
        scans.append(
            RowScan(
                provider=str(Versioned(provider.name or UNKNOWN_PROVIDER, key.get("provider_version"))),
                version=key_label(key),
                version_key=key,
                days=history.days,
                alarm=bool(history.changes),
                changes=history.changes,
            )
        )
    return scans


def _watched(inquiry: Inquiry, provider: Versioned) -> list[tuple[Json, Condition, Injections]]:
    """The keys of the version named, else the provider's live keys, with each one's dated records."""
    records, settings, notes = inquiry.records, inquiry.settings, inquiry.notes
    named = of_provider(provider.name or None)
    if provider.version is not None and not inquiry.filters.pool_versions:
        named &= with_key(records, {"provider_version": provider.version})
    keys = selected_keys(records, settings, inquiry.filters, notes, named)
    if not keys:
        return []
    chosen = named & passing(records, INJECTION, inquiry.filters)
    if provider.version is None:
        versions = {(current_key(inquiry, key) or key).get("provider_version") for key in keys}
        current = [key for key in keys if key.get("provider_version") in versions] or keys
        keys = [key for key in keys if key in current or _runs_beside(inquiry, chosen, key, current)]
    injections = _injections(inquiry, newest_bins(inquiry.registry, provider.name or None))
    watched = []
    for key in keys:
        condition = chosen & with_key(records, key)
        notes.exclude("no_time", extent(records, condition & ~DATED).n)
        if extent(records, condition).first:
            watched.append((key, condition & DATED, injections))
    if not watched:
        notes.warn("no_times", f"No injection record of {key_label(keys[0])} has a time to split by.")
    return watched


def _runs_beside(inquiry: Inquiry, chosen: Condition, key: Json, current: list[Json]) -> bool:
    """Whether a key still gets records, as a canary's does: in the last day, and since a current key began."""
    records = inquiry.records
    last = extent(records, chosen & with_key(records, key)).last
    spans = (extent(records, chosen & with_key(records, other))[1:] for other in current)
    return any(
        last and began and ended and last >= max(began, ended - timedelta(days=1)) for began, ended in spans
    )


def _injections(inquiry: Inquiry, bins: Sequence[float] = ()) -> Injections:
    vocabulary = vocabulary_of(read_names(inquiry.records), inquiry.settings.diagnostic, inquiry.notes)
    return injections_of(inquiry, vocabulary, bins)


def _comparison(
    sides: Sides,
    labels: tuple[str, str],
    keys: tuple[Json, Json],
    settings: Settings,
    confidence: Confidence,
    notes: Notes,
) -> DiagnosticComparison:
    evidence = list(dict.fromkeys(key["evidence"] for key in keys))
    if len(evidence) > 1:
        notes.warn(
            "evidence_differs", "One side is synthetic and one real, so a difference need not be drift."
        )
    method, margin = confidence.method_for(fixed_size=True), settings.gate.tv_margin
    if method.is_normal:
        method = method.exact
        notes.warn(
            "exact_method_used",
            "--method normal does not apply to diagnostic rows, where a rare report would get too narrow an "
            f"interval. They were compared by the exact {method} method.",
        )
    rows = RowTest(confidence.alpha, method, margin, settings.diagnostic.correct).compare(sides)
    paired = any(row.design is Design.PAIRED for row in rows)
    return DiagnosticComparison(
        *labels,
        " and ".join(evidence),
        verdict_of(rows),
        paired,
        rows,
        margin,
        confidence.alpha,
        method,
        key_changes(*keys),
    )


def _only_key(inquiry: Inquiry, condition: Condition, label: str) -> Json:
    keys = selected_keys(inquiry.records, inquiry.settings, inquiry.filters, inquiry.notes, condition)
    if not keys:
        raise NoEvidenceError("no_records", f"No injection record of {label} is selected. Check the filters.")
    if len(keys) > 1:
        raise UsageError(
            "several_versions",
            f"{label} holds several versions or kinds of evidence, which are never pooled: "
            f"{listed((f'({key_label(key)})' for key in keys), 4)}. Choose one with --where, such as --where "
            "synthetic_or_real=real, or pool the versions with --pool-versions.",
        )
    return keys[0]


def _holds(registry: Registry, artifact: DiagnosticArtifact) -> bool:
    return registry.has_store and registry.holds(artifact)


def _may_share_records(
    baseline: DiagnosticArtifact, candidate: DiagnosticArtifact, registry: Registry
) -> bool:
    old, new = baseline["version_key"], candidate["version_key"]
    if any(old[name] != new[name] for name in old.keys() & new.keys()):
        return False
    commits = set(baseline["calibration_data_refs"]).intersection(candidate["calibration_data_refs"])
    if not commits and _holds(registry, baseline) and _holds(registry, candidate):
        return False
    ends = [*baseline["validity_interval"], *candidate["validity_interval"]]
    if not all(ends):
        return True
    old_first, old_last, new_first, new_last = map(datetime.fromisoformat, filter(None, ends))
    return old_first <= new_last and new_first <= old_last
