"""An alarm stops once the model has been refitted, and only then."""

import pytest

from tests.logs import dated, live

SCAN = ("drift-test", "--scan", "--since-fit")


def days(mean, first, count, **fields):
    return dated(live("1", {"all": (1, mean)}, 100 * count, seed=first, propensity=1, **fields), first, count)


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["capability", "policy"])
def test_an_alarm_repeats_until_a_refit_and_a_new_change_alarms_again(gvss, kind):
    gvss.ingest(days(0.85, 0, 25))
    gvss("fit", kind, code=0)
    gvss.ingest(days(0.6, 25, 10))
    alarm = gvss(*SCAN, code=1)
    assert "gvss fit" in alarm.out and "--since-fit" not in alarm.out
    (model,) = gvss.json("fit", kind)["models"]
    gvss.ingest(days(0.6, 35, 10))
    calm = gvss.json(*SCAN)
    assert not calm["alarm"] and calm["scans"][0]["changes"] == []
    assert [(c["change_time"][:10], c["model"]) for c in calm["refitted"]] == [("2026-03-26", model["id"])]
    assert "--since-fit" in gvss("drift-test", "--scan", code=1).out
    gvss.ingest(days(0.25, 45, 6))
    (change,) = gvss.json(*SCAN, code=1)["scans"][0]["changes"]
    assert change["change_time"][:10] == "2026-04-15"


@pytest.mark.slow
def test_a_change_that_the_fit_could_not_see_still_alarms(gvss):
    late = [row | {"id": f"r{index}"} for index, row in enumerate(days(0.4, 25, 6))]
    gvss.ingest(days(0.85, 0, 25) + [row | {"reward": None} for row in late])
    gvss("fit", "capability", code=0)
    gvss.ingest([{"routing_id": row["id"], "reward": row["reward"]} for row in late])
    gvss(*SCAN, code=1)
    gvss("fit", "capability", "--until", "2026-03-20", code=0)
    gvss(*SCAN, code=1)


def test_another_providers_model_stops_no_alarm(gvss):
    gvss.ingest(days(0.85, 0, 25) + days(0.4, 25, 6) + days(0.7, 0, 31, provider="atlas"))
    assert "no_models" in gvss(*SCAN, "--format", "json", code=1).warnings
    gvss("fit", "capability", "--where", "provider=atlas", code=0)
    gvss(*SCAN, code=1)
    gvss("drift-test", "--since-fit", code=2)


def test_the_scan_of_many_providers_is_cut(gvss):
    rows = [{"provider": f"p{index % 60}", "reward": 0.5} for index in range(600)]
    gvss.ingest(dated(rows, 0, 5))
    assert len(gvss("drift-test", "--scan").out.splitlines()) < 15
    assert len(gvss("drift-test", "--scan", "--details").out.splitlines()) > 60
