import json
from pathlib import Path

import numpy as np
import pytest

from gvss_cli.store.records import open_records
from tests.logs import EASY_HARD, by, dated, easy_hard, holds, live, suite
from tests.stats.oracles import betting_lower

BOTH = ("--policy", "always:A", "--policy", "always:B")


def policies(gvss, *options, code=0):
    return by("policy", gvss.json("ope", *options, code=code)["policies"])


def width(policy):
    return policy["interval"][1] - policy["interval"][0]


def test_a_deterministic_router_leaves_bounds_and_no_estimate(gvss):
    gvss.ingest(easy_hard(4000, 0))
    found = policies(gvss, *BOTH, code=3)
    for name, truth, limits, missing in (("A", 0.5, (0.4, 0.9), "hard"), ("B", 0.65, (0.2, 0.7), "easy")):
        policy = found[f"always:{name}"]
        assert not policy["supported"] and policy["estimate"] is None
        assert set(policy["estimators"].values()) == {None} and policy["gain"]["estimate"] is None
        assert holds(policy["interval"], truth)
        assert policy["interval"] == pytest.approx(limits, abs=0.05)
        assert [gap["task_cell"] for gap in policy["unsupported"]] == [missing]
        assert policy["unsupported_mass"] == pytest.approx(0.5, abs=0.03)
    assert "A in hard" in gvss("ope", *BOTH, code=3).out


def test_a_log_sorted_by_cell_is_not_mistaken_for_providers_that_came_and_went(gvss):
    gvss.ingest(dated(sorted(easy_hard(2000, 0), key=lambda record: record["task_cell"])))
    assert not any(policy["supported"] for policy in policies(gvss, *BOTH, code=3).values())


@pytest.mark.parametrize("method", ["anytime", "one-look", "hoeffding"])
def test_exploration_corrects_the_reversal(gvss, method):
    gvss.ingest(easy_hard(20_000, 0.1))
    found = policies(gvss, *BOTH, "--method", method)
    a, b = found["always:A"], found["always:B"]
    assert a["raw_mean"] > b["raw_mean"]
    assert (a["estimate"], b["estimate"]) == pytest.approx((0.5, 0.65), abs=0.025)
    assert holds(a["interval"], 0.5) and holds(b["interval"], 0.65) and width(b) < 1
    assert holds(b["gain"]["interval"], 0.65 - 0.5975)


def test_estimators_agree_with_their_definitions(gvss):
    records = easy_hard(3000, 0.3, seed=1)
    gvss.ingest(records)
    target = {"easy": {"A": 0.25, "B": 0.75}, "hard": {"A": 0.6, "B": 0.4}}
    Path("target.json").write_text(json.dumps(target))
    found = policies(gvss, "--policy", "target.json")["target.json"]

    folds = open_records(Path(".gvss")).arrays("SELECT (_draw & 1)::INT AS fold FROM routing ORDER BY _seq")[
        "fold"
    ]
    pairs = [(record["task_cell"], record["provider"]) for record in records]
    r = np.array([record["reward"] for record in records])
    w = np.array([target[c][p] / record["propensity"] for (c, p), record in zip(pairs, records, strict=True)])

    def predicted(rows):
        means = {pair: r[rows & np.array([p == pair for p in pairs])].mean() for pair in EASY_HARD}
        direct = [sum(share * means[cell, name] for name, share in target[cell].items()) for cell, _ in pairs]
        return np.array(direct), np.array([means[pair] for pair in pairs])

    crossed = [predicted(folds != fold) for fold in (0, 1)]
    dr = np.choose(folds, [direct + w * (r - own) for direct, own in crossed]).mean()
    expected = {"ips": (w * r).mean(), "snips": w @ r / w.sum(), "dm": predicted(r >= 0)[0].mean(), "dr": dr}
    assert found["estimators"] == pytest.approx(expected)
    assert found["effective_n"] == pytest.approx(w.sum() ** 2 / (w @ w))
    assert found["gain"]["estimate"] == pytest.approx(dr - r.mean())


