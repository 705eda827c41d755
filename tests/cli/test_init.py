import re
from pathlib import Path

import pytest

from gvss_cli.core.settings import Settings, load_settings
from tests.logs import dated, live
from tests.render.report_pages import HOSTILE, fill_hostile

FILE = Path("gvss.toml")


def with_everything_on(path=FILE):
    path.write_text(re.sub(r"(?m)^#(?=\S)", "", path.read_text(encoding="utf-8")), encoding="utf-8")
    return load_settings(path)


def test_with_no_store_it_writes_examples_and_creates_none(gvss):
    assert "no store" in gvss("init", code=0).out
    assert list(Path().iterdir()) == [FILE]
    assert load_settings(FILE) == Settings()
    assert with_everything_on().alpha == Settings().alpha


def test_it_changes_nothing_until_edited_and_then_holds_the_stores_facts(gvss):
    fields = {"cost": 0.0412, "latency": 7.31, "propensity": 0.25, "quality_metrics": {"clip score": -3.21}}
    old, canary = live("1.10", {"a": (1, 0.5)}, 75, **fields), live("2", {"b c": (1, 0.5)}, 25, **fields)
    gvss.ingest(dated(old) + dated(canary, 1))
    gvss.ingest([{"action": "look", "report": "fine", "failure_label": "blurred", "label_source": "human"}])
    before = gvss.json("coverage")
    gvss("init", code=0)
    assert load_settings(FILE) == Settings()
    assert gvss.json("coverage") == before

    settings = with_everything_on()
    assert settings.current == {"flux": "1.10"}
    assert settings.gate.mix == {"a": 0.75, "b c": 0.25}
    assert settings.routing.floor == 0.25
    assert settings.utility.ranges == {"cost": (0, 0.042), "latency": (0, 7.4), "clip score": (-3.3, 1)}
    diagnostic = settings.diagnostic
    assert (diagnostic.states, diagnostic.probes, diagnostic.reports) == (["blurred"], ["look"], ["fine"])
    assert not gvss("coverage", "--format", "json", code=0).warnings


def test_hostile_names_stay_text_whether_commented_or_not(gvss):
    names = [*HOSTILE, 'x"\nalpha = 0.5\n#', "a.b", "line\u2028break\U000e0001"]
    fill_hostile(gvss, names)
    gvss("init", code=0)
    assert load_settings(FILE) == Settings()
    assert FILE.read_text(encoding="utf-8").replace("\n", "").isprintable()
    settings = with_everything_on()
    for found in (
        settings.current,
        settings.gate.mix,
        settings.diagnostic.states,
        settings.control.action_costs,
    ):
        assert set(found) == set(names)


def test_too_many_cells_and_reports_are_not_listed_in_part(gvss):
    gvss.ingest({"provider": "a", "task_cell": f"cell-{n}"} for n in range(200))
    gvss.ingest({"action": "score", "report": str(n)} for n in range(200))
    gvss("init", code=0)
    settings = with_everything_on()
    assert (settings.gate.mix, settings.diagnostic.reports) == ({}, [])
    assert "200 cells" in FILE.read_text()


@pytest.mark.parametrize("old", ["alpha = 0.1\n", "not toml", ""])
def test_a_file_is_replaced_only_when_asked(gvss, old):
    FILE.write_text(old)
    assert "--force" in gvss("init", code=2).err
    assert FILE.read_text() == old
    gvss("init", "--force", code=0)
    assert "[gate]" in FILE.read_text()


def test_a_dash_prints_and_writes_nothing(gvss):
    FILE.write_text("alpha = 0.1\n")
    printed = gvss("init", "--out", "-", code=0).out
    assert [path.read_text() for path in Path().iterdir()] == ["alpha = 0.1\n"]
    gvss("init", "--out", "other.toml", code=0)
    assert Path("other.toml").read_text() == printed


def test_the_store_is_named_relative_to_the_file(gvss):
    gvss.ingest([{"provider": "a"}], "--store", "logs/store")
    assert "--store" in gvss("init", "--store", "logs/store", "--config", "etc/new.toml", code=0).out
    with_everything_on(Path("etc/new.toml"))
    assert gvss.json("status", "--config", "etc/new.toml")["records"]["routing"] == 1


def test_an_unwritable_path_is_exit_4(gvss):
    Path("file").touch()
    assert "Cannot write" in gvss("init", "--out", "file/gvss.toml", code=4).err
