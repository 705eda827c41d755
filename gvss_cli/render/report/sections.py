"""The report's sections. Each takes its answer from the page of the command that it stands for."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from enum import StrEnum
from typing import ClassVar, Generic, TypeVar

from gvss_cli.audit.results import Audit, AuditFinding, Severity
from gvss_cli.audit.results import Standing as Ranked
from gvss_cli.capability.results import CapabilityMap
from gvss_cli.changes.rewards import RewardScan
from gvss_cli.core.artifacts import Artifact
from gvss_cli.core.errors import GvssError
from gvss_cli.core.names import Versioned
from gvss_cli.core.question import Filters, Scoring, Traffic
from gvss_cli.core.results import Json, Notes
from gvss_cli.core.text import counted
from gvss_cli.diagnostics.comparisons import RowScan
from gvss_cli.diagnostics.coverage import CoverageRow
from gvss_cli.diagnostics.vocabulary import inferred_probes_message
from gvss_cli.evidence.coverage import CellCoverage
from gvss_cli.evidence.injections.rows import saved_rows
from gvss_cli.evidence.selection.survey import Stratum
from gvss_cli.evidence.timeline import Timeline
from gvss_cli.gate.drift_test import Drift
from gvss_cli.models.contract import Status
from gvss_cli.models.registry import Lineage
from gvss_cli.models.staleness import ModelStatus
from gvss_cli.policy.values import JudgedPolicy
from gvss_cli.ranking.ranks import Ranking
from gvss_cli.render.left_out import left_out_sentence
from gvss_cli.render.page import Page, Tone, Toned
from gvss_cli.render.pages.audit import SEVERITY_TONES
from gvss_cli.render.pages.models import described
from gvss_cli.render.pages.stale import status_words
from gvss_cli.render.report import frontier, heat_maps, plots

MOST_FAMILIES = 60
_URGENCY = [Status.INVALIDATED, Status.STALE, Status.UNIDENTIFIED, Status.TRANSFERRED, Status.VALID, None]
Drawn = TypeVar("Drawn", covariant=True)
MOST_COMPARISONS, MOST_DIAGNOSTIC_MODELS = 12, 4


@dataclass(frozen=True)
class Part(Generic[Drawn]):
    """One command's result, or the fault with which it refused."""

    result: Drawn | None
    fault: GvssError | None
    page: Page
    notes: Notes


@dataclass(frozen=True)
class Overview:
    """What the report is drawn from: every command's default answer."""

    commit: int | None
    parameters: Json
    filters: Filters
    scoring: Scoring
    strata: list[Stratum]
    injections: int
    coverage: Part[tuple[list[CellCoverage], list[CoverageRow]]]
    gate: Part[Drift]
    policies: Part[list[JudgedPolicy]]
    # Whether the served policy is from `gvss savings`, and so gives up some quality on purpose.
    is_saving: bool
    capability: Part[CapabilityMap]
    # Only where some models have costs.
    ranking: Part[Ranking] | None
    audit: Part[Audit]
    scans: Part[list[RewardScan | RowScan]]
    statuses: Part[list[ModelStatus]]
    timeline: Timeline | None
    lineages: list[Lineage]


class Standing(StrEnum):
    """Most urgent first."""

    ATTENTION = "attention"
    UNSETTLED = "unsettled"
    GOOD = "good"
    INFORMATION = "information"
    NO_ANSWER = "no_answer"


_STANDINGS = {Tone.BAD: Standing.ATTENTION, Tone.UNSURE: Standing.UNSETTLED, Tone.GOOD: Standing.GOOD}


@dataclass(frozen=True)
class Topic:
    name: str
    title: str
    question: str
    command: str


