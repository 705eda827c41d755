"""Results of evaluation harnesses. promptfoo and Inspect wrote the fixtures; the others' lines are made up."""

import json
import shutil
import zipfile
from pathlib import Path

import pytest
from PIL import Image

from gvss_cli.ingest import limits
from tests.store.helpers import column, fates, rows, saved

HERE = Path(__file__).parent / "harnesses"
PROMPTFOO, INSPECT = HERE / "promptfoo.json", HERE / "inspect-2.json"
KETTLE, OPEN, CAFE = (
    f"A photo of a {s}" for s in ("red kettle", "sign that says OPEN", "sign that says CAFÉ")
)
BY_PROMPT = """SELECT provider, provider_version, _extra['prompt'] AS prompt, task_cell, round(avg(reward), 6),
    min(failure_status), avg(quality_metrics['spelling']), count(*) FROM routing GROUP BY ALL ORDER BY ALL"""


def document(path):
    return json.loads(path.read_text(encoding="utf-8"))


def estimate(result):
    return result["comparisons"][0]["overall"]["estimate"]


@pytest.mark.parametrize("name", ["promptfoo.json", "promptfoo.jsonl"])
def test_promptfoo_tells_a_failed_call_from_a_failed_test(gvss, name):
    assert gvss.json("ingest", HERE / name)["warnings"] == []
    assert rows(BY_PROMPT) == [
        ("painter", "1", KETTLE, "product", 0.666667, None, 1, 2),
        ("painter", "1", CAFE, "typography", 0.666667, None, 1, 2),
        ("painter", "1", OPEN, "typography", 0.666667, None, 1, 2),
        ("painter", "2", KETTLE, "product", 0, "error", None, 2),
        ("painter", "2", CAFE, "typography", 0.333333, None, 0, 2),
        ("painter", "2", OPEN, "typography", 0.333333, None, 0, 2),
    ]
    assert rows(
        "SELECT count(DISTINCT prompt_id), min(traffic), avg(quality_metrics['looks']), "
        "min(_extra['image']) FROM routing"
    ) == [(3, "suite", 0.5, "https://example.com/1/A-photo-of-a-red-kettle.png")]


def test_promptfoos_own_totals_agree(gvss):
    gvss("ingest", PROMPTFOO, code=0)
    for version, prompt in enumerate(document(PROMPTFOO)["results"]["prompts"], 1):
        totals = [
            prompt["metrics"][n]
            for n in ("score", "testPassCount", "testErrorCount", "cost", "totalLatencyMs")
        ]
        assert rows(
            "SELECT sum(reward), count(*) FILTER (accepted), count(failure_status), sum(cost), 1000 * sum(latency) "
            f"FROM routing WHERE provider_version = '{version}'"
        )[0] == pytest.approx(totals)


def test_promptfoo_scores_that_are_no_judgement_are_unknown(gvss):
    gvss("ingest", HERE / "promptfoo-mishaps.jsonl", code=0)
    assert rows(
        "SELECT _extra['prompt'], failure_status, reward, quality_metrics, cost FROM routing ORDER BY 1"
    ) == [
        ("Paint CACHED", None, 1, {"format": 1}, None),
        ("Paint EMPTY", "no_output", 0, None, None),
        ("Paint SLOW", "timeout", 0, None, None),
        ("Paint THROW", "error", 0, None, None),
        ("Paint for a grader that refuses", None, None, {"format": 1}, 0.04),
        ("Paint for a grader that throws", None, None, None, None),
        ("Paint with no assertion", None, None, None, 0.04),
    ]


def scorer_rows():
    lines = (HERE / "promptfoo-scorers.jsonl").read_text(encoding="utf-8").splitlines()
    return {row["vars"]["case"]: row for row in map(json.loads, lines)}


def test_whatever_breaks_in_promptfoos_scoring_leaves_that_score_unknown(gvss):
    gvss("ingest", HERE / "promptfoo-scorers.jsonl", code=0)
    found = rows("SELECT _extra['prompt'], reward, accepted, failure_status, quality_metrics FROM routing")
    unknown = [None, None, None]
    assert {case: rest for case, *rest in found} == {
        **{case: [*unknown, None if "transform" in case else {"format": 1}] for case in scorer_rows()},
        "grader in a set refuses": [*unknown, {"format": 1, "spelling": 0.5}],
        "grader of a templated metric refuses": [*unknown, {"format": 1, "of_looks": 0.5}],
        # Its metric could have any name.
        "scorer of a filtered metric throws": [*unknown, None],
        "python file gives 0": [0.5, False, None, {"format": 1, "looks": 0}],
        "scorer of no weight gives 0.5": [1, True, None, {"format": 1, "looks": 0.5}],
    }


