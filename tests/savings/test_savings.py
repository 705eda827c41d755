"""What `gvss savings` proves, from suites and from routers' logs."""

import json
import random
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
from scipy.stats import beta

from benchmarks.accuracy.commands import empty_store
from benchmarks.accuracy.savings import CASES, HARD_WORDS, World, trial
from gvss_cli.core.word_rule import words_of
from gvss_cli.evidence.savings.words import words_in
from gvss_cli.store.records import open_records
from gvss_cli.store.sql_text import literal

PRICES = {"dear": 0.04, "cheap": 0.01}


def rows(columns):
    n = max(map(np.size, columns.values()))
    lists = [np.broadcast_to(values, n).tolist() for values in columns.values()]
    return [dict(zip(columns, row, strict=True)) for row in zip(*lists, strict=True)]


def suite(n, cheap=lambda i: 0.8, more=lambda i: {}):
    return [
        {"prompt_id": i, "provider": name, "reward": reward, "cost": PRICES[name], "traffic": "suite"}
        | more(i)
        for i in range(n)
        for name, reward in (("dear", 0.8), ("cheap", cheap(i)))
    ]


def log(n, chance, reward, seed=0, more=lambda i: {}):
    """`chance` is that of the cheap model, which is all that the log shows of the router."""
    rng, records = random.Random(seed), []
    for i in range(n):
        name = "cheap" if rng.random() < chance(i) else "dear"
        propensity = chance(i) if name == "cheap" else 1 - chance(i)
        record = {"provider": name, "propensity": propensity, "reward": reward(i, name), "cost": PRICES[name]}
        records.append(record | more(i))
    return records


def test_words_send_the_hard_prompts_to_the_dear_model(gvss):
    path = gvss.write(rows(World().suite(np.random.default_rng(1), 500)))
    found = gvss.json("savings", "--file", path, "--volume", 2_000_000, "--html", "bill.html")
    assert (found["against"], found["routes_by"]) == ("atlas", "words")
    assert found["saving"] > found["plain_mix_saving"] + 0.1
    assert -0.05 <= found["interval"][0] < found["change"] < found["interval"][1]
    assert min(found["shares"].values()) >= 0.0333
    cost = sum(share * found["prices"][name] for name, share in found["shares"].items())
    assert found["saving"] == pytest.approx(1 - cost / 0.04)
    assert found["monthly_saving"] == pytest.approx(2e6 * (0.04 - cost))
    (dear,) = (one for one in found["destinations"] if one["model"] == "atlas")
    assert set(dear["words"][:4]) == set(HARD_WORDS)
    assert f"or {found['saving']:.0%}</h1>" in Path("bill.html").read_text()


def test_with_words_that_tell_nothing_it_is_a_plain_mix(gvss):
    result = gvss(
        "savings", "--file", gvss.write(rows(World(False).suite(np.random.default_rng(1), 400))), code=0
    )
    assert "this is a plain mix" in result.out and "That saves $" in result.out


def test_a_whole_switch_has_clopper_and_pearsons_bound(gvss):
    """With equal scores, the bound's one allowance is for a total loss on prompts not yet seen."""
    found = gvss.json("savings", "--file", gvss.write(suite(200)), "--floor", 0, "--against", "dear")
    assert (found["saving"], found["change"], found["shares"]["cheap"]) == (0.75, 0, 1)
    assert found["interval"][0] == pytest.approx(-beta.ppf(0.975, 1, 200), rel=0.02)


def test_a_small_suite_proves_a_model_that_is_better_and_cheaper(gvss):
    found = gvss.json("savings", "--file", gvss.write(suite(30, lambda i: 1)), "--against", "dear")
    assert found["shares"]["cheap"] == pytest.approx(0.95)