@dataclass(frozen=True)
class Section:
    topic: Topic
    page: Page
    notes: Notes
    charts: Sequence[object] = ()
    is_answered: bool = True
    # False where a chart has them already.
    shows_next_steps: bool = True
    # What the charts leave out.
    remarks: list[str] = field(default_factory=list)
    # The page's headline, unless another section is more urgent.
    headline: str = ""
    # What the first screen says, where the page's answer only counts findings.
    finding: str = ""

    @property
    def summary(self) -> str:
        return self.finding or self.page.answer

    @property
    def lines(self) -> list[str]:
        """A refusal may list commands on lines of their own; in an answer, a newline is part of a name."""
        return [self.page.answer] if self.is_answered else self.page.answer.split("\n")

    @property
    def left_out(self) -> str:
        return left_out_sentence(self.notes.excluded, has_details=False)

    @property
    def standing(self) -> Standing:
        return (
            _STANDINGS.get(self.page.tone, Standing.INFORMATION) if self.is_answered else Standing.NO_ANSWER
        )


GATE = Topic("gate", "Upgrades", "Is the new version safe to ship?", "drift-test")
POLICIES = Topic("policies", "Routing", "Would other routing earn more?", "ope")
CAPABILITY = Topic("capability", "Capability", "Who is best where?", "capability")
AUDIT = Topic("audit", "Audit", "Can these logs be trusted?", "audit")
CHANGES = Topic("changes", "Over time", "Did anything change silently?", "drift-test --scan")
COVERAGE = Topic("coverage", "Coverage", "Where is evidence missing?", "coverage")
MODELS = Topic("models", "Models", "Do the fitted models still hold?", "stale")
DIAGNOSIS = Topic("diagnosis", "Diagnosis", "Are the failures understood?", "models show MODEL")


def sections(overview: Overview) -> list[Section]:
    builders = (_gate, _policies, _capability, _audit, _changes, _coverage, _models, _diagnosis)
    return [build(overview) for build in builders]


def _section(topic: Topic, part: Part[object]) -> Section:
    return Section(topic, part.page, part.notes, is_answered=part.fault is None)


def _left_out(items: Sequence[object], most: int, noun: str) -> list[str]:
    return [f"Not drawn: {counted(len(items) - most, f'more {noun}')}."] if len(items) > most else []


def _gate(overview: Overview) -> Section:
    section, drift = _section(GATE, overview.gate), overview.gate.result
    if drift is None:
        return section
    drawable = sorted((c for c in drift.rewards if c.cells), key=lambda c: c.verdict is not drift.verdict)
    charts = [plots.gate_plot(comparison) for comparison in drawable[:MOST_COMPARISONS]]
    return replace(section, charts=charts, remarks=_left_out(drawable, MOST_COMPARISONS, "comparison"))


def _policies(overview: Overview) -> Section:
    section = _section(POLICIES, overview.policies)
    if not (values := overview.policies.result):
        return section
    served = {str(stratum.action) for stratum in overview.strata}
    if len(served.union(*(value.providers for value in values))) < 2:
        nothing = Page(
            f"Every request went to {served.pop()}, so there is no other routing to value.", Tone.FAINT
        )
        return Section(POLICIES, nothing, Notes(), is_answered=False)
    page = section.page
    # A suite has no router to improve on: its best model always beats the average.
    if page.tone is Tone.GOOD and (overview.is_saving or overview.parameters["traffic"] is Traffic.SUITE):
        page = replace(page, tone=Tone.PLAIN)
    elif page.tone is Tone.GOOD:
        step = "Fit a better policy with 'gvss fit policy', or find the cheapest with 'gvss savings'."
        page = replace(page, tone=Tone.BAD, next_steps=[step, *page.next_steps])
    return replace(section, page=page, charts=[plots.policy_plot(values, overview.parameters)])


def _capability(overview: Overview) -> Section:
    section, result = _section(CAPABILITY, overview.capability), overview.capability.result
    if result is None:
        return section
    charts: list[object] = [heat_maps.capability_map(result)]
    ranked, notes = overview.ranking, Notes(list(section.notes.warnings), section.notes.excluded)
    if ranked and ranked.result and (plot := frontier.cost_plot(ranked.result, ranked.result.picks[0])):
        charts.append(replace(plot, caption=f"Over all cells: {ranked.page.answer} {plot.caption}"))
        notes.absorb(Notes(ranked.notes.warnings))
    return replace(section, charts=charts, notes=notes)


