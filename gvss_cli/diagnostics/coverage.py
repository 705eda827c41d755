"""How much independent evidence each action has in each state."""

from dataclasses import dataclass, field

from gvss_cli.core.question import Filters
from gvss_cli.core.results import Json, Notes
from gvss_cli.core.settings import Settings
from gvss_cli.diagnostics.vocabulary import Vocabulary, read_vocabulary
from gvss_cli.evidence.injections.counts import Injections
from gvss_cli.evidence.injections.keys import key_label, key_sql, selected_keys
from gvss_cli.evidence.injections.rows import OBSERVATION, TRANSITION, Identification, Row, Tally, units
from gvss_cli.evidence.injections.unit import injection_unit
from gvss_cli.store.records import Records
from gvss_cli.store.schema import INJECTION
from gvss_cli.store.sql_text import all_of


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


def row_coverage(records: Records, settings: Settings, filters: Filters, notes: Notes) -> list[CoverageRow]:
    """Every action in every state, for each version key, oldest key first."""
    keys = selected_keys(records, settings, filters, notes)
    if not keys:
        return []
    where = records.filter_sql(INJECTION, Filters(where=filters.where))
    vocabulary = read_vocabulary(records, settings.diagnostic, notes, where)
    injections = Injections(records, vocabulary.probes, unit=injection_unit(records, settings.unit, notes))
    rows = []
    for keyed in keys:
        condition = all_of([records.filter_sql(INJECTION, filters), key_sql(records, keyed.key)])
        injections.among(condition).note_left_out(notes)
        rows += covered(injections.among(condition).tally(), vocabulary, keyed.key)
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
