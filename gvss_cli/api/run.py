from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Unpack

from gvss_cli.api import values
from gvss_cli.api.callers import DEFAULT_CONCURRENCY, CallOptions, Models, Progress, budget_of, callers
from gvss_cli.api.drift_test import DriftTestResult, GateOptions, drift_test
from gvss_cli.api.mapping_options import MappingOptions, mapping_of
from gvss_cli.api.operation import Option, given, ignore, only, operation
from gvss_cli.api.options import QuestionOptions, SavedIn
from gvss_cli.api.people import metrics_and_proxy
from gvss_cli.api.rank import RankResult, rank
from gvss_cli.api.workspace import Given, Workspace
from gvss_cli.core.errors import Exit, InputError, NoEvidenceError, UsageError, suggest
from gvss_cli.core.gate_settings import GateSettings
from gvss_cli.core.results import Notes, Verdict
from gvss_cli.core.runs import RunSummary, Stop
from gvss_cli.evidence.runs import progress_of
from gvss_cli.gate.results import EVERY_CELL
from gvss_cli.ingest.frames import Source
from gvss_cli.ingest.prompt_lists import Prompt, read_prompts
from gvss_cli.render.pages.run import how_to_go_on, progress_line, recorded_page, with_run
from gvss_cli.store import log
from gvss_cli.store.runs import Plan, commit_plan
from gvss_cli.store.schema import spelled_like
from gvss_cli.store.snapshot import read_snapshot

_MODEL_HELP = (
    "A model, baseline first; repeatable. CALL is VENDOR/MODEL, python:FILE:FUNCTION or folder:PATH. "
    "Leave it out for a model that gvss.toml describes."
)
_ONE_IN_A_RANKING = ("metric", "range", "by")


class RunOptions(CallOptions, GateOptions):
    pass


@operation
def run(
    store: Workspace,
    prompts: Annotated[
        Source, Option("A .txt file with a prompt on each line, or a table with a prompt column.", "PROMPTS")
    ],
    *,
    model: Annotated[Models | None, Option(_MODEL_HELP, "NAME=CALL")] = None,
    ask: Annotated[
        values.Assignments | None,
        Option("Another yes-or-no question for the judge, as a metric; repeatable.", "NAME=QUESTION"),
    ] = None,
    repeats: Annotated[int, Option("Pictures of each prompt from each model.", "N", least=1, most=1000)] = 1,
    stop: Annotated[
        Stop, Option("End early on a proven fail, on any verdict, or never.", "fail|verdict|never")
    ] = "fail",
    fresh: Annotated[bool, Option("Generate again, though the store has the pictures.")] = False,
    out: SavedIn = None,
    progress: Progress = lambda _text, _share: None,
    **options: Unpack[RunOptions],
) -> DriftTestResult | RankResult:
    """Run prompts on models, judge the pictures, and say whether the new model is safe to ship.

    In Python, `prompts` may be a list of texts, and a model or a judge may be a function: model={"old": f, "new": g}.
    """
    from gvss_cli.running.functions import PYTHON, Functions
    from gvss_cli.running.looks import Looks
    from gvss_cli.running.runner import Runner
    from gvss_cli.running.suite import Suite, commit_receipts

    location, notes, is_dry = store.writable_location, Notes(), bool(options.get("dry_run"))
    if isinstance(prompts, str | Path) and str(prompts).startswith(PYTHON):
        prompts = Functions().find(str(prompts))[0]()
    texts = read_prompts(prompts, mapping_of(only(options, MappingOptions), store.settings), notes)
    painters, judge = callers(store, model, options, texts, _questions(ask))
    if not painters:
        raise UsageError(
            "usage", "Name the models, baseline first, with --model NAME=CALL. See 'gvss run --help'."
        )
    ending = _Ending(store, [str(painter.name) for painter in painters], bool(judge), options)
    ending.check(texts, notes)

    suite, commits = Suite(texts, painters, judge, repeats), list[int | None]()
    if not is_dry:
        log.create(location)
        commits.append(commit_receipts(location))
    suite.recall(location, fresh=fresh)
    plan, budget = suite.plan(stop), budget_of(options)
    alpha, margin = (
        store.confidence(options, may_approximate=True).alpha,
        store.settings_with(options).gate.margin,
    )
    looks = Looks(
        painters, stop if ending.is_gate or ending.takes_scores_as_given else "never", alpha, margin
    )
    runner = Runner(location, suite, budget, looks, has_more_rules=ending.has_more_rules(texts))
    if not is_dry:
        commit_plan(location, plan)
        commits.append(commit_receipts(location, (copy() for copy in suite.copies)))
        runner.commits += filter(None, commits)
        if ending.is_gate and stop != "never":
            runner.is_decided = lambda: ending.is_decided(plan)
        try:
            concurrency = options.get("concurrency") or DEFAULT_CONCURRENCY
            runner.run(concurrency, lambda *state: progress(*progress_line(*state)))
        except InputError as error:
            raise InputError(
                error.code, f"{error.message} {how_to_go_on(fresh=fresh)}", **error.details
            ) from None

    summary = runner.summary()
    if judge:
        judge.warn_of_errors(notes)
    result = ending.result(plan, summary)
    page = with_run(result.page, summary, budget.limit, is_dry=is_dry, fresh=fresh)
    result = replace(result, run=summary, page=page).warned(*notes.warnings)
    return result.saved(out) if isinstance(result, DriftTestResult) else result


