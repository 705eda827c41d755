import errno
import os
from pathlib import Path

import pytest

from gvss_cli.render.page import printable
from gvss_cli.render.report.plots import Axis
from gvss_cli.store import records as store_records
from tests.logs import dated, easy_hard, live, suite
from tests.render.report_pages import (
    HOSTILE,
    fill_everything,
    fill_grid,
    fill_hostile,
    having,
    heat_map,
    read_page,
    report,
    section,
    text,
)

COMMANDS = {
    "gate": ["drift-test"],
    "policies": ["ope"],
    "capability": ["capability"],
    "audit": ["audit"],
    "changes": ["drift-test", "--scan"],
    "coverage": ["coverage"],
    "models": ["stale"],
}


def assert_agrees_with_commands(gvss, *options):
    page, sections = report(gvss, *options)
    for name, command in COMMANDS.items():
        run = gvss(*command, *options)
        answer = sections[name]["answer"]
        assert answer in (run.out + run.err).replace("No answer: ", "").splitlines(), name
        assert text(having(section(page, name), "lead")[0]) == answer.replace("`", "")
        is_urgent = run.code == 1 or "more than the logged policy" in answer
        assert (sections[name]["status"] == "attention") == is_urgent, name
    return page, sections


@pytest.mark.slow
def test_every_answer_is_its_commands_own_and_the_worst_come_first(gvss):
    fill_everything(gvss)
    page, sections = assert_agrees_with_commands(gvss)
    verdicts = [text(answer) for answer in having(page.find(".//header"), "answer")]
    assert text(page.find(".//h1")) == "3 findings need attention."
    assert verdicts[:3] == [
        "FAIL: brush@2.0 is worse than brush@1.0 in typography.",
        sections["policies"]["answer"],
        sections["models"]["answer"],
    ]
    assert sorted(verdicts) == sorted(found["answer"] for found in sections.values())


@pytest.mark.slow
def test_settings_and_options_reach_every_section(gvss):
    old, new = (live(version, {"a": (1, 0.7), "b": (1, 0.6)}, 400, cost=0.5) for version in "12")
    gvss.ingest(dated(old, 0, 3) + dated(new, 3, 3))
    gvss.configure("alpha = 0.2\n[gate]\nmargin = 0.2\nmax_cost = 0.1\n")
    page, sections = assert_agrees_with_commands(gvss, "--where", "task_cell=a")
    assert sections["gate"]["status"] == "attention"
    assert "Limit of 0.100" in text(section(page, "gate").find("figure"))
    assert "where task_cell=a" in text(page.find(".//header"))


def test_a_policy_that_is_proven_to_earn_more_needs_attention_and_has_its_cost(gvss):
    gvss.ingest([record | {"cost": 0.02} for record in easy_hard(3000, 1)])
    page, sections = report(gvss)
    assert (
        sections["policies"]["status"] == "attention"
        and text(page.find(".//h1")) == "1 finding needs attention."
    )
    assert "$20.00 per 1,000" in text(section(page, "policies").find("figure"))


def test_a_suites_best_model_is_no_finding_about_routing(gvss):
    gvss.ingest(suite("1", [0.9] * 50) + suite("1", [0.1] * 50, provider="other"))
    assert report(gvss)[1]["policies"]["status"] == "information"


@pytest.mark.slow
def test_the_first_screen_names_the_audits_finding_and_leaves_out_what_has_no_answer(gvss):
    gvss("ingest", Path(__file__).parents[2] / "sample_logs/easy-hard/routing.jsonl", code=0)
    page, sections = report(gvss)
    verdicts = [text(answer) for answer in having(page.find(".//header"), "answer")]
    assert text(page.find(".//h1")) == "Raw means seem to rank the providers wrongly."
    assert verdicts[0].startswith("Raw means put A above B") and page.find(".//section").get("id") == "audit"
    assert len(verdicts) == sum(found["status"] != "no_answer" for found in sections.values()) < len(sections)


def test_one_model_is_not_called_best(gvss):
    gvss.ingest(live("1", {"a": (1, 0.7), "b": (1, 0.4)}, 200, propensity=1))
    page, sections = report(gvss)
    assert sections["capability"]["answer"].startswith(
        "flux@1 is the only version in use. It scored best in a"
    )
    assert sections["policies"]["status"] == "no_answer" and "★" not in text(page.find("body"))


@pytest.mark.slow
def test_an_interval_is_drawn_where_its_axis_says(gvss):
    gvss.ingest(dated(live("1", {"a": (1, 0.7)}, 300), 0) + dated(live("2", {"a": (1, 0.5)}, 300), 1))
    overall = gvss.json("drift-test", code=1)["comparisons"][0]["overall"]
    axis, line = having(section(report(gvss)[0], "gate"), "line")
    (x0, v0), *_, (x1, v1) = [(float(t.get("x")[:-1]), float(t.text)) for t in axis.iter("text")]

    def value(element, attribute):
        return v0 + (float(element.get(attribute)[:-1]) - x0) * (v1 - v0) / (x1 - x0)

    bar, margin = having(line, "bar")[0], having(line, "dashed")[0]
    drawn = [value(bar, "x1"), value(bar, "x2"), value(line.find(".//circle"), "cx"), value(margin, "x1")]
    assert drawn == pytest.approx([*overall["interval"], overall["estimate"], -0.05], abs=1e-3)


