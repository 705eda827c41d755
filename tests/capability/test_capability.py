"""`capability`, and the utility that it shares with other commands."""

import json
from pathlib import Path

import numpy as np
import pytest

from gvss_cli.capability.mapping import choose
from gvss_cli.capability.results import MappedCell
from gvss_cli.core.question import Method
from gvss_cli.evidence.coverage import Support
from gvss_cli.stats.bounds import mean_interval
from gvss_cli.stats.histogram import Histogram
from tests.logs import by, dated, holds, suite
from tests.markets import COSTS, QUALITY, pairs, routed, without

THIRDS = dict.fromkeys("ABC", 1 / 3)
UTILITY = '[utility]\nversion = "q4"\nweights = { reward = 1, cost = -8 }\nranges = { cost = [0, 0.1] }\n'


def best(result):
    return {choice["task_cell"]: choice["best"] for choice in result["choices"]}


def one_cell(n_each, easy_chances, hard_chances, **fields):
    """Easy and hard requests under one cell's name, which the router can tell apart."""
    records = routed(n_each, easy_chances, ["easy"], **fields)
    records += routed(n_each, hard_chances, ["hard"], seed=1, **fields)
    np.random.default_rng(0).shuffle(records)
    return [record | {"task_cell": "all", "kind": record["task_cell"]} for record in records]


def test_n1_t7_each_cell_has_its_own_separated_best(gvss):
    records = dated(routed(1500, THIRDS, latency=2))
    gvss.ingest(records)
    result = gvss.json("capability")
    for (cell, name), found in pairs(result["cells"]).items():
        own = [r["reward"] for r in records if (r["task_cell"], r["provider"]) == (cell, name)]
        assert (found["n"], found["estimate"]) == (len(own), pytest.approx(np.mean(own)))
        assert holds(found["interval"], QUALITY[name][cell]) and found["support"] == "randomized"
        assert [found[key] for key in ("cost", "latency", "failure_rate")] == [COSTS[name], 2, 0]
        assert found["last_calibrated"].startswith("2026-03-01")
    assert best(result) == {"easy": "A", "hard": "C"} and result["regret_bound"] == 0
    assert all(choice["separated"] for choice in result["choices"])
    assert [region["separated"] for region in result["regions"]] == [["easy"], [], ["hard"]]
    assert "A leads in easy" in gvss("capability", code=0).out


def test_t8_the_pareto_set_and_the_prices_at_which_the_best_changes(gvss):
    gvss.ingest(
        {"task_cell": cell, "provider": name, "propensity": 1 / 3, "cost": COSTS[name], "reward": reward}
        for name, means in QUALITY.items()
        for cell, reward in means.items()
    )
    result = gvss.json("capability")
    assert [choice["pareto"] for choice in result["choices"]] == [["A", "B", "C"], ["C"]]
    assert not any(choice["separated"] for choice in result["choices"])
    expected = [("easy", 0, "A"), ("easy", 5, "B"), ("easy", pytest.approx(20 / 3), "C"), ("hard", 0, "C")]
    assert [tuple(step.values())[:3] for step in result["prices"]] == expected
    assert [step["loses"] for step in result["prices"]] == pytest.approx(
        [s["price"] * s["saves"] for s in result["prices"]]
    )
    gvss.configure(UTILITY)
    priced = gvss.json("capability")
    assert best(priced)["easy"] == "C" and [tuple(step.values())[:3] for step in priced["prices"]] == expected


def test_t4_t7_the_regret_bound_and_separation_are_rarely_wrong():
    rng, truth = np.random.default_rng(0), np.array([0.6, 0.55, 0.4])
    n = rng.integers(5, 3000, (300, 3))
    successes = rng.binomial(n, truth)
    bounds = np.stack(mean_interval(Histogram.binary(successes, n), 0.05 / 3, Method.ANYTIME), axis=-1)
    wrong = separated = 0
    for sizes, means, intervals in zip(n, successes / n, bounds, strict=True):
        cells = [
            MappedCell("all", str(i), None, sizes[i], Support.RANDOMIZED, means[i], intervals[i], None, False)
            for i in range(3)
        ]
        choice = choose("all", 1, cells)
        wrong += truth[0] - truth[int(choice.best)] > choice.regret_bound or "0" not in choice.contenders
        separated += choice.separated
    assert wrong <= 15 and separated > 0


