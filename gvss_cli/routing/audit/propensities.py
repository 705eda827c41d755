"""Whether the log can be reweighted, and whether its choices agree with its probabilities."""

from collections.abc import Iterator

import numpy as np

from gvss_cli.core.question import Method
from gvss_cli.core.results import Json
from gvss_cli.core.text import counted, listed
from gvss_cli.routing.audit.counts import Counts, Offers
from gvss_cli.routing.audit.results import Finding, Severity
from gvss_cli.stats.betting import log_wealth
from gvss_cli.stats.bounds import upper_bound
from gvss_cli.stats.histogram import Floats, Histogram
from gvss_cli.store.schema import UNKNOWN_PROVIDER

_EXPLORE = "Route a few percent of requests at random, and log the chosen provider's chance as `propensity`."
_FEW = 0.01
# Logs round their probabilities, so a mismatch must exceed this factor.
_ROUNDING = 1.02
_TILTS = 2.0 ** np.arange(-6, 3)
_BANDS = 3
_FEW_ROWS, _FEW_OF_OWN, _TINY_PROPENSITY = 30, 0.05, 0.005
_LEAST_MEAN_WEIGHT = 0.95
_SHOWN = 20


def reweighting_findings(counts: Counts) -> Iterator[Finding]:
    logged, certain = (counts.by_pair(name).sum(axis=1) for name in ("with_propensity", "certain"))
    total, lacking = int(counts.n.sum()), int(counts.n.sum() - logged.sum())
    worst = Severity.ERROR if len(counts.actions) > 1 else Severity.WARNING
    if lacking:
        severity = (
            worst if lacking == total else Severity.WARNING if lacking > _FEW * total else Severity.INFO
        )
        which = "No request has a" if lacking == total else f"{lacking:,} of {total:,} requests have no"
        message = f"{which} propensity, so the router's choices there cannot be corrected for."
        yield Finding("missing_propensity", severity, message, _EXPLORE, {"records": lacking, "of": total})
    fixed = [cell for cell, some, sure in zip(counts.cells, logged, certain, strict=True) if 0 < some == sure]
    evidence = {"records": int(certain.sum()), "of": total, "cells": fixed}
    if 0 < logged.sum() == certain.sum():
        message = "Every propensity is 1: the router never explored, so no other choice can be judged."
        yield Finding("deterministic_logging", worst, message, _EXPLORE, evidence)
    elif certain.sum() > _FEW * total:
        where = f", and on every one in {listed(fixed)}" if fixed else ""
        yield Finding(
            "deterministic_logging",
            Severity.WARNING if fixed else Severity.INFO,
            f"The router was certain on {certain.sum() / total:.0%} of requests{where}.",
            "Explore on those too, or keep to the randomised ones with --since or --traffic calibration.",
            evidence,
        )


def overlap_findings(counts: Counts, floor: float | None) -> Iterator[Finding]:
    thin = []
    for index, action in enumerate(counts.actions):
        own = np.flatnonzero((counts.action == index) & (counts.sums["with_propensity"] > 0))
        own = own[np.argsort(counts.least[own])]
        rows, weight = (
            np.append(0, counts.sums[name][own].cumsum()) for name in ("with_propensity", "inverse")
        )
        least = float(counts.least[own].min(initial=1))
        # So rare a choice may have been drawn too seldom to show its full weight.
        share = 0.25 if least < _TINY_PROPENSITY else 0.5
        heavy = int(np.ceil(np.interp(weight[-1] * share, weight, rows)))
        if 0 < heavy <= min(_FEW_ROWS, _FEW_OF_OWN * rows[-1]):
            entry = {"provider": str(action), "rows": heavy, "of": int(rows[-1])}
            thin.append(entry | {"weight_share": share, "least_propensity": least})
    if thin:
        thin.sort(key=lambda entry: float(str(entry["least_propensity"])))
        first: Json = thin[0]
        # At a workable floor, more traffic cures it.
        is_lasting = first["least_propensity"] < min(_TINY_PROPENSITY, floor or 1)
        yield Finding(
            "thin_overlap",
            Severity.WARNING if is_lasting else Severity.INFO,
            f"{first['weight_share']:.0%} of the weight of {first['provider']} is on {first['rows']} of its "
            f"{first['of']:,} requests (least propensity {first['least_propensity']:.2g}), so its corrected "
            f"value is noisy{_others(len(thin) - 1, 'version')}.",
            "Raise the router's least probability, or wait for more traffic.",
            {"providers": thin},
        )


def mismatch_findings(counts: Counts, alpha: float, floor: float | None) -> list[Finding]:
    """The two tests share alpha. A shortfall is reported only where nothing is proven wrong."""
    return list(_contradictions(counts, alpha / 2)) or list(_shortfalls(counts, alpha / 2, floor))


def _contradictions(counts: Counts, alpha: float) -> Iterator[Finding]:
    """Both tests are martingales under any router, adaptive or not, whichever providers it has on offer."""
    found = _miscounted(counts, counts.offers, alpha / 2) if counts.offers else []
    found = found or _overweighted(counts, alpha / 2 if counts.offers else alpha)
    if found:
        first = found[0]
        where = f" in {first['task_cell']}" if first["task_cell"] is not None else ""
        yield Finding(
            "propensity_mismatch",
            Severity.ERROR,
            f"{first['provider']} was chosen {counted(first['chosen'], 'time')}{where}, where the logged "
            f"probabilities allow about {first['expected']:,.0f}{_others(len(found) - 1, 'place')}.",
            "Draw from the very probabilities that you log, after every override and filter, and log failed "
            "requests too.",
            {"mismatches": found[:_SHOWN]},
        )


