from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from gvss_cli.commands.support.ci_files import CiOptions
from gvss_cli.commands.support.declare import Panel, command
from gvss_cli.commands.support.mapping_options import MappingOptions
from gvss_cli.commands.support.margins import MarginOptions
from gvss_cli.commands.support.options import (
    CommonOptions,
    IntervalOptions,
    RecordOptions,
    RewardOptions,
    option,
    within,
)
from gvss_cli.commands.support.reply import Reply
from gvss_cli.commands.support.saving import OutOption, saved
from gvss_cli.core.errors import Exit, UsageError
from gvss_cli.core.question import Method
from gvss_cli.core.results import EXIT_CODES, Json, Notes, Verdict
from gvss_cli.core.settings import Settings
from gvss_cli.core.times import parse_time

if TYPE_CHECKING:
    from gvss_cli.lifecycle.drift import Drift, DriftTest
    from gvss_cli.routing.gate.results import Rules
    from gvss_cli.store.records import Records

app = typer.Typer()

_NAMES_HELP = (
    "Two versions, providers or diagnostic models, baseline first; or one provider, for its newest version; "
    "or nothing, for every provider's."
)


@dataclass
class Subject:
    names: Annotated[list[str] | None, typer.Argument(help=_NAMES_HELP, metavar="OLD NEW")] = None
    baseline: Annotated[Path | None, option("The old version's suite results; needs no store.", "FILE")] = (
        None
    )
    candidate: Annotated[Path | None, option("The new version's suite results.", "FILE")] = None
    split_at: Annotated[str | None, option("Compare one provider before and after this time.", "TIME")] = None
    scan: Annotated[
        bool, option("Look for a change at any time; exit 1 on an alarm.", None, None, "--scan")
    ] = False

    def __post_init__(self) -> None:
        count, files = len(self.names or ()), bool(self.baseline) + bool(self.candidate)
        faults = {
            "Give at most two names, baseline first.": count > 2,
            "--baseline and --candidate go together.": files == 1,
            "Compare either two files or names in a store, not both.": files and count,
            "Choose one of --baseline, --split-at and --scan.": bool(files) + bool(self.split_at) + self.scan
            > 1,
            "--split-at takes one provider.": self.split_at and count != 1,
            "--scan takes one provider, or none for all.": self.scan and count > 1,
        }
        for message in (message for message, applies in faults.items() if applies):
            raise UsageError("bad_option", message)


class Fallback(StrEnum):
    PASS = "pass"
    FAIL = "fail"


@dataclass
class RuleOptions:
    critical: Annotated[
        list[str] | None, option("A cell that must pass by itself, or 'all'; repeatable.", "CELL")
    ] = None
    paired: Annotated[bool, option("Pair live records by prompt_id too.", None, None, "--paired")] = False
    max_cost: Annotated[float | None, option("The most that the candidate may cost, on average.", "COST")] = (
        None
    )
    on_inconclusive: Annotated[
        Fallback | None, option("pass or fail: exit 0 or 1 in place of 3. Absent data never passes.", "EXIT")
    ] = None

    def rules(self, settings: Settings) -> "Rules":
        from gvss_cli.routing.gate.results import Rules

        gate = settings.gate
        within(self.max_cost, 0, "--max-cost", 0, 1e12)
        return Rules(
            gate.margin,
            self.critical or gate.critical,
            gate.mix,
            self.paired,
            settings.gate_limits(self.max_cost),
        )

    def exit_code(self, drift: "Drift", notes: Notes) -> Exit:
        if drift.verdict is not Verdict.INCONCLUSIVE or not self.on_inconclusive:
            return EXIT_CODES[drift.verdict]
        if self.on_inconclusive is Fallback.PASS and drift.lacks_data:
            notes.warn("absent_data", "--on-inconclusive pass does not apply, since data is absent.")
            return Exit.NO_ANSWER
        return EXIT_CODES[Verdict(self.on_inconclusive)]


