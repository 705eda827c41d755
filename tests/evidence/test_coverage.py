import pytest

from tests.logs import easy_hard, suite


def test_the_map_has_every_pair_with_its_support(gvss):
    explored = [record for record in easy_hard(400, 0.2) if record["task_cell"] == "easy"]
    gvss.ingest([*explored, *[{"task_cell": "hard", "provider": "B", "propensity": 1}] * 3])
    cells = {(cell["task_cell"], cell["provider"]): cell for cell in gvss.json("coverage")["cells"]}
    assert {pair: cell["support"] for pair, cell in cells.items()} == {
        ("easy", "A"): "randomized",
        ("easy", "B"): "randomized",
        ("hard", "A"): "unsupported",
        ("hard", "B"): "observed_nonrandom",
    }
    assert cells["easy", "B"]["least_propensity"] == pytest.approx(0.1)
    assert (cells["hard", "A"]["exploration_debt"], cells["hard", "B"]["exploration_debt"]) == (1, 0.5)


def test_holes_stand_out_with_and_without_colour(gvss, monkeypatch):
    gvss.ingest(easy_hard(100, 0))
    plain = gvss("coverage", code=0).out
    assert plain.count("## NONE") == 2 and "\x1b" not in plain
    monkeypatch.setenv("FORCE_COLOR", "1")
    monkeypatch.setenv("TERM", "xterm")
    assert "\x1b[1;31m## NONE" in gvss("coverage", code=0).out


def test_a_large_map_fits_the_terminal_and_keeps_its_holes_in_view(gvss):
    pairs = [(cell, provider) for cell in range(60) for provider in range(12) if (cell, provider) != (59, 11)]
    gvss.ingest({"task_cell": f"cell-{c}", "provider": f"provider-{p}", "propensity": 0.1} for c, p in pairs)
    lines = gvss("coverage", code=0).out.splitlines()
    assert max(len(line) for line in lines if line.startswith(("Cell", "cell-"))) <= 80
    assert any(line.startswith("cell-59") and "## NONE" in line for line in lines)


def test_live_records_come_before_the_suite_unless_asked(gvss):
    gvss.ingest(suite("1", [1] * 5) + easy_hard(20, 0.5))
    result = gvss.json("coverage")
    assert result["parameters"]["traffic"] == "live" and result["excluded"] == {"other_traffic": 5}
    (cell,) = gvss.json("coverage", "--traffic", "suite")["cells"]
    assert (cell["n"], cell["support"]) == (5, "randomized")


def test_a_field_of_one_kind_of_record_filters_out_the_other(gvss):
    injection = {"action": "evaluate", "report": "pass", "failure_label": "ok", "label_source": "human"}
    gvss.ingest(easy_hard(20, 0.5))
    gvss.ingest([injection])
    assert not gvss.json("coverage", "--where", "task_cell=easy")["rows"]
    assert not gvss.json("coverage", "--where", "action=evaluate")["cells"]
    gvss("coverage", "--where", "task_cell=none", code=3)
    gvss("coverage", "--where", "no_such_field=1", code=2)