@pytest.mark.parametrize(
    ("records", "options", "missing"),
    [
        (suite(12, lambda i: 0.79), [], "12 prompts are too few"),
        (suite(1, lambda i: 0.79), [], "too few"),
        (suite(300, lambda i: 0.9), [], "no model that may be used costs less than cheap"),
        (suite(300, lambda i: 0), ["--floor", 0.1], "even the safest step"),
        (
            suite(300, lambda i: 0.7 if i % 9 else None),
            ["--floor", 0.3, "--margin", 0.04],
            "scores are unknown",
        ),
        (
            [r for r in suite(300) if r["provider"] == "dear" or r["prompt_id"] < 99],
            [],
            "did not run nearly all",
        ),
    ],
)
def test_without_proof_nothing_is_published(gvss, records, options, missing):
    Path("policy.json").write_text("old")
    result = gvss(
        "savings",
        "--file",
        gvss.write(records),
        "--publish",
        "policy.json",
        "--html",
        "a.html",
        *options,
        code=3,
    )
    assert missing in " ".join((result.out + result.err).split())
    assert Path("policy.json").read_text() == "old"
    assert "<h1>No saving is proven" in Path("a.html").read_text()


def test_prices_must_be_known(gvss):
    path = gvss.write([record | {"cost": None} for record in suite(200)])
    assert "--price cheap=" in gvss("savings", "--file", path, "--price", "dear=0.04", code=3).err
    assert "Did you mean" in gvss("savings", "--file", path, "--price", "deer=0.04", code=2).err
    gvss.configure("[models.dear]\nprice = 0.04\n[models.cheap]\nprice = 0.03\n")
    found = gvss.json("savings", "--file", path, "--price", "cheap=0.02", "--floor", 0, "--against", "dear")
    assert found["saving"] == 0.5


@pytest.mark.slow
def test_a_critical_cell_that_is_not_proven_stays_with_the_reference(gvss):
    records = suite(
        600, lambda i: 0.78 if i % 20 else 0, lambda i: {"task_cell": "art" if i % 20 else "text"}
    )
    gvss.configure('[gate]\ncritical = ["text", "art"]\n')
    found = gvss.json("savings", "--file", gvss.write(records), "--floor", 0.1, "--publish", "policy.json")
    policy = json.loads(Path("policy.json").read_text())
    assert found["held_cells"] == ["text"]
    assert policy["probabilities"]["text"] == policy["default"] == {"dear": 1}
    assert policy["probabilities"]["art"]["cheap"] == pytest.approx(0.9)


def test_cells_stand_in_for_words_and_limits_hold(gvss):
    def request(i):
        return {"task_cell": "abc"[i % 3], "latency": 1}

    records = suite(600, lambda i: 0.3 if i % 3 == 0 else 0.8, request)
    records = [
        r | {"latency": 60} if (r["task_cell"], r["provider"]) == ("c", "cheap") else r for r in records
    ]
    gvss.configure("[utility]\nmax_latency = { seconds = 20 }\n")
    found = gvss.json("savings", "--file", gvss.write(records), "--publish", "policy.json")
    policy = json.loads(Path("policy.json").read_text())
    table = policy["probabilities"]
    assert found["routes_by"] == "cells" and policy["default"] == {"dear": 1}
    assert (
        table["b"]["cheap"] == pytest.approx(0.95) and table["a"]["cheap"] < 0.3 and "cheap" not in table["c"]
    )


@pytest.mark.slow
def test_a_policy_keeps_no_private_word(gvss):
    def request(i):
        text = f"a {'sign' if i % 2 else 'pear'} number{i}" + " zelda" * (i < 40) + " shared" * (40 <= i < 45)
        return {"prompt": text, "user_id": f"u{i % 4 if i < 40 else i}"}

    records = suite(400, lambda i: 0.3 if i % 2 else 0.8, request)
    gvss("savings", "--file", gvss.write(records), "--publish", "policy.json", code=0)
    assert set(json.loads(Path("policy.json").read_text())["word_rule"]["words"]) == {
        "a",
        "sign",
        "pear",
        "shared",
    }
    # With no users, five copies of one prompt are still one prompt.
    records = suite(
        400,
        lambda i: 0.3 if i % 2 else 0.8,
        lambda i: {"prompt": "my zelda" if i < 9 else request(i + 50)["prompt"]},
    )
    gvss("savings", "--file", gvss.write(records), "--publish", "other.json", code=0)
    assert set(json.loads(Path("other.json").read_text())["word_rule"]["words"]) == {"a", "sign", "pear"}


