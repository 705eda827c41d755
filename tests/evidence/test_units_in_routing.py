"""`--unit` and `--method normal` in the routing commands, against means worked out here."""

import numpy as np
import pytest
from scipy import stats

from gvss_cli.stats.bounds import normal_radius
from tests.logs import by, dated, holds, suite
from tests.markets import routed
from tests.stats.oracles import betting_lower

B = ("--policy", "always:B")


def value_of(gvss, *options, code=0):
    return gvss.json("ope", *B, *options, code=code)["policies"][0]


@pytest.mark.slow
def test_repeating_each_sessions_request_adds_no_evidence(gvss):
    once = dated(routed(300, {"A": 0.8, "B": 0.2}, listed=True))
    gvss.ingest(once, "--store", "once")
    gvss.ingest(r | {"session_id": i, "turn": turn} for i, r in enumerate(once) for turn in range(1 + i % 9))

    def figures(*store):
        value, audit = value_of(gvss, *store), gvss.json("audit", "--fail-on", "warning", *store)
        cells = gvss.json("capability", *store)["cells"]
        gvss("fit", "policy", *store, code=0)
        chances = gvss.json("route", "--cell", "easy", *store)["probabilities"]
        return [
            *(value[key] for key in ("n", "effective_n", "raw_mean")),
            *value["interval"],
            *value["gain"]["interval"],
            *(figure for cell in cells for figure in (cell["n"], cell["estimate"], *cell["interval"])),
            *chances.values(),
            *(mix["n"] for mix in audit["mixes"]),
            *(cell["n"] for cell in gvss.json("coverage", *store)["cells"]),
            *(entry["n"] for entry in gvss.json("plan", "routing", "--budget", 99, *store)["allocations"]),
        ]

    assert figures() == pytest.approx(figures("--store", "once"), abs=2e-3)
    assert "300 values of session_id" in gvss("ope", code=0).out
    assert sum(cell["n"] for cell in gvss.json("coverage", "--unit", "request")["cells"]) > 1400


def test_a_unit_that_spans_cells_and_providers_has_one_mean(gvss):
    records = routed(1500, {"A": 0.7, "B": 0.3})
    user = np.random.default_rng(1).zipf(1.3, 1500) % 200
    records[7]["reward"] = None
    gvss.ingest(record | {"customer": int(name)} for record, name in zip(records, user, strict=True))
    w = np.array([(record["provider"] == "B") / 0.3 for record in records])
    ends = np.array([[record["reward"] or end for record in records] for end in (0, 1)])

    def lower(values):
        return betting_lower(np.array([values[user == name].mean() for name in np.unique(user)]), 0.025)

    found = value_of(gvss, "--unit", "customer")
    exact = lower(w * ends[0]), 1 - lower(w * (1 - ends[1]))
    gain = lower(((w - 1) * ends).min(axis=0) + 1) - 1, 1 - lower(((w - 1) * (1 - ends)).min(axis=0) + 1)
    assert found["n"] == len(np.unique(user))
    for binned, (low, high) in ((found["interval"], exact), (found["gain"]["interval"], gain)):
        assert low - 0.001 < binned[0] <= low and high <= binned[1] < high + 0.001


def test_heavy_users_do_not_make_up_a_rare_providers_mean(gvss):
    user = np.repeat(np.arange(1200), [40] * 200 + [1] * 1000)
    records = routed(len(user), {"A": 0.9, "B": 0.1}, ["easy"])
    gvss.ingest(
        r | {"user_id": int(u), "reward": 0.9 if u < 200 else 0.3} for r, u in zip(records, user, strict=True)
    )
    for cell in gvss.json("capability", "--unit", "user_id")["cells"]:
        assert cell["estimate"] == pytest.approx(0.4, abs=0.03) and holds(cell["interval"], 0.4)


def test_a_few_long_sessions_at_the_start_are_no_late_arrival(gvss):
    sessions = routed(8, {"A": 1}, propensity=0.8) + routed(200, {"A": 0.8, "B": 0.2})
    gvss.ingest(dated([r | {"session_id": i} for i, r in enumerate(sessions) for _ in range(20)]))
    assert value_of(gvss)["period"] is None


def test_a_suite_counts_templates(gvss):
    scores = np.random.default_rng(0).random(40).round(2).tolist()
    gvss.ingest(suite("1", scores, provider="B"), "--store", "once")
    gvss.ingest(
        record | {"template": index}
        for cell in ("x", "y", "z")
        for index, record in enumerate(suite("1", scores, cell, provider="B"))
    )
    found, once = value_of(gvss, "--unit", "template"), value_of(gvss, "--store", "once")
    assert found["n"] == 40 and found["interval"] == pytest.approx(once["interval"])


