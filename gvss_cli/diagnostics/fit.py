"""Fitting diagnostic models: one for each version key, from its current regime, with what its tables assume."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from gvss_cli.core.errors import UsageError
from gvss_cli.core.question import Method
from gvss_cli.core.results import Json, Notes, Notice
from gvss_cli.core.text import listed
from gvss_cli.core.windows import Window
from gvss_cli.diagnostics.history import History, find_history
from gvss_cli.diagnostics.latent import add_latent
from gvss_cli.diagnostics.parameters import FitParameters
from gvss_cli.diagnostics.regime import regime_start
from gvss_cli.diagnostics.row_changes import RowTest, Sides
from gvss_cli.diagnostics.saved_model import KIND_NAME, current_key
from gvss_cli.diagnostics.tables import Loan, Prior, model_rows, model_tables
from gvss_cli.diagnostics.vocabulary import (
    Vocabulary,
    declared_or_seen,
    injections_of,
    note_case_variants,
    read_vocabulary,
)
from gvss_cli.evidence.conditions import Condition, dated_from, passing
from gvss_cli.evidence.injections.counts import Discount, Injections, Labelled, by_field, by_fold
from gvss_cli.evidence.injections.episodes import count_steps
from gvss_cli.evidence.injections.keys import (
    DATED,
    REAL,
    SYNTHETIC,
    extent,
    injections_used,
    key_label,
    selected_keys,
    with_key,
)
from gvss_cli.evidence.injections.names import bin_names
from gvss_cli.evidence.injections.rows import (
    OBSERVATION,
    TRANSITION,
    Row,
    Tally,
    row_name,
    saved_tally,
    units,
    vector,
)
from gvss_cli.evidence.model_records import filter_parameters, fit_window, since_change
from gvss_cli.models.artifact import Draft
from gvss_cli.models.contract import Inquiry
from gvss_cli.models.registry import Fitted
from gvss_cli.stats.categorical import (
    TwoSamples,
    difference_interval,
    free_categories,
    shares,
    total_variation,
    tv_lower,
)
from gvss_cli.store.schema import INJECTION

# Added to each count when predicting, so that a category unseen in training is not infinitely surprising.
_SMOOTHING = 0.5
_HISTORY_CODES = {TRANSITION: "hidden_difficulty", OBSERVATION: "reports_not_independent"}
_HISTORY_MESSAGES = {
    TRANSITION: "How a repair turns out depends on earlier steps: {}. Some images are harder than their label "
    "says, so costs and bounds over several steps do not hold. Give the hard ones their own label, and refit.",
    OBSERVATION: "Reports depend on earlier steps: {}. Another look tells less than the model assumes, so costs "
    "and bounds over several steps do not hold. Make each evaluation afresh, or give the images that mislead "
    "the evaluator their own label, and refit.",
}
METHOD_VERSION = 2


@dataclass(frozen=True)
class Selection:
    condition: Condition
    window: Window
    discount: Discount | None


def fit_diagnostic(inquiry: Inquiry, parameters: FitParameters, name: str | None) -> list[Fitted]:
    """Oldest key first, so that the current one's model is the newest."""
    keys = _keys_to_fit(inquiry, parameters)
    if not keys:
        return []
    vocabulary = read_vocabulary(inquiry, infer=not parameters.latent)
    drafts = [_draft(inquiry, parameters, vocabulary, key, name) for key in keys]
    return [inquiry.registry.save(draft) for draft in drafts]


def default_name(key: Json) -> str:
    return "-".join(part for part in (key["provider"], key["evidence"]) if part)


def select(
    inquiry: Inquiry, injections: Injections, key: Json, parameters: FitParameters, name: str | None = None
) -> Selection:
    """The key's records that pass the filters, lie in the window, and follow its last proven change."""
    records, notes = inquiry.records, inquiry.notes
    condition = passing(records, INJECTION, inquiry.filters) & with_key(records, key)
    after = regime_start(inquiry, injections, key, name or default_name(key), condition)
    window = replace(fit_window(records, inquiry.filters), after=after)
    count, _, newest = extent(records, condition)
    cuts, discount = {"before_change": since_change(after)} if after else {}, None
    if count and (parameters.window or parameters.half_life):
        if newest is None:
            raise UsageError(
                "no_times", "--window and --discount need records with a time. Log one, or drop them."
            )
        cuts["no_time"] = DATED
        if parameters.window and parameters.window < newest - newest.min.replace(tzinfo=newest.tzinfo):
            since = newest - parameters.window
            window = replace(window, since=max(since, window.since or since))
            cuts["outside_window"] = dated_from(since)
        if parameters.half_life:
            discount = Discount(newest, parameters.half_life)
    for reason, kept in cuts.items():
        condition &= kept
        remaining = extent(records, condition).n
        notes.exclude(reason, count - remaining)
        count = remaining
    return Selection(condition, window, discount)


def _keys_to_fit(inquiry: Inquiry, parameters: FitParameters) -> list[Json]:
    records, lending = inquiry.records, parameters.assume_gap is not None
    keys: list[Json] = []
    for keyed in selected_keys(records, inquiry.settings, inquiry.filters, inquiry.notes):
        lends = lending and keyed.key["evidence"] == SYNTHETIC
        wanted = [keyed.key, *([keyed.key | {"evidence": REAL}] if lends else [])]
        wanted = [key for key in wanted if parameters.evidence in (None, key["evidence"])]
        keys = [key for key in keys if key not in wanted] + wanted
        if not wanted:
            inquiry.notes.exclude("other_evidence", keyed.records)
    if len(keys) < 2:
        return keys
    return sorted(keys, key=lambda key: current_key(inquiry, key) == key)


