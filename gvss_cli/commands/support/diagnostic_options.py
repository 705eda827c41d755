"""The options of diagnostic fits, and of the commands that use a fitted model."""

import math
import sys
import time
from dataclasses import dataclass
from datetime import timedelta
from enum import StrEnum
from typing import Annotated

import typer

from gvss_cli.commands.support.options import named_amount, option, within
from gvss_cli.core.errors import UsageError
from gvss_cli.core.times import parse_age
from gvss_cli.diagnostics.parameters import FitParameters, LatentSearch

_FIT, _LATENT = "Diagnostic models", "Hidden states"
_MOST_BINS = 100
_PROGRESS_SECONDS = 2


ModelArgument = Annotated[str, typer.Argument(help="A diagnostic model's id, or its file.", metavar="MODEL")]
ReportBins = Annotated[
    str | None, option("Bin numeric reports: edges (0.5,0.8), or a count of bins in [0, 1].", "BINS", _FIT)
]


class Evidence(StrEnum):
    REAL = "real"
    SYNTHETIC = "synthetic"


@dataclass
class DiagnosticFitOptions:
    evidence: Annotated[
        Evidence | None, option("real or synthetic; by default, each apart.", "KIND", _FIT)
    ] = None
    assume_gap: Annotated[
        float | None, option("Lend synthetic rows to the real model, assuming this gap.", "TV", _FIT)
    ] = None
    report_bins: ReportBins = None
    window: Annotated[str | None, option("Use only this stretch before the newest record.", "AGE", _FIT)] = (
        None
    )
    discount: Annotated[str | None, option("Halve a record's weight at this age.", "AGE", _FIT)] = None
    dirichlet: Annotated[
        float | None, option("The prior's pseudo-count for each category; 1 by default.", "COUNT", _FIT)
    ] = None
    prior_model: Annotated[str | None, option("Add this model's rows to the prior.", "MODEL", _FIT)] = None
    prior_weight: Annotated[
        float | None, option("The most samples that a prior model's row is worth; 20 by default.", "N", _FIT)
    ] = None
    split_by: Annotated[
        list[str] | None, option("Also test whether rows differ by this field; repeatable.", "FIELD", _FIT)
    ] = None
    latent: Annotated[bool, option("Also learn from unlabelled episodes.", None, _LATENT, "--latent")] = False
    restarts: Annotated[int, option("Starting points of the latent fit.", "N", _LATENT, min=2, max=1000)] = (
        LatentSearch.restarts
    )
    iterations: Annotated[int, option("The most iterations of each.", "N", _LATENT, min=1)] = (
        LatentSearch.iterations
    )
    seed: Annotated[int, option("The seed of the starting points.", "N", _LATENT, min=0)] = LatentSearch.seed

    def fit_parameters(self) -> FitParameters:
        if self.assume_gap is not None and self.evidence is Evidence.SYNTHETIC:
            raise UsageError("bad_option", "--assume-gap makes a real model. Drop --evidence synthetic.")
        if self.latent and self.discount:
            raise UsageError("bad_option", "--latent cannot discount episodes. Use --window instead.")
        if self.prior_weight is not None and not self.prior_model:
            raise UsageError(
                "bad_option", "--prior-weight belongs to a prior model. Add --prior-model MODEL."
            )
        return FitParameters(
            evidence=self.evidence.value if self.evidence else None,
            assume_gap=None if self.assume_gap is None else within(self.assume_gap, 0, "--assume-gap", 0, 1),
            latent=LatentSearch(self.restarts, self.seed, self.iterations, _Progress())
            if self.latent
            else None,
            dirichlet=within(self.dirichlet, FitParameters.dirichlet, "--dirichlet", 1e-6, 1e9),
            prior_model=self.prior_model,
            prior_weight=within(self.prior_weight, FitParameters.prior_weight, "--prior-weight", 0, 1e9),
            window=_positive_age(self.window, "--window"),
            half_life=_positive_age(self.discount, "--discount"),
            report_bins=report_edges(self.report_bins),
            split_by=tuple(sorted(set(self.split_by or ()))),
        )


@dataclass
class BeliefOptions:
    prior: Annotated[
        list[str] | None,
        option(
            "A state's chance at the start; repeatable, or joined by commas. The others share the rest.",
            "STATE=P",
        ),
    ] = None
    posterior: Annotated[
        bool, option("Estimate from the rows' posterior means, prior included.", None, None, "--posterior")
    ] = False

    def prior_weights(self) -> dict[str, float]:
        parts = [p for text in self.prior or () for p in (text.split(",") if text.count("=") > 1 else [text])]
        weights = [named_amount(part, "--prior") for part in parts if part.strip()]
        if len(dict(weights)) < len(weights):
            raise UsageError("bad_option", "--prior names a state twice. Give each one weight.")
        return dict(weights)


class _Progress:
    """One line that is rewritten on a terminal; in a log, a line now and then. A quick fit shows none."""

    def __init__(self) -> None:
        self._last = time.monotonic()

    def __call__(self, text: str) -> None:
        if sys.stderr.isatty():
            print(f"\r\x1b[K{text}", end="", file=sys.stderr, flush=True)
        elif text and time.monotonic() - self._last > _PROGRESS_SECONDS:
            print(text, file=sys.stderr, flush=True)
            self._last = time.monotonic()


def _positive_age(text: str | None, flag: str) -> timedelta | None:
    age = None if text is None else parse_age(text, flag)
    if age == timedelta(0):
        raise UsageError("bad_option", f"{flag} must be longer than 0, such as 30d.")
    return age


def report_edges(text: str | None) -> tuple[float, ...]:
    if text is None:
        return ()
    try:
        if text.strip().isdecimal():
            bins = min(int(text), _MOST_BINS + 1)
            edges = [place / bins for place in range(1, bins)]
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