def test_a_scorer_that_threw_on_the_baseline_gives_no_pass(gvss):
    cases, run = scorer_rows(), []
    for index in range(200):
        old = cases["javascript throws"] if index % 2 else cases["python file gives 0"] | {"score": 0.9}
        for label, row in (("old", old), ("new", cases["python file gives 0"] | {"score": 0.7})):
            run.append(row | {"id": None, "vars": {"n": index}, "provider": {"id": label}})
    gvss("drift-test", "old", "new", "--file", gvss.write(run), code=3)


def test_a_broken_set_that_an_older_promptfoo_did_not_name_is_unknown(gvss):
    row = scorer_rows()["grader in a set refuses"]
    del row["gradingResult"]["componentResults"][1]["metadata"]
    gvss.ingest([row])
    assert column("quality_metrics") == [{"format": 1, "spelling": 0.5}]


def test_promptfoo_assertions_of_no_weight_keep_their_scores_and_give_no_reward(gvss):
    row = scorer_rows()["scorer of no weight gives 0.5"] | {"id": None, "namedScores": {"looks": 0}}
    grading = row["gradingResult"] | {"namedScoreWeights": {"looks": 0}}
    alone = grading | {"componentResults": grading["componentResults"][1:]}
    gvss.ingest([row | {"gradingResult": grading}, row | {"gradingResult": alone, "score": 0}])
    assert (column("reward"), column("quality_metrics")) == ([1, None], [{"looks": 0.5}] * 2)


@pytest.mark.parametrize("folder", [".promptfoo", "elsewhere"])
def test_promptfoos_blobs_are_files_in_its_config_folder(gvss, monkeypatch, folder):
    monkeypatch.setenv("HOME", str(Path.cwd()))
    monkeypatch.setenv("PROMPTFOO_CONFIG_DIR", "" if folder == ".promptfoo" else folder)
    row, name = scorer_rows()["python file gives 0"] | {"id": None}, "ab12" + "0" * 60
    file = Path(folder, "blobs/ab/12", name)
    file.parent.mkdir(parents=True)
    Image.new("RGB", (8, 8)).save(file, "png")
    blob = f"promptfoo://blob/{name}"
    responses = {
        "old": {"output": blob},
        "new": {"output": "Here it is.", "images": [{"blobRef": {"uri": blob}}]},
    }
    run = gvss.write([row | {"provider": {"id": label}, "response": own} for label, own in responses.items()])
    page = gvss.json("review", "old", "new", "--file", run)
    assert (page["prompts"], page["missing_images"]) == (1, 0)


@pytest.mark.parametrize("options", [(), ("--from", "promptfoo")])
@pytest.mark.parametrize(
    "text",
    [
        "subject,[old] Paint {{subject}},Status,Score,Named Scores,Grader Reason,Comment\npear,a.png,PASS,1.00,,,\n",
        'subject,[old] Paint {{subject}}\npear,"[PASS] (1.00)\n\na.png"\n',
    ],
)
def test_promptfoos_csv_is_refused_with_the_export_to_use(gvss, text, options):
    file = saved("results.csv", text)
    assert "Export JSON" in gvss("ingest", file, *options, code=4).err
    assert "Export JSON" in gvss("drift-test", "old", "new", "--file", file, *options, code=4).err


def test_a_promptfoo_run_is_added_once_however_it_was_saved(gvss):
    run = document(PROMPTFOO)
    copies = [
        HERE / "promptfoo.jsonl",
        saved("compact.json", json.dumps(run)),
        saved("sorted.json", json.dumps(run, sort_keys=True)),
        saved("rows.json", json.dumps(run["results"]["results"], indent=2)),
        saved(
            "powershell.json",
            json.dumps(run, indent=2, ensure_ascii=False).replace("\n", "\r\n").encode("utf-16"),
        ),
    ]
    assert fates(gvss.json("ingest", PROMPTFOO, *copies)) == (12, 60, 0, 0)


def test_promptfoo_sums_without_weights_become_means(gvss):
    row = document(PROMPTFOO)["results"]["results"][-1]
    del row["gradingResult"]["namedScoreWeights"]
    gvss.ingest([row | {"namedScores": {"looks": 0.75 + 0.25}}])
    assert column("quality_metrics") == [{"looks": 0.5}]


