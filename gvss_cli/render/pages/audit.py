from collections import Counter

from gvss_cli.audit.results import Audit, Severity
from gvss_cli.core.names import Versioned
from gvss_cli.core.results import Verdict
from gvss_cli.core.text import counted, listed
from gvss_cli.render import figures
from gvss_cli.render.grid import grid
from gvss_cli.render.page import Block, Cell, Details, Page, Table, Tone, Toned, cut, numeric
from gvss_cli.render.signals import Signals

SEVERITY_TONES = {Severity.ERROR: Tone.BAD, Severity.WARNING: Tone.UNSURE, Severity.INFO: Tone.PLAIN}
_FINDINGS_OF_A_KIND = 4


def audit_page(result: Audit) -> Page:
    blocks: list[Block] = []
    if len(result.traffic_mix) > 1:
        blocks += _mixes(result)
    if result.leaderboard:
        blocks.append(_leaderboard(result))
    by_code: dict[str, list[Cell]] = {}
    fixes: dict[str, list[str]] = {}
    for finding in result.findings:
        line = Toned(f"{finding.severity.capitalize()}: {finding.message}", SEVERITY_TONES[finding.severity])
        by_code.setdefault(finding.code, []).append(line)
        if finding.severity is not Severity.INFO:
            fixes.setdefault(finding.code, []).append(finding.fix)
    for code, lines in by_code.items():
        blocks += [*cut(lines, _FINDINGS_OF_A_KIND), Details([Toned(f"Code: {code}", Tone.FAINT)])]
    steps = dict.fromkeys(fix for of_kind in fixes.values() for fix in of_kind[:_FINDINGS_OF_A_KIND])
    return Page(*_answer(result), blocks, list(steps), result.findings)


def _mixes(result: Audit) -> list[Block]:
    entries: dict[tuple[str, str], Cell] = {}
    for cell, share in sorted(result.traffic_mix.items(), key=lambda item: -item[1]):
        entries[cell, "All traffic"] = figures.percent(share)
        for mix in result.mixes:
            name = f"{'*' if mix.differs else ''}{Versioned(mix.provider, mix.provider_version)}"
            entries[cell, name] = figures.percent(mix.shares[cell])
    caption = "* marks a mix that is proven to differ." if any(mix.differs for mix in result.mixes) else ""
    return grid(entries, "Cell", title="Each version's task mix", caption=caption)


def _leaderboard(result: Audit) -> Table:
    return Table(
        [
            "Version",
            *numeric("Raw mean", "Rank", "Corrected", "Rank", "Interval"),
            *numeric("Eff. n", detail=True),
        ],
        [
            [
                str(Versioned(standing.provider, standing.provider_version)),
                figures.number(standing.raw_mean),
                figures.count(standing.raw_rank),
                figures.number(standing.corrected),
                figures.count(standing.corrected_rank),
                figures.interval(standing.interval),
                figures.count(standing.effective_n),
            ]
            for standing in result.leaderboard
        ],
        title=f"Mean {result.parameters['metric']}, raw and corrected",
        caption="Corrected is what the version would earn on all traffic while it was live. "
        + figures.guarantee(result.parameters),
    )


def _answer(result: Audit) -> tuple[str, Tone]:
    found = Counter(finding.severity for finding in result.findings if finding.severity is not Severity.INFO)
    tally = listed(counted(count, severity) for severity, count in found.items())
    if found[Severity.ERROR]:
        return f"These logs cannot be trusted as they are: {tally}.", Tone.BAD
    if found:
        return f"These logs can be used with care: {tally}.", Tone.UNSURE
    if any(mix.differs for mix in result.mixes):
        return "The audit found no fault in these logs, but only the corrected means are fair.", Tone.GOOD
    return "The audit found no fault in these logs.", Tone.GOOD


def audit_signals(audit: Audit, fail_on: Severity) -> Signals:
    signals = Signals()
    for finding in audit.findings:
        verdict = Verdict.FAIL if finding.severity.rank <= fail_on.rank else Verdict.INCONCLUSIVE
        signals.check(finding.severity, finding.code, verdict, f"{finding.message} {finding.fix}")
    for (code, severity), count in Counter((found.code, found.severity) for found in audit.findings).items():
        signals.gauge("audit_findings", "What the audit found.", count, {"code": code, "severity": severity})
    # Always there, so that an alert sees 0 on a healthy log.
    for severity in Severity:
        count = sum(finding.severity is severity for finding in audit.findings)
        signals.gauge("audit_severities", "Findings of each severity.", count, {"severity": severity})
    return signals