@command(app, "drift-test", Panel.ROUTING, example="gvss drift-test flux@1.0 flux@1.1 --critical typography")
def drift_test(
    common: CommonOptions,
    subject: Subject,
    margins: MarginOptions,
    gate: RuleOptions,
    which: RecordOptions,
    reward: RewardOptions,
    intervals: IntervalOptions,
    reading: MappingOptions,
    ci: CiOptions,
    out: OutOption = None,
) -> Reply:
    """Is the new version safe to ship? Exits 0 on a pass, 1 on a fail, 3 when it cannot tell."""
    from gvss_cli.lifecycle.contract import Inquiry
    from gvss_cli.lifecycle.diagnostic_drift import compare_models
    from gvss_cli.lifecycle.drift import Drift, DriftTest
    from gvss_cli.lifecycle.registry import Registry, names_a_model
    from gvss_cli.render.monitors.drift import drift_signals
    from gvss_cli.render.pages.drift import drift_page

    settings, notes, names = margins.applied_to(common.settings), Notes(), subject.names or []
    confidence, registry = (
        intervals.confidence(settings, may_approximate=True),
        Registry(common.store_path, which.as_of),
    )
    parameters = which.filters.parameters() | vars(confidence) | {"on_inconclusive": gate.on_inconclusive}
    parameters |= settings.gate.margin.parameters() | {"tv_margin": settings.gate.tv_margin}

    if len(names) == 2 and any(map(names_a_model, names)):
        old, new = (registry.load(name, "diagnostic") for name in names)
        drift, commit = Drift(rows=[compare_models(old, new, registry, settings, confidence, notes)]), None
    else:
        records = _records(common, subject, reading, which.as_of, notes)
        inquiry = Inquiry(records, registry, settings, which.filters, confidence, notes)
        test, commit = DriftTest(inquiry, reward.scoring, gate.rules(settings)), records.commit
        if subject.scan:
            return saved(_scan_reply(test, names[0] if names else None, parameters), out)
        if subject.split_at:
            drift = test.split_at(names[0], parse_time(subject.split_at, "--split-at"))
        elif subject.baseline:
            drift = test.of_files((str(subject.baseline), str(subject.candidate)))
        else:
            drift = test.of_versions(names)

    result = {"verdict": drift.verdict, "comparisons": [*drift.rewards, *drift.rows]}
    parameters |= drift.parameters | {"alpha": confidence.alpha}
    exit_code, signals = gate.exit_code(drift, notes), drift_signals(drift)
    return saved(
        Reply("drift-test", result, drift_page(drift), commit, parameters, notes, exit_code, signals=signals),
        out,
    )


def _records(
    common: CommonOptions, subject: Subject, reading: MappingOptions, as_of: int | None, notes: Notes
) -> "Records":
    if subject.baseline and subject.candidate:
        from gvss_cli.ingest.loose_files import records_from_files

        return records_from_files(
            [subject.baseline, subject.candidate], reading.mapping(common.settings), notes
        )
    if reading != MappingOptions():
        raise UsageError("bad_option", "The options for reading files need --baseline and --candidate.")
    return common.open_records(as_of)


def _scan_reply(test: "DriftTest", provider: str | None, parameters: Json) -> Reply:
    """No alarm is not a pass, but it exits 0, so that cron stays quiet."""
    from gvss_cli.lifecycle.drift import blind_scans
    from gvss_cli.render.monitors.drift import scan_signals
    from gvss_cli.render.pages.drift import scan_page

    if (method := test.inquiry.confidence.method) and method is not Method.ANYTIME:
        test.inquiry.notes.warn(
            "method_ignored",
            f"--method {method.label} does not apply to --scan, which has one test for any number of runs.",
        )
    scans = test.scan(provider)
    alarm = any(scan.alarm for scan in scans)
    return Reply(
        "drift-test",
        {
            "verdict": Verdict.FAIL if alarm else Verdict.INCONCLUSIVE,
            "comparisons": [],
            "alarm": alarm,
            "scans": scans,
        },
        scan_page(scans),
        test.inquiry.records.commit,
        parameters,
        test.inquiry.notes,
        Exit.FINDING if alarm else Exit.NO_ANSWER if blind_scans(scans) else Exit.OK,
        signals=scan_signals(scans),
    )
