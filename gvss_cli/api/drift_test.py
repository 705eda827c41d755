from collections.abc import Callable
from dataclasses import field, replace
from pathlib import Path
from typing import Annotated, Literal, TypedDict, Unpack

from gvss_cli.api import values
from gvss_cli.api.compared_records import compared_records
from gvss_cli.api.gate_metrics import MetricOptions, require_own_scores, warn_of_unjudged
from gvss_cli.api.mapping_options import MappingOptions
from gvss_cli.api.operation import Option, given, ignore, operation
from gvss_cli.api.options import FileOption, MarginOptions, QuestionOptions, RewardOptions, SavedIn
from gvss_cli.api.people import PeopleOptions, gate_on_votes, metrics_and_proxy, write_gate_page
from gvss_cli.api.result import SOMETIMES, Savable
from gvss_cli.api.workspace import Workspace
from gvss_cli.changes.rewards import RewardScan
from gvss_cli.core.errors import Exit, UsageError
from gvss_cli.core.results import EXIT_CODES, Json, Notes, Verdict
from gvss_cli.core.runs import RunSummary
from gvss_cli.core.settings import Settings
from gvss_cli.diagnostics.comparisons import DiagnosticComparison, RowScan, compare_models
from gvss_cli.evidence.gate.slices import Slicing, TopicFinder
from gvss_cli.gate.drift_test import Drift, DriftTest, blind_scans
from gvss_cli.gate.refitted import RefittedChange
from gvss_cli.gate.results import Comparison, Metric, Rules
from gvss_cli.ingest.frames import Source
from gvss_cli.models.contract import Inquiry
from gvss_cli.models.registry import names_a_model
from gvss_cli.render.pages.drift import drift_page, drift_signals, scan_page, scan_signals
from gvss_cli.store.records import Records
from gvss_cli.store.runs import Plan

_NAMES_HELP = (
    "Two versions, providers or diagnostic models, baseline first; or one provider, for its newest version; "
    "or nothing, for every provider's."
)


class RuleOptions(TypedDict, total=False):
    explore: Annotated[bool, Option("Look for a loss on one kind of prompt, or in one value of any field.")]
    by: Annotated[values.Names | None, Option("Also test each value of this field; repeatable.", "FIELD")]
    topics: Annotated[
        int | None,
        Option(
            "With --explore, also test this many topics of the prompts; needs the topics extra.",
            "K",
            None,
            2,
            200,
        ),
    ]
    topics_model: Annotated[
        FileOption | None,
        Option("The model for --topics: a name on the Hugging Face hub, or a folder.", "MODEL"),
    ]
    critical: Annotated[
        values.Names | None, Option("A cell that must pass by itself, or 'all'; repeatable.", "CELL")
    ]
    paired: Annotated[bool, Option("Pair live records by prompt_id too.")]
    max_cost: Annotated[
        float | None, Option("The most that the candidate may cost, on average.", "COST", least=0, most=1e12)
    ]


# A gate takes several metrics where other commands take one, so it declares those two options afresh.
class GateOptions(  # type: ignore[misc]
    MarginOptions, RuleOptions, QuestionOptions, MetricOptions, PeopleOptions, MappingOptions, total=False
):
    on_inconclusive: Annotated[
        Literal["pass", "fail"] | None,
        Option("pass or fail: exit 0 or 1 in place of 3. What is blocked never passes.", "EXIT"),
    ]


class DriftTestResult(Savable):
    KIND = "drift-test"
    SCHEMA_VERSION = 2
    verdict: Verdict
    comparisons: list[Comparison | DiagnosticComparison]
    # With `scan`. No alarm is not a pass, so the verdict is then inconclusive, though the exit code is 0.
    alarm: bool | None = field(default=None, metadata=SOMETIMES)
    scans: list[RewardScan | RowScan] | None = field(default=None, metadata=SOMETIMES)
    # With `since_fit`: the changes that raise no alarm again.
    refitted: list[RefittedChange] | None = field(default=None, metadata=SOMETIMES)
    # From `gvss run`: what it made and spent.
    run: RunSummary | None = field(default=None, metadata=SOMETIMES)

    @property
    def reward_comparisons(self) -> list[Comparison]:
        """Those that are not of diagnostic rows, so that a type checker knows their fields."""
        return [comparison for comparison in self.comparisons if isinstance(comparison, Comparison)]


