"""`transfer`: each version's synthetic rows against its real ones, in their current regimes."""

from collections.abc import Sequence

from gvss_cli.core.errors import NoEvidenceError
from gvss_cli.core.question import Filters
from gvss_cli.diagnostics.drift import RowTest, Sides
from gvss_cli.diagnostics.fit_versions import select
from gvss_cli.diagnostics.parameters import FitParameters
from gvss_cli.diagnostics.transfer import TransferRow, transfer_rows
from gvss_cli.diagnostics.vocabulary import read_vocabulary
from gvss_cli.evidence.injections.counts import Injections
from gvss_cli.evidence.injections.keys import REAL, SYNTHETIC, selected_keys
from gvss_cli.evidence.injections.unit import injection_unit
from gvss_cli.models.contract import Inquiry
from gvss_cli.store.schema import INJECTION


def measure_transfer(inquiry: Inquiry, largest_loss: float, bins: Sequence[float]) -> list[TransferRow]:
    records, settings, notes = inquiry.records, inquiry.settings, inquiry.notes
    keys = [keyed.key for keyed in selected_keys(records, settings, inquiry.filters, notes)]
    if not keys:
        raise NoEvidenceError(
            "no_records",
            "No injection record is selected. Ingest injected and real failures, or check the filters.",
        )
    where = records.filter_sql(INJECTION, Filters(where=inquiry.filters.where))
    probes = read_vocabulary(records, settings.diagnostic, notes, where).probes
    injections = Injections(records, probes, bins, unit=injection_unit(records, settings.unit, notes))
    found = []
    for version in {tuple(key.items())[:-1]: key | {"evidence": None} for key in keys}.values():
        synthetic, real = (
            select(inquiry, injections, version | {"evidence": evidence}, FitParameters()).condition
            for evidence in (SYNTHETIC, REAL)
        )
        for condition in (synthetic, real):
            injections.among(condition).note_left_out(notes)
        found.append((version, Sides.read(injections, synthetic, real)))
    compared = sum(bool(sides.baseline.keys() & sides.candidate.keys()) for _, sides in found)
    if (
        not compared
        and any(s.baseline for _, s in found)
        and any(s.candidate for _, s in found)
        and found[1:]
    ):
        notes.warn(
            "versions_differ",
            "The synthetic and the real records have different version keys, and are not compared. Log the "
            "same version fields in both, or use --pool-versions.",
        )
    alpha, method = (
        inquiry.confidence.alpha / max(compared, 1),
        inquiry.confidence.method_for(fixed_size=True),
    )
    test = RowTest(alpha, method, settings.gate.tv_margin)
    return [row for version, sides in found for row in transfer_rows(sides, version, test, largest_loss)]