def _audit(overview: Overview) -> Section:
    section, result = _section(AUDIT, overview.audit), overview.audit.result
    if result is None:
        return section
    items = [
        (Toned(finding.severity, SEVERITY_TONES[finding.severity]), finding) for finding in result.findings
    ]
    charts: list[object] = [Findings(items)] if items else []
    if (
        any(entry.raw_rank != entry.corrected_rank for entry in result.leaderboard)
        and len(result.leaderboard) > 1
    ):
        charts.append(two_rankings(result.leaderboard))
    serious = [finding for finding in result.findings if finding.severity is not Severity.INFO]
    headline = ""
    for reversal in (finding for finding in serious if finding.code == "ranking_reversal"):
        verb = "rank" if reversal.evidence["pairs"][0]["proven"] else "seem to rank"
        headline = f"Raw means {verb} the providers wrongly."
    more = f" The audit has {counted(len(serious) - 1, 'more finding')}." if serious[1:] else ""
    finding = serious[0].message + more if serious else ""
    return replace(section, charts=charts, shows_next_steps=False, finding=finding, headline=headline)


def _changes(overview: Overview) -> Section:
    section = _section(CHANGES, overview.scans)
    scans = overview.scans.result or []
    if scans and all(scan.days < 2 for scan in scans):
        nothing = Page("There is nothing to scan yet: that needs records from two days.", Tone.FAINT)
        section = replace(section, page=nothing, is_answered=False)
    if overview.timeline is None:
        return section
    of_rewards = [scan for scan in scans if isinstance(scan, RewardScan)]
    return replace(section, charts=[plots.trends(overview.timeline, of_rewards, overview.parameters)])


def _coverage(overview: Overview) -> Section:
    cells, rows = overview.coverage.result or ([], [])
    charts = [heat_maps.coverage_map(cells, overview.parameters)] if cells else []
    charts += [heat_maps.evidence_map(rows)] if rows else []
    return replace(_section(COVERAGE, overview.coverage), charts=charts)


def _models(overview: Overview) -> Section:
    section = _section(MODELS, overview.statuses)
    if not overview.lineages:
        return section
    return replace(section, charts=[families(overview.lineages, overview.statuses.result or [])])


def _diagnosis(overview: Overview) -> Section:
    """The diagnostic models in use, which are those that `stale` judged."""
    artifacts = {
        artifact["id"]: artifact
        for family in overview.lineages
        for artifact in family.artifacts
        if artifact["kind"] == "diagnostic"
    }
    models = [model for model in overview.statuses.result or () if model.kind == "diagnostic"]
    if not models:
        if artifacts and overview.statuses.fault:
            message = overview.statuses.fault.message
        elif artifacts or (overview.coverage.result or ([], []))[1]:
            message = "There is no diagnostic model. Run 'gvss fit'."
        elif overview.injections:
            message = "No injection record is selected. Loosen --where, --since or --until."
        else:
            message = (
                "There are no injection records. To learn what goes wrong and what repairs it, log each "
                "diagnostic step's `action`, `report`, `failure_label` and `label_source`."
            )
        return Section(DIAGNOSIS, Page(message, Tone.FAINT), Notes(), is_answered=False)
    rows = [row for model in models for row in saved_rows(artifacts[model.id]).values()]
    holes = sum(not row["estimate"] for row in rows)
    tables = f"the {len(rows):,} reports and effects in {counted(len(models), 'diagnostic model')}"
    if holes:
        inferred = sorted({name for model in models for name in artifacts[model.id]["inferred_probes"]})
        steps = [inferred_probes_message(inferred)] if inferred else []
        steps.append("See where samples are worth most with 'gvss plan diagnostic --budget N'.")
        page = Page(f"There is no evidence for {holes:,} of {tables}.", Tone.UNSURE, next_steps=steps)
    else:
        page = Page(f"There is an estimate for each of {tables}.")
    charts = [
        heat_maps.kernels(artifacts[model.id], status_words(model))
        for model in models[:MOST_DIAGNOSTIC_MODELS]
    ]
    notes = Notes()
    for model in models:
        for doubt in artifacts[model.id]["validation"]["doubts"]:
            notes.warn(doubt["code"], f"{model.id}: {doubt['message']}")
    if notes.warnings:
        page = replace(
            page, answer=f"{page.answer} The records go against what a model assumes.", tone=Tone.UNSURE
        )
    remarks = _left_out(models, MOST_DIAGNOSTIC_MODELS, "model") + [
        f"{model.id} has rows for each try. These charts pool the tries; 'gvss models show' lists each."
        for model in models[:MOST_DIAGNOSTIC_MODELS]
        if artifacts[model.id].get("transition_rows_by_try")
    ]
    return Section(DIAGNOSIS, page, notes, charts, remarks=remarks)