@operation
def drift_test(
    store: Workspace,
    *names: Annotated[str, Option(_NAMES_HELP, "OLD NEW")],
    baseline: Annotated[Source | None, Option("The old version's records; needs no store.", "FILE")] = None,
    candidate: Annotated[Source | None, Option("The new version's records.", "FILE")] = None,
    file: Annotated[
        Source | None, Option("One file with both: OLD and NEW are its providers, or its columns.", "FILE")
    ] = None,
    split_at: Annotated[
        values.Time | None, Option("Compare one provider before and after this time.", "TIME")
    ] = None,
    scan: Annotated[bool, Option("Look for a change at any time; exit 1 on an alarm.")] = False,
    since_fit: Annotated[bool, Option("With --scan, repeat no alarm from before the last fit.")] = False,
    out: SavedIn = None,
    progress: Callable[[str], None] = lambda _text: None,
    plan: Plan | None = None,
    **options: Unpack[GateOptions],
) -> DriftTestResult:
    """Is the new version safe to ship? Exits 0 on a pass, 1 on a fail, 3 when it cannot tell."""
    files = [source for source in (baseline, candidate) if source is not None]
    has_votes = options.get("votes") is not None
    # A shell turns --votes votes-*.csv into one value and some names.
    if has_votes and (more := [name for name in names if name.endswith(".csv") and Path(name).is_file()]):
        options["votes"] = [*values.names(options["votes"]), *more]
        names = tuple(name for name in names if name not in more)
    _require_one_form(len(names), len(files), split=bool(split_at), scan=scan, votes=has_votes)
    if file is not None and (len(names) != 2 or files or split_at or scan):
        raise UsageError("bad_option", "--file goes with two names alone: drift-test OLD NEW --file FILE.")
    if since_fit and not scan:
        raise UsageError("bad_option", "--since-fit belongs to a scan. Add --scan.")
    settings, notes = store.settings_with(options), store.new_notes()
    # A run that asks has named its own pictures, and a test over time needs the history.
    filters = replace(store.filters(options), newest_pictures=not (plan or scan or split_at))
    confidence, registry = store.confidence(options, may_approximate=True), store.registry(options)
    parameters = filters.parameters() | vars(confidence) | {"on_inconclusive": options.get("on_inconclusive")}
    parameters |= settings.gate.margin.parameters() | {"tv_margin": settings.gate.tv_margin}

    if len(names) == 2 and file is None and not has_votes and any(map(names_a_model, names)):
        ignore(
            notes, options, "since", "until", "where", "pool_versions", MappingOptions, when="on two models"
        )
        old, new = (registry.load(name, "diagnostic") for name in names)

        def inquiry() -> Inquiry:
            return Inquiry(Records(registry.snapshot), registry, settings, filters, confidence, notes)

        drift = Drift(rows=[compare_models(old, new, registry, settings, confidence, notes, inquiry)])
        return _judged(drift, None, parameters, notes, options).saved(out)

    metrics, proxy = metrics_and_proxy(store, options, notes)
    runs = files if file is None else [file]
    rules = _rules(options, settings, metrics, None if scan else _topics(options, notes, progress))
    if has_votes:
        drift, commit = gate_on_votes(store, names, runs, (metrics, proxy), rules, options, notes)
        return _judged(drift, commit, parameters, notes, options).saved(out)
    warn_of_unjudged(settings, metrics, notes, is_scan=scan)
    records, labels, is_wide = compared_records(store, names, runs, options, notes)
    if is_wide:
        require_own_scores(names, [*metrics, *filter(None, [proxy])], settings)
    test = DriftTest(
        Inquiry(records, registry, settings, filters, confidence, notes), metrics, rules, proxy, plan
    )
    if scan:
        provider, fitted_in = names[0] if names else None, store if since_fit else None
        return _scanned(test, provider, parameters, options, fitted_in).saved(out)
    time = values.time(split_at, "--split-at", store.now)
    drift = test.split_at(names[0], time) if time else test.of_versions(names, labels)
    return _judged(drift, records.commit, parameters, notes, options).saved(out)


def compare(
    baseline: Source,
    candidate: Source,
    *,
    config: FileOption | None = None,
    out: FileOption | None = None,
    **options: Unpack[GateOptions],
) -> DriftTestResult:
    """The gate on two versions' records, each a file, a table or some dicts. It needs no store."""
    return drift_test(Workspace(config=config), baseline=baseline, candidate=candidate, out=out, **options)


