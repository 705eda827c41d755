"""The states, actions and probes of a log: those declared, else those that its records use."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from gvss_cli.core.artifacts import DiagnosticArtifact
from gvss_cli.core.errors import UsageError, suggest
from gvss_cli.core.results import Notes
from gvss_cli.core.settings import DiagnosticSettings
from gvss_cli.core.text import listed
from gvss_cli.evidence.injections.counts import Injections, injection_unit
from gvss_cli.evidence.injections.names import MOST_NAMES, Names, read_names
from gvss_cli.models.contract import Inquiry

OK = "ok"
DEFAULT_STATES = (
    OK,
    "sampling",
    "constraint",
    "compilation",
    "search",
    "reachability",
    "evaluator",
    "intent",
)


@dataclass(frozen=True)
class Vocabulary:
    states: list[str]
    actions: list[str]
    declared_probes: list[str]
    # Actions with no next_label anywhere. Their reports count, but their effect on the state is unknown.
    inferred_probes: list[str]
    # Default states that no record names.
    unused_states: list[str]

    @property
    def probes(self) -> list[str]:
        return self.declared_probes + self.inferred_probes

    @classmethod
    def of(cls, artifact: DiagnosticArtifact) -> "Vocabulary":
        return cls(
            artifact["states"],
            artifact["actions"],
            artifact["declared_probes"],
            artifact["inferred_probes"],
            artifact["unused_states"],
        )


def read_vocabulary(inquiry: Inquiry, *, infer: bool = True) -> Vocabulary:
    """The names in the records that pass --where. Probes are inferred from all records."""
    names = read_names(inquiry.records, inquiry.filters.where)
    return vocabulary_of(names, inquiry.settings.diagnostic, inquiry.notes, infer=infer)


def injections_of(inquiry: Inquiry, vocabulary: Vocabulary, bins: Sequence[float] = ()) -> Injections:
    unit = injection_unit(inquiry.records, inquiry.settings.unit, inquiry.notes)
    return Injections(inquiry.records, vocabulary.probes, bins, unit=unit)


def vocabulary_of(
    names: Names, declared: DiagnosticSettings, notes: Notes, *, infer: bool = True
) -> Vocabulary:
    used, labels, moving = names.actions, names.labels, names.repairs
    states = declared_or_seen("state", declared.states, labels) if declared.states else _states(labels, notes)
    actions = declared_or_seen("action", declared.actions, used)
    probes = names.probes.union(declared.probes)
    unmoved = [name for name in actions if name in used and name not in moving | probes]
    inferred = unmoved if infer else []
    for name in sorted(set(declared.probes) - names.every_action - set(actions)):
        notes.warn("unknown_probe", f"The probe '{name}' in gvss.toml is no action. {suggest(name, actions)}")
    if inferred:
        notes.warn("probe_inferred", inferred_probes_message(inferred))
    elif unmoved:
        notes.warn(
            "probe_not_assumed",
            f"No record of {listed(unmoved)} has a next_label. A latent fit assumes only declared probes: "
            "list those that leave the state alone under diagnostic.probes in gvss.toml.",
        )
    unused = [] if declared.states or not labels else [name for name in states if name not in labels]
    return Vocabulary(states, actions, [name for name in actions if name in probes], inferred, unused)


def inferred_probes_message(actions: Sequence[str]) -> str:
    return (
        f"No record of {listed(actions)} has a next_label, so each is inferred to be a probe, and nothing is "
        "known of its effect on the state. If it has none, list it under diagnostic.probes in gvss.toml."
    )


def declared_or_seen(noun: str, declared: Sequence[str], seen: Iterable[str]) -> list[str]:
    names = sorted(set(seen))
    if not declared:
        return few_enough(noun, names)
    for name in sorted(set(names) - set(declared)):
        raise UsageError(
            f"undeclared_{noun}",
            f"The records have the {noun} '{name}', which diagnostic.{noun}s in gvss.toml does not list. "
            f"{suggest(name, declared)} Add it there, or retract those records.",
        )
    return list(dict.fromkeys(declared))


def few_enough(noun: str, names: list[str]) -> list[str]:
    if len(names) > MOST_NAMES:
        fix = "For numeric scores, use 'gvss fit diagnostic --report-bins 4'." if noun == "report" else ""
        raise UsageError(
            f"too_many_{noun}s",
            f"The injection records have {len(names):,} different {noun}s ({listed(names, 3)}), and a table "
            f"holds {MOST_NAMES}. {fix or 'Check the field mapping.'}",
        )
    return names


def place_of(noun: str, name: str, known: Sequence[str], where: str = "") -> int:
    if name not in known:
        raise UsageError(
            f"unknown_{noun}", f"{where}The model has no {noun} '{name}'. {suggest(name, known)}"
        )
    return known.index(name)


def _states(labels: set[str], notes: Notes) -> list[str]:
    if labels and labels.isdisjoint(DEFAULT_STATES[1:]):
        return few_enough("state", sorted(labels, key=lambda name: (name != OK, name)))
    extra = sorted(labels.difference(DEFAULT_STATES))
    if extra:
        notes.warn(
            "extra_states",
            f"Labels outside the default states were added to them: {listed(extra)}. If one is misspelt, "
            "correct the log; otherwise declare diagnostic.states in gvss.toml.",
        )
    return few_enough("state", [*DEFAULT_STATES, *extra])
