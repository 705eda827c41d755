"""The options of diagnostic fits, and of the commands that use a fitted model."""

import math
from collections.abc import Callable, Mapping
from datetime import timedelta
from typing import Annotated, Literal, TypedDict

from gvss_cli.api import values
from gvss_cli.api.operation import Option
from gvss_cli.core.errors import UsageError
from gvss_cli.diagnostics.parameters import TRIES, FitParameters, LatentSearch

_FIT, _LATENT = "Diagnostic models", "Hidden states"
_MOST_BINS = 100
_PRIOR_HELP = "A state's chance at the start; repeatable, or joined by commas. The others share the rest."

Evidence = Literal["real", "synthetic"]
DiagnosticModel = Annotated[
    str, Option("A diagnostic model's id or file, or its name for the newest.", "MODEL")
]
Bins = str | int | tuple[float, ...]
ReportBins = Annotated[
    Bins | None, Option("Bin numeric reports: edges (0.5,0.8), or a count of bins in [0, 1].", "BINS", _FIT)
]


class SearchOptions(TypedDict, total=False):
    restarts: Annotated[
        int | None,
        Option(f"Starting points of the latent fit; {LatentSearch.restarts}.", "N", _LATENT, 2, 1000),
    ]
    iterations: Annotated[
        int | None, Option(f"The most iterations of each; {LatentSearch.iterations}.", "N", _LATENT, 1)
    ]
    seed: Annotated[int | None, Option("The seed of the starting points.", "N", _LATENT, 0)]


class DiagnosticFitOptions(SearchOptions, total=False):
    evidence: Annotated[Evidence | None, Option("real or synthetic; by default, each apart.", "KIND", _FIT)]
    assume_gap: Annotated[
        float | None, Option("Lend synthetic rows to the real model, assuming this gap.", "TV", _FIT, 0, 1)
    ]
    report_bins: ReportBins
    window: Annotated[
        values.Age | None, Option("Use only this stretch before the newest record.", "AGE", _FIT)
    ]
    discount: Annotated[values.Age | None, Option("Halve a record's weight at this age.", "AGE", _FIT)]
    dirichlet: Annotated[
        float | None,
        Option("The prior's pseudo-count for each category; 1 by default.", "COUNT", _FIT, 1e-6, 1e9),
    ]
    prior_model: Annotated[str | None, Option("Add this model's rows to the prior.", "MODEL", _FIT)]
    prior_weight: Annotated[
        float | None,
        Option("The most samples that a prior model's row is worth; 20 by default.", "N", _FIT, 0, 1e9),
    ]
    split_by: Annotated[
        values.Names | None, Option("Also test whether rows differ by this field; repeatable.", "FIELD", _FIT)
    ]
    situation: Annotated[
        values.Names | None,
        Option("Fit rows for each value of this field. 'tries' fits them for each try.", "FIELD", _FIT),
    ]
    latent: Annotated[bool, Option("Also learn from unlabelled episodes.", "", _LATENT)]


class BeliefOptions(TypedDict, total=False):
    prior: Annotated[values.Assignments | None, Option(_PRIOR_HELP, "STATE=P")]
    posterior: Annotated[bool, Option("Estimate from the rows' posterior means, prior included.")]
    situation: Annotated[
        values.Assignments | None,
        Option("Use the rows of this situation, such as task_cell=text or tries=2.", "FIELD=VALUE"),
    ]


def fit_parameters(options: DiagnosticFitOptions, progress: Callable[[str], None]) -> FitParameters:
    def number(value: float | None, default: float) -> float:
        return default if value is None else float(value)

    gap = options.get("assume_gap")
    if gap is not None and options.get("evidence") == "synthetic":
        raise UsageError("bad_option", "--assume-gap makes a real model. Drop --evidence synthetic.")
    if options.get("latent") and options.get("discount"):
        raise UsageError("bad_option", "--latent cannot discount episodes. Use --window instead.")
    if "prior_weight" in options and not options.get("prior_model"):
        raise UsageError("bad_option", "--prior-weight belongs to a prior model. Add --prior-model MODEL.")
    situation = tuple(sorted(set(values.names(options.get("situation")))))
    if len(set(situation) - {TRIES}) > 1:
        raise UsageError(
            "bad_option", f"--situation takes one field, besides {TRIES}. Log them joined as one."
        )
    search = LatentSearch(
        options.get("restarts") or LatentSearch.restarts,
        options.get("seed") or LatentSearch.seed,
        options.get("iterations") or LatentSearch.iterations,
        progress,
    )
    return FitParameters(
        evidence=options.get("evidence"),
        assume_gap=None if gap is None else float(gap),
        latent=search if options.get("latent") else None,
        dirichlet=number(options.get("dirichlet"), FitParameters.dirichlet),
        prior_model=options.get("prior_model"),
        prior_weight=number(options.get("prior_weight"), FitParameters.prior_weight),
        window=_positive_age(options.get("window"), "--window"),
        half_life=_positive_age(options.get("discount"), "--discount"),
        report_bins=report_edges(options.get("report_bins")),
        split_by=tuple(sorted(set(values.names(options.get("split_by"))))),
        situation=situation,
    )


def prior_weights(options: BeliefOptions) -> dict[str, float]:
    prior = options.get("prior")
    if not isinstance(prior, Mapping):
        parts = (
            part
            for text in values.names(prior)
            for part in (text.split(",") if text.count("=") > 1 else [text])
        )
        prior = [part for part in parts if part.strip()]
    weights = values.amounts(prior, "--prior")
    if len(dict(weights)) < len(weights):
        raise UsageError("bad_option", "--prior names a state twice. Give each one weight.")
    return dict(weights)


def _positive_age(value: values.Age | None, flag: str) -> timedelta | None:
    if (age := values.age(value, flag)) == timedelta(0):
        raise UsageError("bad_option", f"{flag} must be longer than 0, such as 30d.")
    return age


def report_edges(bins: Bins | None) -> tuple[float, ...]:
    if bins is None:
        return ()
    text = str(bins) if isinstance(bins, str | int) else ",".join(str(float(edge)) for edge in bins)
    try:
        if text.strip().isdecimal():
            count = min(int(text), _MOST_BINS + 1)
            edges = [place / count for place in range(1, count)]
        else:
            edges = [float(part) for part in text.split(",")]
    except ValueError:
        edges = []
    # Ten digits are what an artifact keeps.
    edges = [float(f"{edge:.10g}") for edge in edges]
    if not 0 < len(edges) < _MOST_BINS or edges != sorted(set(edges)) or not all(map(math.isfinite, edges)):
        raise UsageError(
            "bad_option",
            f"--report-bins: '{text}' must be rising edges, such as 0.5,0.8 or 1.0, or a count of bins "
            f"from 2 to {_MOST_BINS}.",
        )
    return tuple(edges)
