"""--map, --set, --reward-scale, --drop, saved sources, --dry-run, and files read with no store."""

from pathlib import Path

import pytest

from gvss_cli.core.errors import InputError
from gvss_cli.core.results import Notes
from gvss_cli.ingest.loose_files import records_from_files
from gvss_cli.ingest.mapping import Mapping
from tests.store.helpers import STORE, column, fates, file_bytes, requests, rows, saved

EXPORT = "Prompt,Model,Mean Rating,CLIP\nsecret cat,flux,4.2,31\nsecret dog,sdxl,1,28\n"
TIFA_OPTIONS = [
    *("--map", "prompt_id=Item", "--map", "task_cell=Prompt Source", "--map", "provider=Model"),
    *("--map", "provider_version=Model Version", "--map", "reward=Mean Rating"),
    *("--set", "traffic=suite", "--reward-scale", "1:5"),
]


def test_a_missing_field_lists_the_columns_and_suggests_the_map(gvss):
    error = gvss("ingest", saved("export.csv", EXPORT), code=4).err
    assert "Columns found: Prompt, Model, Mean Rating, CLIP" in error
    assert "--map provider=Model" in error


def test_a_saved_source_is_the_same_as_its_options(gvss):
    gvss.configure("""
        [sources.ratings]
        from = "csv"
        map = { provider = "Model", reward = "Mean Rating", "quality_metrics.clip" = "clip" }
        set = { traffic = "suite" }
        reward_scale = [1, 5]
        drop = ["Prompt"]""")
    gvss("ingest", saved("export.csv", EXPORT), "--source", "ratings", code=0)
    assert rows("SELECT provider, reward, traffic, quality_metrics, _extra FROM routing") == [
        ("flux", 0.8, "suite", {"clip": 31}, None),
        ("sdxl", 0, "suite", {"clip": 28}, None),
    ]
    options = ["--map", "provider=Model", "--map", "reward=Mean Rating", "--map", "quality_metrics.clip=clip"]
    options += ["--set", "traffic=suite", "--reward-scale", "1:5", "--drop", "Prompt"]
    assert fates(gvss.json("ingest", "export.csv", *options)) == (0, 2, 0, 0)
    assert "Did you mean 'ratings'" in gvss("ingest", "export.csv", "--source", "rating", code=2).err


def test_nested_paths_reach_into_objects_and_lists(gvss):
    record = {"call": {"models": [{"name": "flux"}], "ms": 3}, "provider": "gateway"}
    gvss.ingest([record], "--map", "provider=call.models[0].name", "--map", "latency=$.call.ms")
    assert rows("SELECT provider, latency, _extra['original_provider'] FROM routing") == [
        ("flux", 0.003, "gateway")
    ]


def test_a_reversed_scale_makes_less_better(gvss):
    gvss.ingest([{"provider": "a", "reward": rank} for rank in (1, 4, 5)], "--reward-scale", "5:1")
    assert column("reward") == [1, 0.25, 0]


def test_a_mapped_column_that_no_record_has_is_refused_with_the_nearest(gvss):
    path = gvss.write([{"provider": "a", "score": 1}])
    assert "Did you mean 'score'" in gvss("ingest", path, "--map", "reward=scor", code=4).err


def test_a_saved_source_tolerates_a_day_without_an_optional_field(gvss):
    gvss.configure('[sources.app]\nmap = { failure_status = "error.kind" }')
    result = gvss("ingest", gvss.write([{"provider": "a"}]), "--source", "app", "--format", "json", code=0)
    assert result.warnings == ["unknown_column"]


def test_what_is_dropped_is_stored_nowhere(gvss):
    record = (
        '{"provider": "a", "prompt": "secret", "task_context": {"text": "secret", "size": 1}, "reward": %s}\n'
    )
    path = saved("log.jsonl", record % 1 + record % 7 + record % "oops")
    result = gvss.json("ingest", path, "--drop", "prompt", "--drop", "task_context.text", "--quarantine")
    assert fates(result) == (1, 0, 2, 0)
    assert column("task_context") == ['{"size":1}']
    assert "secret" not in str(rows("FROM routing") + rows("FROM quarantine"))
    assert not any(b"secret" in content for content in file_bytes().values())


def test_aliases_split_a_name_in_the_provider_and_in_probabilities(gvss):
    gvss.configure('[aliases]\n"fal/flux-v1.1" = "flux@1.1"')
    gvss.ingest([{"provider": "fal/flux-v1.1", "probabilities": {"fal/flux-v1.1": 0.5, "sdxl": 0.5}}])
    assert rows("SELECT provider, provider_version, probabilities FROM routing") == [
        ("flux", "1.1", '{"flux@1.1":0.5,"sdxl":0.5}')
    ]


