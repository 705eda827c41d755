"""The forms that a drift test takes: versions, files, models, a known time, or any time."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import TYPE_CHECKING

from gvss_cli.changes.rewards import RewardScan, scan_rewards
from gvss_cli.core.errors import NoEvidenceError, UsageError, suggest
from gvss_cli.core.gate_settings import Limits
from gvss_cli.core.margin import Margin
from gvss_cli.core.names import Pair, Versioned
from gvss_cli.core.question import Confidence, Traffic
from gvss_cli.core.results import Cause, FindingKind, Json, Notes, Verdict, blocked, worst_verdict
from gvss_cli.core.times import iso
from gvss_cli.core.votes import EVEN
from gvss_cli.core.windows import Boundary
from gvss_cli.diagnostics.comparisons import (
    DiagnosticComparison,
    RowScan,
    compare_records,
    scan_rows,
    split_rows,
)
from gvss_cli.evidence.conditions import (
    dated_before,
    dated_from,
    in_commit,
    of_provider,
    of_version,
)
from gvss_cli.evidence.contents import every_cell, has_any, providers_of
from gvss_cli.evidence.runs import OTHER_RUN, Progress, outside_of, plan_of, progress_of
from gvss_cli.evidence.selection.candidates import versions_in_use
from gvss_cli.evidence.selection.select import Selection, exclude_uncompared, in_traffic, select
from gvss_cli.evidence.selection.survey import Order, Side, Survey
from gvss_cli.evidence.selection.versions import Versions
from gvss_cli.gate.compare import compare
from gvss_cli.gate.refitted import RefittedChange, Scan, without_known_changes
from gvss_cli.gate.results import (
    EVERY_CELL,
    Comparison,
    Design,
    Difference,
    Metric,
    Rules,
    deciding,
    overall_finding,
)
from gvss_cli.gate.versions import pairs_of, sides_of
from gvss_cli.models.contract import Inquiry
from gvss_cli.store.runs import Plan
from gvss_cli.store.schema import UNKNOWN_PROVIDER

if TYPE_CHECKING:
    # These load pyarrow, which a gate on a store has no other use for.
    from gvss_cli.evidence.gate.votes import Runs
    from gvss_cli.gate.people import AutomaticJudge, People


@dataclass(frozen=True)
class Drift:
    rewards: list[Comparison] = field(default_factory=list)
    rows: list[DiagnosticComparison] = field(default_factory=list)
    parameters: Json = field(default_factory=dict)

    @property
    def verdict(self) -> Verdict:
        by_rewards = [overall_finding(self.rewards).kind.verdict] if self.rewards else []
        return worst_verdict(by_rewards + [comparison.verdict for comparison in self.rows])

    @property
    def is_blocked(self) -> bool:
        """Whether it is undecided for a cause, and not for being too close to call."""
        has_no_rows = any(all(row.tv is None for row in comparison.rows) for comparison in self.rows)
        return has_no_rows or any(
            found.finding.kind is FindingKind.BLOCKED for found in deciding(self.rewards)
        )


def blind_scans(scans: Sequence[RewardScan | RowScan]) -> list[RewardScan]:
    return [scan for scan in scans if isinstance(scan, RewardScan) and scan.is_blind]


def _live_versions(survey: Survey, versions: Versions, names: Sequence[Versioned]) -> list[Versioned]:
    """A name with no version stands for the current one, and for any canary beside it."""
    actions = [versions.require(name) for name in names]
    bare = {name.name for name in names if name.version is None and len(versions.of(name.name)) > 1}
    if not bare or (whole := select(survey, Notes())).is_suite:
        return actions
    return [action for action in versions_in_use(whole, actions) if action in actions or action.name in bare]


@dataclass(frozen=True)
class DriftTest:
    inquiry: Inquiry
    metrics: Sequence[Metric]
    rules: Rules
    # An automatic judge, beside a metric that people gave a random sample.
    proxy: Metric | None = None
    # The plan of the run that is asking. By default it is the one that the store has.
    plan: Plan | None = None

    def of_versions(self, names: Sequence[str], files: Sequence[str]) -> Drift:
        """`files` name those that the records were read from: two runs, one file of both, or none."""
        inquiry, records = self.inquiry, self.inquiry.records
        if len(files) == 2 and records.count("injection") and not records.count("routing"):
            return Drift(rows=[compare_records(inquiry, (in_commit(1), in_commit(2)), (files[0], files[1]))])
        # Only a comparison of two providers reads the sums by cell.
        by_cell = len({name.partition("@")[0] for name in names}) > 1
        survey = self._survey(sides_of(inquiry, names, files), by_cell=by_cell)
        pairs = self.plan.pairs if self.plan else pairs_of(inquiry, survey, names)
        # People's ratings are a sample of the run, whatever its plan was.
        plans = {
            pair: self.plan or plan_of(records, pair, inquiry.filters.until)
            for pair in pairs
            if not self.proxy
        }
        runs = {pair: progress_of(records, pair, plan) for pair, plan in plans.items() if plan}
        return self._with_metrics_of(runs)._gate(survey, pairs, runs=runs)

    def of_votes(self, votes: Inquiry, pair: Pair, runs: "Runs | None") -> Drift:
        """`votes` has a record for each version in each vote. This test's own records are the runs, if any."""
        from gvss_cli.gate.people import People

        margin, own = self.metrics[0].margin.at(EVEN), Notes(votes.notes.warnings)
        if margin >= EVEN:
            raise UsageError(
                "bad_option", "With --votes the margin is on a win rate of one half, so keep it below 0.5."
            )
        test = replace(
            self,
            inquiry=replace(votes, notes=own),
            metrics=[replace(self.metrics[0], margin=Margin(margin, None))],
        )
        people = People(self._judge(runs[0].sides) if runs else None, has_votes=True, runs=runs)
        drift = test._gate(test._survey(by_cell=False), [pair], people)
        for reason, records in own.excluded.items():
            votes.notes.exclude(reason, records // 2)
        return drift

    def split_at(self, provider: str, time: datetime) -> Drift:
        """Before against after, judged as two versions: in rewards, and in diagnostic rows."""
        name, records = Versioned.parse(provider), self.inquiry.records
        has_rewards, has_rows = (
            has_any(records, kind, of_provider(name.name)) for kind in ("routing", "injection")
        )
        test = self._sharing(has_rewards + has_rows)
        rows = split_rows(test.inquiry, name, time) if has_rows else []
        if rows and not has_rewards:
            return Drift(rows=rows)
        if not records.has("routing", "time"):
            raise NoEvidenceError(
                "no_times", f"{name} has no dated records on both sides of that time. Log `time`."
            )
        action = Versions(self._survey(), self.inquiry.settings.current).require(name)
        own = of_provider(action.name) if self.inquiry.filters.pool_versions else of_version(action)
        before, after = (
            Side(Versioned(action.name, f"{action.version or ''} {word} {iso(time)}".strip()), own & dated)
            for word, dated in (("before", dated_before(time)), ("from", dated_from(time)))
        )
        return replace(test._gate(self._survey([before, after]), [(before.label, after.label)]), rows=rows)

    def scan(self, provider: str | None) -> list[RewardScan | RowScan]:
        """One version; or each live version of a provider, or of every provider."""
        inquiry = self.inquiry
        # The survey is needed anyway, and names every provider of routing records.
        serving = (
            {s.action.name for s in self._survey().strata} if inquiry.records.count("routing") else set()
        )
        tested = providers_of(inquiry.records, "injection")
        names = [Versioned.parse(provider)] if provider else list(map(Versioned, sorted(serving | tested)))
        routed = [name for name in names if name.name in serving - {UNKNOWN_PROVIDER}]
        injected = [name for name in names if name.name in tested]
        actions: list[Versioned] = []
        if routed or (provider and not injected):
            survey = self._survey()
            actions = _live_versions(survey, Versions(survey, inquiry.settings.current), routed or names)
        shared = self._sharing(len(actions) + len(injected)).inquiry
        scans: list[RewardScan | RowScan] = []
        for metric, own, notes in self._each_metric(survey) if actions else ():
            selection = select(own, notes, actions)
            exclude_uncompared(own, [(action, selection.traffic) for action in actions], notes)
            alpha = shared.confidence.alpha / len(self.metrics)
            scans += scan_rewards(selection, actions, alpha, metric.margin, passing=True)
        scans += [scan for name in injected for scan in scan_rows(shared, name)]
        if not scans:
            raise NoEvidenceError(
                "no_times", "There are no dated records to scan. Log `time` with each record."
            )
        return scans

    def since_fit(
        self, scans: Sequence[Scan], provider: str | None, inquiry_at: Callable[[int], Inquiry]
    ) -> tuple[list[Scan], list[RefittedChange]]:
        """`scans` are those of `provider`."""

        def scan_at(end: Boundary) -> Sequence[Scan]:
            filters = self.inquiry.filters
            until = min(filter(None, (filters.until, end.time)), default=None)
            try:
                then = replace(inquiry_at(end.commit), filters=replace(filters, until=until), notes=Notes())
                return replace(self, inquiry=then).scan(provider)
            except (NoEvidenceError, UsageError):
                # Those records lacked what is asked for, or have been purged, so they show no alarm.
                return []

        if not self.inquiry.registry.entries:
            self.inquiry.notes.warn("no_models", "No model has been fitted yet, so every alarm is reported.")
        return without_known_changes(scans, self.inquiry.registry, scan_at)

    def _survey(
        self, sides: Sequence[Side] = (), *, by_cell: bool = True, metric: Metric | None = None
    ) -> Survey:
        records = self.inquiry.records
        if not records.count("routing"):
            advice = "To compare diagnostic models, run 'gvss fit' and name two ids."
            step = advice if records.count("injection") else "Add some with 'gvss ingest FILE'."
            raise NoEvidenceError("no_records", f"There are no routing records. {step}")
        return self.inquiry.survey((metric or self.metrics[0]).scoring, sides, by_cell=by_cell)

    def _with_metrics_of(self, runs: Mapping[Pair, Progress]) -> "DriftTest":
        """Unless metrics were named, each score that a run's judge gave must pass."""
        (first, *_), names = self.metrics, sorted({name for run in runs.values() for name in run.metrics})
        if (
            first.scoring.metric
            or self.inquiry.settings.utility
            or first.scoring.traffic not in (None, Traffic.SUITE)
        ):
            return self
        more = (
            replace(first, scoring=replace(first.scoring, metric=name, traffic=Traffic.SUITE))
            for name in names
        )
        return replace(self, metrics=[first, *more])

    def _gate(
        self,
        first: Survey,
        pairs: Sequence[Pair],
        people: "People | None" = None,
        runs: Mapping[Pair, Progress] | None = None,
    ) -> Drift:
        """Compares each pair on each metric, in its suite and in its live traffic."""
        if self.proxy and not people:
            from gvss_cli.gate.people import People

            people = People(self._judge(first.sides))
        compared = people.compare if people else compare
        confidence, comparisons, parameters = self.inquiry.confidence, list[Comparison](), list[Json]()
        for metric, survey, notes in self._each_metric(people.sample(first, pairs) if people else first):
            if runs:
                survey = replace(
                    survey, leaving_out={OTHER_RUN: str(outside_of(survey.records, runs))}
                ).taken()
            shared = {pair: _shared_traffic(survey, pair) for pair in pairs}
            used = {(action, traffic) for pair in pairs for traffic in shared[pair] for action in pair}
            exclude_uncompared(survey, used, notes)
            rules = replace(
                self.rules,
                margin=metric.margin,
                floor=metric.floor,
                comparisons=len(self.metrics) * max(sum(map(len, shared.values())), 1),
                # The limits on cost, latency and failures are the same for every metric, so only the first has them.
                limits=Limits() if comparisons else self.rules.limits,
            )
            own, asked = [], survey.filters.parameters() | {"metric": survey.reward.name}
            for pair in pairs:
                if not shared[pair]:
                    own.append(_not_comparable(survey, pair, None, rules, confidence))
                for traffic in shared[pair]:
                    run = runs.get(pair) if runs and traffic is Traffic.SUITE else None
                    selection = _selection_in(traffic, survey, pair, run, notes)
                    asked = selection.parameters() if selection else asked
                    if selection and set(pair) <= set(selection.actions):
                        own.append(compared(selection, pair, replace(rules, run=run), confidence, notes))
                    else:
                        own.append(_not_comparable(survey, pair, traffic, rules, confidence))
            _require_known_cells(survey, rules, own)
            comparisons += own
            parameters.append(asked | {"traffic": survey.scoring.traffic} | _parameters(rules, own))
        judged = {"metrics": list(dict.fromkeys(comparison.metric for comparison in comparisons))}
        proxy = {"proxy": people.judge.survey.reward.name} if people and people.judge else {}
        return Drift(rewards=comparisons, parameters=parameters[0] | judged | proxy)

    def _judge(self, sides: Sequence[Side]) -> "AutomaticJudge | None":
        from gvss_cli.gate.people import AutomaticJudge

        if not self.proxy:
            return None
        return AutomaticJudge(self._survey(sides, by_cell=False, metric=self.proxy), self.proxy.margin)

    def _each_metric(self, first: Survey) -> Iterator[tuple[Metric, Survey, Notes]]:
        """With its survey, and its own count of records left out, so that those which several leave out count once."""
        surveys = [self._survey(first.sides, by_cell=first.by_cell, metric=m) for m in self.metrics[1:]]
        together = Notes()
        for metric, survey in zip(self.metrics, [first, *surveys], strict=True):
            notes = Notes(self.inquiry.notes.warnings)
            yield metric, survey, notes
            for reason, count in notes.excluded.items():
                together.excluded[reason] = max(count, together.excluded.get(reason, 0))
        self.inquiry.notes.absorb(together)

    def _sharing(self, tests: int) -> "DriftTest":
        confidence = replace(self.inquiry.confidence, alpha=self.inquiry.confidence.alpha / max(tests, 1))
        return replace(self, inquiry=replace(self.inquiry, confidence=confidence))


def _shared_traffic(survey: Survey, pair: Pair) -> list[Traffic]:
    asked = [survey.scoring.traffic] if survey.scoring.traffic else [Traffic.SUITE, Traffic.LIVE]
    # A canary whose records are all too young is still there, so its suite must not pass for it.
    strata = [stratum for stratum in survey.strata if stratum.left_out in (None, "unsettled")]
    present = {traffic: {s.action for s in strata if in_traffic(s, traffic)} for traffic in asked}
    shared = [traffic for traffic in asked if set(pair) <= present[traffic]]
    # Nor must it pass for live traffic that has no baseline beside it.
    return asked if Traffic.SUITE in shared and pair[1] in present.get(Traffic.LIVE, ()) else shared


def _selection_in(
    traffic: Traffic, survey: Survey, pair: Pair, run: Progress | None, notes: Notes
) -> Selection | None:
    if not any(stratum.action in pair and in_traffic(stratum, traffic) for stratum in survey.kept):
        return None
    scoring = replace(survey.scoring, traffic=traffic)
    if run and not scoring.evaluator and scoring.metric in (None, "reward", *run.metrics):
        scoring = replace(scoring, evaluator=run.evaluator)
    return select(survey.asking(scoring), notes, pair)


def _parameters(rules: Rules, comparisons: list[Comparison]) -> Json:
    return {
        "method": comparisons[0].method if len({c.method for c in comparisons}) == 1 else None,
        **rules.margin.parameters(),
        **({"margin": comparisons[0].margin} if rules.margin.fixed is None else {}),
        "critical": rules.critical,
        "by": rules.slicing.by,
        "explore": rules.slicing.explore,
    }


def _require_known_cells(survey: Survey, rules: Rules, comparisons: list[Comparison]) -> None:
    compared = {
        cell.task_cell for c in comparisons for cell in c.cells if cell.n_baseline or cell.n_candidate
    }
    if doubtful := set(rules.critical) - compared - {EVERY_CELL}:
        known = every_cell(survey.records)
        for cell in sorted(doubtful - known):
            raise UsageError(
                "unknown_cell", f"No record has the critical cell '{cell}'. {suggest(cell, known)}"
            )


def _not_comparable(
    survey: Survey, pair: Pair, traffic: Traffic | None, rules: Rules, confidence: Confidence
) -> Comparison:
    """For a pair with nothing to match. `traffic` is one in which both have records, if there is any."""
    kept = [stratum for stratum in survey.kept if not traffic or in_traffic(stratum, traffic)]
    lacking = [str(action) for action in pair if not any(stratum.action == action for stratum in kept)]
    why, step = "they are not in the same traffic", "Run both on one suite, or give both live traffic."
    if lacking:
        filters, why = survey.filters, f"no record of {' or '.join(lacking)} is left"
        narrowing = {"--where": filters.where, "--since": filters.since, "--until": filters.until}
        used = [
            flag for flag, value in (narrowing | {"--settle": survey.scoring.settled_before}).items() if value
        ]
        step = "Check that its records are there" + (f", and loosen {' or '.join(used)}." if used else ".")
    elif traffic:
        why = "different evaluators or encoders handled them"
        pooling = "" if survey.filters.pool_versions else ", or use --pool-versions if those work alike"
        step = f"Score both with one evaluator and encoder{pooling}."
    old, new = (
        Order.of(kept).span(stratum for stratum in kept if stratum.action == action) for action in pair
    )
    traffic, design = traffic or survey.scoring.traffic or Traffic.LIVE, Design.BEFORE_AFTER
    if traffic is Traffic.SUITE or (not lacking and max(old[0], new[0]) <= min(old[1], new[1])):
        design = Design.PAIRED if traffic is Traffic.SUITE else Design.CONCURRENT
    elif not lacking:
        why += "; in these records they never ran together"
    name = survey.reward.name
    rival = str(pair[0]) if name == "reward" else f"{pair[0]} on {name}"
    return Comparison(
        baseline=str(pair[0]),
        candidate=str(pair[1]),
        metric=name,
        traffic=traffic,
        design=design,
        unit="record",
        alpha=confidence.alpha,
        method=confidence.method_for(fixed_size=traffic is Traffic.SUITE),
        margin=rules.margin.largest,
        overall=Difference.unknown(survey.reward.scale, why),
        cells=[],
        findings=[blocked(Cause.NOT_COMPARABLE, f"cannot be compared with {rival}: {why}", step)],
    )