@pytest.mark.slow
def test_propensities_that_vary_within_a_cell_are_weighted_for(gvss):
    gvss.ingest(one_cell(2000, {"A": 0.9, "B": 0.1}, {"A": 0.1, "B": 0.9}, listed=True))
    for options in ([], ["--where", "provider=A"]):
        found = gvss.json("capability", *options)["cells"][0]
        assert found["reweighted"] and found["estimate"] == pytest.approx(0.55, abs=0.03)
        assert holds(found["interval"], 0.55) and not holds(found["interval"], 0.75)
    assert best(gvss.json("capability", "--by", "kind")) == {"easy": "A", "hard": "B"}


@pytest.mark.parametrize(("chance", "listed"), [(0.5, False), (0.03, False), (0.03, True)])
def test_a_provider_that_could_reach_only_part_of_a_cell_has_bounds_and_no_estimate(gvss, chance, listed):
    gvss.ingest(one_cell(600, {"A": chance, "B": 1 - chance}, {"B": 1}, listed=listed))
    found = by("provider", gvss.json("capability")["cells"])
    assert found["A"]["estimate"] is None and "of the cell" in found["A"]["reason"]
    assert found["A"]["interval"][0] <= 0.4 and found["A"]["interval"][1] >= 0.9
    assert found["B"]["estimate"] == pytest.approx(0.55, abs=0.02)
    assert "not_randomized" in gvss("fit", "policy", "--format", "json", code=0).warnings


def test_a_newcomer_and_a_batch_of_probes_keep_their_plain_means(gvss):
    gvss.ingest(dated(routed(1000, policy_version="1")))
    gvss.ingest(dated(routed(600, THIRDS, seed=1, policy_version="2"), 1))
    probes = routed(200, {"B": 0.2, "C": 0.8}, seed=2, traffic="calibration", policy_version="plan")
    gvss.ingest(dated(probes, 1))
    result = gvss.json("capability")
    assert not any(cell["reweighted"] for cell in result["cells"])
    assert all(choice["separated"] for choice in result["choices"])


def test_a_few_random_records_do_not_make_the_routers_own_picks_random(gvss):
    gvss.ingest(without("propensity", one_cell(300, {"A": 1}, {"B": 1})))
    gvss.ingest([record | {"task_cell": "all"} for record in routed(40, traffic="calibration")])
    run = gvss("capability", "--format", "json", code=0)
    assert {cell["support"] for cell in run.json["cells"]} == {"observed_nonrandom"}
    assert "not_randomized" in run.warnings and not run.json["choices"][0]["randomized"]
    assert gvss.json("capability", "--traffic", "calibration")["choices"][0]["randomized"]


def test_n4_a_prior_is_shown_and_is_never_evidence(gvss):
    gvss.ingest(routed(600))
    Path("priors.toml").write_text('"*" = { nova = 0.99, A = 0.01 }')
    result = gvss.json("capability", "--priors", "priors.toml")
    cells = pairs(result["cells"])
    nova = [cells["easy", "nova"][key] for key in ("support", "prior", "estimate", "interval")]
    assert nova == ["prior_only", 0.99, None, [0, 1]]
    assert cells["easy", "A"]["estimate"] == pytest.approx(0.8, abs=0.03)
    choice = result["choices"][0]
    assert (choice["best"], choice["separated"], choice["contenders"]) == ("A", False, ["A", "nova"])


def test_an_older_version_lends_its_evidence_only_under_a_declared_or_proven_bound(gvss):
    gvss.ingest(routed(400, {"A@1": 0.5, "B": 0.5}))
    gvss.configure('[current]\nA = "2"')

    def newer(*options):
        cells = gvss.json("capability", *options)["cells"]
        old, new = (cell for cell in cells if (cell["task_cell"], cell["provider"]) == ("easy", "A"))
        return old, new

    assert newer()[1]["support"] == "unsupported"
    old, new = newer("--assume-gap", "A=0.1")
    assert (new["support"], new["transferred_from"], new["n"]) == ("transferred", "A@1", 0)
    assert new["interval"] == pytest.approx([old["interval"][0] - 0.1, old["interval"][1] + 0.1])
    gvss("capability", "--assume-gap", "nobody=0.1", code=2)
    gvss("capability", "--assume-gap", "A=wide", code=2)

    scores = {("1", "easy"): 0.8, ("2", "easy"): 0.8, ("1", "hard"): 0.3, ("2", "hard"): 0.1}
    gvss.ingest(r for (v, cell), x in scores.items() for r in suite(v, [x] * 300, cell, provider="A"))
    proven = [cell for cell in gvss.json("capability")["cells"] if cell["provider_version"] == "2"]
    assert [cell["support"] for cell in proven] == ["transferred", "unsupported"]
    assert 0 < proven[0]["transfer_bound"] <= 0.05


