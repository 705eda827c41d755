import json
from pathlib import Path

import numpy as np
import pytest
from scipy import stats

from tests.logs import by, causes, dated, holds, live, suite

PAIR = ("flux@1", "flux@2")
MOSTLY_EASY = {"easy": (0.8, 0.85), "hard": (0.2, 0.45)}
EXITS = {"pass": 0, "fail": 1, "inconclusive": 3}


def upgrade(gvss, old, new, n=4000):
    gvss.ingest(dated(live("1", old, n), 0, 14) + dated(live("2", new, n), 14, 14))


def gate(gvss, verdict, *options):
    result = gvss.json("drift-test", *options, code=EXITS[verdict])
    assert result["verdict"] == verdict
    return result["comparisons"][0]


def test_a_shift_to_hard_cells_is_not_drift(gvss):
    upgrade(gvss, MOSTLY_EASY, {"easy": (0.2, 0.85), "hard": (0.8, 0.45)})
    found = gate(gvss, "pass", *PAIR)
    assert found["overall"]["estimate"] == pytest.approx(0, abs=0.01) and found["design"] == "before_after"
    assert found["mix"]["shares"]["easy"] == pytest.approx(0.8, abs=0.02)


def test_a_drop_in_every_cell_fails_though_the_raw_mean_rises(gvss):
    upgrade(gvss, {"easy": (0.2, 0.85), "hard": (0.8, 0.45)}, {"easy": (0.8, 0.75), "hard": (0.2, 0.35)})
    means = gvss.json(
        "sql", "SELECT avg(reward) AS mean FROM routing GROUP BY provider_version ORDER BY provider_version"
    )
    assert means["rows"][1]["mean"] > means["rows"][0]["mean"]
    found = gate(gvss, "fail", *PAIR)
    assert holds(found["overall"]["interval"], -0.1)
    assert {cell["status"] for cell in found["cells"]} == {"worse"}


def test_a_canary_that_saw_only_easy_cells_cannot_pass(gvss):
    upgrade(gvss, MOSTLY_EASY, {"easy": (1, 0.86)})
    found = gate(gvss, "inconclusive", *PAIR)
    assert found["mix"]["unseen_cells"] == ["hard"] and found["records_needed"] is None
    assert "traffic in hard" in found["next_step"]
    assert by("task_cell", found["cells"])["hard"]["estimate"] is None


@pytest.mark.parametrize("method", ["anytime", "one-look"])
@pytest.mark.parametrize(("rare_cells", "verdict"), [(16, "inconclusive"), (2, "pass")])
def test_a_canary_that_saw_only_large_cells_passes_only_if_the_rest_is_within_the_margin(
    gvss, method, rare_cells, verdict
):
    large = {"a": (0.5, 0.7), "b": (0.42, 0.7)}
    upgrade(gvss, large | {f"rare-{index}": (0.005, 0.7) for index in range(rare_cells)}, large, 8000)
    gate(gvss, verdict, *PAIR, "--method", method)


@pytest.mark.slow
def test_a_drop_in_one_cell_fails_and_a_critical_cell_must_pass_by_itself(gvss):
    cells = {"portrait": (0.895, 0.8), "typography": (0.1, 0.6), "logo": (0.005, 0.6)}
    upgrade(gvss, cells, cells)
    assert "logo" in gate(gvss, "pass", *PAIR)["reason"]
    gate(gvss, "pass", *PAIR, "--critical", "portrait")
    assert gate(gvss, "inconclusive", *PAIR, "--critical", "logo")["reason"].endswith("0.05 in logo")
    gate(gvss, "inconclusive", *PAIR, "--critical", "all")
    assert "Did you mean 'logo'" in gvss("drift-test", *PAIR, "--critical", "lgo", code=2).err
    gvss.ingest(dated(live("3", cells | {"typography": (0.1, 0.45)}, 4000), 28, 14))
    found = gate(gvss, "fail", "flux@2", "flux@3")
    assert [cell["task_cell"] for cell in found["cells"] if cell["status"] == "worse"] == ["typography"]
    assert found["overall"]["status"] == "no_worse"