def test_promptfoo_tests_are_known_by_their_content(gvss):
    row = document(PROMPTFOO)["results"]["results"][-1] | {"id": None, "testCase": {}}
    literal = [
        row | {"vars": {}, "prompt": {"raw": text}} for text in ("a pear", "a caf\xe9", "a cafe\u0301")
    ]
    gvss.ingest([row, row | {"testIdx": 99, "prompt": {"raw": "Another template"}}, *literal])
    ids = column("prompt_id")
    assert ids[0] == ids[1]
    assert len(set(ids)) == 3


def test_a_named_score_can_be_the_reward_and_a_template_the_provider(gvss):
    gvss("ingest", PROMPTFOO, "--map", "reward=spelling", "--map", "provider=prompt.label", code=0)
    assert rows(
        "SELECT provider, provider_version, sum(reward), count(accepted) FROM routing GROUP BY ALL"
    ) == [("A photo of {{subject}}", None, 6, 0)]


def test_a_bad_row_of_a_run_is_named_by_its_line(gvss):
    run = document(PROMPTFOO)
    run["results"]["results"][-1] |= {"score": 7, "id": "the-bad-one"}
    lines = json.dumps(run, indent=2).splitlines()
    place = next(n for n, line in enumerate(lines) if "the-bad-one" in line)
    start = max(n for n in range(place) if lines[n] == "      {") + 1
    assert f"line {start}: reward '7'" in gvss("ingest", saved("run.json", "\n".join(lines)), code=4).err


def test_a_run_may_be_larger_than_one_record_may(gvss, monkeypatch):
    monkeypatch.setattr(limits, "LINE_BYTES", 20_000)
    assert fates(gvss.json("ingest", PROMPTFOO)) == (12, 0, 0, 0)


@pytest.mark.parametrize("name", ["inspect-2.eval", "inspect-2.json"])
def test_inspect_samples(gvss, name):
    assert gvss("ingest", HERE / name, "--format", "json", code=0).warnings == ["headline_is_the_reward"]
    assert rows(BY_PROMPT) == [
        ("mockllm/painter-2", None, KETTLE, "product", 0, "ConnectionError", None, 2),
        ("mockllm/painter-2", None, CAFE, "typography", 0, None, 0, 2),
        ("mockllm/painter-2", None, OPEN, "typography", 0, None, 0, 2),
    ]
    own = [next(iter(score["metrics"].values()))["value"] for score in document(INSPECT)["results"]["scores"]]
    means = ", ".join(f"avg(quality_metrics['{name}'])" for name in ("spelling", "judge.looks", "judge.safe"))
    assert rows(f"SELECT {means}, count(DISTINCT prompt_id), count(latency) FROM routing") == [(*own, 3, 6)]


def test_an_inspect_run_that_a_scorer_ended(gvss):
    result = gvss.json("ingest", HERE / "inspect-mishaps.eval")
    assert ([w["code"] for w in result["warnings"]], result["skipped_reasons"]) == (
        ["unfinished_run"],
        {"not_finished": 1},
    )
    assert rows(
        "SELECT _extra['prompt'], reward, failure_status, _extra['image'] FROM routing ORDER BY 1"
    ) == [
        ("ABSTAIN", None, None, "https://example.com/a.png"),
        ("BREAK", None, None, "https://example.com/a.png"),
        ("Paint a pear", 0.5, None, "https://example.com/a.png"),
    ]


def test_inspects_declared_headline_is_the_reward_and_a_label_is_no_zero(gvss):
    log = document(INSPECT)
    log["results"]["headline"] = {"scorer": "judge", "score": "looks", "metric": "mean"}
    gvss("ingest", saved("looks.json", json.dumps(log)), code=0)
    assert rows("SELECT evaluator, avg(reward) FROM routing WHERE failure_status IS NULL GROUP BY ALL") == [
        ("judge.looks", 0.375)
    ]
    log["samples"][1]["scores"]["judge"]["value"]["looks"] = "splendid"
    assert "splendid" in gvss("ingest", saved("label.json", json.dumps(log)), code=4).err


def test_without_results_only_inspects_first_scorer_gives_the_reward(gvss):
    log = document(INSPECT) | {"results": None}
    log["samples"] = log["samples"][1:3]
    del log["samples"][0]["scores"]["spelling"]
    gvss("ingest", saved("log.json", json.dumps(log)), code=0)
    assert column("reward") == [None, 0]