def test_unsupported_is_hatched_and_zero_is_a_number(gvss):
    served = [("a", "A", 0, 0.5), ("a", "B", 1, 0.5), ("b", "B", 1, 1)]
    gvss.ingest(
        dict(zip(["task_cell", "provider", "reward", "propensity"], r, strict=True)) for r in served * 200
    )
    page, _ = report(gvss)
    tiles = heat_map(section(page, "capability"))
    assert (tiles["a", "A"].text, tiles["a", "A"].get("class")) == ("0.000", "s0")
    assert tiles["a", "B"].text == "★ 1.000"
    for tile in (tiles["b", "A"], heat_map(section(page, "coverage"))["b", "A"]):
        assert (text(tile), tile.get("class")) == ("no data", "hole")
    lines = {text(line.find(".//b")): line for line in having(section(page, "policies"), "line")[1:]}
    assert having(lines["always:A"], "hole") and lines["always:A"].find(".//circle") is None
    assert not having(lines["always:B"], "hole") and lines["always:B"].find(".//circle") is not None
    assert text(having(section(page, "audit"), "hole")[0]) == "?Ano estimate"


def test_a_reversed_ranking_is_drawn_crossed(gvss):
    gvss.ingest(easy_hard(3000, 0.2))
    figure = having(report(gvss)[0], "ranking")[0]
    assert [[text(name) for name in side.iter("b")] for side in figure.iter("ol")] == [["A", "B"], ["B", "A"]]
    assert [(path.get("d").split()[1][:2], path.get("d")[-4:-2]) for path in figure.iter("path")] == [
        ("25", "75"),
        ("75", "25"),
    ]


@pytest.mark.slow
def test_the_timeline_shows_a_change_of_quality_and_not_of_mix(gvss):
    def day(number, easy, version="1", loss=0.0):
        served = [("easy", 0.9)] * easy + [("hard", 0.3)] * (100 - easy)
        fields = {"provider": "flux", "provider_version": version}
        return dated([fields | {"task_cell": cell, "reward": score - loss} for cell, score in served], number)

    unscored = [{**record, "reward": None} for record in day(9, 50, "2")]
    gvss.ingest(day(0, 90) + day(1, 10) + day(3, 50) + day(6, 50, "2", loss=0.2) + unscored)
    plot = having(report(gvss)[0], "plot")[0]
    assert [text(tip) for tip in plot.iter("title")] == [
        "2026-03-01: 0.600, n 100",
        "2026-03-02: 0.600, n 100",
        "2026-03-04: 0.600, n 100",
        "2026-03-07: 0.400, n 100",
        "2026-03-10: unknown, n 100",
    ]
    assert len(having(plot, "v0")[0].findall("line")) == 1, "a day with no records breaks the line"
    (mark,) = having(plot, "mark")
    assert (text(mark), mark[0].get("x1")) == ("2", "60.0%")


@pytest.mark.slow
def test_t_and_q_show_their_values_and_holes_and_the_lineage_its_parents(gvss):
    def steps(count, before, after):
        labels = {"failure_label": before, "next_label": after, "label_source": "human"}
        return [labels | {"action": "fix", "report": "pass" if after == "ok" else "fail"}] * count

    for records in (
        steps(10, "blurred", "blurred"),
        steps(30, "blurred", "ok")[:2] + steps(8, "blurred", "blurred"),
    ):
        gvss.ingest(records)
        gvss("fit", code=0)
    page, sections = report(gvss)
    _, moves = having(section(page, "diagnosis"), "matrix")
    assert [[text(cell) for cell in row] for row in moves.iter("tr")] == [
        ["", "ok", "blurred", "n"],
        ["ok", "no evidence"],
        ["blurred", "10", "90", "20"],
    ]
    assert sections["diagnosis"]["answer"].startswith("There is no evidence for 1 of the 4 reports")
    parent, child = having(page, "family")[0].iter("li")
    listed = gvss.json("models", "list")["models"]
    assert [text(node.find(".//code")) for node in (parent, child)] == [model["id"] for model in listed]
    assert {"judged", "child"} <= set(child.get("class").split()) and not parent.get("class")


TWO_VERSIONS = live("1", {"a": (1, 0.5)}, 30) + live("2", {"a": (1, 0.5)}, 30)


@pytest.mark.parametrize(
    ("records", "name", "advice"),
    [
        ([{"provider": "a"}], "changes", "Log time"),
        ([{"provider": name, "reward": 1} for name in "ab"], "policies", "Log propensity"),
        ([{"provider": "a", "reward": 1, "time": "2026-03-01"}], "gate", "Log provider_version"),
        (TWO_VERSIONS, "gate", "have no times"),
        (suite("1", [0.5, 1]), "models", "gvss fit"),
        (dated(suite("1", [0.5, 1]), days=4), "diagnosis", "failure_label"),
        ([{"action": "look", "report": "fine"}], "diagnosis", "gvss fit"),
        ([{"action": "look", "report": "fine"}], "capability", "no routing records"),
    ],
)
def test_a_section_with_no_answer_says_what_to_log(gvss, records, name, advice):
    gvss.ingest(records)
    page, sections = report(gvss)
    assert advice in text(section(page, name))
    assert sections[name]["status"] in ("no_answer", "unsettled")
    assert text(page.find(".//h1")) != "No problem was found."


