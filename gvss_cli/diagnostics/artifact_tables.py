"""One version key's records into the tables of its artifact, with what they assume."""

from collections.abc import Sequence
from dataclasses import dataclass

from gvss_cli.core.question import Method
from gvss_cli.core.results import Json, Notes
from gvss_cli.diagnostics.broken_assumptions import find_doubts, history_doubts
from gvss_cli.diagnostics.latent_rows import add_latent
from gvss_cli.diagnostics.parameters import FitParameters
from gvss_cli.diagnostics.row_changes import RowTest
from gvss_cli.diagnostics.step_dependence import find_history
from gvss_cli.diagnostics.tables import Loan, Prior, model_rows, model_tables
from gvss_cli.diagnostics.validation import find_splits, held_out
from gvss_cli.diagnostics.vocabulary import Vocabulary, declared_or_seen, note_case_variants
from gvss_cli.evidence.conditions import Condition
from gvss_cli.evidence.injections.counts import Discount, Injections
from gvss_cli.evidence.injections.names import bin_names
from gvss_cli.evidence.injections.rows import OBSERVATION, TRANSITION, Tally, row_name
from gvss_cli.evidence.injections.step_counts import count_steps
from gvss_cli.evidence.injections.strata import by_field, by_fold


@dataclass(frozen=True)
class Material:
    """`synthetic` is what a real model may borrow."""

    injections: Injections
    vocabulary: Vocabulary
    declared_reports: Sequence[str]
    label: str
    condition: Condition
    discount: Discount | None
    synthetic: Tally
    prior: Prior


def fit_tables(
    material: Material, parameters: FitParameters, alpha: float, method: Method, margin: float, notes: Notes
) -> Json:
    injections, vocabulary = material.injections, material.vocabulary
    labelled = injections.among(material.condition)
    tally = labelled.tally(material.discount)
    left_out = Notes(notes.warnings)
    labelled.note_left_out(left_out)
    for reason, count in left_out.excluded.items():
        # A latent fit uses every step; it only ignores the labels that are not evidence.
        notes.exclude(reason, 0 if parameters.latent else count)
    reports = _reports(material, parameters)
    note_case_variants([vocabulary.states, vocabulary.actions, reports], notes)
    loan = Loan(material.synthetic, parameters.assume_gap or 0)
    rows = model_rows(tally, vocabulary, reports, alpha, method, material.prior, loan)
    history = find_history(count_steps(injections, material.condition), rows, alpha)
    latent = parameters.latent and add_latent(
        rows, injections, material.condition, vocabulary, reports, parameters.latent, history, alpha, notes
    )
    test = RowTest(alpha, method, margin)
    doubts = find_doubts(labelled, tally, loan, vocabulary.declared_probes, test)
    doubts += history_doubts(history)
    for doubt in doubts:
        notes.warn(doubt.code, doubt.message)
    if not tally and not loan.tally:
        notes.warn(
            "no_independent_labels",
            f"No record has an independent label ({material.label}), so every row of its diagnostic model "
            "is unidentified. Inject known failures, or have people label some.",
        )
    return model_tables(rows, vocabulary, reports) | {
        "has_fixtures": labelled.has_units,
        "assumptions": _assumptions(parameters, method, loan, injections.unit),
        "validation": _validation(material, parameters, reports, test, notes)
        | {"history": history, "doubts": doubts},
        "latent": latent,
    }


def _validation(
    material: Material, parameters: FitParameters, reports: Sequence[str], test: RowTest, notes: Notes
) -> Json:
    injections, condition = material.injections, material.condition
    names = {OBSERVATION: reports, TRANSITION: material.vocabulary.states}
    folds, fields = by_fold(injections, condition), by_field(injections, condition, parameters.split_by)
    splits = find_splits(fields, names, test, dependent=injections.among(condition).repeats)
    clearest = {split.state: split for split in reversed(splits)}
    for split in reversed(clearest.values()):
        row = row_name(split.table, split.action, split.state)
        notes.warn(
            "taxonomy_too_coarse",
            f"Split the state '{split.state}' ({material.label}): {split.field} '{split.value}' and "
            f"'{split.other}' are {split.tv:.2f} apart in the {row}. "
            "More samples will only sharpen their mixture.",
        )
    for name in sorted(set(parameters.split_by) - fields.keys()):
        notes.warn("not_split", f"--split-by {name} was not tested: it has too few values, or too many.")
    return {
        "held_out": {table: held_out(folds, table, names[table]) for table in names},
        "fields_tested": list(fields),
        "splits": splits,
        "states_to_split": sorted(clearest),
    }


def _reports(material: Material, parameters: FitParameters) -> list[str]:
    """Unlabelled records name reports too: a report that the model lacks would seem impossible."""
    borrowed = {
        name for row, counts in material.synthetic.items() if row.table == OBSERVATION for name in counts
    }
    bins = bin_names(parameters.report_bins)
    seen = material.injections.among(material.condition).reports() | borrowed
    named = declared_or_seen("report", material.declared_reports, seen.difference(bins))
    return list(dict.fromkeys([*(bins if seen.intersection(bins) else []), *named]))


def _assumptions(parameters: FitParameters, method: Method, loan: Loan, unit: str | None) -> list[str]:
    units = f"Records that differ in {unit}" if unit else "Fixtures, and records without one,"
    said = [f"{units} are independent, and the states and reports are complete."]
    if unit:
        said.append(f"Each {unit} counts once in a row, so the row describes the average {unit}.")
    said.append("Which records got labels did not depend on their reports or on how the action turned out.")
    if parameters.half_life:
        said.append(
            "Older records weigh less, and n is the sum of the weights. The intervals hold if the rows did "
            "not change; under drift they describe a weighted average of the past, which lags the present."
        )
    else:
        stretch = "within the window" if parameters.window else "while these records were made"
        said.append(f"The rows did not change {stretch}.")
    if method is not Method.ANYTIME:
        said.append("The number of samples was chosen without looking at their results.")
    if loan.tally:
        said.append(f"Each transferred row is within {loan.gap:g} of its synthetic row, in total variation.")
    if parameters.latent:
        said.append("Latent estimates assume that the state is Markov. No interval rests on them.")
    return said
