"""Whether the log can be reweighted, and whether its choices agree with its probabilities."""

from collections.abc import Iterable, Iterator

import numpy as np

from gvss_cli.audit.results import AuditFinding, Severity
from gvss_cli.core.results import Json
from gvss_cli.core.text import counted, listed
from gvss_cli.evidence.request_counts import Counts
from gvss_cli.ope.results import PolicyValue
from gvss_cli.stats.propensities import FIX, refute, shortfalls
from gvss_cli.store.schema import UNKNOWN_PROVIDER

_EXPLORE = "Route a few percent of requests at random, and log the chosen provider's chance as `propensity`."
_FEW = 0.01
# Sums of shares that differ by less than this are equal.
_SLIVER = 1e-6
_FEW_ROWS, _FEW_OF_OWN, _TINY_PROPENSITY = 30, 0.05, 0.005
_SHOWN = 20


def reweighting_findings(counts: Counts) -> Iterator[AuditFinding]:
    logged, certain = (counts.by_pair(name).sum(axis=1) for name in ("with_propensity", "certain"))
    total, lacking = round(counts.n.sum()), round(counts.n.sum() - logged.sum())
    worst = Severity.ERROR if len(counts.actions) > 1 else Severity.WARNING
    if lacking:
        severity = (
            worst if lacking == total else Severity.WARNING if lacking > _FEW * total else Severity.INFO
        )
        which = "No request has a" if lacking == total else f"{lacking:,} of {total:,} {counts.noun}s have no"
        message = f"{which} propensity, so the router's choices there cannot be corrected for."
        yield AuditFinding(
            "missing_propensity", severity, message, _EXPLORE, {"records": lacking, "of": total}
        )
    never_explored = (logged > 0) & (logged - certain < _SLIVER)
    fixed = [counts.cells[row] for row in np.flatnonzero(never_explored)]
    evidence = {"records": round(certain.sum()), "of": total, "cells": fixed}
    if logged.any() and logged.sum() - certain.sum() < _SLIVER:
        message = "Every propensity is 1: the router never explored, so no other choice can be judged."
        yield AuditFinding("deterministic_logging", worst, message, _EXPLORE, evidence)
    elif certain.sum() > _FEW * total:
        where = f", and on every one in {listed(fixed)}" if fixed else ""
        yield AuditFinding(
            "deterministic_logging",
            Severity.WARNING if fixed else Severity.INFO,
            f"The router was certain on {certain.sum() / total:.0%} of {counts.noun}s{where}.",
            "Explore on those too, or keep to the randomised ones with --since or --traffic calibration.",
            evidence,
        )


def overlap_findings(counts: Counts, floor: float | None) -> Iterator[AuditFinding]:
    thin: list[Json] = []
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
            entry = {"provider": str(action), "rows": heavy, "of": round(rows[-1])}
            thin.append(entry | {"weight_share": share, "least_propensity": least})
    if thin:
        thin.sort(key=lambda entry: entry["least_propensity"])
        first = thin[0]
        # Unless the least propensity is tiny and below the floor, more traffic will spread the weight.
        is_lasting = first["least_propensity"] < min(_TINY_PROPENSITY, floor or 1)
        yield AuditFinding(
            "thin_overlap",
            Severity.WARNING if is_lasting else Severity.INFO,
            f"{first['weight_share']:.0%} of the weight of {first['provider']} is on {first['rows']} of its "
            f"{first['of']:,} {counts.noun}s (least propensity {first['least_propensity']:.2g}), so its corrected "
            f"value is noisy{likewise(len(thin) - 1, 'version')}.",
            "Raise the router's least probability, or wait for more traffic.",
            {"providers": thin},
        )


def mismatch_findings(counts: Counts, alpha: float, floor: float | None) -> list[AuditFinding]:
    """`alpha` is the whole audit's. A shortfall is reported only where nothing is proven wrong."""
    if found := refute(counts.draws(), alpha):
        evidence = {"mismatches": [vars(mismatch) for mismatch in found.mismatches[:_SHOWN]]}
        return [AuditFinding("propensity_mismatch", Severity.ERROR, f"{found}.", FIX, evidence)]
    return list(_shortfalls(counts, alpha, floor))


def outage_findings(values: Iterable[PolicyValue]) -> Iterator[AuditFinding]:
    found = sorted((o for value in values for o in value.outages), key=lambda outage: -outage.requests)
    if found:
        yield AuditFinding(
            "outage",
            Severity.INFO,
            f"{found[0]}{likewise(len(found) - 1, 'time')}.",
            "Bounds allow for it. For estimates, keep to the time before or after it, with --until or --since.",
            {"outages": found[:_SHOWN]},
        )


def _shortfalls(counts: Counts, alpha: float, floor: float | None) -> Iterator[AuditFinding]:
    """Findings for providers whose records stand for too few requests.

    There are none if the log has `probabilities` or the router was often certain, since those explain a shortfall.
    """
    sums, logged = counts.sums, counts.sums["with_propensity"]
    if counts.offers or not logged.any() or sums["certain"].sum() > _FEW * logged.sum():
        return
    providers = sorted({action.name for action in counts.actions} - {UNKNOWN_PROVIDER})
    requests, reach = np.zeros((2, len(counts.cells), len(providers)))
    for column, provider in enumerate(providers):
        own = np.array([action.name == provider for action in counts.actions])[counts.action] & (logged > 0)
        # Before its first request in a cell and after its last, it may not have been on offer.
        newest, oldest = np.full(len(counts.cells), np.inf), np.full(len(counts.cells), -np.inf)
        np.minimum.at(newest, counts.cell[own], counts.age[own])
        np.maximum.at(oldest, counts.cell[own], counts.age[own])
        between = (counts.age > newest[counts.cell]) & (counts.age < oldest[counts.cell])
        requests[:, column] = np.bincount(counts.cell, logged * between, len(counts.cells))
        reach[:, column] = np.bincount(counts.cell, sums["inverse"] * (between & own), len(counts.cells))
    short = shortfalls(reach, requests, min(floor or 1, float(counts.least.min())), alpha)
    found = [
        (float(reach[rows, column].sum() / requests[rows, column].sum()), provider, rows)
        for column, provider in enumerate(providers)
        if (rows := np.flatnonzero(short[:, column]).tolist())
    ]
    if found:
        weight, provider, rows = min(found)
        where = f" in {listed((counts.cells[row] for row in rows), most=3)}" if len(counts.cells) > 1 else ""
        yield AuditFinding(
            "propensity_mismatch",
            Severity.WARNING,
            f"The propensities of {provider} account for only {weight:.0%} of the {counts.noun}s{where}"
            f"{likewise(len(found) - 1, 'provider')}: they are too large, records are lost, or it was not "
            "always on offer.",
            "Log the chance with which the router really drew, and `probabilities` for every candidate.",
            {"mean_weights": {provider: weight for weight, provider, _ in sorted(found)}},
        )


def likewise(count: int, noun: str) -> str:
    return f"; likewise for {counted(count, 'other ' + noun)}" if count else ""
