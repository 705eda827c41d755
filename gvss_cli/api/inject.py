from collections.abc import Mapping
from contextlib import closing
from typing import Annotated, Unpack

from gvss_cli.api import values
from gvss_cli.api.callers import DEFAULT_CONCURRENCY, Call, CallOptions, Models, Progress, budget_of, callers
from gvss_cli.api.operation import Option, operation
from gvss_cli.api.result import Result
from gvss_cli.api.workspace import Workspace
from gvss_cli.core.errors import Exit, NoEvidenceError, UsageError, suggest
from gvss_cli.core.names import Versioned
from gvss_cli.core.results import Notes
from gvss_cli.core.settings import LARGEST_ALPHA, SMALLEST_ALPHA
from gvss_cli.evidence.injected import FAIL, NO_SCORE, PASS, Injected, catch_rates, run_pictures
from gvss_cli.render.pages.inject import inject_page
from gvss_cli.render.pages.run import progress_line
from gvss_cli.store.runs import latest_plan
from gvss_cli.store.snapshot import Snapshot

_FAULT_HELP = "Add your own fault, called as function(image_bytes, prompt); or name the built-in ones to use."


class InjectResult(Result, Injected):
    KIND = "inject"


@operation
def inject(
    store: Workspace,
    *names: Annotated[
        str, Option("The models whose pictures to break; by default the last run's.", "MODEL...")
    ],
    model: Annotated[
        Models | None,
        Option("Also generate from prompts that lack their details, with this model.", "NAME=CALL"),
    ] = None,
    fault: Annotated[Models | None, Option(_FAULT_HELP, "NAME=python:FILE:FUNCTION")] = None,
    threshold: Annotated[
        float, Option("A score below this fails a picture.", "SCORE", least=0, most=1)
    ] = 0.5,
    prompts: Annotated[int | None, Option("Use only this many of the run's prompts.", "N", least=1)] = None,
    plan: Annotated[bool, Option("Share the budget among the faults as 'plan diagnostic' advises.")] = False,
    alpha: Annotated[
        float | None,
        Option("The error level; 0.05 by default.", "LEVEL", None, SMALLEST_ALPHA, LARGEST_ALPHA),
    ] = None,
    progress: Progress = lambda _text, _share: None,
    **options: Unpack[CallOptions],
) -> InjectResult:
    """Break a run's pictures on purpose, and find which faults a judge is blind to."""
    from gvss_cli.running.injection import Injector, faults_of
    from gvss_cli.running.suite import commit_receipts
    from gvss_cli.running.workers import working_on

    location, notes, is_dry = store.writable_location, Notes(), bool(options.get("dry_run"))
    if not options.get("judge"):
        raise UsageError("usage", "Name the judge to test, with --judge. See 'gvss inject --help'.")
    if not is_dry:
        commit_receipts(location)
    with closing(store.records({})) as records:
        pictures = run_pictures(records, _models(records.snapshot, names), prompts)
    if not pictures:
        raise NoEvidenceError("no_records", "The store has no pictures to break. Make some with 'gvss run'.")
    painters, judge = callers(store, model, options, None, {})
    assert judge
    faults, budget = faults_of(location, pictures, _asked_faults(fault), painters), budget_of(options)
    injector = Injector(location, pictures, faults, judge, threshold, budget)
    planned = injector.plan() if plan else None
    try:
        concurrency = options.get("concurrency") or DEFAULT_CONCURRENCY
        with working_on([] if is_dry else pictures, injector.fill, budget, concurrency) as workers:
            while workers.step():
                progress(*progress_line(len(pictures) - workers.left, len(pictures), budget.spent, None))
    finally:
        if not is_dry:
            commit_receipts(location)

    alpha, counts = alpha or store.settings.alpha, injector.counts
    with closing(store.records({})) as records:
        rates = catch_rates(records, injector.ids, list(injector.prices()), alpha)
    judge.warn_of_errors(notes)
    calls_left, cost_left = injector.rest(planned if is_dry else None)
    found = Injected(
        judge=f"{judge.name.name}@{injector.version}",
        pictures=counts[PASS] + counts[FAIL] + counts[NO_SCORE],
        passed=counts[PASS],
        useless=counts[FAIL] > 0 and not counts[PASS] and not budget.is_used_up,
        faults=rates,
        blind=[rate.name for rate in rates if rate.blind],
        planned=planned,
        generated=counts["generated"],
        judged=counts["judged"],
        spent=budget.spent,
        out_of_budget=budget.is_used_up,
        calls_left=calls_left,
        cost_left=cost_left,
    )
    parameters = {"threshold": threshold, "alpha": alpha, "method": "one-look", "dry_run": is_dry}
    exit_code = Exit.OK if is_dry or any(rate.n for rate in rates) else Exit.NO_ANSWER
    return InjectResult.of(
        inject_page(found, parameters), records.commit, parameters, notes, exit_code=exit_code, **vars(found)
    )


def _models(snapshot: Snapshot, names: tuple[str, ...]) -> list[Versioned]:
    known = list(dict.fromkeys(Versioned.parse(name) for _, models in snapshot.plans for name in models))
    for name in names:
        if not any(map(Versioned.parse(name).covers, known)):
            raise UsageError(
                "unknown_provider", f"No run has the model '{name}'. {suggest(name, map(str, known))}"
            )
    asked = [model for model in known if any(Versioned.parse(name).covers(model) for name in names)]
    return asked or (last.plan.models if (last := latest_plan(snapshot)) else [])


def _asked_faults(given: Models | None) -> dict[str, Call | None]:
    if isinstance(given, Mapping):
        return dict(given)
    return {
        name.strip(): call or None for name, _, call in (text.partition("=") for text in values.names(given))
    }
