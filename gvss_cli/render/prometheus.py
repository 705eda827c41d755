"""Gauges in Prometheus's text format."""

from collections.abc import Iterable

from gvss_cli.render.signals import Gauge

_ESCAPES = str.maketrans({"\\": r"\\", '"': r"\"", "\n": r"\n"})


def prometheus_text(gauges: Iterable[Gauge], file: str) -> str:
    """Every series names its file, since the collector drops one that two files both hold."""
    # The collector refuses a whole file over one repeated series, or over a family in two places.
    families: dict[str, tuple[str, dict[str, float]]] = {}
    for gauge in gauges:
        if gauge.value is not None:
            named = {**gauge.labels, "file": file}
            labels = ",".join(f'{name}="{_label(value)}"' for name, value in named.items())
            _, series = families.setdefault(f"gvss_{gauge.name}", (gauge.meaning, {}))
            series[f"{{{labels}}}"] = gauge.value
    lines = []
    for name, (meaning, series) in families.items():
        lines += [f"# HELP {name} {meaning}", f"# TYPE {name} gauge"]
        lines += [f"{name}{labels} {value:.10g}" for labels, value in series.items()]
    return "\n".join(lines) + "\n"


def _label(value: object) -> str:
    return ("" if value is None else str(value)).translate(_ESCAPES)