def test_a_failed_call_that_inspect_scored_has_a_reward_of_0(gvss):
    log = document(INSPECT)
    failed = next(sample for sample in log["samples"] if sample.get("error"))
    log["samples"] = [failed | {"scores": {"spelling": {"value": "C"}}}]
    gvss("ingest", saved("log.json", json.dumps(log)), code=0)
    assert rows("SELECT failure_status, reward, quality_metrics FROM routing") == [
        ("ConnectionError", 0, None)
    ]


@pytest.mark.parametrize("has_results", [True, False])
def test_an_inspect_score_that_is_a_list_gives_a_metric_for_each_item(gvss, has_results):
    log = document(INSPECT) | ({} if has_results else {"results": None})
    log["samples"] = [log["samples"][1] | {"scores": {"spelling": {"value": ["C", 0.5]}}}]
    file = saved("log.json", json.dumps(log))
    assert "--map reward=spelling.0" in str(gvss.json("ingest", file)["warnings"])
    assert rows("SELECT reward, quality_metrics FROM routing") == [
        (None, {"spelling.0": 1, "spelling.1": 0.5})
    ]
    shutil.rmtree(".gvss")
    both = gvss.json("ingest", file, "--map", "reward=spelling.0", "--map", "reward=spelling.1")
    assert (both["warnings"], column("reward")) == ([], [0.75])