@pytest.mark.slow
def test_the_margin_decides_what_matters_and_a_flag_beats_the_file(gvss):
    upgrade(gvss, {"all": (1, 0.8)}, {"all": (1, 0.77)})
    gate(gvss, "pass", *PAIR)
    gvss.configure("[gate]\nmargin = 0.01")
    gate(gvss, "fail", *PAIR)
    gate(gvss, "pass", *PAIR, "--margin", "0.1")
    for bad in ("5", "-0.1", "nan"):
        gvss("drift-test", *PAIR, "--margin", bad, code=2)


def test_a_declared_mix_weighs_the_cells(gvss):
    upgrade(gvss, MOSTLY_EASY, {"easy": (0.8, 0.85), "hard": (0.2, 0.55)})
    gvss.configure("[gate]\nmix = { easy = 0.5, hard = 0.5 }")
    assert gate(gvss, "pass", *PAIR)["overall"]["estimate"] == pytest.approx(0.05, abs=0.01)


def test_a_file_sorted_by_score_gives_the_same_verdict(gvss):
    records = live("1", MOSTLY_EASY, 3000) + live("2", MOSTLY_EASY, 3000)
    gvss.ingest(sorted(records, key=lambda record: (record["task_cell"], record["reward"])))
    gate(gvss, "pass", *PAIR)


def test_a_candidate_that_decays_over_time_does_not_pass(gvss):
    decaying = live("2", {"all": (1, 0.9)}, 2000) + live("2", {"all": (1, 0.7)}, 2000, 1)
    gvss.ingest(dated(live("1", {"all": (1, 0.8)}, 4000), 0, 14) + dated(decaying, 14, 14))
    assert causes(gate(gvss, "inconclusive", *PAIR)) == ["changed"]


@pytest.mark.parametrize(
    ("early", "late", "verdict"),
    [(0.8, 0.79, "pass"), (0.8, 0.74, "inconclusive"), (0.8, 0.84, "pass"), (0.7, 0.9, "pass")],
)
def test_only_a_late_drop_beyond_the_margin_withholds_a_pass(gvss, early, late, verdict):
    def scoring(version, reward, n):
        return [{"provider": "flux", "provider_version": version, "reward": reward}] * n

    gvss.ingest(dated(scoring("1", 0.8, 6000) + scoring("2", early, 3000) + scoring("2", late, 3000), 0, 28))
    result = gvss("drift-test", *PAIR, "--format", "json", code=EXITS[verdict])
    assert ("changed" in causes(result.json["comparisons"][0])) == (verdict != "pass")
    low, high = result.json["comparisons"][0]["overall"]["interval"]
    assert low - 1e-9 <= (early + late) / 2 - 0.8 <= high + 1e-9


def test_an_estimate_at_the_margin_still_gets_a_forecast(gvss):
    gvss.ingest(suite("1", [1] * 12 + [0] * 7 + [1] * 81) + suite("2", [0] * 12 + [1] * 7 + [1] * 81))
    found = gate(gvss, "inconclusive", *PAIR)
    assert found["overall"]["estimate"] == pytest.approx(-0.05) and 100 < found["records_needed"] < 600


def test_the_forecast_is_for_the_version_with_fewer_records(gvss):
    gvss.ingest(dated(live("1", MOSTLY_EASY, 40)) + dated(live("2", MOSTLY_EASY, 5000)))
    found = gate(gvss, "inconclusive", *PAIR)
    assert "records of flux@1, for" in found["next_step"] and 20 < found["records_needed"] < 1000


