from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import typer

from gvss_cli.commands.support.declare import Panel, command
from gvss_cli.commands.support.mapping_options import MappingOptions
from gvss_cli.commands.support.margins import MarginOptions
from gvss_cli.commands.support.options import (
    CommonOptions,
    IntervalOptions,
    RecordOptions,
    RewardOptions,
    option,
)
from gvss_cli.commands.support.reply import Reply
from gvss_cli.commands.support.saving import OutOption, saved
from gvss_cli.core.errors import Exit, UsageError
from gvss_cli.core.results import Notes, Verdict
from gvss_cli.core.times import parse_time

app = typer.Typer()

EXIT_CODES = {Verdict.PASS: Exit.OK, Verdict.FAIL: Exit.FINDING, Verdict.INCONCLUSIVE: Exit.NO_ANSWER}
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


@command(app, "drift-test", Panel.ROUTING, example="gvss drift-test flux@1.0 flux@1.1 --critical typography")
def drift_test(
    common: CommonOptions,
    subject: Subject,
    margins: MarginOptions,
    which: RecordOptions,
    reward: RewardOptions,
    intervals: IntervalOptions,
    reading: MappingOptions,
    critical: Annotated[
        list[str] | None, option("A cell that must pass by itself, or 'all'; repeatable.", "CELL")
    ] = None,
    paired: Annotated[bool, option("Pair live records by prompt_id too.", None, None, "--paired")] = False,
    out: OutOption = None,
) -> Reply:
    """Is the new version safe to ship? Exits 0 on a pass, 1 on a fail, 3 when it cannot tell."""
    from gvss_cli.lifecycle.contract import Inquiry
    from gvss_cli.lifecycle.diagnostic_drift import compare_models
    from gvss_cli.lifecycle.drift import Drift, DriftTest
    from gvss_cli.lifecycle.registry import Registry, names_a_model
    from gvss_cli.render.pages.drift import drift_page, scan_page
    from gvss_cli.routing.gate.compare import Rules

    settings, notes, names = margins.applied_to(common.settings), Notes(), subject.names or []
    confidence, gate = intervals.confidence(settings), settings.gate
    registry = Registry(common.store_path, which.as_of)
    rules = Rules(gate.margin, critical or gate.critical, gate.mix, paired)
    parameters = (
        which.filters.parameters() | vars(confidence) | {"margin": gate.margin, "tv_margin": gate.tv_margin}
    )

    def reply(drift: Drift, commit: int | None) -> Reply:
        result = {"verdict": drift.verdict, "comparisons": [*drift.rewards, *drift.rows]}
        given = parameters | drift.parameters | {"alpha": confidence.alpha}
        return saved(
            Reply("drift-test", result, drift_page(drift), commit, given, notes, EXIT_CODES[drift.verdict]),
            out,
        )

    if len(names) == 2 and any(map(names_a_model, names)):
        old, new = (registry.load(name, "diagnostic") for name in names)
        return reply(Drift(rows=[compare_models(old, new, registry, settings, confidence, notes)]), None)
    if subject.baseline and subject.candidate:
        from gvss_cli.ingest.loose_files import records_from_files

        records = records_from_files([subject.baseline, subject.candidate], reading.mapping(settings), notes)
    elif reading != MappingOptions():
        raise UsageError("bad_option", "The options for reading files need --baseline and --candidate.")
    else:
        records = common.open_records(which.as_of)

    test = DriftTest(
        Inquiry(records, registry, settings, which.filters, confidence, notes), reward.scoring, rules
    )
    if subject.scan:
        scans = test.scan(names[0] if names else None)
        alarm = any(scan.alarm for scan in scans)
        result = {
            "verdict": Verdict.FAIL if alarm else Verdict.INCONCLUSIVE,
            "alarm": alarm,
            "comparisons": [],
            "scans": scans,
        }
        exit_code = Exit.FINDING if alarm else Exit.OK
        return saved(
            Reply("drift-test", result, scan_page(scans), records.commit, parameters, notes, exit_code), out
        )
    if subject.split_at:
        return reply(test.split_at(names[0], parse_time(subject.split_at, "--split-at")), records.commit)
    if subject.baseline:
        return reply(test.of_files((str(subject.baseline), str(subject.candidate))), None)
    return reply(test.of_versions(names), records.commit)