def _draft(
    inquiry: Inquiry, parameters: FitParameters, vocabulary: Vocabulary, key: Json, name: str | None
) -> Draft:
    injections = injections_of(inquiry, vocabulary, parameters.report_bins)
    own = select(inquiry, injections, key, parameters, name)
    lender = None
    if parameters.assume_gap is not None and key["evidence"] == REAL:
        # Where the synthetic model is fitted too, it accounts for its own records.
        notes = inquiry.notes if parameters.evidence else Notes()
        lender = select(
            replace(inquiry, notes=notes), injections, key | {"evidence": SYNTHETIC}, parameters, name
        )
    prior, prior_id = _prior(inquiry, parameters)
    material = Material(
        injections=injections,
        vocabulary=vocabulary,
        declared_reports=inquiry.settings.diagnostic.reports,
        label=key_label(key),
        condition=own.condition,
        discount=own.discount,
        synthetic=injections.among(lender.condition).tally(lender.discount) if lender else {},
        prior=prior,
    )
    alpha, method = inquiry.confidence.alpha, inquiry.confidence.method_for(fixed_size=True)
    margin = inquiry.settings.gate.tv_margin
    saved = filter_parameters(inquiry.filters) | {
        "alpha": alpha,
        "method": method,
        "tv_margin": margin,
        "unit": injections.unit,
        "vocabulary": vars(vocabulary) | {"reports": material.declared_reports},
        "assume_gap": parameters.assume_gap if lender else None,
        "latent": parameters.latent,
        "prior": {
            "dirichlet": parameters.dirichlet,
            "model": prior_id,
            "weight": prior_id and parameters.prior_weight,
        },
        "window_seconds": parameters.window.total_seconds() if parameters.window else None,
        "half_life_seconds": parameters.half_life.total_seconds() if parameters.half_life else None,
        "report_bins": parameters.report_bins,
        "split_by": parameters.split_by,
    }
    tables = fit_tables(material, parameters, alpha, method, margin, inquiry.notes)
    used = injections_used(inquiry.records, own.condition | lender.condition if lender else own.condition)
    return Draft(KIND_NAME, name or default_name(key), METHOD_VERSION, key, saved, own.window, used, tables)


def _prior(inquiry: Inquiry, parameters: FitParameters) -> tuple[Prior, str | None]:
    if not parameters.prior_model:
        return Prior(parameters.dirichlet), None
    artifact = inquiry.registry.load(parameters.prior_model, KIND_NAME)
    tally = saved_tally(artifact)
    scale = {row: min(parameters.prior_weight / units(tally, row), 1) for row in tally}
    pseudo = {row: {name: count * scale[row] for name, count in tally[row].items()} for row in tally}
    return Prior(parameters.dirichlet, pseudo), artifact["id"]


@dataclass(frozen=True)
class HeldOut:
    """Mean log-likelihood of a held-out sample, in nats; and that of a model that ignores the state."""

    n: float
    log_likelihood: float
    without_states: float


@dataclass(frozen=True)
class Split:
    """Within one row, samples with this value of a field are proven unlike those with the other."""

    table: str
    action: str
    state: str
    field: str
    value: str
    other: str
    tv: float


def held_out(folds: Sequence[Tally], table: str, names: Sequence[str]) -> HeldOut | None:
    rows = sorted({row for fold in folds for row in fold if row.table == table})
    if not rows or len(folds) < 2:
        return None
    tested = np.array([[vector(fold.get(row, {}), names) for row in rows] for fold in folds])
    trained = tested.sum(axis=0) - tested
    same_action = np.array([[row.action == other.action for other in rows] for row in rows], dtype=float)
    scores = (
        float((tested * np.log(shares(counts + _SMOOTHING))).sum() / tested.sum())
        for counts in (trained, same_action @ trained)
    )
    return HeldOut(float(tested.sum()), next(scores), next(scores))


def find_splits(
    by_field: Mapping[str, Mapping[Any, Tally]],
    names: Mapping[str, Sequence[str]],
    test: RowTest,
    *,
    dependent: bool,
) -> list[Split]:
    """Each value of each field against the row's commonest, with the error level shared over them all."""
    pairs = [pair for field, tallies in by_field.items() for pair in _pairs(field, tallies)]
    alpha = test.alpha / max(sum(free_categories(len(names[row.table])) for row, *_ in pairs), 1)
    splits = []
    for table, categories in names.items():
        chosen = [pair for pair in pairs if pair[0].table == table]
        if not chosen:
            continue
        counts = [
            [vector(by_field[field][value][row], categories) for value in values]
            for row, field, *values in chosen
        ]
        first, second = np.array(counts).transpose(1, 0, 2)
        distance = total_variation(shares(first) - shares(second))
        far = np.flatnonzero(distance > test.margin)
        if far.size:
            contrast = TwoSamples(first[far], second[far], independent=not dependent)
            for place in far[tv_lower(*difference_interval(contrast, alpha, test.method)) > 0]:
                row, field, value, other = chosen[place]
                tv = float(distance[place])
                splits.append(Split(row.table, row.action, row.state, field, value, other, tv))
    return sorted(splits, key=lambda split: -split.tv)


def _pairs(field: str, tallies: Mapping[Any, Tally]) -> list[tuple[Row, str, str, str]]:
    sizes: dict[Row, dict[str, float]] = {}
    for value, tally in tallies.items():
        for row in tally if value is not None else ():
            sizes.setdefault(row, {})[value] = units(tally, row)
    pairs = []
    for row, by_value in sizes.items():
        commonest = max(by_value, key=by_value.__getitem__)
        pairs += [(row, field, value, commonest) for value in by_value if value != commonest]
    return pairs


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
