from collections import Counter

from gvss_cli.audit.results import Audit, Severity
from gvss_cli.core.results import Verdict
from gvss_cli.render.signals import CheckOutcome, Gauge, Signals


def audit_signals(audit: Audit, fail_on: Severity) -> Signals:
    signals = Signals()
    for finding in audit.findings:
        verdict = Verdict.FAIL if finding.severity.rank <= fail_on.rank else Verdict.INCONCLUSIVE
        signals.checks.append(
            CheckOutcome(finding.severity, finding.code, verdict, f"{finding.message} {finding.fix}")
        )
    for (code, severity), count in Counter((found.code, found.severity) for found in audit.findings).items():
        signals.gauges.append(
            Gauge("audit_findings", "What the audit found.", count, {"code": code, "severity": severity})
        )
    # Always there, so that an alert sees 0 on a healthy log.
    for severity in Severity:
        count = sum(finding.severity is severity for finding in audit.findings)
        signals.gauges.append(
            Gauge("audit_severities", "Findings of each severity.", count, {"severity": severity})
        )
    return signals