def test_a_page_that_answers_nothing_is_written_and_exits_3(gvss):
    gvss.ingest(dated(easy_hard(20, 0.5)))
    page, _ = report(gvss, "--since", "2030-01-01", code=3)
    assert text(page.find(".//h1")) == "These records answer none of the questions."


@pytest.mark.parametrize("mistake", [("--where", "nope=1"), ("--metric", "nope"), ("--policy", "nope")])
def test_a_mistyped_option_is_refused_and_writes_nothing(gvss, mistake):
    gvss.ingest(easy_hard(20, 0.5))
    assert "nope" in gvss("report", *mistake, code=2).err
    assert not Path("gvss-report.html").exists()


@pytest.mark.slow
def test_hostile_names_stay_text_and_the_page_fetches_nothing(gvss):
    fill_hostile(gvss)
    gvss("fit", "diagnostic", code=0)
    gvss("fit", "capability", "--where", f"provider={HOSTILE[0]}", code=0)
    page, sections = report(gvss, "--title", HOSTILE[2] + HOSTILE[0])
    assert "no_answer" not in {found["status"] for found in sections.values()}
    assert not {"script", "img", "link", "iframe", "object"} & {element.tag for element in page.iter()}
    attributes = [item for element in page.iter() for item in element.items()]
    assert not [name for name, _ in attributes if name.startswith("on") or name == "src"]
    assert all(value.startswith("#") for name, value in attributes if name == "href")
    assert "url(" not in page.find(".//style").text
    assert Path("gvss-report.html").read_text(encoding="utf-8").replace("\n", "").isprintable()
    for name in ("gate", "policies", "capability", "audit", "changes", "coverage", "diagnosis"):
        drawn = " ".join(text(figure) for figure in section(page, name).iter("figure"))
        assert [hostile for hostile in HOSTILE if printable(hostile) not in drawn] == [], name


@pytest.mark.parametrize("path", ["folder", "file/report.html", "x" * 300])
def test_an_unwritable_path_is_exit_4_and_the_verdicts_still_show(gvss, path):
    gvss.ingest(easy_hard(20, 0.5))
    Path("folder").mkdir()
    Path("file").touch()
    before = set(Path().rglob("*"))
    run = gvss("report", "--out", path, code=4)
    assert "Cannot write" in run.err and "Coverage" in run.out and "browser" not in run.out
    assert set(Path().rglob("*")) == before


def test_a_full_disk_leaves_the_old_report_whole(gvss, monkeypatch):
    def full(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    gvss.ingest(easy_hard(20, 0.5))
    Path("out").mkdir()
    Path("out/report.html").write_text("old")
    monkeypatch.setattr(os, "fsync", full)
    assert gvss.json("report", "--out", "out/report.html", code=4)["path"] is None
    assert [(path.name, path.read_text()) for path in Path("out").iterdir()] == [("report.html", "old")]


def test_a_dash_prints_the_page(gvss):
    gvss.ingest(easy_hard(20, 0.5))
    Path("printed.html").write_text(gvss("report", "--out", "-", "--quiet", code=0).out, encoding="utf-8")
    assert len(read_page("printed.html").findall(".//section")) == 8
    assert not Path("-").exists()


def test_the_store_is_opened_once(gvss, monkeypatch):
    gvss.ingest(dated(easy_hard(200, 0.5), days=3))
    calls, check = [], store_records.check_quickly
    monkeypatch.setattr(store_records, "check_quickly", lambda *given: calls.append(check(*given)))
    report(gvss)
    assert len(calls) == 1


@pytest.mark.slow
def test_a_huge_map_is_cut_with_a_count_and_keeps_its_holes(gvss):
    cells = ["zzz", *(f"cell {index} " + "long " * 100 for index in range(202))]
    fill_grid(gvss, cells, [f"p{index}" for index in range(42)])
    page, sections = report(gvss)
    coverage = section(page, "coverage")
    assert "Not drawn: 3 more cells and 2 more versions." in text(coverage)
    assert text(heat_map(coverage)["zzz", "p0@1"]) == "no data"
    assert sections["coverage"]["status"] == "unsettled"
    assert Path("gvss-report.html").stat().st_size < 5e6


@pytest.mark.parametrize("values", [[0, 0], [0.5], [1e-7, 3e-7], [-40_000, 125_000], [-0.21, 0.09], []])
def test_an_axis_covers_its_values_with_distinct_round_ticks(values):
    axis = Axis.around(values)
    assert all(0 < axis.place(value) < 100 for value in values)
    assert 2 <= len({tick.label for tick in axis.ticks}) == len(axis.ticks) <= 6
    assert all(axis.place(float(tick.label.replace(",", ""))) == tick.place for tick in axis.ticks)
