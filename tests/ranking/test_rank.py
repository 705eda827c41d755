"""`rank` on scores, and the pairing that it shares with `capability` and `fit policy`."""

import csv
from pathlib import Path

import numpy as np
import pytest

from benchmarks.accuracy import ranks
from gvss_cli.evidence.prices import Prices
from gvss_cli.ranking.ranks import Contest, RankedModel
from tests.logs import by, dated, easy_hard, holds
from tests.render.report_pages import HOSTILE, having, read_page, text

LEADS = {"dear": 0.06, "near": 0.04, "poor": -0.1}
PRICES = "--price", "dear=0.04", "--price", "near=0.01", "--price", "poor=0.002"


def scores(leads=LEADS, prompts=300):
    """Prompts differ far more than models do, so only pairing can tell the models apart."""
    rng = np.random.default_rng(0)
    return [
        {"prompt_id": f"p{index}", "provider": name, "traffic": "suite", "task_cell": "ab"[index % 2]}
        | {"reward": round(level + lead + rng.uniform(-0.05, 0.05), 3)}
        for index, level in enumerate(rng.uniform(0.2, 0.8, prompts))
        for name, lead in leads.items()
    ]


def ranked(result):
    return [(model["name"], *model["ranks"]) for model in result["ranking"]]


def write_csv(name, rows):
    with Path(name).open("w", newline="") as file:
        csv.writer(file).writerows(rows)
    return name


@pytest.mark.slow
def test_it_names_the_best_and_the_cheapest_that_is_as_good(gvss):
    gvss.ingest(scores())
    result = gvss.json("rank", *PRICES)
    assert ranked(result) == [("dear", 1, 1), ("near", 2, 2), ("poor", 3, 3)]
    dear, near, _ = result["ranking"]
    assert dear["interval"][0] < near["interval"][1], "the intervals alone prove nothing"
    assert dear["estimate"] == pytest.approx(
        np.mean([r["reward"] for r in scores() if r["provider"] == "dear"])
    )
    assert (result["best"], result["cheapest"], near["cost"]) == ("dear", "near", 0.01)
    assert (
        "within 0.05 of it is near, at $10.00 for 1,000 images against $40.00." in gvss("rank", *PRICES).out
    )
    assert gvss.json("rank", *PRICES, "--margin", 0.02)["cheapest"] == "dear"
    assert ranked(gvss.json("rank", "poor", "near")) == [("near", 1, 1), ("poor", 2, 2)]
    groups = gvss.json("rank", "--by", "task_cell")
    assert [(pick["group"], pick["best"]) for pick in groups["picks"]] == [("a", "dear"), ("b", "dear")]


