"""The gap between each row's synthetic and real evidence."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum

from gvss_cli.core.errors import NoEvidenceError
from gvss_cli.core.results import Json
from gvss_cli.diagnostics.fit import select
from gvss_cli.diagnostics.parameters import FitParameters
from gvss_cli.diagnostics.row_changes import RowChange, RowStatus, RowTest, Sides
from gvss_cli.diagnostics.vocabulary import injections_of, read_vocabulary
from gvss_cli.evidence.injections.keys import REAL, SYNTHETIC, key_label, selected_keys
from gvss_cli.evidence.injections.rows import Identification, Row, units
from gvss_cli.models.contract import Inquiry


class GapStatus(StrEnum):
    DIFFERS = "differs"
    UNDECIDED = "undecided"
    NO_REAL = "no_real_evidence"
    NO_SYNTHETIC = "no_synthetic_evidence"
    CLOSE = "close"


@dataclass(frozen=True)
class TransferRow:
    """`gap` is in total variation. `identification` is the real row's: synthetic evidence never gives it."""

    version: str
    table: str
    action: str
    state: str
    synthetic_n: float
    real_n: float
    gap: float | None
    gap_bound: float | None
    # How far the mean of any loss in [0, largest loss] can be from its synthetic mean.
    loss_bound: float | None
    identification: Identification
    status: GapStatus
    reason: str | None


def measure_transfer(inquiry: Inquiry, largest_loss: float, bins: Sequence[float]) -> list[TransferRow]:
    records, settings, notes = inquiry.records, inquiry.settings, inquiry.notes
    keys = selected_keys(records, settings, inquiry.filters, notes)
    if not keys:
        raise NoEvidenceError(
            "no_records",
            "No injection record is selected. Ingest injected and real failures, or check the filters.",
        )
    injections = injections_of(inquiry, read_vocabulary(inquiry), bins)
    found = []
    for version in {tuple(key.items())[:-1]: key | {"evidence": None} for key in keys}.values():
        synthetic, real = (
            select(inquiry, injections, version | {"evidence": evidence}, FitParameters()).labelled.condition
            for evidence in (SYNTHETIC, REAL)
        )
        found.append((version, Sides.read(injections, synthetic, real, notes)))
    compared = sum(bool(sides.baseline.keys() & sides.candidate.keys()) for _, sides in found)
    has_both = any(sides.baseline for _, sides in found) and any(sides.candidate for _, sides in found)
    if has_both and not compared and len(found) > 1:
        notes.warn(
            "versions_differ",
            "The synthetic and the real records have different version keys, and are not compared. Log the "
            "same version fields in both, or use --pool-versions.",
        )
    alpha = inquiry.confidence.alpha / max(compared, 1)
    method = inquiry.confidence.method_for(fixed_size=True)
    test = RowTest(alpha, method, settings.gate.tv_margin)
    return [row for version, sides in found for row in _version_rows(sides, version, test, largest_loss)]


def _version_rows(sides: Sides, version: Json, test: RowTest, largest_loss: float) -> list[TransferRow]:
    """The baseline is synthetic, and the candidate real. Only rows with both share the error level."""
    both = {row: counts for row, counts in sides.baseline.items() if row in sides.candidate}
    changes = {c.row: c for c in test.compare(Sides(both, sides.candidate, sides.pairs), plan=False)}
    rows = sorted(sides.baseline | sides.candidate)
    return [_row(row, sides, changes.get(row), key_label(version), largest_loss) for row in rows]


def _row(row: Row, sides: Sides, change: RowChange | None, version: str, largest_loss: float) -> TransferRow:
    is_real, reason = row in sides.candidate, None
    if change:
        judged = {RowStatus.CHANGED: GapStatus.DIFFERS, RowStatus.WITHIN_MARGIN: GapStatus.CLOSE}
        status = judged.get(change.status, GapStatus.UNDECIDED)
    else:
        status = GapStatus.NO_SYNTHETIC if is_real else GapStatus.NO_REAL
        reason = f"No {'synthetic' if is_real else 'real'} record with an independent label."
    return TransferRow(
        version,
        *row,
        synthetic_n=units(sides.baseline, row),
        real_n=units(sides.candidate, row),
        gap=change.tv if change else None,
        gap_bound=change.tv_bound if change else None,
        loss_bound=largest_loss * change.tv_bound if change else None,
        identification=Identification.DIRECT if is_real else Identification.UNIDENTIFIED,
        status=status,
        reason=reason,
    )
