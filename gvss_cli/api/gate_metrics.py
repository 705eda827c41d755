"""The metrics that a gate judges, from its options and from `[gate.metrics]`."""

from collections.abc import Sequence
from dataclasses import replace
from numbers import Real
from typing import Annotated, TypedDict

from gvss_cli.api import values
from gvss_cli.api.operation import Option
from gvss_cli.api.workspace import Given, Workspace
from gvss_cli.core.errors import UsageError, suggest
from gvss_cli.core.gate_settings import MetricSettings
from gvss_cli.core.results import Notes
from gvss_cli.core.settings import Settings
from gvss_cli.core.text import listed
from gvss_cli.gate.results import Metric
from gvss_cli.store.schema import loose

Range = tuple[float, float]

_METRIC_HELP = "Judge by this score, numeric column, cost or latency; repeat it, and each must pass."
_RANGE_HELP = "A metric's worst and best value, such as 1:5; with several metrics, NAME=1:5 for each."


class MetricOptions(TypedDict, total=False):
    metric: Annotated[values.Names | None, Option(_METRIC_HELP, "NAME")]
    range: Annotated[
        values.Span | Sequence[values.Span] | dict[str, values.Span] | None,
        Option(_RANGE_HELP, "LOW:HIGH", "Which reward"),
    ]


def metrics_of(store: Workspace, options: Given, notes: Notes) -> list[Metric]:
    """The metrics that `--metric` names, else those of gvss.toml, else the reward. An option overrules the file."""
    gate = store.settings_with(options).gate
    declared = {metric_key(name): settings for name, settings in gate.metrics.items()}
    # Two keys of quality_metrics may differ only in case, so each spelling is judged.
    asked = values.names(options.get("metric")) or gate.metrics
    names = list({name.removeprefix("quality_metrics."): name for name in asked}.values())
    ranges, shared = _ranges(options.get("range"), names, notes)
    scoring = store.scoring({key: value for key, value in options.items() if key not in ("metric", "range")})
    metrics = []
    for name in names:
        own = gate.metrics.get(name) or declared.get(metric_key(name), MetricSettings())
        margin = gate.margin if "margin" in options else own.margin or gate.margin
        scored = replace(scoring, metric=name, range=ranges.get(name, own.range), shares_range=name in shared)
        metrics.append(Metric(scored, margin, own.floor))
    return metrics or [Metric(scoring, gate.margin)]


def warn_of_unjudged(settings: Settings, metrics: Sequence[Metric], notes: Notes, *, is_scan: bool) -> None:
    """Warns of the metrics and floors in `[gate.metrics]` that this run does not check."""
    declared, judged = settings.gate.metrics, {metric_key(metric.scoring.metric or "") for metric in metrics}
    if left_out := [name for name in declared if metric_key(name) not in judged]:
        notes.warn(
            "not_judged",
            f"--metric takes the place of gvss.toml's metrics, so nothing is checked of {listed(left_out)}. Run "
            "without --metric for those.",
        )
    if is_scan and (floored := [m.scoring.metric for m in metrics if m.floor is not None]):
        notes.warn(
            "not_judged",
            f"A scan looks only for changes, so the floor on {listed(floored)} is not checked. Compare two "
            "versions for that.",
        )


def require_own_scores(columns: Sequence[str], metrics: Sequence[Metric], settings: Settings) -> None:
    """Where the versions are a sheet's columns, every other column is the same for both, and so could only pass."""
    judged = [
        metric.scoring.metric or ("the utility" if settings.utility else "reward") for metric in metrics
    ]
    if shared := [name for name in judged if name != "reward"]:
        raise UsageError(
            "bad_option",
            f"{columns[0]} and {columns[1]} are columns of scores, so {listed(shared)} cannot be judged: a row's "
            "other columns are the same for both. Judge those two with --metric reward alone, or give each "
            "version its own rows.",
        )


def metric_key(name: str) -> str:
    """A column answers to any case and spacing of its name, so its settings must too."""
    return loose(name.removeprefix("quality_metrics."))


def _ranges(given: object, names: list[str], notes: Notes) -> tuple[dict[str, Range], list[str]]:
    """Each metric's range, and the metrics that share one.

    A range may name its metric. The unnamed ones go to the other metrics in order, or to all of them if there is one.
    """
    spans = spans_of(given)
    named: dict[str, Range] = {}
    if spans and not names:
        raise UsageError("bad_option", "--range belongs to a metric. Add --metric NAME.")
    for label, span in (item for item in spans if item[0]):
        meant = (
            [label] if label in names else [name for name in names if metric_key(name) == metric_key(label)]
        )
        if not meant:
            raise UsageError("bad_option", f"--range: '{label}' is not being judged. {suggest(label, names)}")
        named |= dict.fromkeys(meant, span)
    bare, rest = [span for name, span in spans if not name], [name for name in names if name not in named]
    shared = rest if len(bare) == 1 and len(rest) > 1 else []
    if shared:
        notes.warn(
            "shared_range",
            f"--range {bare[0][0]:g}:{bare[0][1]:g} applies to each of {listed(rest)}. If their ranges differ, "
            "give each as NAME=LOW:HIGH.",
        )
        bare *= len(rest)
    if bare and len(bare) != len(rest):
        raise UsageError("bad_option", "Say which metric each --range is for, as NAME=LOW:HIGH.")
    return named | dict(zip(rest, bare, strict=False)), shared


def spans_of(given: object) -> list[tuple[str, Range]]:
    """The given ranges, each with its metric's name, which is empty if none was given."""
    if isinstance(given, dict):
        return [(name, values.span(span, "--range")) for name, span in given.items()]
    is_several = isinstance(given, list | tuple) and not any(isinstance(end, Real) for end in given)
    spans = []
    for item in given if is_several else [given] if given else []:  # type: ignore[attr-defined]
        name, _, span = item.rpartition("=") if isinstance(item, str) else ("", "", item)
        spans.append((name.strip(), values.span(span, "--range")))
    return spans
