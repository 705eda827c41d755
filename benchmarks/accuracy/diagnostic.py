"""How often every row of a diagnostic model is inside its interval, and the control certificate holds."""

from collections.abc import Iterator

from benchmarks.accuracy.figures import Figure, outcome, rate, table
from benchmarks.accuracy.world import ALPHA, generators
from benchmarks.diagnostic import errors_of

SAMPLES = (30, 100, 1000)


def simulate(samples: int, runs: int) -> tuple[Figure, Figure]:
    trials = [errors_of(rng, samples) for rng in generators(("diagnostic", samples), runs)]
    return rate([trial.rows_covered for trial in trials]), rate([trial.cost_covered for trial in trials])


def tables(runs: int) -> Iterator[str]:
    rates = {samples: simulate(samples, runs) for samples in SAMPLES}
    rows = (
        [f"{samples:,}", *held, outcome(min(figure.value for figure in held) >= 1 - ALPHA)]
        for samples, held in rates.items()
    )
    header = ["Injections a row", "All rows inside", "Certificate holds", "At least 95%"]
    yield table("Diagnostic models", header, rows)
