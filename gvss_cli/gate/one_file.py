"""Two versions in one file: which of its records the two names mean."""

from collections.abc import Sequence

from gvss_cli.core.errors import NoEvidenceError, UsageError, suggest
from gvss_cli.core.names import Versioned
from gvss_cli.core.text import listed
from gvss_cli.evidence.gate.file_versions import fields_naming, versions_named
from gvss_cli.evidence.selection.survey import Side
from gvss_cli.models.contract import Inquiry


def sides_in_file(inquiry: Inquiry, names: Sequence[str], file: str) -> list[Side]:
    """No sides where the names are providers, which the records already tell apart.

    Otherwise they must be two values of one other column, such as `model` or `provider_version`.
    """
    if not inquiry.records.count("routing"):
        raise NoEvidenceError("no_records", f"{file} has no routing records. Check the run that wrote it.")
    served = versions_named(inquiry.records)
    meant = {name: [action for action in served if Versioned.parse(name).covers(action)] for name in names}
    if all(meant.values()):
        for name, actions in meant.items():
            if len(releases := [action for action in actions if action.version]) > 1:
                if inquiry.filters.pool_versions:
                    continue
                raise UsageError(
                    "mixed_file",
                    f"{file} has several versions of {name}: {listed(releases)}. Name one of them.",
                )
        return []
    fields = fields_naming(inquiry.records, names) if names[0] != names[1] else {}
    if len(fields) > 1:
        raise UsageError(
            "bad_option",
            f"In {file}, {names[0]} and {names[1]} are values of several columns: {listed(fields)}. Say which "
            "names the provider with --map provider=COLUMN.",
        )
    for conditions in fields.values():
        return [
            Side(Versioned.parse(name), condition) for name, condition in zip(names, conditions, strict=True)
        ]
    unknown = next(name for name, actions in meant.items() if not actions)
    advice = (
        suggest(unknown, map(str, served))
        if served
        else "Name two columns of scores, or two values of a column."
    )
    raise UsageError("unknown_provider", f"{file} has no provider or column '{unknown}'. {advice}")