def test_a_deflated_inspect_log_counts_a_samples_last_run(gvss):
    log = document(INSPECT)
    sample = log.pop("samples")[1]
    with zipfile.ZipFile("old.eval", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("header.json", json.dumps(log))
        archive.writestr("samples/2_epoch_1.json", json.dumps(sample))
        with pytest.warns(UserWarning, match="Duplicate name"):
            archive.writestr(
                "samples/2_epoch_1.json", json.dumps(sample | {"scores": {"spelling": {"value": "C"}}})
            )
    gvss("ingest", "old.eval", code=0)
    assert column("reward") == [1]


def test_a_folder_of_inspect_logs_is_added_once(gvss):
    Path("logs").mkdir()
    for name in ("inspect-1.eval", "inspect-2.eval", "inspect-2.json"):
        shutil.copy(HERE / name, "logs")
    assert fates(gvss.json("ingest", "logs")) == (12, 6, 0, 0)
    assert gvss.json("ingest", "logs", "--from", "inspect")["added"] == 0


@pytest.mark.parametrize("name", ["inspect-1.eval", "inspect-2.json", "promptfoo.json"])
def test_a_run_cut_short_adds_nothing(gvss, name):
    data = (HERE / name).read_bytes()
    assert "Copy" in gvss("ingest", saved(name, data[: len(data) // 2]), "--quarantine", code=4).err


def test_a_damaged_inspect_sample_is_refused(gvss):
    data = bytearray((HERE / "inspect-1.eval").read_bytes())
    data[data.index(b"samples/") + 300] ^= 1
    assert "not a whole log" in gvss("ingest", saved("log.eval", bytes(data)), code=4).err


@pytest.mark.parametrize(("metric", "change"), [("reward", -1), ("judge.looks", -0.125)])
def test_an_inspect_log_for_each_version_gives_a_verdict(gvss, metric, change):
    files = "--baseline", HERE / "inspect-1.eval", "--candidate", HERE / "inspect-2.eval"
    result = gvss("drift-test", *files, "--metric", metric, "--format", "json").json
    assert estimate(result) == pytest.approx(change)


def geneval(is_correct):
    return [
        {
            "filename": f"images/{prompt:05}/samples/{image:04}.png",
            "tag": "counting" if prompt % 2 else "colors",
            "prompt": f"a photo of {prompt} clocks",
            "correct": is_correct(prompt, image),
            "reason": "",
            "metadata": "{}",
            "details": "{}",
        }
        for prompt in range(40)
        for image in range(4)
    ]


def test_geneval_images_are_repeats_of_their_prompt(gvss):
    old, new = (
        gvss.write(geneval(lambda prompt, image: True)),
        gvss.write(geneval(lambda prompt, image: image < 1)),
    )
    result = gvss.json("drift-test", "--baseline", old, "--candidate", new, code=1)
    assert estimate(result) == -0.75
    assert "--set provider=NAME" in gvss("ingest", new, code=4).err
    gvss("ingest", new, "--set", "provider=sdxl", code=0)
    assert rows(
        "SELECT task_cell, count(DISTINCT prompt_id), avg(reward) FROM routing GROUP BY 1 ORDER BY 1"
    ) == [
        ("colors", 20, 0.25),
        ("counting", 20, 0.25),
    ]
    assert column("_extra")[0] == {"image": "images/00000/samples/0000.png", "prompt": "a photo of 0 clocks"}


def dpg(folder, scores):
    grids = [
        f"{folder}/{n}.v1.png, {', '.join(map(str, scores))}, {sum(scores) / len(scores)}" for n in range(30)
    ]
    summary = [
        "Model: m",
        "L1 category scores:",
        "\tentity: 90.5",
        "L2 category scores:",
        "\tentity - part: 9.5",
    ]
    summary += [f"Image path: {folder}", "Save results to: results.txt", "DPG-Bench score: 50.0"]
    return "\n".join([*grids, *summary, ""])


def test_dpg_bench_grids_are_paired_by_their_files_names(gvss):
    old = saved("old.txt", dpg("runs/old, best", [1.0, 1.0, 0.5, 1 / 3]))
    new = saved("new.txt", dpg("C:\\runs\\new", [0.25]).replace("\n", "\r\n"))
    result = gvss.json("drift-test", "--baseline", old, "--candidate", new, code=1)
    assert (estimate(result), result["warnings"]) == (pytest.approx(0.25 - 17 / 24), [])
    assert "--set provider=NAME" in gvss("ingest", old, code=4).err
    assert fates(gvss.json("ingest", old, "--set", "provider=sdxl")) == (30, 0, 0, 0)
    assert rows("SELECT prompt_id, _extra['image'] FROM routing LIMIT 1") == [
        ("0", "runs/old, best/0.v1.png")
    ]
    cut = saved("cut.txt", "a.png, 0.5, 0.5\nb.png, 1.0, 0.5")
    assert "line 2: this is not a result" in gvss("ingest", cut, "--set", "provider=sdxl", code=4).err


@pytest.mark.parametrize(
    ("name", "options"),
    [("metricsData", ()), ("quality_metrics", ()), ("found", ("--map", "quality_metrics=found"))],
)
def test_a_list_of_named_scores_gives_metrics(gvss, name, options):
    lists = [
        [{"name": "Text to Image", "score": 0.5, "reason": "Fine"}, {"name": "it's/safe", "score": 1}],
        [
            {"name": "looks", "score": 0.25},
            {"name": "looks", "score": 0.75},
            {"name": "blank", "score": None},
        ],
        [{"name": "looks", "score": 0, "error": "The judge is down"}],
        [],
    ]
    gvss("ingest", gvss.write([{"provider": "flux", name: own} for own in lists]), *options, code=0)
    assert column("quality_metrics") == [{"Text to Image": 0.5, "it's/safe": 1}, {"looks": 0.5}, None, None]


def test_other_lists_give_no_metrics(gvss):
    gvss.ingest([{"provider": "flux", "objects": [{"name": "cat", "score": 0.9}], "scores": [1, 2]}])
    assert column("quality_metrics") == [None]


def test_deepevals_test_runs_give_a_verdict(gvss):
    def run(name, score):
        scores = [{"name": "Text to Image", "threshold": 0.5, "success": True, "score": score}]
        cases = [{"name": f"test_case_{n}", "input": f"{n} cats", "metricsData": scores} for n in range(30)]
        totals = [{"metric": "Text to Image", "scores": [score] * 30, "passes": 30}]
        return saved(
            name, json.dumps({"testCases": cases, "conversationalTestCases": [], "metricsScores": totals})
        )

    files = "--baseline", run("old.json", 0.9), "--candidate", run("new.json", 0.5)
    result = gvss.json("drift-test", *files, "--map", "prompt_id=input", "--metric", "Text to Image", code=1)
    assert estimate(result) == pytest.approx(-0.4)


def test_files_of_two_kinds_are_not_read_as_one(gvss):
    plain = gvss.write([{"provider": "flux", "reward": 1}])
    assert "a command of its own" in gvss("ingest", PROMPTFOO, plain, code=4).err
    assert gvss.json("ingest", PROMPTFOO, saved("empty.jsonl", ""))["added"] == 12


@pytest.mark.parametrize(
    ("name", "importer"), [("inspect-1.eval", "promptfoo"), ("promptfoo.json", "inspect")]
)
def test_another_harnesses_file_is_refused(gvss, name, importer):
    assert "--from" in gvss("ingest", HERE / name, "--from", importer, code=4).err
