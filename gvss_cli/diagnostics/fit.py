"""Fitting diagnostic models: one for each version key, from its current regime."""

from dataclasses import dataclass, replace

from gvss_cli.core.errors import UsageError
from gvss_cli.core.results import Json, Notes
from gvss_cli.core.windows import Window
from gvss_cli.diagnostics.artifact_tables import Material, fit_tables
from gvss_cli.diagnostics.parameters import FitParameters
from gvss_cli.diagnostics.regime import regime_start
from gvss_cli.diagnostics.saved_model import KIND_NAME, current_key
from gvss_cli.diagnostics.tables import Prior
from gvss_cli.diagnostics.vocabulary import Vocabulary, injections_of, read_vocabulary
from gvss_cli.evidence.conditions import Condition, dated_from, passing
from gvss_cli.evidence.injections.counts import Discount, Injections
from gvss_cli.evidence.injections.keys import REAL, SYNTHETIC, key_label, selected_keys, with_key
from gvss_cli.evidence.injections.rows import saved_tally, units
from gvss_cli.evidence.injections.selection import DATED, extent, injections_used
from gvss_cli.evidence.model_records import filter_parameters, fit_window, since_change
from gvss_cli.models.artifact import Draft
from gvss_cli.models.contract import Inquiry
from gvss_cli.models.registry import Fitted
from gvss_cli.store.schema import INJECTION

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