def test_sql_and_python_split_a_prompt_alike(gvss):
    gvss.ingest(suite(1))
    prompts = [
        "İSTANBUL ΟΔΟΣ Straße",
        "cafe\u0301 CAFÉ",
        "猫が三匹、 😀\u00a0it's\t5%",
        "a_b\nC-d \\ 'q'",
        "x " * 999 + "long word",
    ]
    with closing(open_records(Path(".gvss"))) as records:
        for text in prompts:
            words = words_in(
                records, f"(SELECT range AS _row, {literal(text)} AS _text, range AS _user FROM range(5))"
            )
            assert set(words.names) == words_of(text)


def test_a_router_that_knows_more_than_its_log_stays_the_reference(gvss):
    """It sends the cheap model the easy half. Shares drawn blind would lose 0.16 against it."""

    def reward(i, name):
        return 0.8 if name == "dear" or i % 2 else 0

    gvss.ingest(log(8000, lambda i: 0.9 if i % 2 else 0.1, reward))
    found = gvss.json("savings", code=3)
    assert found["against"] == "the logged router" and found["saving"] is None
    found = gvss.json("savings", "--margin", 0.3, "--publish", "policy.json")
    truth = 0.8 - 0.4 * found["shares"]["cheap"] - 0.76
    assert found["change"] == pytest.approx(truth, abs=0.03)
    again = gvss.json("savings", "--margin", 0.3)
    assert again["against"] == "the logged router"
    assert again["shares"]["cheap"] <= found["shares"]["cheap"] + 0.01


@pytest.mark.slow
def test_a_log_that_cannot_be_reweighted_proves_nothing(gvss):
    sure = log(3000, lambda i: i % 2, lambda i, name: 0.8)
    assert "did not log random choices" in gvss("savings", "--file", gvss.write(sure), code=3).err
    wrong = [record | {"propensity": 0.5} for record in log(3000, lambda i: 0.1, lambda i, name: 0.8)]
    assert "propensities" in gvss("savings", "--file", gvss.write(wrong), code=3).err
    unscored = log(300, lambda i: 0.5, lambda i, name: None)
    assert "No score" in gvss("savings", "--file", gvss.write(unscored), code=3).err
    # The cheap model only ever had a chance at half of the requests.
    partly = log(6000, lambda i: 0.3 * (i % 2), lambda i, name: 0.8)
    assert "not_covered" in gvss("savings", "--file", gvss.write(partly), "--format", "json", code=3).warnings
    gvss.ingest(unscored + suite(200, lambda i: 0.79))
    assert gvss.json("savings")["parameters"]["traffic"] == "suite"


def test_only_the_records_since_a_collapse_count(gvss):
    def dated(i):
        return {"time": f"2026-01-{1 + i // 400:02}T{i % 24:02}:00:00Z"}

    gvss.ingest(
        log(12_000, lambda i: 0.3, lambda i, name: 0.3 if name == "cheap" and i >= 9600 else 0.8, more=dated)
    )
    result = gvss("savings", "--against", "dear", "--format", "json")
    assert "before_change" in result.warnings
    assert (result.json["shares"] or {"cheap": 0})["cheap"] * 0.5 <= 0.05


