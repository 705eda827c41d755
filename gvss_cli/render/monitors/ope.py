from collections.abc import Sequence

from gvss_cli.core.results import Verdict
from gvss_cli.policy.values import JudgedPolicy
from gvss_cli.render import figures
from gvss_cli.render.signals import CheckOutcome, Gauge, Signals, estimate_gauges


def ope_signals(values: Sequence[JudgedPolicy], required_gain: float | None) -> Signals:
    signals = Signals()
    for value in values:
        verdict = Verdict.INCONCLUSIVE if value.estimate is None else Verdict.PASS
        if required_gain is not None:
            verdict = value.verdict
        message = f"The gain is in {figures.interval(value.gain.interval, signed=True)}."
        if value.reason and verdict is Verdict.INCONCLUSIVE:
            message = value.reason
        signals.checks.append(CheckOutcome("policies", value.policy, verdict, message))
        labels = {"policy": value.policy}
        signals.gauges.extend(
            [
                *estimate_gauges(
                    "policy_value", "What the policy would earn", value.estimate, value.interval, labels
                ),
                *estimate_gauges(
                    "policy_gain",
                    "Its gain over the logged policy",
                    value.gain.estimate,
                    value.gain.interval,
                    labels,
                ),
                Gauge("policy_supported", "1 if the log supports the policy.", int(value.supported), labels),
                Gauge("policy_effective_records", "The effective sample size.", value.effective_n, labels),
            ]
        )
    return signals