@pytest.mark.parametrize("options", [[], ["--unit", "family"], ["--missing", "random"]])
def test_the_margin_is_proven_just_where_the_gate_passes(gvss, options):
    """The gate finds its pairs and their weights in SQL, and so is an oracle for the table's."""
    records = [r | {"family": int(r["prompt_id"][1:]) // 3} for r in scores({"a": 0.03, "b": 0}, 150)]
    if "random" in options:
        records = [r | {"reward": None} if index % 7 == 0 else r for index, r in enumerate(records)]
    gvss.ingest([record | {"task_cell": None} for record in records])
    gate = gvss("drift-test", "a", "b", "--alpha", 0.1, "--format", "json", *options).json
    loss = -gate["comparisons"][0]["overall"]["interval"][0]
    for step in (-1e-4, 1e-4):
        near = gvss.json("rank", "--margin", loss + step, *options)["ranking"][1]
        assert near["within_margin"] == (step > 0)


@pytest.mark.slow
def test_long_wide_and_one_file_a_model_give_one_ranking(gvss):
    records = scores(prompts=60)
    rows = [[f"text {n}", n, *(r["reward"] for r in records[3 * n : 3 * n + 3])] for n in range(60)]
    wide = write_csv("wide.csv", [["Prompt", "seed", *LEADS], *rows])
    long = [[row[0], name, row[2 + n]] for row in rows for n, name in enumerate(LEADS)]
    own = [
        write_csv(f"{name}.csv", [["prompt", "reward"], *(r[::2] for r in long if r[1] == name)])
        for name in LEADS
    ]
    ways = [
        [gvss.write(records)],
        [wide],
        [write_csv("long.csv", [["prompt", "model", "reward"], *long])],
        own,
    ]
    first, *others = (gvss.json("rank", *(f"--file={file}" for file in way))["ranking"] for way in ways)
    assert others == [first] * 3 and first[-1]["ranks"] == [3, 3]
    assert "Did you mean 'near'" in gvss("rank", "dear", "naer", "--file", wide, code=3).err
    assert "Put --file" in gvss("rank", "--file", *own, code=2).err


def test_a_dropped_model_is_compared_on_the_prompts_that_it_ran(gvss):
    # It ran only the easy prompts, so its own mean is the highest.
    records = [r for r in scores() if r["provider"] != "poor" or r["reward"] > 0.55]
    result = gvss.json("rank", "--file", file := gvss.write(records))
    assert ranked(result) == [("dear", 1, 1), ("near", 2, 2), ("poor", 3, 3)]
    assert (
        result["ranking"][2]["partial"]
        and result["ranking"][2]["estimate"] > result["ranking"][0]["estimate"]
    )
    assert "poor ran only some of the prompts" in gvss("rank", "--file", file).out


def test_models_on_different_prompts_are_not_ranked(gvss):
    records = [r | {"prompt_id": r["prompt_id"] + r["provider"]} for r in scores(prompts=40)]
    result = gvss.json("rank", "--file", gvss.write(records), code=3)
    assert {tuple(model["ranks"]) for model in result["ranking"]} == {(1, 3)} and result["best"] is None


def test_a_kind_rater_proves_nothing(gvss):
    records = [r | {"rater": r["provider"]} for r in scores({"a": 0.1, "b": 0}, 100)]
    assert ranked(gvss.json("rank", "--file", gvss.write(records))) == [("a", 1, 2), ("b", 1, 2)]


def test_a_routers_log_is_corrected_by_its_propensities(gvss):
    records = easy_hard(4000, 0.3)
    result = gvss.json("rank", "--file", gvss.write(records))
    assert ranked(result) == [("B", 1, 1), ("A", 2, 2)] and result["randomized"]
    assert all(map(holds, [model["interval"] for model in result["ranking"]], [0.65, 0.5]))
    unlogged = gvss("rank", "--file", gvss.write([r | {"propensity": None} for r in records]), code=0).out
    assert "B is proven best" in unlogged and "only if the router's picks within a cell were fair" in unlogged


def test_a_newcomer_is_compared_on_its_own_period(gvss):
    def period(names, reward, first_day):
        batch = [{"provider": name, "propensity": 1 / len(names), "reward": reward} for name in names] * 400
        return dated(batch, first_day, 4)

    result = gvss.json("rank", "--file", gvss.write(period("ab", 0.2, 0) + period("abc", 0.8, 4)))
    assert {(model["estimate"], *model["ranks"]) for model in result["ranking"]} == {(0.8, 1, 3)}


def test_a_suites_prices_come_from_the_option_then_the_settings_then_the_log(gvss):
    records = [
        r | {"latency": 2, "cost": None if r["provider"] == "poor" else 0.5} for r in scores(prompts=10)
    ]
    records[0] |= {"reward": None, "failure_status": "timeout"}
    gvss.ingest(records)
    gvss.configure("[models.near]\nprice = 0.3\n[models.poor]\nprice = 0.2\n")
    models = by("name", gvss.json("rank", "--price", "dear=0.1")["ranking"])
    assert {name: model["cost"] for name, model in models.items()} == {"dear": 0.1, "near": 0.3, "poor": 0.2}
    assert gvss.json("savings", "--price", "dear=0.1", code=3)["prices"] == {
        "dear": 0.1,
        "near": 0.3,
        "poor": 0.2,
    }
    assert (models["dear"]["latency"], models["dear"]["failure_rate"]) == (2, 0.1)
    assert "Did you mean 'dear'" in gvss("rank", "--price", "deer=1", code=2).err


def test_a_routers_log_gives_the_cost_of_today(gvss):
    gvss.ingest(
        [
            {"provider": name, "propensity": 0.5, "reward": 0.7, "cost": cost}
            for n in range(1000)
            for name, cost in (("dear", 0.03), ("risen", 0.01 if n < 800 else 0.05))
        ]
    )
    gvss.configure("[models.risen]\nprice = 0.01\n")
    found = gvss.json("rank")
    assert (found["cheapest"], by("name", found["ranking"])["risen"]["cost"]) == ("dear", 0.05)
    assert gvss.json("savings", code=None)["prices"] == {"dear": 0.03, "risen": 0.05}


@pytest.mark.parametrize(
    ("records", "code"),
    [
        (scores({"a": 0}, 5), 3),
        (scores(prompts=1), 0),
        ([r | {"reward": 1} for r in scores(prompts=5)], 0),
        ([r | {"reward": None} for r in scores(prompts=5)], 3),
        ([r | {"prompt_id": None} for r in scores(prompts=5)], 0),
    ],
)
def test_too_little_proves_nothing(gvss, records, code):
    result = gvss.json("rank", "--file", gvss.write(records), "--html", "page.html", code=code)
    assert all(model["ranks"] == [1, 3] for model in result.get("ranking", []))


def test_wins_in_a_circle_prove_nothing_and_a_chain_of_wins_does():
    def ranges(*wins):
        beats = np.zeros((3, 3), bool)
        beats[*np.transpose(wins)] = True
        contest = Contest([RankedModel(name, 0.5, (0, 1)) for name in "abc"], np.arange(3.0), beats, beats)
        return {model.name: model.ranks for model in contest.ranked([False] * 3, 0, Prices())[0]}

    assert list(ranges((0, 1), (1, 2)).items()) == [("a", (1, 1)), ("b", (2, 2)), ("c", (3, 3))]
    assert set(ranges((0, 1), (1, 2), (2, 0)).values()) == {(1, 3)}


def test_a_metric_is_shown_in_its_own_units(gvss):
    gvss.ingest(
        [r | {"latency": {"dear": 9, "near": 3, "poor": 6}[r["provider"]]} for r in scores(prompts=60)]
    )
    asked = "--metric", "latency", "--range", "10:0"
    assert [(m["name"], m["estimate"]) for m in gvss.json("rank", *asked)["ranking"]][:2] == [
        ("near", 3),
        ("poor", 6),
    ]
    mapped = gvss.json("capability", *asked)
    assert {cell["estimate"] for cell in mapped["cells"]} == {3, 6, 9} and mapped["choices"][0][
        "best"
    ] == "near"
    assert [entry["corrected"] for entry in gvss.json("audit", *asked)["leaderboard"]] == [3, 6, 9]


@pytest.mark.slow
def test_capability_and_policies_pair_a_suite(gvss):
    records = scores({"a": 0.04, "b": 0})
    for store, own in (("paired", records), ("unpaired", [r | {"prompt_id": None} for r in records])):
        gvss.ingest(own, "--store", store)
        choices = gvss.json("capability", "--store", store)["choices"]
        assert [(c["separated"], c["regret_bound"] == 0) for c in choices] == [(store == "paired",) * 2] * 2
        gvss("fit", "policy", "--floor", 0, "--store", store, code=0)
        chance = gvss.json("route", "--cell", "a", "--store", store)["probabilities"]["a"]
        assert (chance > 0.999) == (store == "paired")


@pytest.mark.slow
def test_the_plot_marks_the_frontier_and_keeps_names_as_text(gvss):
    names = dict(zip(HOSTILE, [(0.1, 0.04), (0, 0.02), (0.05, 0.001)], strict=False))
    records = scores({name: lead for name, (lead, _) in names.items()}, 40)
    gvss.ingest([record | {"cost": names[record["provider"]][1]} for record in records])
    gvss("rank", "--html", "rank.html", code=0)
    gvss("report", code=0)
    for page in map(read_page, ("rank.html", "gvss-report.html")):
        best, cheap, beaten = dots = having(page, "dot")[::-1]
        assert [text(dot).rpartition(": ")[0] for dot in dots] == [HOSTILE[0], HOSTILE[2], HOSTILE[1]]
        assert having(page, "beaten") == [beaten] and page.find(".//script") is None
        x, y = (
            [float(dot.find("circle").get(axis)[:-1]) for dot in (cheap, beaten, best)]
            for axis in ("cx", "cy")
        )
        assert x == sorted(x) and y[2] < y[0] < y[1]


def test_genai_bench(gvss, real):
    found = ranked(gvss.json("rank", "--file", real / "genai-bench.csv"))
    assert [*found[:2], found[-1]] == [("DALLE_3", 1, 1), ("Midjourney_6", 2, 2), ("SDXL_2_1", 6, 6)]


@pytest.mark.slow
@pytest.mark.parametrize(
    "world", ["Suite, equal, two dropped early", "Votes, equal, 30 prompts that favour models"]
)
def test_true_ranks_are_seldom_outside_their_ranges(world):
    assert ranks.simulate(ranks.WORLDS[world], 20)[0].mean() <= 0.05
