"""Does a diagnostic model still hold?"""

from dataclasses import dataclass, replace
from datetime import datetime

from gvss_cli.core.artifacts import DiagnosticArtifact
from gvss_cli.core.question import Method
from gvss_cli.core.results import Json, Notes, Verdict
from gvss_cli.core.text import counted, listed
from gvss_cli.core.times import iso
from gvss_cli.core.windows import Window
from gvss_cli.diagnostics.row_changes import RowChange, RowStatus, RowTest, verdict_of
from gvss_cli.diagnostics.saved_model import SavedModel, apart_from_day_noise, current_key
from gvss_cli.diagnostics.silent_changes import ChangeHistory, SilentChange, scan_history
from gvss_cli.diagnostics.vocabulary import Vocabulary
from gvss_cli.evidence.conditions import Condition, dated_from, passing
from gvss_cli.evidence.injections.counts import Injections
from gvss_cli.evidence.injections.keys import from_commit, in_population, key_changes, of_actions, with_key
from gvss_cli.evidence.injections.rows import TRANSITION, Identification, Row, Tally, saved_rows, vector
from gvss_cli.evidence.model_records import since_change
from gvss_cli.models.contract import Check, Kind, ModelVerdict, Status
from gvss_cli.stats.categorical import free_categories, share_interval, tv_lower
from gvss_cli.store.schema import INJECTION

_REFIT = "Run 'gvss fit diagnostic', and use the new model."
# The model's key and the current one each get a scan, a comparison, and a test of rows without labels.
_SHARES = 6
# For each row, the shares that the model claims, and how far off it allows that they are.
_Claims = dict[Row, tuple[dict[str, float], float]]


@dataclass(frozen=True)
class _Trial:
    """The model against the latest regime of one key's later records."""

    later: int
    unusable: int
    rows: list[RowChange]
    refuted: list[Row]
    # Rows of which the later records speak, and the model does not.
    unknown: list[Row]
    # The last change that lasted, and all of them.
    change: SilentChange | None
    changes: list[SilentChange]


def is_current(check: Check, artifact: DiagnosticArtifact) -> bool:
    model = SavedModel(artifact, check)
    return not key_changes(model.key, _current(check, model) or model.key)


def judge(check: Check, artifact: DiagnosticArtifact) -> ModelVerdict:
    if all(row["identification"] == "unidentified" for row in saved_rows(artifact).values()):
        return ModelVerdict(
            Status.UNIDENTIFIED,
            "No row has independent evidence: labels that a model or an evaluator gave prove nothing.",
            "Inject or label known failures, and refit. 'gvss plan diagnostic' says where.",
        )
    model = SavedModel(artifact, check)
    current = _current(check, model)
    if current is None:
        return ModelVerdict(
            Status.UNIDENTIFIED,
            "This store has no injection records for its provider, so nothing here can test it.",
            "Ingest recent injection records, or name the running version with --current FIELD=VALUE.",
        )
    own = _trial(check, model, model.key)
    changes = key_changes(model.key, current)
    trial = _trial(check, model, current) if changes else own
    what = f"The version changed ({listed(changes)})" if changes else None
    if own.change and not changes:
        what = f"Its rows changed around {iso(own.change.change_time)[:10]} with no new version"
    if verdict := _invalidated(trial, what) or _invalidated(own, None) or _mixed(artifact, own):
        return verdict
    verdict = _after_change(check, artifact, trial, what) if what else _valid(own)
    if not trial.unknown:
        return verdict
    reason = f"{verdict.reason} It knows nothing of what later records show in: {listed(trial.unknown, 3)}."
    return replace(verdict, reason=reason, next_step=_REFIT)


KIND = Kind(is_current, judge)


def _current(check: Check, model: SavedModel) -> Json | None:
    scope = in_population(check.records, model.population)
    return current_key(check, model.key, scope, check.current)


def _trial(check: Check, model: SavedModel, key: Json) -> _Trial:
    records, window, margin = check.records, Window.of(model.artifact), check.settings.gate.tv_margin
    test = RowTest(check.confidence.alpha / _SHARES, check.confidence.method or Method.ANYTIME, margin)
    scanned = chosen = (
        in_population(records, model.population)
        & passing(records, INJECTION, check.filters)
        & with_key(records, key)
    )
    if key == model.key:
        begins = [window.since, window.after.time if window.after and not model.is_held else None]
        for time in filter(None, begins):
            scanned &= dated_from(time)
        scanned &= since_change(window.after if model.is_held else None)
    pooled = model.artifact["parameters"]["pool_versions"]
    history = ChangeHistory(0, []) if pooled else scan_history(model.injections, scanned, test.alpha, margin)
    changes = history.lasting
    later = chosen & (~with_key(records, model.key) | model.later)
    if changes:
        later &= dated_from(changes[-1].change_time)
    elif not pooled and history.days < 2 and (commit := model.changed_commit(scanned, test.alpha, margin)):
        later &= from_commit(commit)
    left_out = Notes()
    count = model.injections.among(later).note_left_out(left_out)
    sides = model.against(later)
    rows = test.compare(sides, plan=key != model.key)
    if key == model.key:
        rows = apart_from_day_noise(model, rows, later, history, test.alpha)
    claims = _indirect_rows(model.artifact) | _probe_rows(model.artifact)
    refuted = _refuted(claims, sides.candidate | _probe_moves(model, later), test)
    unknown = sorted(sides.candidate.keys() - sides.baseline.keys() - claims.keys())
    unusable = sum(left_out.excluded.values())
    return _Trial(count, unusable, rows, refuted, unknown, changes[-1] if changes else None, history.changes)


