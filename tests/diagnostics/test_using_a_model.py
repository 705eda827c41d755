"""`diagnose`, `control` and the .pomdp export, from real artifacts."""

import json
from pathlib import Path

import numpy as np
import pytest

from gvss_cli.core.results import Notes
from gvss_cli.core.settings import ControlSettings
from gvss_cli.diagnostics.pomdp import pomdp_text
from tests.diagnostics.logs import PROBE, evaluations, fit, model_of, moves, reports

REPAIRS = moves("repair", "bad", {"ok": 800, "bad": 200}) + moves("repair", "ok", {"ok": 1000})
COSTS = "[control]\naction_costs = { evaluate = 0.1, repair = 3 }\n"


def test_the_belief_on_tifa_is_bayes_rule_on_the_known_counts(gvss, real):
    gvss.configure(PROBE)
    gvss("ingest", real / "tifa-evaluator-mplug.csv", code=0)
    path = fit(gvss)[0]["path"]
    result = gvss.json("diagnose", path, "evaluate=pass", "--store", "nowhere")
    assert result["belief"]["ok"] == pytest.approx((220 / 429) / (220 / 429 + 47 / 371))
    low, high = result["belief_bounds"]["ok"]
    assert 0.7 < low < result["belief"]["ok"] < high < 0.9
    given = gvss.json("diagnose", path, "evaluate=pass", "--prior", "ok=429,misaligned=371")
    assert given["belief"]["ok"] == pytest.approx(220 / 267)


def test_an_inferred_probe_bounds_nothing(gvss):
    result = gvss(
        "diagnose", model_of(gvss, evaluations())["id"], "evaluate=pass", "--format", "json", code=0
    )
    assert result.json["belief_bounds"] == {"ok": [0, 1], "bad": [0, 1]}
    assert {"probe_inferred", "synthetic_evidence"} <= set(result.warnings)


def test_rare_and_impossible_reports_get_plain_answers(gvss):
    gvss.configure(PROBE + 'reports = ["pass", "fail", "crash"]')
    model = model_of(gvss, evaluations(100, ok=0.99, bad=0.96))["id"]
    assert "rare_report" in gvss("diagnose", model, "evaluate=fail", "--format", "json", code=0).warnings
    result = gvss.json("diagnose", model, "evaluate=crash", "evaluate=pass", code=3)
    assert result["belief"] is None and result["next_action"] is None and "impossible" in result["reason"]
    assert "impossible" in gvss("diagnose", model, "evaluate=crash", code=3).out
    assert gvss.json("diagnose", model, "evaluate=crash", "--posterior")["belief"]["ok"] == 0.5
    assert gvss.json("diagnose", model, *["evaluate=fail"] * 500)["belief"]["bad"] == 1


def test_the_loop_looks_repairs_what_fails_and_stops(gvss):
    gvss.configure(PROBE + COSTS)
    model = model_of(gvss, evaluations(1000) + REPAIRS)["id"]
    result = gvss.json("control", model, "--horizon", 2)
    first, policy = result["policy"][0], result["policy"]
    assert first["action"] == "evaluate"
    assert {report: policy[node]["action"] for report, node in first["next"].items()} == {
        "pass": "stop",
        "fail": "repair",
    }
    # Looking, then 45% are repaired; of the bad half, a fifth slips through and a fifth of the rest stays bad.
    assert result["expected_cost"] == pytest.approx(0.1 + 0.45 * 3 + 10 * 0.5 * (0.2 + 0.8 * 0.2))
    assert result["expected_cost"] < result["worst_case_cost"] < 3.7 < result["paper_bound"]
    assert [r["state"] for r in result["gap_rows"][:2]] == ["bad", "bad"]
    assert "Start with evaluate" in gvss("control", model, "--robust", code=0).out
    assert gvss.json("diagnose", model, "evaluate=fail", "--horizon", 1)["next_action"] == "repair"
    assert gvss.json("diagnose", model, "evaluate=fail", "repair", "--horizon", 1)["next_action"] == "stop"
    assert gvss.json("control", model, "--prior", "ok=1")["policy"][0]["action"] == "stop"


def test_a_policy_that_needs_a_missing_row_has_a_certificate_and_no_estimate(gvss):
    gvss.configure(PROBE + COSTS)
    model = model_of(gvss, evaluations(1000) + REPAIRS[:1000])["id"]
    result = gvss.json("control", model)
    assert result["expected_cost"] is None and result["worst_case_cost"] < 5
    assert result["unidentified_rows"] == [{"table": "transition", "action": "repair", "state": "ok"}]
    assert "effect of repair on ok" in gvss.json("diagnose", model, "repair", code=3)["reason"]


