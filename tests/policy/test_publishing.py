"""`fit policy --publish` and `--require-gain`."""

import json
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest

import gvss as api
from tests.markets import QUALITY, routed

PUBLISH = ("fit", "policy", "--publish", "live/policy.json")
LIVE = Path("live/policy.json")


def days(first, last, n=600, **options):
    start = datetime(2026, 3, 2, tzinfo=UTC)
    return [
        record | {"id": f"{day}-{index}", "time": (start + timedelta(days=day + index / n)).isoformat()}
        for day in range(first, last)
        for index, record in enumerate(routed(n, seed=day, listed=True, **options))
    ]


def test_one_file_is_replaced_whole_by_each_fit(gvss):
    gvss.ingest(routed(200))
    first = gvss.json(*PUBLISH)
    assert first["published"] and "verdict" not in first
    assert LIVE.read_bytes() == Path(first["models"][0]["path"]).read_bytes()
    with LIVE.open() as being_read:
        gvss.ingest(routed(200, seed=1))
        assert "Published policy-" in gvss(*PUBLISH, code=0).out
        assert json.load(being_read)["id"] == first["models"][0]["id"] != json.loads(LIVE.read_text())["id"]
    assert list(LIVE.parent.iterdir()) == [LIVE]
    assert "published" not in gvss.json("fit", "policy")


@pytest.mark.slow
def test_only_a_proven_gain_is_published(gvss):
    """The best routing gains 0.1, and the floor gives a tenth of that back."""
    gvss.ingest(days(0, 1, n=60))
    unsure = gvss(*PUBLISH, "--require-gain", "0.02", code=3)
    assert "INCONCLUSIVE" in unsure.out and "is left as it was" in " ".join(unsure.out.split())
    gvss.ingest(days(1, 8))
    failed = gvss.json(*PUBLISH, "--require-gain", "0.3", code=1)
    assert (failed["verdict"], failed["published"], LIVE.exists()) == ("fail", False, False)

    passed = api.open(".gvss").fit("policy", publish=LIVE, require_gain=0.02)
    low, high = passed.held_back.gain.interval
    assert passed.published and 0.02 <= low < 0.09 < high
    assert passed.held_back.n + passed.models[0].records == 4260 and 1150 < passed.held_back.n < 1400
    (same,) = gvss.json("ope", "--policy", LIVE)["policies"]
    assert same["gain"] == passed.to_dict()["held_back"]["gain"]


def test_after_a_provider_degrades_the_gain_is_that_of_today(gvss):
    """Over the whole log, leaving A in easy cells would look like a loss."""
    fallen = QUALITY | {"A": {"easy": 0.2, "hard": 0.3}}
    gvss.ingest(days(0, 16, cells=["easy"]) + days(16, 20, cells=["easy"], quality=fallen))
    result = gvss(*PUBLISH, "--require-gain", "0.02", "--format", "json", code=0)
    assert "judged_since_change" in result.warnings
    assert json.loads(LIVE.read_text())["probabilities"]["easy"]["B"] > 0.5


def test_what_cannot_be_published_is_said(gvss):
    gvss.ingest(routed(200))
    assert "--holdout above 0" in gvss(*PUBLISH, "--require-gain", "0", "--holdout", "0", code=2).err
    assert "gvss fit policy" in gvss("fit", "--publish", "policy.json", code=2).err
    assert "s3://" in gvss("fit", "policy", "--publish", "ftp://place/policy.json", code=2).err
    LIVE.mkdir(parents=True)
    result = gvss(*PUBLISH, "--format", "json", code=4)
    assert result.json["published"] is False and "cannot_write" in result.warnings
