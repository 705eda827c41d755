"""Each policy's cost, and figures in their own units."""

import random

import pytest

from tests.logs import by


@pytest.fixture
def logged(gvss):
    rng, records = random.Random(0), []
    for i in range(2000):
        name = "dear" if rng.random() < 0.8 else "cheap"
        cost = {"dear": 0.04, "cheap": 0.01}[name] * (1 + i % 2)
        request = {"task_cell": "ab"[i % 2], "provider": name, "propensity": 0.8 if name == "dear" else 0.2}
        records.append(request | {"reward": 0.5, "cost": cost, "to_dear": int(name == "dear")})
    gvss.ingest(records)
    return sum(record["cost"] for record in records) / len(records)


def test_each_policy_has_its_cost(gvss, logged):
    found = by("policy", gvss.json("ope")["policies"])
    costs = [found[name]["cost"] for name in ("logged", "uniform", "always:dear", "always:cheap")]
    assert costs == pytest.approx([logged, 0.0375, 0.06, 0.015])
    (column,) = gvss.json("ope", "--policy", "column:to_dear")["policies"]
    assert column["cost"] == pytest.approx(0.06, rel=0.02)
    assert "$15.00" in gvss("ope", code=0).out


def test_a_metric_is_in_its_own_units(gvss, logged):
    options = "ope", "--metric", "cost", "--range", "0.08:0"
    cheap = by("policy", gvss.json(*options)["policies"])["always:cheap"]
    assert cheap["interval"][0] < cheap["estimate"] == pytest.approx(0.015) and cheap["interval"][1] > 0.015
    assert cheap["gain"]["estimate"] == pytest.approx(logged - 0.015)
    assert "always:cheap would have a mean cost of 0.015" in gvss(*options, code=0).out
