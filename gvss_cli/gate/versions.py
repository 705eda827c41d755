"""Which records two versions' names mean: in a store, in one file, or in two."""

import re
import shlex
from collections.abc import Sequence
from dataclasses import replace

from gvss_cli.core.errors import NoEvidenceError, UsageError, suggest
from gvss_cli.core.names import Pair, Versioned
from gvss_cli.core.question import Scoring
from gvss_cli.core.text import listed
from gvss_cli.evidence.conditions import Condition, in_commit
from gvss_cli.evidence.contents import (
    field_holding,
    fields_naming,
    has_any,
    versions_named,
    versions_that_worked,
)
from gvss_cli.evidence.selection.survey import Side, Survey
from gvss_cli.evidence.selection.versions import Versions
from gvss_cli.models.contract import Inquiry
from gvss_cli.store.runs import latest_plan
from gvss_cli.store.schema import UNKNOWN_PROVIDER


def sides_of(inquiry: Inquiry, names: Sequence[str], files: Sequence[str]) -> list[Side]:
    """`files` name the two runs, or the one file of both. No sides are needed where records name their versions."""
    if len(files) == 2:
        return _sides_of_files(inquiry, files)
    return _sides_in_file(inquiry, names, files[0]) if files else []


def pairs_of(inquiry: Inquiry, survey: Survey, names: Sequence[str]) -> list[Pair]:
    """The two sides; two versions or providers; one provider's newest version; or, with no name, every provider's."""
    if survey.sides:
        return [(survey.sides[0].label, survey.sides[1].label)]
    plan = last.plan if (last := latest_plan(inquiry.records.snapshot)) else None
    # A run's models begin together, so only its plan says which is the baseline.
    if plan and len(plan.pairs) == 1 and len(names) < 2 and not survey.filters.pool_versions:
        is_asked = all(model.name == name for model in plan.models for name in names)
        if is_asked and all(stratum.traffic == "suite" for stratum in survey.strata):
            return plan.pairs
    versions = Versions(survey, inquiry.settings.current)
    return [_named_pair(versions, *names)] if len(names) == 2 else _upgrades(inquiry, versions, names)


def runs_of(inquiry: Inquiry, names: Sequence[str], files: Sequence[str]) -> tuple[Survey, Pair]:
    """One pair's records, for people to look at and vote on."""
    # Nothing here reads a score, so a utility whose metrics these records lack must not stop it.
    inquiry = replace(inquiry, filters=replace(inquiry.filters, newest_pictures=True))
    survey = inquiry.survey(Scoring(metric="reward"), sides_of(inquiry, names, files), by_cell=False)
    if not survey.strata:
        raise NoEvidenceError("no_records", "There are no routing records. Add some with 'gvss ingest FILE'.")
    pairs = pairs_of(inquiry, survey, names)
    if len(pairs) > 1:
        upgraded = listed(candidate for _, candidate in pairs)
        raise UsageError("bad_option", f"Several providers have a new version: {upgraded}. Name one.")
    return survey, pairs[0]


def _named_pair(versions: Versions, baseline: str, candidate: str) -> Pair:
    old, new = (versions.require(Versioned.parse(name)) for name in (baseline, candidate))
    if old == new:
        raise UsageError(
            "same_version",
            f"'{baseline}' and '{candidate}' both mean {old}. Name two versions, baseline first, "
            "and leave out --pool-versions.",
        )
    return old, new


def _upgrades(inquiry: Inquiry, versions: Versions, names: Sequence[str]) -> list[Pair]:
    """Each provider's newest version against the one it replaces; or one provider's, even if rolled back."""
    wanted = Versioned.parse(names[0]) if names else None
    if wanted and wanted.version is not None:
        raise UsageError(
            "one_version", f"Name the baseline too ({wanted.name}@OLD {wanted}), or only the provider."
        )
    pairs = []
    for name in [versions.require(wanted).name] if wanted else versions.providers:
        upgrade = versions.upgrade(name)
        if upgrade and upgrade.rolled_back and not wanted:
            inquiry.notes.warn("rolled_back", f"{upgrade.candidate} was rolled back, and is not judged.")
        elif upgrade:
            pairs.append((upgrade.baseline, upgrade.candidate))
        pairs += [(upgrade.baseline, other) for other in upgrade.beside] if upgrade else []
    if not pairs:
        subject = f"{wanted} has one version only" if wanted else "No provider has a newer version in use"
        raise NoEvidenceError(
            "one_version_only",
            f"{subject}, so there is nothing to compare. Log provider_version and ingest the new version's "
            "records, or name two providers.",
        )
    return pairs


def _sides_of_files(inquiry: Inquiry, names: Sequence[str]) -> list[Side]:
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


def _sides_in_file(inquiry: Inquiry, names: Sequence[str], file: str) -> list[Side]:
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
        # A record that lacks the column may be either's.
        labels = map(Versioned.parse, (*names, UNKNOWN_PROVIDER))
        return [Side(label, condition) for label, condition in zip(labels, conditions, strict=True)]
    unknown = next(name for name, actions in meant.items() if not actions)
    if not any(meant.values()):
        _refuse_parts_of_values(inquiry, names, file)
    advice = (
        suggest(unknown, map(str, served))
        if served
        else "Name two columns of scores, or two values of a column."
    )
    raise UsageError("unknown_provider", f"{file} has no provider or column '{unknown}'. {advice}")


def _refuse_parts_of_values(inquiry: Inquiry, names: Sequence[str], file: str) -> None:
    """Data sets often name the model only in each image's file name."""
    word, escaped = r"(?:\b|_)({})(?:\b|_)", [re.escape(n) for n in sorted(names, key=len, reverse=True)]
    if found := field_holding(inquiry.records, list(map(word.format, escaped))):
        field, example = found
        option = shlex.quote(f"provider={field}~{word.format('|'.join(escaped))}")
        raise UsageError(
            "unknown_provider",
            f"In {file}, {names[0]} and {names[1]} are only part of the values of '{field}', such as "
            f"'{example[:80]}'. Take that part with --map {option}",
        )
