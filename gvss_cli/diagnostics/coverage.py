"""How much independent evidence each action has in each state."""

from dataclasses import dataclass, field

from gvss_cli.core.results import Json
from gvss_cli.diagnostics.vocabulary import Vocabulary, injections_of, read_vocabulary
from gvss_cli.evidence.conditions import passing
from gvss_cli.evidence.injections.keys import key_label, selected_keys, with_key
from gvss_cli.evidence.injections.rows import OBSERVATION, TRANSITION, Identification, Row, Tally, units
from gvss_cli.models.contract import Inquiry
from gvss_cli.store.schema import INJECTION


@dataclass(frozen=True)
class CoverageRow:
    """`observations` end in the state and `transitions` begin in it. Both count fixtures once."""

    action: str
    state: str
    observations: float
    transitions: float
    identification: Identification
    probe: bool
    evidence: str
    version: str
    version_key: Json = field(hash=False)

    @property
    def n(self) -> float:
        """How often the action was tried in this state."""
        return self.observations if self.probe else self.transitions


def row_coverage(inquiry: Inquiry) -> list[CoverageRow]:
    """Every action in every state, for each version key, oldest key first."""
    records, filters, notes = inquiry.records, inquiry.filters, inquiry.notes
    keys = selected_keys(records, inquiry.settings, filters, notes)
    if not keys:
        return []
    vocabulary = read_vocabulary(inquiry)
    injections = injections_of(inquiry, vocabulary)
    rows = []
    for key in keys:
        labelled = injections.among(passing(records, INJECTION, filters) & with_key(records, key))
        labelled.note_left_out(notes)
        rows += covered(labelled.tally(), vocabulary, key)
    return rows


def covered(tally: Tally, vocabulary: Vocabulary, key: Json) -> list[CoverageRow]:
    rows = []
    for action in vocabulary.actions:
        for state in vocabulary.states:
            seen, moved = (units(tally, Row(table, action, state)) for table in (OBSERVATION, TRANSITION))
            probe = action in vocabulary.probes
            status = Identification.DIRECT if (seen if probe else moved) else Identification.UNIDENTIFIED
            rows.append(
                CoverageRow(action, state, seen, moved, status, probe, key["evidence"], key_label(key), key)
            )
    return rows