def _refuted(claims: _Claims, later: Tally, test: RowTest) -> list[Row]:
    """The rows without labels of their own that later labels prove wrong by more than the margin."""
    refuted = []
    for row in sorted(claims.keys() & later.keys()):
        claimed, radius = claims[row]
        names = list(claimed | later[row])
        level = test.alpha / len(claims) / free_categories(len(names))
        low, high = share_interval(vector(later[row], names), level, test.method)
        estimate, allowed = vector(claimed, names), max(test.margin, radius)
        if tv_lower(low - estimate, high - estimate) > allowed:
            refuted.append(row)
    return refuted


def _indirect_rows(artifact: DiagnosticArtifact) -> _Claims:
    indirect = (Identification.TRANSFERRED, Identification.LATENT)
    return {
        row: (saved["estimate"], saved["tv_radius"] if saved["identification"] == "transferred" else 0.0)
        for row, saved in saved_rows(artifact).items()
        if saved["estimate"] and saved["identification"] in indirect
    }


def _probe_rows(artifact: DiagnosticArtifact) -> _Claims:
    """The claim that each probe leaves each state alone."""
    return {
        Row(TRANSITION, action, state): ({state: 1.0}, 0.0)
        for action in Vocabulary.of(artifact).probes
        for state in artifact["states"]
    }


def _probe_moves(model: SavedModel, later: Condition) -> Tally:
    """The transitions of the model's probes, counted as if they were any other action's."""
    probes = model.injections.probes
    if not probes or not model.injections.has("next_label"):
        return {}
    unassuming = Injections(model.inquiry.records, (), unit=model.injections.unit)
    tally = unassuming.among(later & of_actions(probes)).tally()
    return {row: counts for row, counts in tally.items() if row.table == TRANSITION}


def _invalidated(trial: _Trial, what: str | None) -> ModelVerdict | None:
    changed = sorted((row for row in trial.rows if row.changed), key=lambda row: -(row.tv or 0))
    if not changed and not trial.refuted:
        return None
    names = listed(dict.fromkeys([*(row.row for row in changed), *trial.refuted]), 3)
    proof = f"{counted(trial.later, 'later record')} prove it wrong in: {names}."
    reason = f"{what}, and {proof}" if what else proof
    return ModelVerdict(Status.INVALIDATED, reason, _REFIT, trial.later, evidence=_evidence(trial, changed))


def _mixed(artifact: DiagnosticArtifact, own: _Trial) -> ModelVerdict | None:
    """A change among the model's own records, which only later ones could prove."""
    last = artifact["validity_interval"][1]
    if not own.change or not last or own.change.change_time > datetime.fromisoformat(last):
        return None
    day = iso(own.change.change_time)[:10]
    reason = f"Its rows changed around {day} with no new version, and it mixes records from both sides."
    return ModelVerdict(Status.INVALIDATED, reason, _REFIT, own.later, evidence=_evidence(own, []))


def _after_change(check: Check, artifact: DiagnosticArtifact, trial: _Trial, what: str) -> ModelVerdict:
    if verdict_of(trial.rows) is Verdict.PASS and not _indirect_rows(artifact):
        bound = max(row.tv_bound for row in trial.rows)
        reason = (
            f"{what}, but every row is proven to be within {bound:.3f} of the model's, in total variation."
        )
        next_step = "Keep it, with that much more doubt in each row, or refit."
        return ModelVerdict(Status.TRANSFERRED, reason, next_step, trial.later, bound, _evidence(trial, []))
    open_rows = [row for row in trial.rows if row.status is RowStatus.UNDECIDED]
    if not trial.later:
        reason = f"{what}, and no independently labelled record has tested it since."
        return ModelVerdict(
            Status.STALE, reason, "Run the injections on the current version, ingest them, and refit."
        )
    margin = check.settings.gate.tv_margin
    reason = (
        f"{what}. {counted(trial.later, 'later record')} neither refute it nor prove it within {margin:g}."
    )
    return ModelVerdict(Status.STALE, reason, _REFIT, trial.later, evidence=_evidence(trial, open_rows))


def _valid(trial: _Trial) -> ModelVerdict:
    tested = f"none of {counted(trial.later, 'later record')} contradicts it" if trial.later else None
    reason = f"Its version is current, and {tested or 'no later record has tested it'}."
    judgement = ModelVerdict(Status.VALID, reason, later_records=trial.later, evidence=_evidence(trial, []))
    if trial.unusable and not trial.later:
        untested = f"{counted(trial.unusable, 'later record')} had no usable independent label."
        return replace(
            judgement, reason=f"{reason} {untested}", next_step="Label or inject a few, to test it."
        )
    return judgement


def _evidence(trial: _Trial, rows: list[RowChange]) -> Json:
    return {
        "rows": rows,
        "change_time": trial.change.change_time if trial.change else None,
        "changes": trial.changes,
    }