def test_the_interval_is_the_betting_bound_on_the_weighted_rewards(gvss):
    rng = np.random.default_rng(2)
    p, r = rng.uniform(0.05, 0.9, 1500), rng.beta(5, 2, 1500)
    chosen = rng.random(1500) < p
    gvss.ingest(
        {"provider": "A" if is_a else "B", "propensity": chance if is_a else 1 - chance, "reward": reward}
        for is_a, chance, reward in zip(chosen, p.tolist(), r.tolist(), strict=True)
    )
    found, w = policies(gvss, "--policy", "always:A")["always:A"], chosen / p
    exact = betting_lower(w * r, 0.025), 1 - betting_lower(w * (1 - r), 0.025)
    gain = betting_lower((w - 1) * r + 1, 0.025) - 1, 1 - betting_lower((w - 1) * (1 - r) + 1, 0.025)
    for binned, (low, high) in ((found["interval"], exact), (found["gain"]["interval"], gain)):
        assert low - 0.001 < binned[0] <= low and high <= binned[1] < high + 0.001


def test_hoeffding_with_a_floor_is_the_papers_radius(gvss):
    gvss.ingest(easy_hard(20_000, 0.5))
    gvss.configure("[routing]\nfloor = 0.25")
    found = policies(gvss, "--policy", "always:B", "--method", "hoeffding")["always:B"]
    assert found["interval"][0] == pytest.approx(
        found["estimators"]["ips"] - 4 * np.sqrt(np.log(40) / 40_000)
    )


def test_a_known_largest_weight_narrows_the_interval(gvss):
    gvss.ingest(easy_hard(4000, 0.1))
    gvss.ingest(easy_hard(4000, 0.1, with_probabilities=True), "--store", "full")
    unknown = policies(gvss, *BOTH)["always:B"]
    logged = policies(gvss, *BOTH, "--store", "full")["always:B"]
    gvss.configure("[routing]\nfloor = 0.05")
    declared = policies(gvss, *BOTH)["always:B"]
    assert unknown["largest_weight"] is None and logged["largest_weight"] == pytest.approx(20)
    assert width(logged) < 0.8 * width(unknown) and holds(logged["interval"], 0.65)
    assert declared["interval"] == pytest.approx(logged["interval"])


def test_a_floor_that_the_log_breaks_is_not_used(gvss):
    gvss.ingest(easy_hard(2000, 0.1))
    gvss.configure("[routing]\nfloor = 0.2")
    result = gvss("ope", *BOTH, "--format", "json", code=0)
    assert "floor_broken" in result.warnings and result.json["policies"][0]["largest_weight"] is None


def test_default_policies(gvss):
    records = easy_hard(2000, 0.2)
    gvss.ingest(records)
    found = policies(gvss)
    assert list(found) == ["logged", "uniform", "always:A", "always:B"]
    assert found["logged"]["estimate"] == pytest.approx(np.mean([record["reward"] for record in records]))
    assert found["logged"]["gain"] == {"estimate": 0, "interval": [0, 0]}


def test_policy_files_and_columns_agree(gvss):
    records = easy_hard(3000, 0.4)
    gvss.ingest(
        r | {"new": float(r["provider"] == "B") if r["task_cell"] == "easy" else 0.5} for r in records
    )
    Path("p.json").write_text('\ufeff{"easy": "B", "*": {"A": 0.5, "B": 0.5}}')
    Path("p.toml").write_text('easy = "B"\n["*"]\nA = 0.5\nB = 0.5')
    found = policies(gvss, "--policy", "p.json", "--policy", "p.toml", "--policy", "column:new")
    assert found["p.json"]["estimators"] == found["p.toml"]["estimators"]
    column = found["column:new"]
    assert column["estimators"]["ips"] == pytest.approx(found["p.json"]["estimators"]["ips"])
    assert column["interval"] == pytest.approx(found["p.json"]["interval"], abs=1e-3)
    assert column["estimators"]["dm"] is None and holds(column["interval"], 0.6)