def _shortfalls(counts: Counts, alpha: float, floor: float | None) -> Iterator[Finding]:
    """1{chosen}/propensity has a mean of 1 if the provider was always on offer; logged `probabilities` say so.

    Bounding that mean from above needs the least propensity. Without a floor, the least one seen stands in.
    """
    sums, logged = counts.sums, counts.sums["with_propensity"]
    if counts.offers or not logged.any() or sums["certain"].sum() > _FEW * logged.sum():
        return
    least = min(floor or 1, float(counts.least.min()))
    providers = sorted({action.name for action in counts.actions} - {UNKNOWN_PROVIDER})
    found = []
    for provider in providers:
        own = np.array([action.name == provider for action in counts.actions])[counts.action] & (logged > 0)
        # Before its first request in a cell and after its last, it may not have been on offer.
        newest, oldest = np.full(len(counts.cells), np.inf), np.full(len(counts.cells), -np.inf)
        np.minimum.at(newest, counts.cell[own], counts.age[own])
        np.maximum.at(oldest, counts.cell[own], counts.age[own])
        between = (counts.age > newest[counts.cell]) & (counts.age < oldest[counts.cell])
        requests, reach = logged[between].sum(), sums["inverse"][between & own].sum()
        # Scaled by the least propensity the weights are in [0, 1], and are most spread out at its ends.
        most = upper_bound(Histogram.binary(reach * least, requests), alpha / len(providers), Method.ANYTIME)
        if most / least < _LEAST_MEAN_WEIGHT:
            found.append((float(reach / requests), provider))
    if found:
        weight, provider = min(found)
        yield Finding(
            "propensity_mismatch",
            Severity.WARNING,
            f"The propensities of {provider} account for only {weight:.0%} of the requests"
            f"{_others(len(found) - 1, 'provider')}: they are too large, records are lost, or it was not "
            "always on offer.",
            "Log the chance with which the router really drew, and `probabilities` for every candidate.",
            {"mean_weights": {provider: weight for weight, provider in sorted(found)}},
        )


def _overweighted(counts: Counts, alpha: float) -> list[Json]:
    """1{chosen}/propensity has a mean of at most 1."""
    logged, used = counts.by_pair("with_propensity"), counts.sums["with_propensity"] > 0
    if not used.any():
        return []
    # A failure that lost its propensity was still a draw.
    draws = (logged + counts.by_pair("unplaced")).sum(axis=1, keepdims=True)
    mass, inverse = counts.sums["with_propensity"][used], counts.sums["inverse"][used]
    edges = np.append(0, 2 ** (np.arange(np.log2((inverse / mass).max()) * 4 + 2) / 4))
    slot = (counts.cell * len(counts.actions) + counts.action)[used]
    weights = Histogram.of(inverse / mass, mass, edges, sample=slot, samples=logged.size)
    table = weights.mass.reshape(*logged.shape, -1)
    table[..., 0] += draws - logged
    rows = Histogram(_with_totals(table).reshape(-1, len(edges)), edges)
    evidence = log_wealth(rows.mass, edges, np.full(len(rows.mass), _ROUNDING))[0]
    chosen, names = _with_totals(logged).ravel(), list(map(str, counts.actions))
    return [
        _place(counts, names, row, chosen[row], chosen[row] / rows.mean[row])
        for row in _rejected(evidence, alpha)
    ]


def _miscounted(counts: Counts, offers: Offers, alpha: float) -> list[Json]:
    """Times chosen against the sum of the chances, by a mixture of exponential tilts."""
    n, chance, chosen = np.zeros((3, len(counts.cells), len(offers.keys), _BANDS))
    for table, values in ((n, offers.n), (chance, offers.chance), (chosen, offers.chosen)):
        np.add.at(table, (offers.cell, offers.key, offers.band), values)
    n, chance, chosen = (_with_totals(table).reshape(-1, 1) for table in (n, chance, chosen))
    tilts = np.concatenate([_TILTS, -_TILTS])
    # The cumulant is concave in the chance, so using the mean chance can only lower the evidence.
    mean = np.minimum(chance / np.maximum(n, 1) * _ROUNDING ** np.sign(tilts), 1)
    by_tilt = tilts * chosen - n * np.log1p(mean * np.expm1(tilts))
    evidence = np.logaddexp.reduce(by_tilt, axis=1) - np.log(len(tilts))
    names = list(map(str, offers.keys))
    return [
        _place(counts, names, row // _BANDS, chosen[row, 0], chance[row, 0])
        for row in _rejected(evidence, alpha)
    ]


def _with_totals(by_cell: Floats) -> Floats:
    return np.concatenate([by_cell, by_cell.sum(axis=0, keepdims=True)]) if len(by_cell) > 1 else by_cell


def _rejected(log_evidence: Floats, alpha: float) -> list[int]:
    order = np.argsort(-log_evidence.round(6), kind="stable")
    return [int(row) for row in order[log_evidence[order] >= np.log(len(log_evidence) / alpha)]]


def _place(counts: Counts, names: list[str], row: int, chosen: float, expected: float) -> Json:
    cell, column = divmod(row, len(names))
    task_cell = counts.cells[cell] if cell < len(counts.cells) else None
    return {
        "task_cell": task_cell,
        "provider": names[column],
        "chosen": int(chosen),
        "expected": float(expected),
    }


def _others(count: int, noun: str) -> str:
    return f"; likewise for {counted(count, 'other ' + noun)}" if count else ""