def _require_one_form(names: int, files: int, *, split: bool, scan: bool, votes: bool) -> None:
    faults = {
        "Give at most two names, baseline first.": names > 2,
        "--baseline and --candidate go together.": files == 1,
        "Compare either two files or names in a store, not both.": files and names,
        "Choose one of --baseline, --split-at and --scan.": bool(files) + split + scan > 1,
        "--votes goes with neither --split-at nor --scan.": votes and (split or scan),
        "--split-at takes one provider.": split and names != 1,
        "--scan takes one provider, or none for all.": scan and names > 1,
    }
    for message in (message for message, applies in faults.items() if applies):
        raise UsageError("bad_option", message)


def _topics(options: GateOptions, notes: Notes, progress: Callable[[str], None]) -> TopicFinder | None:
    if not (count := options.get("topics")):
        ignore(notes, options, "topics_model", when="without --topics")
        return None
    if not options.get("explore"):
        raise UsageError("bad_option", "--topics adds slices to --explore. Add --explore.")
    from gvss_cli.topics import find

    return find.TopicFinder(count=count, model=options.get("topics_model"), notes=notes, progress=progress)


def _rules(
    options: GateOptions, settings: Settings, metrics: list[Metric], topics: TopicFinder | None
) -> Rules:
    gate, limits = settings.gate, settings.gate_limits(options.get("max_cost"))
    critical = values.names(options.get("critical")) or gate.critical
    # A metric of gvss.toml is a score, even where --metric picks another.
    scores = [*gate.metrics, *(metric.scoring.metric for metric in metrics if metric.scoring.metric)]
    scores += values.names(options.get("proxy"))
    slicing = Slicing(values.names(options.get("by")), bool(options.get("explore")), topics, scores)
    return Rules(
        gate.margin,
        critical,
        gate.mix,
        bool(options.get("paired")),
        limits,
        slicing=slicing,
        lists_losses=bool(options.get("html")),
    )


def _judged(
    drift: Drift, commit: int | None, parameters: Json, notes: Notes, options: GateOptions
) -> DriftTestResult:
    if not drift.rewards:
        ignore(notes, options, "margin", "proxy", RuleOptions, RewardOptions, when="on diagnostic rows")
    if not drift.rows:
        ignore(notes, options, "tv_margin", when="on rewards")
    exit_code, fallback = EXIT_CODES[drift.verdict], options.get("on_inconclusive")
    if drift.verdict is Verdict.INCONCLUSIVE and fallback == "pass" and drift.is_blocked:
        notes.warn(
            "absent_data",
            "--on-inconclusive pass does not apply, since more records would not settle the doubt.",
        )
    elif drift.verdict is Verdict.INCONCLUSIVE and fallback:
        exit_code = EXIT_CODES[Verdict(fallback)]
    page = drift_page(drift)
    fault = write_gate_page(drift, page, options, notes)
    result = DriftTestResult.of(
        page,
        commit,
        parameters | drift.parameters | {"alpha": parameters["alpha"]},
        notes,
        exit_code=exit_code,
        signals=drift_signals(drift),
        verdict=drift.verdict,
        comparisons=[*(replace(found, prompt_list=None) for found in drift.rewards), *drift.rows],
    )
    return result.despite(fault) if fault else result


def _scanned(
    test: DriftTest, provider: str | None, parameters: Json, options: GateOptions, fitted_in: Workspace | None
) -> DriftTestResult:
    """With `fitted_in`, the alarms from before that store's newest models are not repeated."""
    notes = test.inquiry.notes
    ignore(notes, options, RuleOptions, PeopleOptions, "on_inconclusive", when="with --scan")
    if options.get("method") != "anytime":
        ignore(notes, options, "method", when="with --scan")
    scans = test.scan(provider)
    if not any(isinstance(scan, RewardScan) for scan in scans):
        ignore(notes, options, "margin", RewardOptions, when="on diagnostic rows")
    if not any(isinstance(scan, RowScan) for scan in scans):
        ignore(notes, options, "tv_margin", when="on rewards")
    refitted = None
    if store := fitted_in:
        scans, refitted = test.since_fit(
            scans, provider, lambda commit: replace(test.inquiry, records=store.records({"as_of": commit}))
        )
    alarm = any(scan.alarm for scan in scans)
    return DriftTestResult.of(
        scan_page(
            scans,
            refitted or (),
            given({**options, "since_fit": bool(store)}, "since", "missing", "since_fit"),
        ),
        test.inquiry.commit,
        parameters | {"since_fit": bool(store)},
        notes,
        exit_code=Exit.FINDING if alarm else Exit.NO_ANSWER if blind_scans(scans) else Exit.OK,
        signals=scan_signals(scans),
        verdict=Verdict.FAIL if alarm else Verdict.INCONCLUSIVE,
        comparisons=[],
        alarm=alarm,
        scans=scans,
        refitted=refitted,
    )