def test_a_policy_can_leave_cells_to_the_logging_router(gvss):
    gvss.ingest(easy_hard(8000, 0.4))
    Path("p.json").write_text('{"easy": "B", "*": "logged"}')
    found = policies(gvss, "--policy", "p.json")["p.json"]
    assert found["gain"]["estimate"] == pytest.approx(0.5 * (0.9 - 0.82), abs=0.015)


@pytest.mark.parametrize(
    ("text", "code", "words"),
    [
        ('{"easy": "A"}', 2, "where to route hard"),
        ('{"*": {"A": 0.7, "B": 0.7}}', 4, "sum to 1.4"),
        ('{"*": {"A": 90, "B": 10}}', 4, "between 0 and 1"),
        ('{"*": {"A": NaN}}', 4, "between 0 and 1"),
        ('["A"]', 4, "must map cells"),
        ("{", 4, "not valid JSON"),
    ],
)
def test_a_bad_policy_file_names_its_fault(gvss, text, code, words):
    gvss.ingest(easy_hard(50, 0.5))
    Path("p.json").write_text(text)
    assert words in gvss("ope", "--policy", "p.json", code=code).err


def test_mistyped_policies(gvss):
    gvss.ingest(live("1", {"all": (1, 0.5)}, 50, propensity=1))
    assert "Did you mean 'flux@1'" in gvss("ope", "--policy", "always:flx", code=3).out
    assert "not a policy" in gvss("ope", "--policy", "flux", code=2).err
    assert "Cannot read" in gvss("ope", "--policy", "absent.json", code=4).err
    assert "not between 0 and 1" in gvss("ope", "--policy", "column:cost", code=4).err


def test_no_propensities_is_no_answer(gvss):
    gvss.ingest({k: v for k, v in record.items() if k != "propensity"} for record in easy_hard(2000, 0.5))
    assert "Log `propensity`" in gvss("ope", code=3).out
    found = policies(gvss, *BOTH, code=3)["always:B"]
    assert found["estimate"] is None and holds(found["interval"], 0.65)
    assert policies(gvss, "--policy", "logged")["logged"]["estimate"] is not None


def test_a_filter_that_matches_nothing_is_no_answer(gvss):
    gvss.ingest(easy_hard(50, 0.5))
    error = gvss.json("ope", "--where", "task_cell=other", code=3)["error"]
    assert error["code"] == "no_records" and "Loosen --where" in error["message"]


def test_a_router_certain_of_each_request_gives_no_support_inside_a_cell(gvss):
    gvss.ingest(record | {"task_cell": "all"} for record in easy_hard(2000, 0))
    found = policies(gvss, *BOTH, code=3)["always:A"]
    assert found["unsupported_mass"] == pytest.approx(0.5, abs=0.03) and holds(found["interval"], 0.5)


def test_probabilities_show_support_and_its_absence(gvss):
    offered = {"provider": "A", "reward": 1, "probabilities": {"A": 0.5, "B": 0.5}}
    rare = {"task_cell": "rare", "provider": "A", "reward": 1, "probabilities": {"A": 0.99, "B": 0.01}}
    gvss.ingest([offered, offered | {"provider": "B"}] * 100 + [rare] * 3)
    assert policies(gvss, "--policy", "always:B")["always:B"]["supported"]
    gvss.ingest([offered | {"probabilities": {"A": 0.5, "C": 0.5}}] * 20)
    found = policies(gvss, "--policy", "always:B", code=3)["always:B"]
    assert found["unsupported_mass"] == pytest.approx(20 / 223)


def test_propensities_that_contradict_the_choices_give_no_estimate(gvss):
    gvss.ingest(
        [{"provider": "A", "propensity": 0.25, "reward": 0.6}] * 900
        + [{"provider": "B", "propensity": 0.25, "reward": 0.6}] * 100
    )
    result = gvss("ope", "--policy", "always:A", "--format", "json", code=3)
    assert "inconsistent_propensities" in result.warnings
    assert result.json["policies"][0]["interval"] == [0, 1]


def test_failures_without_a_propensity_are_not_dropped(gvss):
    gvss.ingest(
        easy_hard(2000, 0.5) + [{"task_cell": "easy", "provider": "B", "failure_status": "timeout"}] * 400
    )
    result = gvss.json("ope", "--policy", "always:B")
    assert result["excluded"] == {} and result["policies"][0]["estimate"] < 0.6


