import numpy as np
import pytest

from tests.logs import by, dated, live, suite

STEADY = {"easy": (0.7, 0.85), "hard": (0.3, 0.5)}


def swapped(gvss):
    after = live("1", STEADY | {"hard": (0.3, 0.3)}, 1500, 1)
    gvss.ingest(dated(live("1", STEADY, 3000), 0, 20) + dated(after, 20, 10))


def test_a_known_time_is_judged_as_two_versions(gvss):
    swapped(gvss)
    found = gvss.json("drift-test", "flux", "--split-at", "2026-03-21", code=1)["comparisons"][0]
    assert by("task_cell", found["cells"])["hard"]["estimate"] == pytest.approx(-0.2, abs=0.02)
    gvss("drift-test", "flux", "--split-at", "2026-03-11", "--until", "2026-03-21", code=0)
    gvss("drift-test", "flux", "--split-at", "2030-01-01", code=3)


def test_the_scan_finds_the_day_and_the_cell(gvss):
    swapped(gvss)
    (scan,) = gvss.json("drift-test", "flux", "--scan", code=1)["scans"]
    assert (
        scan["changes"][0]["change_time"] == "2026-03-21T00:00:00Z"
        and scan["changes"][0]["first_alarm"] < "2026-03-24"
    )
    assert [cell["task_cell"] for cell in scan["changes"][0]["cells"]] == ["hard"]
    gvss("drift-test", "--scan", "--since", "2026-03-21", code=0)


def test_a_shift_in_traffic_raises_no_alarm(gvss):
    shifted = live("1", {"easy": (0.1, 0.85), "hard": (0.9, 0.5)}, 3000, 1)
    gvss.ingest(dated(live("1", STEADY, 3000), 0, 20) + dated(shifted, 20, 20))
    assert "does not prove" in gvss("drift-test", "flux", "--scan", code=0).out


def test_a_scan_needs_times_and_a_known_provider(gvss):
    gvss.ingest(live("1", STEADY, 100))
    assert "Log `time`" in gvss("drift-test", "flux", "--scan", code=3).err
    assert "Did you mean" in gvss("drift-test", "flx", "--scan", code=3).err


def test_fit_keeps_two_regimes_apart_even_in_one_ingest(gvss):
    swapped(gvss)
    result = gvss("fit", "--format", "json", code=0)
    assert "silent_change" in result.warnings and result.json["excluded"] == {"before_change": 3000}
    cells = gvss.json("models", "show", result.json["models"][0]["id"])["cells"]
    assert by("task_cell", cells)["hard"]["estimate"] == pytest.approx(0.3, abs=0.02)
    assert not gvss.json("fit")["models"][0]["is_new"]
    gvss("stale", code=0)


def test_stale_sees_a_recent_change_after_a_long_steady_stretch(gvss):
    gvss.ingest(dated(live("1", STEADY, 2000), 0, 10))
    gvss("fit", code=0)
    after = live("1", STEADY | {"hard": (0.3, 0.3)}, 500, 2)
    gvss.ingest(dated(live("1", STEADY, 8000, 1), 10, 40) + dated(after, 50, 2))
    assert gvss.json("stale", code=1)["models"][0]["status"] == "invalidated"


def test_a_small_drop_in_every_cell_raises_an_alarm(gvss):
    rng = np.random.default_rng(0)
    records = [
        {"provider": "flux", "task_cell": f"c{rng.integers(24)}", "reward": int(rng.random() < mean)}
        for mean in [0.8] * 4000 + [0.7] * 4000
    ]
    gvss.ingest(dated(records, 0, 40))
    (scan,) = gvss.json("drift-test", "--scan", code=1)["scans"]
    assert "2026-03-19" <= scan["changes"][0]["change_time"] <= "2026-03-23"
    assert scan["changes"][0]["cells"] == [{"task_cell": None, "estimate": pytest.approx(-0.1, abs=0.04)}]


@pytest.mark.parametrize("scored_share", [0, 0.1])
def test_a_fall_in_the_scored_share_is_no_change(gvss, scored_share):
    rng = np.random.default_rng(0)
    records = [
        {"provider": "flux", "failure_status": "timeout"}
        if rng.random() < 0.05
        else {"provider": "flux", "reward": 0.85 if rng.random() < share else None}
        for share in [1] * 6000 + [scored_share] * 6000
    ]
    gvss.ingest(dated(records, 0, 12))
    gvss("drift-test", "--scan", "--missing", "random", code=0)


def test_a_nightly_suite_changes_when_its_scores_do_and_not_when_it_grows(gvss):
    def nights(first, last, scores):
        return [record for day in range(first, last) for record in dated(suite("1", scores), day, 0.1)]

    gvss.ingest(nights(0, 5, [0.9] * 200) + nights(5, 10, [0.9] * 200 + [0.2] * 100))
    gvss("drift-test", "--scan", code=0)
    gvss.ingest(nights(10, 13, [0.7] * 200 + [0] * 100))
    (scan,) = gvss.json("drift-test", "--scan", code=1)["scans"]
    assert scan["changes"][0]["change_time"] == "2026-03-11T00:00:00Z"
    assert scan["changes"][0]["cells"][0]["estimate"] == pytest.approx(-0.2, abs=0.02)


def test_a_scan_that_could_see_nothing_says_so(gvss):
    records = dated(live("1", STEADY, 1000), 0, 10)
    gvss.ingest([record | {"reward": None} if index % 20 else record for index, record in enumerate(records)])
    assert "95% of the rewards" in gvss("drift-test", "--scan", "--quiet", code=3).out
    gvss("drift-test", "--scan", "--missing", "random", code=0)


def test_an_average_over_a_collapse_approves_no_router(gvss):
    def served(provider, mean, n, *days):
        return dated(live("1", {"all": (1, mean)}, n, provider=provider, propensity=0.5), *days)

    gvss.ingest(served("A", 0.7, 4000, 0, 20) + served("B", 0.9, 3000, 0, 15) + served("B", 0.4, 1000, 15, 5))
    gated = ("ope", "--policy", "always:B", "--require-gain", "0.01")
    assert "--since 2026-03-16" in gvss(*gated, code=3).err
    assert "--since 2026-03-16" in gvss("capability", code=0).err
    gvss(*gated, "--since", "2026-03-16", code=1)
    gvss(*gated, "--until", "2026-03-16", code=0)


@pytest.mark.slow
def test_a_provider_that_left_is_named(gvss):
    def served(provider, propensity, n, *days):
        return dated(live("1", STEADY, n, provider=provider, propensity=propensity), *days)

    gvss.ingest(served("A", 0.5, 200, 0, 5) + served("B", 0.5, 200, 0, 5) + served("A", 1, 800, 5, 10))
    for command in (["capability"], ["fit", "policy"]):
        assert "B@1 stopped getting traffic" in gvss(*command, code=0).err
        assert "stopped getting" not in gvss(*command, "--provider", "A", code=0).err
    assert "fitted on all" in gvss("ope", "--policy", "router", code=3).out
