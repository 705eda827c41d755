"""Counts into the rows of a model: estimates, simultaneous intervals and posterior means."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from gvss_cli.core.question import Method
from gvss_cli.core.results import Interval, Json
from gvss_cli.diagnostics.vocabulary import Vocabulary
from gvss_cli.evidence.injections.rows import (
    OBSERVATION,
    TABLES,
    TRANSITION,
    Identification,
    Row,
    Tally,
    units,
    vector,
    whole,
)
from gvss_cli.stats.bounds import hoeffding_radius
from gvss_cli.stats.categorical import free_categories, share_interval, shares, tv_upper


@dataclass(frozen=True)
class ModelRow:
    """`n` and `counts` are the model's own independent labels, whatever `estimate` rests on."""

    action: str
    state: str
    n: float
    counts: dict[str, float]
    estimate: dict[str, float] | None
    interval: dict[str, Interval]
    tv_radius: float
    hoeffding_radius: float | None
    posterior_mean: dict[str, float]
    identification: Identification
    reason: str | None = None
    # From a latent fit: the row's expected count, and its estimate if that passed the checks.
    expected_count: float | None = None
    latent_estimate: dict[str, float] | None = None


@dataclass(frozen=True)
class Prior:
    """Pseudo-counts. They shape `posterior_mean` and nothing else."""

    each_category: float = 1.0
    by_row: Tally = field(default_factory=dict)


@dataclass(frozen=True)
class Loan:
    """Synthetic evidence for the rows that have no real evidence, and the assumed gap between the two."""

    tally: Tally = field(default_factory=dict)
    gap: float = 0.0


def model_rows(
    tally: Tally,
    vocabulary: Vocabulary,
    reports: Sequence[str],
    alpha: float,
    method: Method,
    prior: Prior | None = None,
    loan: Loan | None = None,
) -> dict[Row, ModelRow]:
    """All intervals hold together with probability 1 - alpha. A declared probe has no transition rows."""
    prior, loan = prior or Prior(), loan or Loan()
    evidence = loan.tally | tally
    names = {OBSERVATION: reports, TRANSITION: vocabulary.states}
    tests = interval_count(evidence, vocabulary, reports)
    found = {}
    for table in TABLES:
        rows = [
            Row(table, action, state)
            for action in vocabulary.actions
            for state in vocabulary.states
            if names[table] and (table == OBSERVATION or action not in vocabulary.declared_probes)
        ]
        if not rows:
            continue
        counts = np.array([vector(evidence.get(row, {}), names[table]) for row in rows])
        gaps = np.array([[0 if row in tally else loan.gap] for row in rows])
        low, high = share_interval(counts, alpha / max(tests, 1), method)
        low, high, estimates = np.maximum(low - gaps, 0), np.minimum(high + gaps, 1), shares(counts)
        radii = tv_upper(low - estimates, high - estimates)
        for place, row in enumerate(rows):
            own, n = vector(tally.get(row, {}), names[table]), units(tally, row)
            pseudo = prior.each_category + vector(prior.by_row.get(row, {}), names[table])
            status, reason = _identification(row, tally, loan, vocabulary)
            found[row] = ModelRow(
                action=row.action,
                state=row.state,
                n=n,
                counts=dict(zip(names[table], map(whole, own.tolist()), strict=True)),
                estimate=dict(zip(names[table], estimates[place], strict=True)) if row in evidence else None,
                interval=dict(zip(names[table], zip(low[place], high[place], strict=True), strict=True)),
                tv_radius=float(radii[place]) if row in evidence else 1.0,
                hoeffding_radius=paper_radius(n, vocabulary, len(names[table]), alpha),
                posterior_mean=dict(zip(names[table], shares(own + pseudo), strict=True)),
                identification=status,
                reason=reason,
            )
    return found


def interval_count(rows: Iterable[Row], vocabulary: Vocabulary, reports: Sequence[str]) -> int:
    """How many intervals these rows have, which share the error level."""
    return sum(free_categories(len(reports if r.table == OBSERVATION else vocabulary.states)) for r in rows)


def paper_radius(n: float, vocabulary: Vocabulary, categories: int, alpha: float) -> float | None:
    """GVSS-07's T1 and T2, each of which spends the whole error level on one table."""
    coordinates = len(vocabulary.actions) * len(vocabulary.states) * max(categories, 1)
    return float(hoeffding_radius(n, alpha / (2 * coordinates))) if n else None


def model_tables(rows: Mapping[Row, ModelRow], vocabulary: Vocabulary, reports: Sequence[str]) -> Json:
    """The keys of an artifact from which `diagnose` and `control` work."""
    return (
        vars(vocabulary)
        | {"reports": reports, "reports_given": "state_after_action"}
        | {f"{table}_rows": [rows[row] for row in rows if row.table == table] for table in TABLES}
    )


def _identification(
    row: Row, tally: Tally, loan: Loan, vocabulary: Vocabulary
) -> tuple[Identification, str | None]:
    if row in tally:
        return Identification.DIRECT, None
    if row in loan.tally:
        borrowed = f"Borrowed from {units(loan.tally, row):,.0f} synthetic samples"
        return Identification.TRANSFERRED, f"{borrowed}, assuming a gap of at most {loan.gap:g}."
    if row.table == TRANSITION and row.action in vocabulary.inferred_probes:
        return Identification.UNIDENTIFIED, "The action was only inferred to be a probe."
    return Identification.UNIDENTIFIED, "No independently labelled record."