@dataclass(frozen=True)
class Findings:
    template: ClassVar[str] = "findings.html"
    most: ClassVar[int] = 60
    items: list[tuple[Toned, AuditFinding]]


@dataclass(frozen=True)
class TwoRankings:
    """The same versions in two orders."""

    template: ClassVar[str] = "ranking.html"
    most: ClassVar[int] = 40
    raw: list[str]
    corrected: list[str]
    standings: dict[str, Ranked]

    @property
    def reasons(self) -> list[str]:
        """The first few reasons for which a version has no corrected value."""
        uncorrected = (entry for entry in self.standings.values() if entry.corrected is None)
        return list(dict.fromkeys(entry.reason for entry in uncorrected if entry.reason))[:3]


def two_rankings(leaderboard: Sequence[Ranked]) -> TwoRankings:
    standings = {str(Versioned(entry.provider, entry.provider_version)): entry for entry in leaderboard}
    raw = sorted(standings, key=lambda name: standings[name].raw_rank or len(standings) + 1)
    return TwoRankings(raw, list(standings), standings)


@dataclass(frozen=True)
class Generation:
    id: str
    name: str
    facts: str
    # False for the first model, and where models between this and the one above are left out.
    follows_parent: bool
    status: Toned | None
    reason: str


@dataclass(frozen=True)
class Family:
    kind: str
    name: str
    generations: list[Generation]
    earlier: int


@dataclass(frozen=True)
class Families:
    template: ClassVar[str] = "lineage.html"
    families: list[Family]
    left_out: int


def families(lineages: Sequence[Lineage], statuses: Sequence[ModelStatus]) -> Families:
    """Each as a chain from parent to child, with the verdict on the one in use."""
    judged = {model.id: model for model in statuses}

    def urgency(lineage: Lineage) -> int:
        found = (judged[artifact["id"]].status for artifact in lineage.artifacts if artifact["id"] in judged)
        return _URGENCY.index(next(found, None))

    drawn = []
    for lineage in sorted(lineages, key=urgency)[:MOST_FAMILIES]:
        above = [None, *(artifact["id"] for artifact in lineage.artifacts)]
        generations = [
            _generation(artifact, previous, judged.get(artifact["id"]))
            for artifact, previous in zip(lineage.artifacts, above, strict=False)
        ]
        newest = lineage.artifacts[-1]
        drawn.append(Family(newest["kind"], newest["name"], generations, lineage.earlier))
    return Families(drawn, len(lineages) - len(drawn))


def _generation(artifact: Artifact, above: str | None, model: ModelStatus | None) -> Generation:
    delta = f" ({artifact['data_delta']['records']:+,})" if artifact["parent_model_id"] else ""
    return Generation(
        artifact["id"],
        described(artifact["name"], artifact["version_key"]),
        f"{counted(artifact['records'], 'record')}{delta}, fitted {artifact['created_at'][:10]}",
        above is not None and above == artifact["parent_model_id"],
        status_words(model) if model else None,
        model.reason if model else "",
    )