def test_likely_mistakes_are_warned_of(gvss):
    path = gvss.write([{"provider": "a", "propensty": 0.5}, {"routing_id": "r", "provider": "a"}])
    warnings = gvss("ingest", path, "--drop", "promt", "--format", "json", code=0).warnings
    assert sorted(warnings) == ["possible_misspelling", "read_as_outcomes", "unknown_column"]


def test_a_dry_run_shows_the_reading_and_stores_nothing(gvss):
    arguments = ["ingest", saved("export.csv", EXPORT), "--map", "provider=Model", "--dry-run"]
    assert "--map 'reward=Mean Rating'" in gvss(*arguments, code=0).out
    result = gvss.json(*arguments, "--map", "reward=Mean Rating", "--reward-scale", "1:5")
    (preview,) = result["preview"]
    assert preview["records"][0] == {"provider": "flux", "reward": 0.8, "CLIP": "31", "Prompt": "secret cat"}
    needs = {command["command"]: command["needs"] for command in preview["commands"]}
    assert (needs["drift-test"], needs["ope"]) == ([], ["propensity"])
    assert result["added"] == 2
    assert not STORE.exists()


def test_the_exported_tifa_sheet_is_the_suite_once_mapped(gvss, real):
    gvss("ingest", real / "tifa-as-exported.csv", *TIFA_OPTIONS, code=0)
    gvss("ingest", real / "tifa-suite.csv", "--store", "suite", code=0)
    query = "SELECT prompt_id, task_cell, provider, provider_version, traffic, reward FROM routing"
    assert rows(query) == rows(query, store="suite")


def test_loose_files_have_their_own_ids_and_need_no_provider(gvss):
    first, second = gvss.write([{"id": "1", "reward": 0}] * 2), gvss.write([{"id": "1", "reward": 1}])
    query = "SELECT _commit, provider, traffic, reward FROM routing ORDER BY _seq"
    records, _ = records_from_files(first, second, Mapping(), notes := Notes())
    assert records.rows(query) == [(1, None, "production", 0), (2, None, "production", 1)]
    for baseline, commits in ((saved("empty.csv", ""), [2]), (second, [1, 2])):
        other, _ = records_from_files(baseline, second, Mapping(), Notes())
        assert [row[0] for row in other.rows(query)] == commits
    assert (records.commit, notes.excluded) == (None, {"duplicate": 1})
    assert not STORE.exists()


def test_a_loose_file_that_ends_early_is_refused(gvss):
    path = gvss.write(requests(range(3)))
    with pytest.raises(InputError, match="line 3"):
        records_from_files(path, saved("cut.jsonl", path.read_text()[:-9]), Mapping(), Notes())


def test_one_column_for_each_rater(gvss):
    raters = (
        "--map",
        "reward=First",
        "--map",
        "reward=Second",
        "--map",
        "reward=Third",
        "--reward-scale",
        "1:5",
    )
    Path("wide.csv").write_text("provider;First;Second;Third\na;5;3;1\nb;;4,5;\nc;;;\n")
    gvss("ingest", "wide.csv", *raters, code=0)
    assert [row["reward"] for row in gvss.json("sql", "FROM routing ORDER BY provider")["rows"]] == [
        0.5,
        0.875,
        None,
    ]
    Path("wide.csv").write_text("provider,First,Second,Third\na,1,7,1\n")
    assert "line 2: reward '7' is outside" in gvss("ingest", "wide.csv", *raters, code=4).err


@pytest.mark.parametrize("flag", ["--map", "--set"])
def test_a_field_given_twice_is_refused(gvss, flag):
    file = gvss.write([{"a": "x", "b": "y"}])
    assert "twice" in gvss("ingest", file, flag, "provider=a", flag, "provider=b", code=2).err


def test_a_known_log_suggests_its_importer(gvss):
    file = gvss.write([{"id": "1", "call_type": "image_generation", "startTime": 1.7e9, "model": "flux"}])
    assert "--from litellm" in gvss("ingest", file, code=4).err


def test_http_successes_are_no_failures(gvss):
    statuses = ["200.0", "200 OK", "204", "0.0", "2000", "500.0", "429 Too Many Requests"]
    gvss.ingest([{"provider": "a", "failure_status": status} for status in statuses])
    rows = gvss.json("sql", "FROM routing")["rows"]
    assert [row["failure_status"] for row in rows] == [None] * 4 + statuses[4:]
    gvss.ingest([{"provider": "b", "failure_status": "fine"}] * 30)
    assert "Every call to b counts as failed" in gvss("coverage", code=0).err


@pytest.mark.parametrize("option", [("--map", "reward=score"), ("--wide", "score")])
def test_an_option_does_not_pick_one_of_two_columns_of_its_name(gvss, option):
    error = gvss("ingest", saved("a.csv", "provider,score,score\na,0.1,0.9\n"), *option, code=4).err
    assert "'score' could be any of the columns 2, 3" in error
    gvss("ingest", saved("b.csv", "provider,score,score\na,0.9,0.9\n"), *option, code=0)
    assert column("reward") == [0.9]
