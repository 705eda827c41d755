"""The one check of propensities, as `audit`, `ope`, `capability` and `fit policy` meet it."""

import numpy as np
import pytest

from benchmarks.accuracy import routers
from gvss_cli.stats.propensities import shortfalls
from tests.logs import by, dated, easy_hard, holds
from tests.markets import routed, without
from tests.stats.oracles import betting_lower

THIRDS = dict.fromkeys("ABC", 1 / 3)


def greedy(n):
    """A router that sends each cell to its favourite, but for one request, and logs 0.5."""
    rows = [("easy", "A", 0.9)] * n + [("hard", "B", 0.1)] * n + [("easy", "B", 1), ("hard", "A", 0)]
    return [{"task_cell": c, "provider": p, "propensity": 0.5, "reward": r} for c, p, r in rows]


def with_outage(length, listed=True, start=500):
    before, after = (routed(n, THIRDS, seed=n, listed=listed) for n in (start, 2500 - start))
    down = routed(length, listed=listed)
    return dated([r | {"reward": 0.9 if r["provider"] == "C" else 0.5} for r in before + down + after])


@pytest.mark.slow
@pytest.mark.parametrize("listed", [False, True])
def test_the_commands_agree_at_the_edge_of_what_can_be_proven(gvss, listed):
    refuted = []
    for n in (15, 18, 26):
        store = ("--store", f"store-{n}")
        gvss.ingest([r | {"probabilities": {"A": 0.5, "B": 0.5}} if listed else r for r in greedy(n)], *store)
        refuted.append(gvss("audit", *store).code == 1)
        for command in (["ope", "--policy", "always:A"], ["capability"], ["fit", "policy"]):
            run = gvss(*command, *store, "--format", "json")
            assert refuted[-1] == ("inconsistent_propensities" in run.out), command
            assert run.code == 3 or not refuted[-1], command
    assert not refuted[0] and refuted[-1]


def test_refuted_propensities_pass_no_gate_and_leave_the_logged_mean(gvss):
    gvss.ingest([record | {"kind": index % 9} for index, record in enumerate(greedy(18))])
    (value,) = gvss.json("ope", "--policy", "always:A", "--require-gain", 0.04, code=3)["policies"]
    assert (value["estimate"], value["interval"], value["gain"]["interval"]) == (None, [0, 1], [-1, 1])
    assert by("policy", gvss.json("ope")["policies"])["logged"]["estimate"] == pytest.approx(0.5)
    assert "contradict" in gvss("capability", "--by", "kind", code=3).out


def test_a_cut_that_follows_the_choice_refutes_nothing_in_capability(gvss):
    gvss.ingest(record | {"size": record["provider"]} for record in routed(600))
    for options in (["--by", "size"], ["--where", "provider=A"]):
        assert "inconsistent_propensities" not in gvss("capability", *options, "--format", "json").warnings


def test_a_column_that_is_no_probability_is_refuted(gvss):
    gvss.ingest(routed(300, chance=1))
    assert "mean weight 2.00" in gvss("ope", "--policy", "column:chance", code=3).out


def test_bounds_that_cross_are_no_interval(gvss):
    """An excess of 1.9% is within what rounding is allowed, and still more than so many records leave room for."""
    gvss.ingest([{"provider": "A", "propensity": 0.981, "reward": 0.5}] * 6000)
    (value,) = gvss.json("ope", "--policy", "always:A", "--require-gain", 0, code=3)["policies"]
    assert "lower bound is above" in value["reason"] and value["gain"]["interval"] == [-1, 1]


def test_a_shortfall_is_the_betting_bound_on_the_scaled_weights():
    verdicts = []
    for chosen in range(60, 100, 4):
        missed = np.repeat([0.0, 1.0], [chosen, 400 - chosen])
        verdicts.append(bool(shortfalls(np.array([[4.0 * chosen]]), np.array([[400.0]]), 0.25, 0.05).any()))
        assert verdicts[-1] == (betting_lower(missed, 0.005) > 0.75)
    assert verdicts[0] and not verdicts[-1]
    assert not shortfalls(np.zeros((2, 2)), np.zeros((2, 2)), 1.0, 0.05).any()


