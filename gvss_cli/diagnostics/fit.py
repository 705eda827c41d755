"""Fitting diagnostic models: one for each version key, from its current regime, with what its tables assume."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from gvss_cli.core.artifacts import SavedHeldOut
from gvss_cli.core.errors import UsageError
from gvss_cli.core.question import Method
from gvss_cli.core.results import Json, Notes, Notice
from gvss_cli.core.text import case_variants, listed
from gvss_cli.core.windows import Window
from gvss_cli.diagnostics.history import History
from gvss_cli.diagnostics.latent import add_latent
from gvss_cli.diagnostics.parameters import TRIES, FitParameters
from gvss_cli.diagnostics.row_changes import RowTest, Sides
from gvss_cli.diagnostics.saved_model import KIND_NAME, current_key, regime_start
from gvss_cli.diagnostics.situations import Fitter
from gvss_cli.diagnostics.tables import Loan, Prior, model_tables
from gvss_cli.diagnostics.vocabulary import (
    Vocabulary,
    declared_or_seen,
    injections_of,
    read_vocabulary,
)
from gvss_cli.evidence.conditions import dated_from, passing
from gvss_cli.evidence.injections.counts import Discount, Injections, Labelled, by_field, by_fold
from gvss_cli.evidence.injections.episodes import with_each_value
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
from gvss_cli.evidence.injections.names import MOST_NAMES, bin_names
from gvss_cli.evidence.injections.rows import (
    OBSERVATION,
    TRANSITION,
    AboutRow,
    Row,
    Tally,
    categories_of,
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
from gvss_cli.store.schema import INJECTION, loose

# Added to each count when predicting, so that a category unseen in training is not infinitely surprising.
_SMOOTHING = 0.5
_HISTORY_CODES = {TRANSITION: "hidden_difficulty", OBSERVATION: "reports_not_independent"}
_HISTORY_MESSAGES = {
    TRANSITION: "How a repair turns out depends on earlier steps: {}. Some images are harder than their label "
    "says, so costs and bounds over several steps do not hold. Label whole episodes, and refit.",
    OBSERVATION: "Reports depend on earlier steps: {}. Another look tells less than the model assumes, so costs "
    "and bounds over several steps do not hold. Make each evaluation afresh, or give the images that mislead "
    "the evaluator their own label, and refit.",
}
METHOD_VERSION = 3


@dataclass(frozen=True)
class Selection:
    labelled: Labelled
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
    return Selection(injections.among(condition), window, discount)


def _keys_to_fit(inquiry: Inquiry, parameters: FitParameters) -> list[Json]:
    records, lending = inquiry.records, parameters.assume_gap is not None
    keys: list[Json] = []
    for seen in selected_keys(records, inquiry.settings, inquiry.filters, inquiry.notes):
        lends = lending and seen["evidence"] == SYNTHETIC
        wanted = [seen, *([seen | {"evidence": REAL}] if lends else [])]
        wanted = [key for key in wanted if parameters.evidence in (None, key["evidence"])]
        keys = [key for key in keys if key not in wanted] + wanted
        if not wanted:
            condition = passing(records, INJECTION, inquiry.filters) & with_key(records, seen)
            inquiry.notes.exclude("other_evidence", extent(records, condition).n)
    if len(keys) < 2:
        return keys
    return sorted(keys, key=lambda key: current_key(inquiry, key) == key)


def _draft(
    inquiry: Inquiry, parameters: FitParameters, vocabulary: Vocabulary, key: Json, name: str | None
) -> Draft:
    injections = injections_of(inquiry, vocabulary, parameters.report_bins)
    own = select(inquiry, injections, key, parameters, name)
    used, synthetic, gap = own.labelled.condition, {}, None
    if parameters.assume_gap is not None and key["evidence"] == REAL:
        # Where the synthetic model is fitted too, it accounts for its own records.
        notes = inquiry.notes if parameters.evidence else Notes()
        lender = select(
            replace(inquiry, notes=notes), injections, key | {"evidence": SYNTHETIC}, parameters, name
        )
        synthetic, gap = lender.labelled.tally(lender.discount), parameters.assume_gap
        used |= lender.labelled.condition
    prior, prior_id = _prior(inquiry, parameters)
    loan = Loan(synthetic, parameters.assume_gap or 0)
    saved = filter_parameters(inquiry.filters) | {
        "alpha": inquiry.confidence.alpha,
        "method": inquiry.confidence.method_for(fixed_size=True),
        "tv_margin": inquiry.settings.gate.tv_margin,
        "unit": injections.unit,
        "vocabulary": vars(vocabulary) | {"reports": inquiry.settings.diagnostic.reports},
        "assume_gap": gap,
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
        "situation": parameters.situation,
    }
    tables = _tables(inquiry, parameters, injections, vocabulary, key_label(key), own, loan, prior)
    counted = injections_used(inquiry.records, used)
    return Draft(
        KIND_NAME, name or default_name(key), METHOD_VERSION, key, saved, own.window, counted, tables
    )


def _prior(inquiry: Inquiry, parameters: FitParameters) -> tuple[Prior, str | None]:
    if not parameters.prior_model:
        return Prior(parameters.dirichlet), None
    artifact = inquiry.registry.load(parameters.prior_model, KIND_NAME)
    tally = saved_tally(artifact)
    scale = {row: min(parameters.prior_weight / units(tally, row), 1) for row in tally}
    pseudo = {row: {name: count * scale[row] for name, count in tally[row].items()} for row in tally}
    return Prior(parameters.dirichlet, pseudo), artifact["id"]


def _tables(
    inquiry: Inquiry,
    parameters: FitParameters,
    injections: Injections,
    vocabulary: Vocabulary,
    label: str,
    own: Selection,
    loan: Loan,
    prior: Prior,
) -> Json:
    alpha, method = inquiry.confidence.alpha, inquiry.confidence.method_for(fixed_size=True)
    labelled, notes = own.labelled, inquiry.notes
    tally = labelled.tally(own.discount)
    left_out = Notes(notes.warnings)
    labelled.note_left_out(left_out)
    for reason, count in left_out.excluded.items():
        # A latent fit uses every step; it only ignores the labels that are not evidence.
        notes.exclude(reason, 0 if parameters.latent else count)
    reports = _reports(labelled, loan, inquiry.settings.diagnostic.reports, parameters.report_bins)
    for names in (vocabulary.states, vocabulary.actions, reports):
        for group in case_variants(names):
            notes.warn(
                "names_differ_in_case", f"{listed(group)} count apart. If they are one, correct the log."
            )
    fitter = Fitter(vocabulary, reports, method, prior, own.discount)
    whole = fitter.situation(labelled, tally, alpha, loan)
    latent = parameters.latent and add_latent(
        whole.rows, labelled, vocabulary, reports, parameters.latent, whole.history, alpha, notes
    )
    whole = fitter.with_tries(whole, is_asked=TRIES in parameters.situation)
    if whole.by_try and TRIES not in parameters.situation:
        notes.warn(
            "rows_by_try",
            f"How a repair turns out depends on earlier steps ({label}), so each try has its own rows.",
        )
    field = next((name for name in parameters.situation if name != TRIES), None)
    parts = _parts(injections, labelled, field) if field else {}
    situations = {value: fitter.within(whole, part, alpha / len(parts)) for value, part in parts.items()}
    test = RowTest(alpha, method, inquiry.settings.gate.tv_margin)
    doubts = find_doubts(labelled, tally, loan, vocabulary.declared_probes, test)
    doubts += history_doubts(whole.history)
    for doubt in doubts:
        notes.warn(doubt.code, doubt.message)
    if not tally and not loan.tally:
        notes.warn(
            "no_independent_labels",
            f"No record has an independent label ({label}), so every row of its diagnostic model "
            "is unidentified. Inject known failures, or have people label some.",
        )
    categories = {OBSERVATION: reports, TRANSITION: vocabulary.states}
    validation = _validation(labelled, categories, parameters.split_by, field, test, label, notes)
    saved = whole.saved()
    history = saved.pop("history")
    return model_tables(whole.rows, vocabulary, reports) | {
        **saved,
        "situations": {value: situation.saved() for value, situation in situations.items()},
        "has_fixtures": labelled.has_units,
        "assumptions": _assumptions(parameters, method, loan, labelled.unit),
        "validation": validation | {"history": history, "doubts": doubts},
        "latent": latent,
    }


def _parts(injections: Injections, labelled: Labelled, field: str) -> dict[str, Labelled]:
    conditions = with_each_value(labelled, field)
    if len(conditions) > MOST_NAMES:
        raise UsageError(
            "too_many_situations",
            f"--situation {field}: it has over {MOST_NAMES} values. Name a coarser field.",
        )
    return {value: injections.among(condition) for value, condition in conditions.items()}


def _validation(
    labelled: Labelled,
    names: dict[str, list[str]],
    split_by: Sequence[str],
    situation: str | None,
    test: RowTest,
    label: str,
    notes: Notes,
) -> Json:
    folds, fields = by_fold(labelled), by_field(labelled, split_by)
    # Rows that differ by the situation are split already.
    unsplit = {name: parts for name, parts in fields.items() if loose(name) != loose(situation or "")}
    splits = find_splits(unsplit, names, test, dependent=labelled.repeats)
    clearest = {split.state: split for split in reversed(splits)}
    for split in reversed(clearest.values()):
        notes.warn(
            "taxonomy_too_coarse",
            f"Split the state '{split.state}' ({label}): {split.field} '{split.value}' and "
            f"'{split.other}' are {split.tv:.2f} apart in the {split.row}. "
            "More samples will only sharpen their mixture. If the field is known at the time, --situation "
            "can name it.",
        )
    for name in sorted(set(split_by) - fields.keys()):
        notes.warn("not_split", f"--split-by {name} was not tested: it has too few values, or too many.")
    return {
        "held_out": {table: held_out(folds, table, names[table]) for table in names},
        "fields_tested": list(fields),
        "splits": splits,
        "states_to_split": sorted(clearest),
    }


def _reports(labelled: Labelled, loan: Loan, declared: Sequence[str], edges: Sequence[float]) -> list[str]:
    """Unlabelled records name reports too: a report that the model lacks would seem impossible."""
    seen, bins = labelled.reports().union(categories_of([loan.tally])[OBSERVATION]), bin_names(edges)
    named = declared_or_seen("report", declared, seen.difference(bins))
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


@dataclass(frozen=True)
class Split(AboutRow):
    """Within one row, samples with this value of a field are proven unlike those with the other."""

    field: str
    value: str
    other: str
    tv: float


def held_out(folds: Sequence[Tally], table: str, names: Sequence[str]) -> SavedHeldOut | None:
    """Mean log-likelihood of a held-out sample, in nats; and that of a model that ignores the state."""
    rows = sorted({row for fold in folds for row in fold if row.table == table})
    if not rows or len(folds) < 2:
        return None
    tested = np.array([[vector(fold.get(row, {}), names) for row in rows] for fold in folds])
    trained = tested.sum(axis=0) - tested
    same_action = np.array([[row.action == other.action for other in rows] for row in rows], dtype=float)
    with_states, without_states = (
        float((tested * np.log(shares(counts + _SMOOTHING))).sum() / tested.sum())
        for counts in (trained, same_action @ trained)
    )
    return {"n": float(tested.sum()), "log_likelihood": with_states, "without_states": without_states}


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
