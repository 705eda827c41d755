"""No option is dropped silently."""

import shutil

import pytest

from tests.cli.every_command import arguments
from tests.logs import dated, easy_hard, live


@pytest.mark.parametrize(
    ("line", "idle"),
    [
        ("drift-test --scan", "--critical atlas"),
        ("drift-test --scan", "--on-inconclusive fail"),
        ("drift-test --scan", "--paired"),
        ("drift-test --scan", "--max-cost 1"),
        ("drift-test --scan", "--method one-look"),
        ("drift-test", "--tv-margin 0.2"),
        ("drift-test {diagnostic} {diagnostic_2}", "--critical atlas"),
        ("drift-test {diagnostic} {diagnostic_2}", "--metric cost"),
        ("drift-test {diagnostic} {diagnostic_2}", "--map reward=score"),
        ("drift-test --baseline old.jsonl --candidate new.jsonl", "--as-of 1"),
        ("fit diagnostic", "--metric accepted"),
        ("fit diagnostic", "--restarts 3"),
        ("fit capability", "--seed 0"),
        ("plan suite --spread 0.3", "--since 7d"),
        ("plan diagnostic --budget 9", "--horizon 2"),
        ("status", "--pool-versions"),
        ("simulate", "--seed 3"),
        ("schema", "--store elsewhere"),
        ("ope --alpha 0.1", "--alpha=0.05"),
        ("coverage --format csv", "--format json"),
    ],
)
def test_an_option_with_no_effect_is_named_and_changes_no_exit_code(gvss, stores, line, idle):
    folder, models = stores["full"]
    shutil.copytree(folder, ".", dirs_exist_ok=True)
    words, form = arguments(line, models), [] if "--format" in line else ["--format", "json"]
    plain, result = gvss(*words, *form), gvss(*words, *idle.split(), *form)
    (message,) = (
        warning["message"] for warning in result.json["warnings"] if warning["code"] == "ignored_option"
    )
    assert message.startswith(idle.replace("=", " ").split()[0])
    assert result.code == plain.code and "ignored_option" not in plain.out


def test_a_quiet_run_still_names_it_and_a_repeatable_option_is_not_named(gvss):
    gvss.ingest(easy_hard(50, 0.5))
    result = gvss(
        "ope", "--policy", "logged", "--policy", "uniform", "--alpha", "0.1", "--alpha", "0.2", "--quiet"
    )
    assert (result.code, result.out, result.err.count("warning")) == (0, "", 1) and "--alpha" in result.err


@pytest.mark.slow
def test_as_of_covers_models(gvss):
    gvss.ingest(easy_hard(400, 0.5))
    (first,) = gvss.json("fit", "policy", "--holdout", "0.5")["models"]
    then = gvss.json("ope", "--policy", "router")
    gvss.ingest(easy_hard(400, 0.5, seed=1))
    gvss("fit", "policy", code=0)
    assert gvss.json("ope", "--policy", "router", "--as-of", then["commit"]) == then
    assert then["policies"][0]["policy"] == first["id"]
    assert not gvss.json("fit", "policy", "--holdout", "0.5", "--as-of", 1)["models"][0]["is_new"]


def test_the_file_sets_method_missing_and_settle_and_a_flag_beats_it(gvss):
    gvss.ingest(dated(easy_hard(300, 0.5)))
    gvss.configure('method = "normal"\nmissing = "random"\nsettle = "2d"')
    found = gvss.json("ope")["parameters"]
    assert (found["method"], found["missing"]) == ("normal", "random") and found["settled_before"]
    found = gvss.json("ope", "--method", "anytime", "--missing", "worst-case", "--settle", "0s")["parameters"]
    assert (found["method"], found["missing"], found["settled_before"]) == ("anytime", "worst-case", None)
    assert gvss.json("fit")["parameters"]["method"] is None
    for wrong in ('method = "exact"', 'missing = "rand"', "settle = 48"):
        gvss.configure(wrong)
        assert f"'{wrong.split()[0]}'" in gvss("ope", code=2).err


@pytest.mark.slow
def test_stale_takes_missing_as_its_siblings_do(gvss):
    gvss.ingest(dated(live("1", {"all": (1, 0.8)}, 3000), 0, 10))
    gvss("fit", code=0)
    fallen = live("1", {"all": (1, 0.4)}, 6000, seed=1)
    gvss.ingest(
        dated([row | {"reward": None} if index % 5 else row for index, row in enumerate(fallen)], 10, 10)
    )
    gvss("stale", code=3)
    gvss("stale", "--missing", "random", code=1)
    gvss.configure('missing = "random"')
    gvss("stale", code=1)


def test_a_query_is_written_to_a_file(gvss):
    gvss.ingest(easy_hard(500, 0.5))
    assert "Wrote 500 rows to all.csv" in gvss("sql", "FROM routing", "--out", "all.csv", code=0).out
    assert gvss.json("ingest", "all.csv", "--store", "copy")["added"] == 500
    assert ".parquet" in gvss("sql", "FROM routing", "--out", "all.xlsx", code=2).err