def test_cells_that_prove_no_shortfall_alone_prove_it_together(gvss):
    cells = [f"cell-{index}" for index in range(20)]
    quality = {name: dict.fromkeys(cells, 0.5) for name in "AB"}
    gvss.ingest(routed(1600, cells=cells, quality=quality, propensity=0.62))
    assert by("code", gvss.json("audit")["findings"])["propensity_mismatch"]["severity"] == "warning"
    gvss("ope", "--policy", "always:A", code=3)
    assert (
        np.mean([cell["estimate"] is None for cell in gvss("capability", "--format", "json").json["cells"]])
        > 0.8
    )


@pytest.mark.slow
def test_a_short_outage_is_named_and_the_gate_follows_the_bounds(gvss):
    records = with_outage(20)
    gvss.ingest(records)
    gate = ("ope", "--policy", "always:C", "--require-gain")
    (value,) = gvss.json(*gate, 0.05)["policies"]
    (outage,) = value["outages"]
    assert outage["requests"] == 20 and value["estimate"] is None and holds(value["interval"], 0.9)
    assert [outage[end][:19] for end in ("since", "until")] == [records[i]["time"][:19] for i in (500, 519)]
    assert outage["since"] in gvss(*gate, 0.5, code=1).out
    assert by("code", gvss.json("audit", "--fail-on", "warning")["findings"])["outage"]["severity"] == "info"


def test_a_long_outage_shows_without_probabilities_or_times(gvss):
    gvss.ingest(without("time", with_outage(600, listed=False)))
    (outage,) = gvss.json("ope", "--policy", "always:C", code=3)["policies"][0]["outages"]
    assert 600 <= outage["requests"] < 625 and outage["since"] is None


def test_requests_that_lack_a_provider_now_and_then_are_no_outage(gvss):
    records = with_outage(700)
    np.random.default_rng(0).shuffle(records)
    gvss.ingest(dated(records))
    (value,) = gvss.json("ope", "--policy", "always:C", code=3)["policies"]
    assert value["outages"] == [] and "on some requests (21.9%" in value["reason"]


def test_ope_says_what_a_floor_would_do_and_is_right(gvss):
    gvss.ingest(easy_hard(4000, 0.1))
    wide = gvss("ope", "--policy", "always:B", "--format", "json", code=0)
    gvss.configure("[routing]\nfloor = 0.05")
    narrow = gvss("ope", "--policy", "always:B", "--format", "json", code=0)
    assert wide.warnings == ["no_probabilities_or_floor"] and narrow.warnings == []
    low, high = narrow.json["policies"][0]["interval"]
    assert wide.json["policies"][0]["width_with_floor"] == pytest.approx(high - low)


@pytest.mark.slow
@pytest.mark.parametrize("name", routers.WORLDS)
@pytest.mark.rates
def test_a_few_runs_of_each_simulated_router(name):
    for (event, happened), (_, most) in zip(
        routers.simulate(name, 2).items(), routers.WORLDS[name].targets, strict=True
    ):
        assert all(happened) if most == 1 else not any(happened), event


@pytest.mark.slow
def test_every_commands_sums_give_the_same_refutation(gvss):
    """On propensities that vary, with failures that lost theirs."""
    chances = np.random.default_rng(0).uniform(0.2, 0.6, 500).tolist()
    records = [record | {"propensity": p} for record, p in zip(routed(500), chances, strict=True)]
    lost = [{"task_cell": "easy", "provider": "B", "failure_status": "timeout"}] * 9
    for name, log in (("whole", records), ("lost", records + lost)):
        gvss.ingest(log, "--store", name)
        claim = gvss.json("audit", "--store", name, code=1)["findings"][0]["message"]
        assert "was chosen" in claim
        for command in ("ope", "capability"):
            assert claim in gvss(command, "--store", name, "--format", "json").out