def test_the_robust_policy_does_not_trust_three_lucky_samples(gvss):
    gvss.configure(PROBE + COSTS)
    lucky = moves("rebind", "bad", {"ok": 3}) + moves("rebind", "ok", {"ok": 3})
    result = gvss.json("control", model_of(gvss, evaluations(1000) + REPAIRS + lucky)["id"], "--robust")
    assert "rebind" not in {node["action"] for node in result["policy"]}
    assert result["worst_case_cost"] < result["nominal"]["worst_case_cost"] - 1
    assert result["expected_cost"] > result["nominal"]["expected_cost"]


def test_mistakes_are_refused_with_what_would_work(gvss):
    model = model_of(gvss, evaluations(20) + moves("repair", "bad", {"ok": 5}))
    for arguments, known in (
        ("evalute=pass", "evaluate, repair"),
        ("evaluate=ok", "fail, pass"),
        ("--prior=fine=1", "bad, ok"),
    ):
        assert f"Known: {known}." in gvss("diagnose", model["id"], arguments, code=2).err
    largest = gvss.json("control", model["id"], "--horizon", 10**9, code=2)["error"]["largest_horizon"]
    gvss("control", model["id"], "--horizon", largest, code=0)
    gvss("control", model["id"], "--horizon", largest + 1, code=2)
    gvss.configure("[control]\nstop_costs = { worse = 1 }")
    assert "Known: bad, ok." in gvss("control", model["id"], code=2).err
    path = Path(model["path"])
    Path("edited.json").write_text(
        json.dumps(json.loads(path.read_text()) | {"declared_probes": ["evaluate"]})
    )
    gvss("control", "edited.json", code=4)


@pytest.mark.slow
def test_an_independent_reader_parses_the_exported_pomdp(gvss):
    parsers = pytest.importorskip("pomdp_toolkit.parsers")
    gvss.configure(PROBE)
    odd = reports("2 heads\n#", 1, 3) + moves("stop", "bad", {"ok": 1}) + moves("reset", "bad", {"bad": 1})
    notes, costs = Notes(), ControlSettings({"evaluate": 1e-7}, {"bad": 20})
    Path("model.pomdp").write_text(
        pomdp_text(model_of(gvss, evaluations(1000) + REPAIRS + odd), costs, notes)
    )
    assert "rows_filled_in" in [notice.code for notice in notes.warnings]

    read = parsers.POMDPParser.parse("model.pomdp")
    assert list(read.action_labels) == ["evaluate", "repair", "reset_", "stop_", "stop"]
    ok, bad, done = (list(read.state_labels).index(name) for name in ("ok", "bad", "done"))
    assert np.allclose(read.transition_table.sum(axis=2), 1) and np.allclose(
        read.observation_table.sum(axis=2), 1
    )
    assert (read.transition_table[bad, 1, ok], read.transition_table[bad, 4, done]) == (0.8, 1)
    assert read.observation_table[ok, 0, list(read.observation_labels).index("pass")] == 0.9
    assert read.immediate_reward_table[[bad, ok, done], 4, done, -1].tolist() == [-20, 0, 0]
    assert read.immediate_reward_table[ok, 0, ok, 0] == pytest.approx(-1e-7)


def test_the_export_with_its_terminal_values_has_the_cost_that_control_gives(gvss):
    parsers = pytest.importorskip("pomdp_toolkit.parsers")
    gvss.configure(PROBE + "\n" + COSTS + "stop_costs = { bad = 20 }\n")
    model = model_of(gvss, evaluations(1000) + REPAIRS)["id"]
    gvss("models", "export", model, "--to", "pomdp", "--out", "model.pomdp", code=0)
    read = parsers.POMDPParser.parse("model.pomdp")
    action, *terminal = Path("model.terminal.alpha").read_text().split()
    assert read.action_labels[int(action)] == "stop"

    def value(mass, steps):
        if not steps:
            return mass @ np.array(terminal, dtype=float)
        return max(
            mass @ read.immediate_reward_table[:, act, 0, 0]
            + sum(
                value(mass @ read.transition_table[:, act] * seen, steps - 1)
                for seen in read.observation_table[:, act].T
            )
            for act in range(len(read.action_labels))
        )

    cost = gvss.json("control", model, "--horizon", "2")["expected_cost"]
    assert cost > 1 and -value(np.array([0.5, 0.5, 0]), 2) == pytest.approx(cost, abs=1e-5)