def test_old_records_without_propensities_are_left_out_and_counted(gvss):
    gvss.ingest([{"task_cell": "easy", "provider": "A", "reward": 1}] * 300 + easy_hard(4000, 0.5))
    result = gvss.json("ope", "--policy", "always:B")
    assert result["excluded"] == {"no_propensity": 300} and holds(result["policies"][0]["interval"], 0.65)


def test_a_version_is_judged_on_the_part_of_the_log_when_it_was_live(gvss):
    def week(version, mean, day):
        own = live(version, {"all": (1, mean)}, 1500, propensity=0.5)
        other = live("1", {"all": (1, 0.5)}, 1500, day, provider="sdxl", propensity=0.5)
        return dated([record for pair in zip(own, other, strict=True) for record in pair], day, 7)

    gvss.ingest(week("1.9", 0.3, 0) + week("1.10", 0.8, 7))
    result = gvss("ope", "--policy", "always:flux", "--policy", "always:flux@1.9", "--format", "json", code=0)
    new, old = result.json["policies"]
    assert new["providers"] == ["flux@1.10"] and "partial_period" in result.warnings
    assert (new["n"], old["n"]) == pytest.approx((3000, 3000), abs=2)
    assert (new["estimators"]["ips"], old["estimators"]["ips"]) == pytest.approx((0.8, 0.3), abs=0.02)
    pooled = policies(gvss, "--policy", "always:flux", "--pool-versions")["always:flux"]
    assert pooled["estimate"] == pytest.approx(0.55, abs=0.02)
    Path("both.json").write_text('{"*": {"flux@1.9": 0.5, "flux@1.10": 0.5}}')
    assert not policies(gvss, "--policy", "both.json", code=3)["both.json"]["supported"]


def test_a_suite_counts_prompts_and_not_scores(gvss):
    scores = np.random.default_rng(3).integers(0, 2, 20).tolist()
    gvss.ingest(suite("1", scores) * 50)
    gvss.ingest(suite("1", scores), "--store", "once")
    repeated, once = (policies(gvss, *store)["always:flux"] for store in ([], ["--store", "once"]))
    assert repeated["n"] == 20 and repeated["interval"] == once["interval"]
    assert gvss.json("coverage")["cells"][0]["n"] == 20


def test_a_suite_that_lacks_a_providers_prompts_gives_bounds(gvss):
    gvss.ingest(suite("1", [1] * 200) + suite("1", [1] * 100, provider="sdxl"))
    found = policies(gvss, "--policy", "always:sdxl", code=3)["always:sdxl"]
    assert found["unsupported_mass"] == 0.5 and found["interval"][0] < 0.5 and found["interval"][1] == 1
    assert holds(found["gain"]["interval"], -0.5) and holds(found["gain"]["interval"], 0)


def test_one_record(gvss):
    gvss.ingest([{"provider": "A", "propensity": 0.5, "reward": 1}])
    assert all(width(policy) > 0.9 for policy in policies(gvss).values())


def test_merging_like_records_changes_no_result(gvss, monkeypatch):
    records = easy_hard(300, 0.3, with_probabilities=True) + easy_hard(300, 0.5, seed=1)
    gvss.ingest(
        [record | {"reward": (record["reward"] + index % 7 / 7) / 2} for index, record in enumerate(records)]
    )
    one_by_one = gvss.json("ope")
    monkeypatch.setattr("gvss_cli.evidence.like_requests._SAMPLED", 10)
    assert gvss.json("ope") == one_by_one


def test_weights_far_short_of_one_give_no_estimate(gvss):
    gvss.ingest(
        [
            {"provider": "B" if index % 5 == 0 else "A", "propensity": 0.8, "reward": 1}
            for index in range(2000)
        ]
    )
    found = policies(gvss, "--policy", "always:B", code=3)["always:B"]
    assert found["estimate"] is None and found["unsupported_mass"] == pytest.approx(0.75)