@pytest.mark.slow
def test_a_paired_suite_matches_the_check_value(gvss):
    old, new = [1] * 30 + [0] * 25 + [1] * 245, [0] * 30 + [1] * 25 + [1] * 245
    gvss.ingest(suite("1", old) + suite("2", new))
    found = gate(gvss, "inconclusive", *PAIR)
    assert found["design"] == "paired" and found["method"] == "one-look"
    assert found["overall"]["estimate"] == pytest.approx(-5 / 300)
    assert found["overall"]["interval"] == pytest.approx([-0.069, 0.035], abs=6e-4)

    copies = -(-(300 + found["records_needed"]) // 300)
    gvss.ingest(suite("1", old * copies) + suite("2", new * copies), "--store", "enough")
    gvss.ingest(suite("1", old * (copies - 1)) + suite("2", new * (copies - 1)), "--store", "fewer")
    gate(gvss, "pass", *PAIR, "--store", "enough")
    gate(gvss, "inconclusive", *PAIR, "--store", "fewer")


def test_repeated_scores_of_a_prompt_are_one_unit(gvss):
    gvss.ingest((suite("1", [1] * 20) + suite("2", [1] * 20)) * 50)
    found = gate(gvss, "inconclusive", *PAIR)
    assert found["overall"]["n_candidate"] == 20
    assert found["overall"]["interval"][0] == pytest.approx(stats.beta.ppf(0.025, 20, 1) - 1, abs=0.002)


def test_prompts_that_the_candidate_lacks_are_the_worst_case(gvss):
    gvss.ingest(suite("1", [0.8] * 1000) + suite("2", [0.8] * 900) + suite("2", [1] * 7, "extra"))
    result = gvss("drift-test", *PAIR, "--format", "json", code=3)
    assert "missing_prompts" in result.warnings and result.json["excluded"] == {"unpaired_prompt": 7}
    assert "100 prompts that it lacks" in result.json["comparisons"][0]["next_step"]


def test_a_failing_suite_lists_the_prompts_that_lost_most(gvss):
    gvss.ingest(suite("1", [0.9] * 100) + suite("2", [0.7] * 98 + [0.1, 0.3]))
    lost = gate(gvss, "fail", *PAIR)["worst_prompts"]
    unlogged = dict.fromkeys(["prompt", "baseline_image", "candidate_image"])
    assert (
        lost[0] == {"prompt_id": "all-98", "task_cell": "all", "baseline": 0.9, "candidate": 0.1} | unlogged
    )
    assert lost[1]["prompt_id"] == "all-99" and len(lost) == 10


@pytest.mark.slow
def test_suite_and_live_traffic_are_both_shown(gvss):
    upgrade(gvss, MOSTLY_EASY, MOSTLY_EASY)
    gvss.ingest(suite("1", [1] * 5) + suite("2", [1] * 5))
    shown = gvss.json("drift-test", *PAIR)["comparisons"]
    assert [(c["traffic"], c["verdict"], c["alpha"]) for c in shown] == [
        ("suite", "inconclusive", 0.05),
        ("live", "pass", 0.05),
    ]
    gvss.ingest(suite("1", [1] * 100, "text") + suite("2", [0] * 100, "text"))
    gate(gvss, "fail", *PAIR)
    gate(gvss, "pass", *PAIR, "--traffic", "live")


def test_live_records_are_paired_only_on_request(gvss):
    scores = np.random.default_rng(0).random(300).round(2).tolist()
    gvss.ingest(suite("1", scores, traffic="production") + suite("2", [1, *scores[1:]], traffic="production"))
    assert gate(gvss, "inconclusive", *PAIR)["design"] != "paired"
    assert gate(gvss, "pass", *PAIR, "--paired")["design"] == "paired"


def test_two_providers_are_compared_free_of_the_routers_choices(gvss):
    rng, records = np.random.default_rng(1), []
    for is_easy in rng.random(12_000) < 0.5:
        chance = 0.8 if is_easy else 0.2
        provider, propensity = ("A", chance) if rng.random() < chance else ("B", 1 - chance)
        records.append({"provider": provider, "propensity": propensity, "reward": 0.9 if is_easy else 0.3})
    gvss.ingest(records)
    assert gate(gvss, "pass", "A", "B")["overall"]["estimate"] == pytest.approx(0, abs=0.02)


@pytest.mark.slow
def test_metrics(gvss):
    def run(version, latency, sharpness):
        return suite(version, [1] * 400, latency=latency, quality_metrics={"sharpness": sharpness})

    gvss.ingest(run("1", 3, 40) + run("2", 9, 60))
    for written in ("30:0", "0:30"):
        slower = gate(gvss, "fail", *PAIR, "--metric", "latency", "--range", written)
        assert slower["overall"]["estimate"] == pytest.approx(-0.2)
    gate(gvss, "pass", *PAIR, "--metric", "sharpness", "--range", "0:100")
    gate(gvss, "fail", *PAIR, "--metric", "sharpness", "--range", "100:0")
    assert "--range" in gvss("drift-test", *PAIR, "--metric", "sharpness", code=2).err
    assert "--range" in gvss("drift-test", *PAIR, "--metric", "latency", code=2).err
    assert "Did you mean 'sharpness'" in gvss("drift-test", *PAIR, "--metric", "sharp", code=2).err


def test_failed_calls_count_against_the_candidate(gvss):
    failures = [{"provider": "flux", "provider_version": "2", "failure_status": "timeout"}] * 400
    gvss.ingest(live("1", {"all": (1, 0.8)}, 2000) + live("2", {"all": (1, 0.8)}, 1600) + failures)
    assert gate(gvss, "fail", *PAIR)["overall"]["estimate"] == pytest.approx(-0.16, abs=0.01)


def test_versions_scored_by_different_evaluators_are_not_compared(gvss):
    old, new = (
        live("1", MOSTLY_EASY, 3000, evaluator_version="a"),
        live("2", MOSTLY_EASY, 3000, evaluator_version="b"),
    )
    gvss.ingest(dated(old) + dated(new, 1))
    assert "different evaluators" in gate(gvss, "inconclusive", *PAIR)["reason"]


def test_a_cell_scored_by_another_evaluator_is_not_dropped_from_a_suite(gvss):
    portraits = suite("1", [1] * 600, "portrait", evaluator="eye") + suite(
        "2", [1] * 600, "portrait", evaluator="eye"
    )
    text = suite("1", [1] * 200, "text", evaluator="ocr") + suite("2", [0] * 200, "text", evaluator="ocr")
    gvss.ingest(text + portraits)
    gate(gvss, "inconclusive", *PAIR)


def test_absent_data_never_passes(gvss):
    gvss.ingest(dated(live("1", MOSTLY_EASY, 200)))
    assert "one version only" in gvss("drift-test", "flux", code=3).err
    assert "Log provider_version" in gvss("drift-test", code=3).err
    assert "Known: flux@1" in gvss("drift-test", *PAIR, code=3).err
    gvss("drift-test", "flux@1", "flux", code=2)
    gvss.ingest(dated(live("2", MOSTLY_EASY, 200), 1))
    assert "loosen --where" in gvss("drift-test", *PAIR, "--where", "task_cell=none", code=3).out


def test_the_direction_comes_from_time_and_is_never_guessed(gvss):
    gvss.ingest(live("1", MOSTLY_EASY, 200) + live("2", MOSTLY_EASY, 200), "--store", "undated")
    error = gvss("drift-test", "flux", "--store", "undated", code=2).err
    assert "gvss drift-test flux@1 flux@2" in error and "gvss drift-test flux@2 flux@1" in error

    gvss.ingest(dated(live("1.10", MOSTLY_EASY, 3000), 15, 14) + dated(live("1.1", MOSTLY_EASY, 100), 0))
    gvss.ingest(dated(live("1.9", MOSTLY_EASY, 3000), 1, 14))
    found = gate(gvss, "pass")
    assert (found["baseline"], found["candidate"]) == ("flux@1.9", "flux@1.10")
    assert {cell["provider_version"] for cell in gvss.json("coverage")["cells"]} == {"1.1", "1.9", "1.10"}


def test_a_rolled_back_version_is_judged_only_when_asked_for(gvss):
    bad = {cell: (share, mean - 0.2) for cell, (share, mean) in MOSTLY_EASY.items()}
    gvss.ingest(dated(live("1", MOSTLY_EASY, 600) + live("2", bad, 600) + live("1", MOSTLY_EASY, 600, 1)))
    gvss("drift-test", code=3)
    gate(gvss, "fail", "flux")


def test_two_files_need_no_store_and_no_provider(gvss):
    for name, score in (("old.csv", 0.8), ("same.csv", 0.8), ("worse.csv", 0.6)):
        Path(name).write_text("id,prompt_id,reward\n" + "".join(f"{i},p{i},{score}\n" for i in range(300)))
    Path("empty.csv").write_text("id,prompt_id,reward\n")
    found = gate(gvss, "pass", "--baseline", "old.csv", "--candidate", "same.csv")
    assert found["design"] == "paired" and found["candidate"] == "same.csv"
    gate(gvss, "fail", "--baseline", "old.csv", "--candidate", "worse.csv")
    assert (
        "empty.csv has no"
        in gvss("drift-test", "--baseline", "old.csv", "--candidate", "empty.csv", code=3).err
    )
    gvss("drift-test", "--baseline", "old.csv", "--candidate", "absent.csv", code=4)
    gvss("drift-test", "--baseline", "old.csv", code=2)
    assert not Path(".gvss").exists()


def test_a_file_with_two_versions_is_refused(gvss):
    old, mixed = gvss.write(suite("1", [1] * 9)), gvss.write(suite("2", [1] * 9) + suite("3", [1] * 9))
    assert "flux@2, flux@3" in gvss("drift-test", "--baseline", old, "--candidate", mixed, code=2).err


def test_a_saved_result_is_sealed_and_stable(gvss):
    gvss.ingest(suite("1", [1] * 100) + suite("2", [0] * 100))
    shown = [gvss.json("drift-test", *PAIR, "--out", "results", code=1) for _ in range(2)]
    (path,) = Path("results").iterdir()
    assert json.loads(path.read_text()) == shown[0] == shown[1]
    assert path.stem == shown[0]["id"] and len(shown[0]["provenance_hash"]) == 64
    blocked = gvss("drift-test", *PAIR, "--out", path / "below", code=4)
    assert "FAIL" in blocked.out and "Cannot write" in blocked.err


@pytest.mark.parametrize(("every", "verdict"), [(20, "pass"), (4, "fail")])
def test_failures_with_no_version_count_against_the_only_one_in_use(gvss, every, verdict):
    def failing(version, every):
        failure = {"provider": "flux", "failure_status": "500"}
        return [
            failure if i % every == 1 else r for i, r in enumerate(live(version, {"all": (1, 0.8)}, 3000))
        ]

    gvss.ingest(dated(failing("1", 20) + failing("2", every), 0, 28))
    (found,) = gvss.json("drift-test", code=EXITS[verdict])["comparisons"]
    assert found["overall"]["estimate"] == pytest.approx(0.8 * (1 / 20 - 1 / every), abs=0.02)


def test_a_provider_that_could_take_only_the_easy_requests_does_not_pass(gvss):
    easy = [
        {"provider": "A", "propensity": 0.5, "reward": 0.9},
        {"provider": "B", "propensity": 0.5, "reward": 0.8},
    ]
    hard = [{"provider": "A", "propensity": 1, "reward": 0.4}] * 2
    gvss.ingest((easy + hard) * 1000)
    assert "not on offer for the same requests" in gate(gvss, "inconclusive", "A", "B")["reason"]
    model = gvss.json("fit")["models"][1]
    (cell,) = gvss.json("models", "show", model["id"])["cells"]
    assert cell["provider"] == "B" and holds(cell["interval"], 0.4) and holds(cell["interval"], 0.9)


@pytest.mark.parametrize(
    ("before", "old", "new", "verdict"), [(0.55, 0.8, 0.68, "fail"), (0.8, 0.6, 0.6, "pass")]
)
def test_a_canary_is_compared_with_the_baseline_of_its_own_period(gvss, before, old, new, verdict):
    earlier, during = live("1", {"all": (1, before)}, 4000), live("1", {"all": (1, old)}, 1000, seed=1)
    gvss.ingest(
        dated(earlier, 0, 10) + dated(during, 10, 5) + dated(live("2", {"all": (1, new)}, 1000), 10, 5)
    )
    result = gvss("drift-test", *PAIR, "--format", "json", code=EXITS[verdict])
    assert result.json["comparisons"][0]["overall"]["estimate"] == pytest.approx(new - old, abs=0.015)
    assert result.json["comparisons"][0]["design"] == "concurrent" and not result.warnings
    assert 4000 <= result.json["excluded"]["other_period"] < 4200


def test_a_thin_baseline_beside_the_canary_is_not_made_up_from_its_past(gvss):
    def served(version, successes, n):
        return [
            {"provider": "flux", "provider_version": version, "reward": int(i * successes % n < successes)}
            for i in range(n)
        ]

    gvss.ingest(
        dated(served("1", 4000, 5000), 0, 10)
        + dated(served("1", 65, 100), 10, 5)
        + dated(served("2", 650, 1000), 10, 5)
    )
    found = gate(gvss, "inconclusive", *PAIR)
    assert "more records of flux@1" in found["next_step"] and holds(found["overall"]["interval"], 0)


@pytest.mark.slow
def test_the_advice_on_unknown_rewards_fits_the_log(gvss):
    gvss.ingest(suite("1", [None] * 20, Stars="4") + suite("2", [None] * 20, Stars="4"))
    assert "--map reward=COLUMN: Stars" in gate(gvss, "inconclusive", *PAIR)["next_step"]
    gvss.ingest(suite("3", [1] * 300) + suite("4", [1, 1, None] * 100))
    assert "--settle" not in gate(gvss, "inconclusive", "flux@3", "flux@4")["next_step"]
    at_random = gate(gvss, "inconclusive", "flux@3", "flux@4", "--missing", "random")
    assert causes(at_random) == ["unknown_scores"]


def test_a_suite_that_was_ingested_as_live_gets_a_hint(gvss):
    gvss.ingest(suite("1", [1] * 20, traffic=None) + suite("2", [1] * 20, traffic=None))
    assert "--set traffic=suite" in gvss("drift-test", *PAIR).err


@pytest.mark.parametrize(("rise", "loss", "verdict"), [(0.12, 0.08, "fail"), (-0.12, 0, "pass")])
def test_a_ramp_does_not_mistake_a_shared_shift_for_the_candidate(gvss, rise, loss, verdict):
    def phase(mean, old, new, first_day):
        served = (("1", mean, old), ("2", mean - loss, new))
        return [
            r for v, m, n in served for r in dated(live(v, {"all": (1, m)}, n, seed=first_day), first_day, 5)
        ]

    gvss.ingest(phase(0.7, 3800, 200, 0) + phase(0.7 + rise, 400, 3600, 5))
    assert gate(gvss, verdict, *PAIR)["overall"]["estimate"] == pytest.approx(-loss, abs=0.025)


def test_an_unseen_cell_still_counts_after_the_baseline_moved(gvss):
    later = {"easy": (0.8, 0.65), "hard": (0.2, 0.45)}
    gvss.ingest(
        dated(live("1", MOSTLY_EASY, 4000), 0, 10)
        + dated(live("1", later, 2000, seed=1), 10, 5)
        + dated(live("2", {"easy": (1, 0.65)}, 2000), 10, 5)
    )
    found = gate(gvss, "inconclusive", *PAIR)
    assert found["mix"]["unseen_cells"] == ["hard"] and found["mix"]["source"] == "baseline_before_candidate"
    assert by("task_cell", found["cells"])["easy"]["estimate"] == pytest.approx(0, abs=0.015)
