"""For commands that read routing and injection records alike, and answer from whichever there are."""

from collections.abc import Callable
from typing import TypeVar

from gvss_cli.core.errors import NoEvidenceError, UsageError
from gvss_cli.evidence.conditions import passing
from gvss_cli.models.contract import Inquiry

Answer = TypeVar("Answer")
FromRouting = TypeVar("FromRouting")
FromInjections = TypeVar("FromInjections")


def from_both_kinds(
    inquiry: Inquiry,
    routing: Callable[[], list[FromRouting]],
    injection: Callable[[], list[FromInjections]],
) -> tuple[list[FromRouting], list[FromInjections]]:
    """A --where field that only one kind has leaves the other kind out. Raises if neither has anything."""
    records, filters, notes = inquiry.records, inquiry.filters, inquiry.notes
    faults: list[NoEvidenceError | UsageError] = []

    def attempt(kind: str, answer: Callable[[], list[Answer]]) -> list[Answer]:
        if not records.count(kind):
            return []
        try:
            passing(records, kind, filters)
        except UsageError as fault:
            faults.append(fault)
            notes.exclude("where", records.count(kind))
            return []
        try:
            return answer()
        except NoEvidenceError as fault:
            faults.insert(0, fault)
            for reason, count in fault.details.get("excluded", {}).items():
                notes.exclude(reason, count)
            return []

    answers = attempt("routing", routing), attempt("injection", injection)
    if any(answers):
        return answers
    kinds = sum(bool(records.count(kind)) for kind in ("routing", "injection"))
    if faults and (isinstance(faults[0], NoEvidenceError) or len(faults) == kinds):
        raise faults[0]
    step = "Loosen --where, --since or --until." if kinds else "Add some with 'gvss ingest FILE'."
    raise NoEvidenceError("no_records", f"No routing or injection record is selected. {step}")
