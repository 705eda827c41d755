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
    """Those that `--metric` names, else those of gvss.toml, else the reward. An option overrules the file."""
    gate = store._settings(options).gate
    declared = {_bare(name): settings for name, settings in gate.metrics.items()}
    names = list({_bare(name): name for name in values.names(options.get("metric")) or gate.metrics}.values())
    ranges = _ranges(options.get("range"), names, notes)
    scoring = store._scoring({key: value for key, value in options.items() if key not in ("metric", "range")})
    metrics = []
    for name in names:
        own = declared.get(_bare(name), MetricSettings())
        margin = gate.margin if "margin" in options else own.margin or gate.margin
        scored = replace(scoring, metric=name, range=ranges.get(_bare(name), own.range))
        metrics.append(Metric(scored, margin, own.floor))
    return metrics or [Metric(scoring, gate.margin)]


def require_own_scores(columns: Sequence[str], metrics: Sequence[Metric], settings: Settings) -> None:
    """Where the versions are a sheet's columns, every other column is the same for both, and so could only pass."""
    judged = [metric.scoring.metric or ("the utility" if settings.utility else "reward") for metric in metrics]
    if shared := [name for name in judged if name != "reward"]:
        raise UsageError(
            "bad_option",
            f"{columns[0]} and {columns[1]} are columns of scores, so {listed(shared)} cannot be judged: a row's "
            "other columns are the same for both. Judge those two with --metric reward alone, or give each "
            "version its own rows.",
        )


def _bare(name: str) -> str:
    return name.removeprefix("quality_metrics.")


def _ranges(given: object, metrics: list[str], notes: Notes) -> dict[str, Range]:
    """A range names its metric; or there is one for each metric, in order; or one for all the rest."""
    spans, names = spans_of(given), list(map(_bare, metrics))
    if spans and not names:
        raise UsageError("bad_option", "--range belongs to a metric. Add --metric NAME.")
    named = {_bare(name): span for name, span in spans if name}
    for name in sorted(named.keys() - set(names)):
        raise UsageError("bad_option", f"--range: '{name}' is not being judged. {suggest(name, names)}")
    bare, rest = [span for name, span in spans if not name], [name for name in names if name not in named]
    if len(bare) == 1 and len(rest) > 1:
        notes.warn(
            "shared_range",
            f"--range {bare[0][0]:g}:{bare[0][1]:g} applies to each of {listed(rest)}. If their ranges differ, "
            "give each as NAME=LOW:HIGH.",
        )
        bare *= len(rest)
    if bare and len(bare) != len(rest):
        raise UsageError("bad_option", "Say which metric each --range is for, as NAME=LOW:HIGH.")
    return named | dict(zip(rest, bare, strict=False))


def spans_of(given: object) -> list[tuple[str, Range]]:
    """Each with its metric's name, which may be empty."""
    if isinstance(given, dict):
        return [(name, values.span(span, "--range")) for name, span in given.items()]
    is_several = isinstance(given, list | tuple) and not any(isinstance(end, Real) for end in given)
    spans = []
    for item in given if is_several else [given] if given else []:  # type: ignore[attr-defined]
        name, _, span = item.rpartition("=") if isinstance(item, str) else ("", "", item)
        spans.append((name.strip(), values.span(span, "--range")))
    return spans