def _questions(ask: values.Assignments | None) -> dict[str, str]:
    pairs = values.assignments(ask, "--ask")
    taken = ["reward", "own_question", "cost", "latency"]
    for name, text in pairs:
        if name in taken or not text.strip():
            raise UsageError("bad_option", f"--ask {name} needs a name of its own, and a question.")
        taken.append(name)
    return dict(pairs)


class _Ending:
    """What a run ends in: the gate for two models, a ranking for more, and otherwise only a count."""

    def __init__(self, store: Workspace, names: list[str], is_judged: bool, options: Given) -> None:
        self._store, self._names, self._is_judged, self._options = store, names, is_judged, options
        self.is_gate, self._is_ranking = is_judged and len(names) == 2, is_judged and len(names) > 2
        self._of_gate = {
            name: options[name]
            for name in given(options, GateOptions)
            if name not in MappingOptions.__annotations__
        }

    @property
    def takes_scores_as_given(self) -> bool:
        return not (given(self._of_gate, "metric", "range", "where", "unit") or self._store.settings.utility)

    def has_more_rules(self, prompts: list[Prompt]) -> bool:
        """Whether the gate does more than hold each of the judge's scores to the margin, over all prompts."""
        settings = self._store.settings
        return bool(
            self._of_gate.keys() - {"margin", "alpha", "html", "on_inconclusive"}
            or settings.gate != GateSettings(margin=settings.gate.margin)
            or any((settings.cells, settings.utility, settings.method, settings.unit))
            or len({prompt.fields.get("task_cell") for prompt in prompts}) > 1
        )

    def check(self, prompts: list[Prompt], notes: Notes) -> None:
        """Finds a mistake in the gate's options before any money is spent."""
        store, options = self._store, self._of_gate
        if given(options, "votes", "proxy", "as_of", "until", "pool_versions"):
            raise UsageError(
                "bad_option",
                "--votes, --proxy, --as-of, --until and --pool-versions are for drift-test, after the run.",
            )
        metrics_and_proxy(store, options, Notes())
        store.filters(options)
        cells = {prompt.fields.get("task_cell", EVERY_CELL) for prompt in prompts} | {EVERY_CELL}
        for cell in () if store.settings.cells else set(values.names(options.get("critical"))) - cells:
            raise UsageError(
                "unknown_cell", f"No prompt has the critical cell '{cell}'. {suggest(cell, cells)}"
            )
        fields = {"task_cell", "prompt", "prompt_id", "seed"}.union(*(prompt.fields for prompt in prompts))
        for name in values.names(options.get("by")):
            if not spelled_like(name.partition(".")[0], fields):
                raise UsageError("unknown_field", f"No prompt has a field '{name}'. {suggest(name, fields)}")
        if self._is_ranking:
            unused = set(options) - set(given(options, QuestionOptions, "margin", "html", "by"))
            if any(
                len(options[name]) > 1 for name in _ONE_IN_A_RANKING if isinstance(options.get(name), list)
            ):
                raise UsageError(
                    "bad_option", "A ranking of three models or more takes one --metric and one --by."
                )
            ignore(notes, options, *sorted(unused), when="on a ranking of three models or more")
        elif not self.is_gate:
            ignore(notes, options, *options, when="without two models and a judge")

    def is_decided(self, plan: Plan) -> bool:
        quiet = {name: value for name, value in self._of_gate.items() if name not in ("html", "images")}
        try:
            return (
                drift_test(self._store, *self._names, plan=plan, **quiet).verdict is not Verdict.INCONCLUSIVE
            )
        except (NoEvidenceError, UsageError) as error:
            # The first prompts may not yet have a cell or a field that the options name.
            if isinstance(error, UsageError) and error.code not in ("unknown_cell", "unknown_field"):
                raise
            return False

    def result(self, plan: Plan, summary: RunSummary) -> DriftTestResult | RankResult:
        is_dry = bool(self._options.get("dry_run"))
        if summary.prompts and self.is_gate and not is_dry:
            return drift_test(self._store, *self._names, plan=plan, **self._of_gate)
        if summary.prompts and self._is_ranking and not is_dry:
            return self._ranked(plan, summary)
        return DriftTestResult.of(
            recorded_page(summary, self._names, is_dry=is_dry),
            read_snapshot(self._store.location).commit if log.exists(self._store.location) else None,
            {"dry_run": is_dry},
            exit_code=Exit.NO_ANSWER if summary.out_of_budget else Exit.OK,
            verdict=Verdict.INCONCLUSIVE,
            comparisons=[],
        )

    def _ranked(self, plan: Plan, summary: RunSummary) -> RankResult:
        options = only(self._options, QuestionOptions, "margin", "html", "by") | {"traffic": "suite"}
        options |= {
            name: options[name][0] for name in _ONE_IN_A_RANKING if isinstance(options.get(name), list)
        }
        with closing(self._store.records({})) as records:
            evaluator = progress_of(records, plan.pairs[0], plan).evaluator
        options.setdefault("evaluator", evaluator and str(evaluator))
        prices = self._store.prices(self._options)
        options["price"] = {name: prices[name] for name in self._names if name in prices}
        found = rank(
            self._store,
            *self._names,
            of_run=[name for own in plan.records.values() for name in own],
            **options,
        )
        return replace(found, exit_code=Exit.NO_ANSWER) if summary.out_of_budget else found
