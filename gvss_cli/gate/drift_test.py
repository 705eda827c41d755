"""The forms that a drift test takes: versions, files, models, a known time, or any time."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime

from gvss_cli.changes.rewards import RewardScan, scan_rewards
from gvss_cli.core.errors import NoEvidenceError, UsageError
from gvss_cli.core.gate_settings import Limits
from gvss_cli.core.names import Pair, Versioned
from gvss_cli.core.results import Json, Notes, Verdict, worst_verdict
from gvss_cli.core.times import iso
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
from gvss_cli.evidence.contents import has_any, providers_of
from gvss_cli.evidence.selection.candidates import versions_in_use
from gvss_cli.evidence.selection.select import exclude_uncompared, select, survey_routing
from gvss_cli.evidence.selection.survey import Side, Survey
from gvss_cli.evidence.selection.versions import Versions
from gvss_cli.gate.one_file import sides_in_file
from gvss_cli.gate.pairs import named_pair, run_gate, upgrade_pairs
from gvss_cli.gate.proxy import Judge
from gvss_cli.gate.refitted import RefittedChange, Scan, without_known_changes
from gvss_cli.gate.results import Comparison, Metric, Rules, overall_verdict
from gvss_cli.gate.runs import sides_of_files
from gvss_cli.models.contract import Inquiry
from gvss_cli.store.schema import UNKNOWN_PROVIDER


@dataclass(frozen=True)
class Drift:
    rewards: list[Comparison] = field(default_factory=list)
    rows: list[DiagnosticComparison] = field(default_factory=list)
    parameters: Json = field(default_factory=dict)

    @property
    def verdict(self) -> Verdict:
        by_rewards = [overall_verdict(self.rewards)] if self.rewards else []
        return worst_verdict(by_rewards + [comparison.verdict for comparison in self.rows])

    @property
    def lacks_data(self) -> bool:
        """Whether some pair has nothing to judge a metric by, in any of its populations."""
        asked = {c.question for c in self.rewards}
        judged = {c.question for c in self.rewards if not c.lacks_data}
        return asked != judged or any(all(row.tv is None for row in c.rows) for c in self.rows)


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

    def of_versions(self, names: Sequence[str]) -> Drift:
        """Two versions or providers; one provider's newest version; or, with no name, every provider's."""
        # Only a comparison of two providers reads the sums by cell.
        survey = self._survey(by_cell=len({name.partition("@")[0] for name in names}) > 1)
        versions = Versions(survey, self.inquiry.settings.current)
        if len(names) == 2:
            return self._gate(survey, [named_pair(versions, *names)])
        return self._gate(survey, upgrade_pairs(versions, names[0] if names else None, self.inquiry.notes))

    def of_files(self, names: tuple[str, str]) -> Drift:
        """The records are those of two files, as commits 1 and 2."""
        inquiry, conditions = self.inquiry, (in_commit(1), in_commit(2))
        if inquiry.records.count("injection") and not inquiry.records.count("routing"):
            return Drift(rows=[compare_records(inquiry, conditions, names)])
        old, new = sides_of_files(inquiry, names)
        return self._gate(self._survey([old, new]), [(old.label, new.label)])

    def of_one_file(self, names: Sequence[str], file: str) -> Drift:
        if sides := sides_in_file(self.inquiry, names, file):
            return self._gate(self._survey(sides), [(sides[0].label, sides[1].label)])
        return self.of_versions(names)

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
        inquiry, scoring = self.inquiry, (metric or self.metrics[0]).scoring
        if not inquiry.records.count("routing"):
            advice = "To compare diagnostic models, run 'gvss fit' and name two ids."
            step = advice if inquiry.records.count("injection") else "Add some with 'gvss ingest FILE'."
            raise NoEvidenceError("no_records", f"There are no routing records. {step}")
        return survey_routing(
            inquiry.records, inquiry.settings, inquiry.filters, scoring, sides, by_cell=by_cell
        )

    def _gate(self, survey: Survey, pairs: Sequence[Pair], judge: Judge | None = None) -> Drift:
        judge = judge or self._judge(survey.sides)
        comparisons: list[Comparison] = []
        parameters: Json = {}
        for metric, own, notes in self._each_metric(survey):
            # The limits on cost, latency and failures are the same for every metric, so only the first has them.
            limits = Limits() if comparisons else self.rules.limits
            rules = replace(
                self.rules, margin=metric.margin, floor=metric.floor, metrics=len(self.metrics), limits=limits
            )
            found, used = (judge.run_gate if judge else run_gate)(
                own, pairs, rules, self.inquiry.confidence, notes
            )
            comparisons, parameters = comparisons + found, parameters or used
        metrics = list(dict.fromkeys(comparison.metric for comparison in comparisons))
        return Drift(rewards=comparisons, parameters=parameters | {"metrics": metrics})

    def _judge(self, sides: Sequence[Side]) -> Judge | None:
        if self.proxy is None:
            return None
        return Judge(self._survey(sides, by_cell=False, metric=self.proxy), self.proxy.margin)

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
