"""Signs in a model's own records that an assumption behind its intervals fails. The artifact keeps them."""

from collections.abc import Sequence

from gvss_cli.core.results import Notes, Notice
from gvss_cli.core.text import listed
from gvss_cli.diagnostics.history import History
from gvss_cli.diagnostics.row_changes import RowTest, Sides
from gvss_cli.diagnostics.tables import Loan
from gvss_cli.evidence.injections.counts import Labelled
from gvss_cli.evidence.injections.rows import OBSERVATION, TRANSITION, Row, Tally

_HISTORY_CODES = {TRANSITION: "hidden_difficulty", OBSERVATION: "reports_not_independent"}
_HISTORY_MESSAGES = {
    TRANSITION: "How a repair turns out depends on earlier steps: {}. Some images are harder than their label "
    "says, so costs and bounds over several steps do not hold. Give the hard ones their own label, and refit.",
    OBSERVATION: "Reports depend on earlier steps: {}. Another look tells less than the model assumes, so costs "
    "and bounds over several steps do not hold. Make each evaluation afresh, or give the images that mislead "
    "the evaluator their own label, and refit.",
}


def find_doubts(
    labelled: Labelled, tally: Tally, loan: Loan, declared_probes: Sequence[str], test: RowTest
) -> list[Notice]:
    found = Notes()
    if actions := _selectively_labelled(labelled, test):
        found.warn(
            "labels_not_typical",
            f"The labelled records of {listed(actions)} have other reports than the unlabelled ones. If "
            "records were picked for labelling by their report or outcome, these rows and their "
            "intervals are wrong: label a random sample, and fit it alone with --where.",
        )
    if rows := _beyond_the_gap(tally, loan, test):
        found.warn(
            "gap_refuted",
            f"Where real evidence exists, the gap is proven wider than {loan.gap:g}: {listed(rows, 3)}. "
            "The borrowed rows may be wrong. 'gvss transfer' measures the gap.",
        )
    if movers := labelled.moving_actions().intersection(declared_probes):
        found.warn(
            "probe_changes_state",
            f"In some records, a declared probe changes the label: {listed(sorted(movers))}. Bounds "
            "assume that it never does: if it can, remove it from diagnostic.probes, and refit.",
        )
    return found.warnings


def history_doubts(history: History) -> list[Notice]:
    """One for each table, with its clearest evidence."""
    clearest = {found.table: found.evidence for found in reversed(history.dependences)}
    return [
        Notice(_HISTORY_CODES[t], _HISTORY_MESSAGES[t].format(said)) for t, said in sorted(clearest.items())
    ]


def _selectively_labelled(labelled: Labelled, test: RowTest) -> list[str]:
    """Picking by the state, as injections are, gives the same sign and does no harm. So this can only warn.

    Records that begin in one known state are also compared among themselves, where some lack a next_label.
    """
    known, unknown = labelled.reports_by_labelling()
    both = {row: counts for row, counts in known.items() if row in unknown}
    changes = test.compare(Sides(both, unknown, {}), plan=False)
    return sorted({change.action for change in changes if change.changed})


def _beyond_the_gap(real: Tally, loan: Loan, test: RowTest) -> list[Row]:
    shared = {row: counts for row, counts in loan.tally.items() if row in real}
    changes = test.compare(Sides(shared, real, None), plan=False)
    return [change.row for change in changes if change.tv_lower > loan.gap]
