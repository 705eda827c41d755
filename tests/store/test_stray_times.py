"""One row dated far ahead must not change any answer."""

from datetime import UTC, datetime, timedelta

import pytest


def served(days_ago):
    time = datetime.now(UTC) - timedelta(days=days_ago)
    return [{"provider": name, "reward": 0.5, "time": time.isoformat()} for name in "AB"]


@pytest.mark.parametrize("days_ahead", [2, 27_000])
def test_it_switches_off_neither_age_nor_silence(gvss, days_ahead):
    stray = served(-days_ahead)[0]
    gvss.ingest([*(row for day in range(40, 50) for row in served(day)), stray])
    gvss("fit", code=0)
    result = gvss.json("stale", "--max-age", "30d", "--max-silence", "24h", code=1)
    assert [model["status"] for model in result["models"]] == ["stale", "stale"]
    assert [arrival["silent"] for arrival in result["arrivals"]] == [True] * 3
    assert "provider_gone" not in gvss("capability", "--format", "json").warnings
    (row,) = gvss.json("sql", "SELECT year(max(time)) AS year FROM routing")["rows"]
    assert row["year"] == int(stray["time"][:4])


def test_tomorrow_is_no_sign_of_life(gvss):
    gvss.ingest([*served(3), *served(4), *served(-1)])
    gvss("stale", "--max-silence", "24h", code=1)


def test_a_log_that_runs_on_into_the_future_keeps_its_times(gvss):
    gvss.ingest([row for day in range(-20, 40) for row in served(day)])
    (model, _) = gvss.json("fit")["models"]
    last = gvss.json("models", "show", model["id"])["validity_interval"][1]
    assert datetime.fromisoformat(last) > datetime.now(UTC) + timedelta(days=19)