def test_sampled_scores_and_sticky_users(gvss):
    rng, records = random.Random(0), []
    for user in range(3000):
        name = "cheap" if rng.random() < 0.3 else "dear"
        request = {
            "provider": name,
            "propensity": 0.3 if name == "cheap" else 0.7,
            "cost": PRICES[name],
            "user_id": user,
        }
        score = 0.7 if name == "cheap" else 0.8
        records += [request | {"reward": score if rng.random() < 0.5 else None} for _ in range(3)]
    gvss.ingest(records)
    # Unknown scores count as the worst case, which leaves little to prove.
    assert gvss.json("savings", "--against", "dear")["shares"]["cheap"] < 0.1
    found = gvss.json("savings", "--against", "dear", "--missing", "random")
    assert found["parameters"]["unit"] == "user_id" and 0.2 < found["shares"]["cheap"] <= 0.5
    assert found["change"] == pytest.approx(-0.1 * found["shares"]["cheap"], abs=0.003)


def test_a_metric_is_in_its_own_units_and_names_stay_text(gvss):
    names = {"dear": "<b>it's</b>", "cheap": "cheap"}
    records = [
        r | {"provider": names[r["provider"]], "quality_metrics": {"stars": 1 + 4 * r["reward"]}}
        for r in suite(300, lambda i: 0.78)
    ]
    found = gvss.json(
        "savings",
        "--file",
        gvss.write(records),
        "--metric",
        "stars",
        "--range",
        "1:5",
        "--floor",
        0,
        "--html",
        "a.html",
    )
    assert found["change"] == pytest.approx(-0.08)
    assert "<b>it" not in Path("a.html").read_text()


@pytest.mark.slow
def test_published_policies_keep_their_promise():
    """A small, seeded part of the accuracy benchmark."""
    found = []
    for seed, case in enumerate([*CASES, *list(CASES)[:2] * 3]):
        with empty_store() as store:
            found.append(trial(case, store, np.random.default_rng(seed)))
    published, _, change, saving, promised = np.array(found).T
    assert published.all() and (change >= -0.05).all()
    assert saving.mean() == pytest.approx(promised.mean(), abs=0.02)


@pytest.mark.slow
def test_the_real_data(gvss, real):
    prices = "DALLE_3=0.04 Midjourney_6=0.03 DeepFloyd_I_XL_v1=0.012 SDXL_Base=0.004 SDXL_2_1=0.002 SDXL_Turbo=0.001"
    options = [f"--price={price}" for price in prices.split()]
    found = gvss.json("savings", "--file", real / "genai-bench.csv", *options, "--floor", 0, "--margin", 0.05)
    assert found["against"] == "DALLE_3" and found["saving"] >= 0.3 > found["plain_mix_saving"]
    sums = gvss.json(
        "savings", "--file", real / "gsm8k-two-models.csv", "--price=gpt-4=0.02", "--price=mixtral=0.001"
    )
    assert sums["area"] >= 0.625


def test_a_suite_counts_at_the_declared_mix_of_cells(gvss):
    records = suite(
        2000, lambda i: 0.78 if i % 10 else 0.5, lambda i: {"task_cell": "art" if i % 10 else "text"}
    )
    gvss.configure("[gate]\nmix = { art = 0.5, text = 0.5 }\n")
    found = gvss.json("savings", "--file", gvss.write(records), "--publish", "policy.json")
    table = json.loads(Path("policy.json").read_text())["probabilities"]
    truth = -0.01 * table["art"]["cheap"] - 0.15 * table["text"]["cheap"]
    assert -0.05 < truth == pytest.approx(found["change"], abs=0.002)


def test_a_request_with_no_cell_is_not_routed_blind(gvss):
    records = suite(
        600, lambda i: 0.78 if i % 4 else 0.2, lambda i: {"task_cell": "art" if i % 4 else "text"}
    )
    assert gvss.json("savings", "--file", gvss.write(records), "--publish", "policy.json")["saving"] > 0.5
    assert json.loads(Path("policy.json").read_text())["default"] == {"cheap": 0.05, "dear": 0.95}