def test_unknown_rewards_and_failures(gvss):
    gvss.ingest(without("reward", routed(50)))
    result = gvss.json("capability", code=3)
    assert all(cell["interval"] == [0, 1] for cell in result["cells"]) and not any(best(result).values())
    gvss.ingest([{"task_cell": "down", "provider": "A", "failure_status": "timeout"}])
    down = pairs(gvss.json("capability")["cells"])["down", "A"]
    assert (down["estimate"], down["failure_rate"]) == (0, 1)


@pytest.mark.slow
def test_the_utility_is_the_same_in_capability_ope_the_gate_and_fit(gvss):
    gvss.ingest(dated(routed(2400, THIRDS, ["easy"], listed=True)))
    gvss.configure(UTILITY)
    truth = {name: QUALITY[name]["easy"] - 8 * COSTS[name] for name in QUALITY}
    cells = by("provider", gvss.json("capability")["cells"])
    assert {name: cell["estimate"] for name, cell in cells.items()} == pytest.approx(truth, abs=0.015)
    value = gvss.json("ope", "--policy", "always:A")["policies"][0]
    assert value["estimate"] == pytest.approx(cells["A"]["estimate"], abs=0.002)
    overall = gvss.json("drift-test", "A", "C")["comparisons"][0]["overall"]
    # The gate matches records in time, so it weighs them a little differently.
    assert overall["estimate"] == pytest.approx(cells["C"]["estimate"] - cells["A"]["estimate"], abs=0.002)
    fitted = gvss.json("fit", "policy", "--strategy", "greedy")["models"][0]
    artifact = json.loads(Path(fitted["path"]).read_text())
    assert artifact["probabilities"] == {"easy": {"C": 1}} and artifact["utility"]["version"] == "q4"


@pytest.mark.slow
def test_the_cost_cap_and_the_latency_constraint_rule_providers_out(gvss):
    gvss.ingest(
        record | {"latency": 30 if record["provider"] == "C" and index % 5 == 0 else 2}
        for index, record in enumerate(routed(1200, THIRDS))
    )
    assert best(gvss.json("capability", "--max-cost", 0.05)) == {"easy": "B", "hard": "C"}
    assert not any(best(gvss.json("capability", "--max-cost", 0.001, code=3)).values())
    gvss.configure("[utility]\nmax_cost = 0.05\nmax_latency = { seconds = 20, share = 0.95 }")
    assert best(gvss.json("capability")) == {"easy": "B", "hard": "B"}
    assert best(gvss.json("capability", "--max-cost", 0.08))["easy"] == "A"
    values = gvss.json("ope", "--policy", "always:A", "--policy", "always:B")["policies"]
    assert [value["eligible"] for value in values] == [False, True]
    gvss("fit", "policy", code=0)
    assert gvss.json("route", "--cell", "hard")["probabilities"] == {"B": 1}
    assert "--max-cost" in gvss("fit", "policy", "--max-cost", 0.001, code=3).err


def test_bad_utility_prior_and_policy_files_name_the_key_and_the_fix(gvss):
    gvss.ingest(routed(20))
    for text, words in {
        "weights = { cost = -1 }": "utility.ranges.cost",
        "weights = { reward = 0 }": "utility.weights",
        'weights = { reward = "1" }': "utility.weights.reward",
        "weights = { rewrad = 1 }": "Did you mean 'reward'",
        "wieghts = { reward = 1 }": "Did you mean 'weights'",
        "ranges = { reward = [1, 0] }": "utility.ranges.reward",
        "max_latency = 20": "utility.max_latency",
        "max_cost = -1": "utility.max_cost",
    }.items():
        gvss.configure(f"[utility]\n{text}")
        assert words in gvss("capability", code=2).err
    gvss.configure("")
    for text, words in {
        '{"nova": 0.6}': "cell 'nova'",
        '{"*": {"nova": 60}}': "provider 'nova'",
        '{"*": {"nova": NaN}}': "from 0 to 1",
        '{"*": {"nova@": 0.5}}': "NAME@VERSION",
        "[]": "must map cells",
        "{'*': 1}": "not valid JSON",
    }.items():
        Path("bad.json").write_text(text)
        assert words in gvss("capability", "--priors", "bad.json", code=4).err
    assert "Cannot read" in gvss("fit", "policy", "--priors", "absent.json", code=4).err
    Path("bad.json").write_text('{"*": {"A": 0.9, "B": 0.9}}')
    assert "cell '*'" in gvss("ope", "--policy", "bad.json", code=4).err
    gvss("route", "--policy", "bad.json", code=4)
    gvss("capability", "--by", "absent", code=2)
