"""--unit on injection records: the named field takes the fixture's place."""

import json
from pathlib import Path

import pytest

from tests.diagnostics.logs import PROBE, day, fit, judged, model_of, reports, row, with_fixtures


@pytest.fixture(autouse=True)
def declared(gvss):
    gvss.configure(PROBE)


def families(passing, failing, prefix="t", size=40, **fields):
    """The evaluator says the same of every image of a template. Each image is its own fixture."""
    records = [
        record
        for place in range(passing + failing)
        for record in reports(
            "bad", size * (place < passing), size * (place >= passing), template=f"{prefix}{place}", **fields
        )
    ]
    return with_fixtures(records, f"{prefix}-image")


def codes(result):
    return [warning["code"] for warning in result["warnings"]]


def test_a_template_counts_as_one_record_would(gvss):
    gvss.ingest(families(3, 7) + reports("ok", 3, 7))
    (model,) = fit(gvss, "--unit", "template")
    assert row(model, "bad")["counts"] == {"fail": 7, "pass": 3}
    assert row(model, "bad")["interval"] == row(model, "ok")["interval"]
    assert model["parameters"]["unit"] == "template" and "average template" in " ".join(model["assumptions"])


def test_records_without_the_field_count_by_fixture_and_disputes_stay_with_the_fixture(gvss):
    disputed = reports("bad", 1, 0, fixture_id="x", template="u") + reports("ok", 1, 0, fixture_id="x")
    model = model_of(
        gvss, families(1, 1) + reports("bad", 3, 1, fixture_id="t0") + disputed, "--unit", "template"
    )
    assert row(model, "bad")["counts"] == {"fail": 1.25, "pass": 1.75}
    assert model["excluded"] == {"disputed_label": 2}


@pytest.mark.parametrize(("unit", "said"), [("request", False), ("user_id", False), ("tempalte", True)])
def test_a_unit_that_injections_lack_changes_nothing(gvss, unit, said):
    gvss.ingest([{"provider": "brush", "reward": 1, "user_id": "u"}])
    model = model_of(gvss, families(3, 7), "--unit", unit)
    assert (row(model, "bad")["n"], model["parameters"]["unit"]) == (400, None)
    assert ("unit_unused" in model["warnings"]) == said


@pytest.mark.slow
def test_stale_counts_later_records_by_the_models_unit(gvss):
    by_template = model_of(gvss, families(20, 20), "--unit", "template")
    (by_fixture,) = fit(gvss, "--name", "plain")
    gvss.ingest(families(3, 0, "new"))
    assert judged(gvss, by_template["id"], code=0)["status"] == "valid"
    assert judged(gvss, by_fixture["id"], code=1)["status"] == "invalidated"
    assert "unit_differs" in codes(gvss.json("drift-test", by_template["id"], by_fixture["id"], code=3))


def test_transfer_and_plans_count_by_the_unit_in_the_settings(gvss):
    gvss.configure('unit = "template"\n' + PROBE)
    gvss.ingest(families(2, 4) + families(4, 2, "real", label_source="human"))
    assert gvss.json("transfer")["rows"][0]["real_n"] == 6
    assert gvss.json("transfer", "--unit", "request")["rows"][0]["real_n"] == 240
    assert gvss.json("plan", "diagnostic", "--budget", 10)["allocations"][0]["n"] == 6


def test_a_few_templates_do_not_prove_drift_across_a_time(gvss):
    named = {"provider": "studio"}
    gvss.ingest(families(2, 4, time=day(0), **named) + families(4, 2, "new", time=day(1), **named))
    split = "drift-test", "studio", "--split-at", day(1)
    gvss.json(*split, code=1)
    (compared,) = gvss.json(*split, "--unit", "template", code=3)["comparisons"][0]["rows"]
    assert (compared["baseline_n"], compared["candidate_n"], compared["design"]) == (6, 6, "independent")


def test_files_are_paired_by_the_unit_and_normal_gives_way_to_the_exact_method(gvss):
    for name in ("old", "new"):
        records = with_fixtures(families(30, 30, size=2), name)
        Path(f"{name}.jsonl").write_text("\n".join(map(json.dumps, records)))
    files = "drift-test", "--baseline", "old.jsonl", "--candidate", "new.jsonl", "--unit", "template"
    exact, normal = gvss.json(*files), gvss.json(*files, "--method", "normal")
    (compared,) = exact["comparisons"][0]["rows"]
    assert (compared["baseline_n"], compared["design"]) == (60, "paired")
    assert normal["comparisons"] == exact["comparisons"] and codes(normal) == ["exact_method_used"]
