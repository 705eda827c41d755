"""Two versions' records, found as the gate finds them, for what people look at and vote on."""

from collections.abc import Sequence

from gvss_cli.core.errors import NoEvidenceError, UsageError
from gvss_cli.core.names import Pair, Versioned
from gvss_cli.core.question import Scoring
from gvss_cli.core.text import listed
from gvss_cli.evidence.conditions import Condition, in_commit
from gvss_cli.evidence.contents import has_any, versions_that_worked
from gvss_cli.evidence.selection.select import survey_routing
from gvss_cli.evidence.selection.survey import Side, Survey
from gvss_cli.evidence.selection.versions import Versions
from gvss_cli.gate.one_file import sides_in_file
from gvss_cli.gate.pairs import named_pair, upgrade_pairs
from gvss_cli.models.contract import Inquiry

# Nothing here reads a score, so a utility whose metrics these records lack must not stop it.
_UNSCORED = Scoring(metric="reward")


def runs_in_store(inquiry: Inquiry, names: Sequence[str]) -> tuple[Survey, Pair]:
    if not inquiry.records.count("routing"):
        raise NoEvidenceError("no_records", "There are no routing records. Add some with 'gvss ingest FILE'.")
    survey = survey_routing(inquiry.records, inquiry.settings, inquiry.filters, _UNSCORED, by_cell=False)
    versions = Versions(survey, inquiry.settings.current)
    if len(names) == 2:
        return survey, named_pair(versions, *names)
    pairs = upgrade_pairs(versions, names[0] if names else None, inquiry.notes)
    if len(pairs) > 1:
        upgraded = listed(candidate.name for _, candidate in pairs)
        raise UsageError("bad_option", f"Several providers have a new version: {upgraded}. Name one.")
    return survey, pairs[0]


def runs_in_files(inquiry: Inquiry, names: tuple[str, str]) -> tuple[Survey, Pair]:
    return _runs_of(inquiry, sides_of_files(inquiry, names))


def runs_in_one_file(inquiry: Inquiry, names: Sequence[str], file: str) -> tuple[Survey, Pair]:
    sides = sides_in_file(inquiry, names, file)
    return _runs_of(inquiry, sides) if sides else runs_in_store(inquiry, names)


def _runs_of(inquiry: Inquiry, sides: list[Side]) -> tuple[Survey, Pair]:
    survey = survey_routing(
        inquiry.records, inquiry.settings, inquiry.filters, _UNSCORED, sides, by_cell=False
    )
    return survey, (sides[0].label, sides[1].label)


def sides_of_files(inquiry: Inquiry, names: tuple[str, str]) -> list[Side]:
    """The records are those of two files, as commits 1 and 2. Each is named by its version, if it has one."""
    conditions = in_commit(1), in_commit(2)
    old, new = (
        _served_in(inquiry, name, condition) for name, condition in zip(names, conditions, strict=True)
    )
    labels = (old, new) if old and new and old != new else tuple(map(Versioned, names))
    if labels[0] == labels[1]:
        labels = Versioned("baseline"), Versioned("candidate")
    return [Side(label, condition) for label, condition in zip(labels, conditions, strict=True)]


def _served_in(inquiry: Inquiry, name: str, condition: Condition) -> Versioned | None:
    """The one provider version in a file, if it names one."""
    records, filters = inquiry.records, inquiry.filters
    if not has_any(records, "routing", condition):
        raise NoEvidenceError("no_records", f"{name} has no routing records. Check the run that wrote it.")
    served = versions_that_worked(records, condition, filters)
    if len(served) > 1 and not filters.pool_versions:
        raise UsageError(
            "mixed_file",
            f"{name} holds several providers or versions ({listed(served)}). To compare two of them, run "
            f"'gvss drift-test OLD NEW --file {name}'.",
        )
    return served[0] if len(served) == 1 and served[0].name else None