@pytest.mark.parametrize("traffic", ["production", "suite"])
@pytest.mark.parametrize(("command", "step"), [("fallback", "attempt"), ("attribute", "stage")])
def test_a_customers_jobs_count_once(gvss, command, step, traffic):
    def jobs(copies):
        for customer in range(40):
            for copy in range(copies(customer)):
                name = f"{customer}-{copy}"
                job = {
                    "customer": customer,
                    "task_cell": "xy"[copy % 2],
                    "traffic": traffic,
                    "prompt_id": name,
                }
                for place, (provider, reward) in enumerate((("A", 0), ("B", int(customer < 10))), 1):
                    is_linked = command == "attribute" or traffic != "suite"
                    yield (
                        job
                        | {"provider": provider, "reward": reward}
                        | ({"lineage_id": name, step: place} if is_linked else {})
                    )

    gvss.ingest(jobs(lambda customer: 12 if customer < 10 else 2))
    gvss.ingest(jobs(lambda _: 1), "--store", "once")
    found, once = gvss.json(command, "--unit", "customer"), gvss.json(command, "--store", "once")
    key = "pairs" if command == "fallback" else "paths"
    assert found[key][0]["n"] == 40 and found[key][0]["interval"] == pytest.approx(once[key][0]["interval"])
    if command == "fallback":
        assert [pair["n"] for pair in found["cells"] if pair["primary"] == "A"] == [40, 40]
        assert all(chain["success_at_least"] < 0.25 for chain in found["chains"])
    assert "Each customer counts once" in " ".join(gvss(command, "--unit", "customer", code=0).out.split())


@pytest.mark.parametrize("options", [(), ("--unit", "own")])
def test_the_normal_interval_is_the_self_normalised_one(gvss, options):
    rng = np.random.default_rng(2)
    p, r = rng.uniform(0.05, 0.3, 2000), rng.beta(5, 2, 2000)
    chosen = rng.random(2000) < p
    gvss.ingest(
        {"provider": "AB"[b], "propensity": chance if b else 1 - chance, "reward": reward, "own": index}
        for index, (b, chance, reward) in enumerate(zip(chosen.tolist(), p.tolist(), r.tolist(), strict=True))
    )
    found, w = value_of(gvss, "--method", "normal", *options), chosen / p
    snips, effective = w @ r / w.sum(), w.sum() ** 2 / (w @ w)
    multiple = normal_radius(effective - 1, effective, 0.025, anytime=True)
    residuals = w * (r - snips) / w.mean()
    for interval, centre, terms in (
        (found["interval"], snips, residuals),
        (found["gain"]["interval"], snips - r.mean(), residuals - r),
    ):
        radius = multiple * stats.sem(terms)
        assert interval == pytest.approx([centre - radius, centre + radius], abs=radius / 50)
    assert found["approximate"] and found["estimate"] == pytest.approx(snips)
    cell = by("provider", gvss.json("capability", "--method", "normal", "--alpha", 0.1, *options)["cells"])[
        "B"
    ]
    assert cell["interval"] == pytest.approx(found["interval"], abs=1e-3)


@pytest.mark.parametrize("command", [("ope", *B), ("capability",)])
def test_normal_is_labelled_and_is_refused_on_few_effective_units(gvss, command):
    gvss.ingest(routed(1000, {"A": 0.98, "B": 0.02}, ["easy"]))
    refused, exact = (gvss(*command, *method, "--format", "json") for method in (["--method", "normal"], []))
    key = "cells" if command[0] == "capability" else "policies"
    assert "normal_refused" in refused.warnings
    assert refused.json[key][-1]["interval"] == exact.json[key][-1]["interval"]
    gvss.ingest(routed(3000, {"A": 0.98, "B": 0.02}, ["easy"], seed=1, reward=1))
    given = gvss(*command, "--method", "normal", code=0)
    assert "are approximate" in given.out and "exact bounds" not in given.err


def test_a_gain_that_rests_on_a_few_rerouted_requests_is_not_normal(gvss, tmp_path):
    gvss.ingest(routed(1000, cells=["easy"]) + routed(12, cells=["hard"]))
    (tmp_path / "p.json").write_text('{"hard": "B", "*": "logged"}')
    assert (
        "normal_refused"
        in gvss("ope", "--policy", "p.json", "--method", "normal", "--format", "json").warnings
    )


def test_equal_scores_give_no_normal_interval_of_no_width(gvss):
    gvss.ingest(routed(200, reward=0.5))
    low, high = value_of(gvss, "--method", "normal")["interval"]
    assert low < 0.495 and high > 0.505


def test_on_a_suite_normal_is_students_interval(gvss):
    scores = np.random.default_rng(0).integers(0, 9, 50) / 8
    gvss.ingest(suite("1", scores.tolist(), provider="B"))
    expected = stats.t.interval(0.95, 49, scores.mean(), stats.sem(scores))
    assert value_of(gvss, "--method", "normal")["interval"] == pytest.approx(expected)


def test_a_holdout_keeps_whole_sessions_back(gvss):
    gvss.ingest(r | {"session_id": index} for index, r in enumerate(routed(200)) for _ in range(5))
    gvss("fit", "policy", "--holdout", 0.3, code=0)
    (value,) = gvss.json("ope", "--policy", "router")["policies"]
    assert 40 < value["n"] < 80 and value["records_fitted_on"] == 1000 - 5 * value["n"]
