from collections.abc import Sequence

from gvss_cli.core.results import Verdict
from gvss_cli.evidence.arrivals import Arrival
from gvss_cli.models.contract import Status
from gvss_cli.models.staleness import ModelStatus
from gvss_cli.render.pages.stale import silence_sentence
from gvss_cli.render.signals import CheckOutcome, Gauge, Signals, state_gauges

_VERDICTS = {
    Status.STALE: Verdict.FAIL,
    Status.INVALIDATED: Verdict.FAIL,
    Status.UNIDENTIFIED: Verdict.INCONCLUSIVE,
}


def stale_signals(models: Sequence[ModelStatus], arrivals: Sequence[Arrival]) -> Signals:
    signals = Signals()
    for model in models:
        verdict = _VERDICTS.get(model.status, Verdict.PASS)
        signals.checks.append(
            CheckOutcome(model.kind, model.name, verdict, f"{model.id} is {model.status}: {model.reason}")
        )
        labels = {"kind": model.kind, "name": model.name, "id": model.id}
        signals.gauges.extend(
            state_gauges(
                "model_status", "1 for the model's status.", "status", model.status, list(Status), labels
            )
        )
    for arrival in arrivals:
        verdict = Verdict.FAIL if arrival.silent else Verdict.PASS
        signals.checks.append(CheckOutcome("arrivals", arrival.subject, verdict, silence_sentence(arrival)))
        source = {"log": arrival.log, "provider": arrival.provider}
        seen = arrival.last_seen.timestamp() if arrival.last_seen else None
        signals.gauges.append(
            Gauge("silent", "1 if records have stopped arriving.", int(arrival.silent), source)
        )
        signals.gauges.append(
            Gauge("last_record_timestamp_seconds", "The newest record's time.", seen, source)
        )
    return signals
