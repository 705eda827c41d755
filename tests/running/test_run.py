"""`gvss run` on users' own functions and folders."""

from collections import Counter
from datetime import UTC, datetime
from functools import partial
from pathlib import Path

import pytest

import gvss as api
from tests.running import studio
from tests.running.studio import good, judge, line, prompts, shaded, twin


def rows(query):
    return api.open().sql(query).to_rows()


def counts(result):
    return tuple(result["run"][key] for key in ("generated", "reused", "judged"))


@pytest.mark.slow
def test_a_fail_ends_the_run_and_the_gate_says_so_later(gvss):
    command = [*line("p@1=good", "p@2=poor", count=300), "--price", "p=0.01"]
    first = gvss.json(*command, "--junit", "gate.xml", code=1)
    run = first["run"]
    assert (
        run["stopped_early"]
        and run["prompts"] < 50
        and run["spent"] == pytest.approx(0.01 * run["generated"])
    )
    assert first["comparisons"][0]["method"] == "anytime" and "<failure" in Path("gate.xml").read_text()
    assert gvss.json("drift-test", code=1)["comparisons"] == first["comparisons"]

    again = gvss(*command, code=1)
    assert "Nothing new was made" in again.out and gvss.json("status")["commit"] == first["commit"]

    # The next candidate pays only for what the store lacks.
    second = gvss.json(*line("p@1=good", "p@3=twin", count=300))
    assert (
        second["run"]["generated"] + second["run"]["reused"] == 600
        and second["run"]["reused"] >= run["prompts"]
    )
    assert gvss.json("drift-test", "p@1", "p@2", code=1)["comparisons"] == first["comparisons"]


@pytest.mark.slow
def test_a_broken_limit_ends_the_run_too(gvss):
    gvss.configure("[gate]\nmax_failure_rate = 0.01\nmargin = 0.5")
    assert gvss.json(*line("good", "prudish", count=200), code=1)["run"]["prompts"] < 100


@pytest.mark.slow
def test_a_finished_suite_gives_what_its_files_give(gvss):
    found = gvss.json(*line("good", "twin", count=150), "--stop", "never")["comparisons"][0]
    gvss("sql", "SELECT provider, prompt_id, reward FROM routing", "--out", "scores.csv", code=0)
    from_file = gvss.json("drift-test", "good", "twin", "--file", "scores.csv")["comparisons"][0]
    assert found["overall"] == from_file["overall"] and found["method"] == "one-look"
    # Early looks take nothing from the bound that gives a pass.
    tight = ("--margin", 1e-4 - found["overall"]["deciding_interval"][0])
    gvss(*line("good", "twin", count=150), *tight, code=0)


@pytest.mark.slow
def test_stopping_on_a_pass_and_adding_prompts_both_need_the_bound_for_every_look(gvss):
    early = gvss.json(*line("good", "twin", count=400), "--stop", "verdict", "--margin", 0.2, "--store", "a")
    assert early["run"]["stopped_early"] and early["comparisons"][0]["method"] == "anytime"
    gvss("drift-test", "--margin", 0.2, "--store", "a", code=0)

    assert gvss.json(*line("good", "twin", count=10), code=3)["comparisons"][0]["method"] == "one-look"
    more = gvss.json(*line("good", "twin", count=20), code=3)
    assert more["comparisons"][0]["method"] == "anytime" and counts(more) == (20, 20, 20)
    assert gvss.json("drift-test", code=3)["comparisons"] == more["comparisons"]


@pytest.mark.slow
def test_a_run_that_the_budget_cut_short_never_passes_and_goes_on(gvss):
    prices = ("--price", "good=0.04", "--price", "twin=0.04", "--price", "judge=0.01", "--margin", 0.4)
    command = [*line("good", "twin", count=50), *prices]
    dry = gvss.json(*command, "--dry-run")["run"]
    assert (dry["images_left"], dry["cost_left"]) == (100, 5) and not Path(".gvss").exists()

    cut = gvss.json(*command, "--budget", 3, "--on-inconclusive", "pass", code=3)
    assert 2.9 < cut["run"]["spent"] <= 3 and cut["run"]["out_of_budget"]
    assert cut["comparisons"][0]["overall"]["status"] in ("no_worse", "better")
    assert "has run only" in gvss("drift-test", "--margin", 0.4, code=3).out
    assert cut["run"]["spent"] + gvss.json(*command)["run"]["spent"] == pytest.approx(5)
    assert "budget ran out after 0" in gvss(*command, "--fresh", "--budget", 0, code=3).out


@pytest.mark.slow
def test_records_have_the_rows_columns_and_each_model_gets_the_same_seeds(gvss):
    Path("table.csv").write_text(
        'ID,Prompt,Task cell,topic,reward\n7,"a cat, asleep",pets,cats,1\n8,a dog,pets,dogs,1\n'
    )
    command = ["run", "table.csv", *line("good", "twin")[2:], "--repeats", 2, "--price", "good=0.5"]
    gvss(*command, code=3)
    found = rows("FROM routing")
    assert {(row["prompt_id"], row["prompt"], row["task_cell"], row["topic"]) for row in found} == {
        ("7", "a cat, asleep", "pets", "cats"),
        ("8", "a dog", "pets", "dogs"),
    }
    assert set(Counter(row["seed"] for row in found).values()) == {2} and len(found) == 8
    assert {(row["provider"], row["cost"]) for row in found} == {("good", 0.5), ("twin", None)}
    assert all(row["reward"] < 1 and row["latency"] >= 0 and row["evaluator_version"] for row in found)

    # A changed column costs nothing, and the old rows no longer count.
    Path("table.csv").write_text('id,prompt,task_cell\n7,"a cat, asleep",cats\n8,a dog,dogs\n')
    assert counts(gvss.json(*command, code=3)) == (0, 8, 0)
    assert gvss.json("rank", code=0)["excluded"] == {"other_run": 8}


@pytest.mark.slow
def test_a_changed_file_is_neither_reused_nor_pooled(gvss):
    model = Path("model.py")
    source = (
        "from tests.running.studio import shaded\n"
        "def paint(prompt, seed):\n    print('busy')\n    return shaded({})"
    )
    command = [*line("good", count=30), "--model", "new=python:model.py:paint", "--margin", 0.3]
    for level, code, generated in ((0.9, 0, 60), (0.1, 1, 30), (0.9, 0, 0)):
        model.write_text(source.format(level))
        assert gvss.json(*command, "--stop", "never", code=code)["run"]["generated"] == generated
        gvss("drift-test", "good", "new", "--margin", 0.3, code=code)
        ranked = {row["name"]: row for row in gvss.json("rank")["ranking"]}
        assert ranked["new"]["estimate"] == pytest.approx(level, abs=0.01)


@pytest.mark.slow
def test_functions_from_python_are_told_apart_by_what_they_were_made_with(gvss):
    def painter(level):
        calls = 0

        def paint(prompt, seed):
            nonlocal calls
            calls += 1
            return shaded(level, seed)

        return paint

    store, same = api.open(), painter(0.5)
    bound = [partial(lambda p, s, keywords: shaded(keywords["level"]), keywords={"level": n}) for n in (0, 1)]
    made = [
        store.run(prompts(3), model={"one": function}).run.generated
        for function in (same, same, painter(0.6), *bound)
    ]
    assert made == [3, 0, 3, 3, 3]


@pytest.mark.slow
def test_a_new_judge_costs_only_its_own_calls_and_each_score_must_pass(gvss):
    store, models = api.open(), {"old": good, "new": twin}
    unjudged = store.run(prompts(40), model=models)
    assert unjudged.exit_code == 0 and "gvss review old new" in repr(unjudged)
    assert store.run(prompts(40), model=models, judge=judge, margin=0.3).verdict == "pass"

    spoilt = {row["image"] for row in rows("SELECT image FROM routing WHERE provider = 'new'")}

    def two_scores(image_bytes, prompt):
        from gvss_cli.store.pictures import reference_to

        return {
            "looks": 0.9 if reference_to(image_bytes) in spoilt else 0.1,
            "safe": reference_to(image_bytes) not in spoilt,
        }

    second = store.run(prompts(40), model=models, judge=two_scores, margin=0.3, stop="never")
    assert (second.verdict, second.run.generated, second.run.judged) == ("fail", 0, 80)
    assert store.drift_test(margin=0.3).verdict == "fail"
    third = store.run(prompts(40), model=models, judge=judge, margin=0.3)
    assert (third.verdict, third.run.judged, store.drift_test(margin=0.3).verdict) == ("pass", 0, "pass")


@pytest.mark.slow
def test_refusals_count_against_the_model_and_a_judges_errors_against_no_one(gvss, monkeypatch):
    monkeypatch.setattr("gvss_cli.running.budget._FIRST_WAIT", 0)
    monkeypatch.setenv("VENDOR_API_KEY", "very-secret-key")
    tries, is_down = Counter(), [True]

    def moody(image_bytes, prompt):
        tries[prompt] += 1
        if prompt.endswith("2") or (prompt.endswith("1") and tries[prompt] == 1):
            assert not is_down, "no luck with very-secret-key"
        return None if prompt.endswith("4") else judge(image_bytes, prompt)

    run = partial(api.open().run, prompts(8), model={"prudish": studio.prudish}, judge=moody)
    result = run()
    found = {row["prompt"][-1]: (row["failure_status"], row["reward"]) for row in rows("FROM routing")}
    assert [found[n] for n in "3724"] == [("refused", 0), ("undecodable", 0), (None, None), (None, None)]
    assert found["1"][1] > 0.6 and "no luck with [key]" in repr(result)
    is_down.clear()
    assert run().run.judged == 1 and rows("SELECT count(reward) AS n FROM routing") == [{"n": 7}]


@pytest.mark.slow
def test_an_error_in_a_function_stops_the_run_and_loses_nothing(gvss):
    calls, is_broken = [], [True]

    def paint(prompt, seed):
        if len(calls) == 5 and is_broken:
            raise ConnectionError("the network is down")
        calls.append(prompt)
        return good(prompt, seed)

    run = partial(api.open().run, prompts(12), model={"one": paint}, judge=judge, concurrency=1)
    with pytest.raises(api.InputError, match=r"one raised ConnectionError: the network is down.*is kept"):
        run()
    assert rows("SELECT count(*) AS n, count(failure_status) AS failed FROM routing") == [
        {"n": 5, "failed": 0}
    ]
    is_broken.clear()
    assert run().run.generated == 7 and sorted(calls) == sorted(prompts(12))


@pytest.mark.slow
def test_fresh_runs_add_up_to_a_history_and_a_cut_one_goes_on(gvss):
    command = [*line("good", count=10), "--price", "good=1"]
    gvss(*command, code=0)
    assert gvss.json(*command, "--fresh", "--budget", 4, code=3)["run"]["generated"] == 4
    assert counts(gvss.json(*command)) == (6, 4, 6)
    assert gvss.json("drift-test", "--scan")["excluded"] == {}
    assert rows("SELECT count(reward) AS n FROM routing") == [{"n": 20}]


@pytest.mark.slow
def test_a_ranking_and_a_resumed_run_use_no_older_pictures(gvss):
    store, level = api.open(), [0.9]
    models = {"a": good, "b": lambda prompt, seed: shaded(level[0], seed), "c": twin}
    run = partial(store.run, model=models, judge=judge, stop="never", price={"b": 1})
    run(prompts(6))
    level[0] = 0.2
    assert "without --fresh" in repr(run(prompts(6), fresh=True, budget=2, concurrency=1))
    store.retract(store.ingest([{"provider": "other"}]).commit)
    for ranked in (run(prompts(6)), store.rank(), run(["one", "two"])):
        assert (ranked.ranking[-1].name, ranked.ranking[-1].estimate) == ("b", pytest.approx(0.2))
    assert ranked.ranking[-1].n == 2


@pytest.mark.slow
def test_every_comparison_of_nightly_runs_is_of_the_newest_pictures():
    store, level = api.open(), [0.9]
    run = partial(store.run, prompts(30), judge=judge, fresh=True)
    run(model={"old": good})
    for level[0] in (0.9, 0.9, 0.2):
        before = datetime.now(UTC)
        run(model={"new": lambda prompt, seed: shaded(level[0], seed)})
    for until, expected in ((None, 0.2), (before, 0.9), ("2099-01-01", 0.2)):
        means = [
            store.drift_test("old", "new", until=until).comparisons[0].overall.candidate_mean,
            next(cell.estimate for cell in store.capability(until=until).cells if cell.provider == "new"),
            store.ope(policy="always:new", until=until).policies[0].estimate,
            next(model.estimate for model in store.rank(until=until).ranking if model.name == "new"),
        ]
        assert means == pytest.approx([expected] * 4, abs=0.02)


@pytest.mark.slow
def test_a_plan_outlasts_other_runs_and_a_new_price_counts(gvss):
    command = [*line("good", "twin", count=30), "--margin", 0.4, "--price", "twin=0.1"]
    gvss(*command, "--budget", 2.5, code=3)
    api.open().run(["another prompt"], model={"twin": twin, "third": good}, judge=judge)
    for more in ([], ["--until", "2099-01-01"]):
        assert "has run only" in gvss("drift-test", "good", "twin", "--margin", 0.4, *more, code=3).out
    found = gvss.json(*command[:-1], "twin=0.2")
    assert found["comparisons"][0]["side_effects"]["cost"]["candidate"] == pytest.approx(0.2)


@pytest.mark.slow
def test_folders_are_read_by_prompt_id(gvss):
    Path("table.csv").write_text("prompt_id,prompt\n" + "".join(f"{n},thing {n}\n" for n in range(30)))
    for folder, level in (("old", 0.9), ("new", 0.2)):
        Path(folder).mkdir()
        for number in range(30):
            shaded(level).save(f"{folder}/{number:03}.{'png' if number else 'JPG'}", "png")
    command = [
        "run",
        "table.csv",
        "--model",
        "folder:old",
        "--model",
        "folder:new",
        *line()[2:],
        "--margin",
        0.3,
    ]
    gvss(*command, "--stop", "never", code=1)
    for file in Path("new").glob("*.png"):
        shaded(0.9).save(file)
    assert counts(gvss.json(*command)) == (29, 31, 29)
    Path("new/007.png").unlink()
    assert "new has no picture for 1 prompt: 7" in gvss(*command, code=4).err


@pytest.mark.slow
def test_three_models_end_in_a_ranking_and_only_one_that_costs_more_is_dropped(gvss):
    prices = [word for price in ("good=0.02", "dear=0.03", "cheap=0.01") for word in ("--price", price)]
    command = [*line("good", "dear=poor", "cheap=poor", count=100), *prices]
    found = gvss.json(*command)
    assert found["ranking"][0]["name"] == "good" and list(found["run"]["dropped"]) == ["dear"]
    assert 200 < found["run"]["generated"] < 250
    assert "dear was dropped after" in gvss(*command, code=0).out
    assert gvss.json(*command, "--stop", "never")["run"]["generated"] == 300 - found["run"]["generated"]


@pytest.mark.slow
def test_verify_retract_purge_and_repair_cover_pictures(gvss):
    first = gvss.json(*line("good", count=5))["run"]["commits"]
    gvss(*line("twin", count=5), code=0)
    assert gvss.json("verify")["pictures"] == 10 and gvss.json("purge", "--grace", "0s")["files_deleted"] == 0
    gvss("retract", *first, code=0)
    gvss("purge", code=0)
    left = sorted(Path(".gvss/pictures").iterdir())
    assert len(left) == 5
    left[0].write_bytes(b"altered")
    assert left[0].name in gvss("verify", code=4).err
    assert gvss.json("repair")["pictures_lost"] == 1 and gvss.json("verify")["pictures"] == 4
    assert counts(gvss.json(*line("twin", count=5))) == (1, 4, 1) and gvss.json("verify")["pictures"] == 5


@pytest.mark.parametrize(
    "content",
    [
        b"a caf\xc3\xa9, at night\nNo. 2\n",
        b"\xef\xbb\xbfa caf\xc3\xa9, at night \r\n\r\nNo. 2\r\nNo. 2",
        "a café, at night\rNo. 2".encode("utf-16"),
        "Prompt\tnote\r\na café, at night\tx\r\nNo. 2\ty\r\n".encode("utf-16"),
    ],
)
def test_a_text_file_is_read_as_people_save_it(gvss, content):
    command = line("good", judge=None)
    Path("prompts.txt").write_bytes(content)
    gvss(*command, code=0)
    assert sorted(row["prompt"] for row in rows("FROM routing")) == ["No. 2", "a café, at night"]


@pytest.mark.parametrize(
    ("table", "more", "code", "message"),
    [
        ("text\na cat\n", [], 4, "--map prompt=COLUMN: text"),
        ("prompt_id,prompt\n1,a cat\n1,a dog\n", [], 4, "line 3: '1' is already the id"),
        ("prompt_id,prompt\n1,a cat\n2,\n", [], 4, "no prompt on line 3"),
        ("prompt\na cat\n", ["--model", "flux"], 2, "Say how to call flux"),
        ("prompt\na cat\n", ["--model", "good=folder:."], 2, "Two models are named good"),
        ("prompt\na cat\n", ["--model", f"x=python:{studio.FILE}:god"], 2, "Did you mean 'good'"),
        ("prompt\na cat\n", ["--price", "god=1"], 2, "--price names 'god'"),
        ("prompt\na cat\n", ["--critical", "faces"], 2, "No prompt has the critical cell"),
        ("prompt,time\na cat,night\n", ["--by", "style"], 2, "No prompt has a field 'style'"),
        ("prompt\na cat\n", ["--margin", "5"], 2, "--margin must be"),
        ("prompt\na cat\n", ["--ask", "text=Is it legible?"], 2, "--ask needs a hosted judge"),
    ],
)
def test_a_mistake_is_found_before_any_call(gvss, table, more, code, message):
    Path("table.csv").write_text(table)
    assert message in gvss("run", "table.csv", *line("good", "twin")[2:], *more, code=code).err
    assert not Path(".gvss").exists()


def test_a_key_among_a_functions_parameters_is_in_no_message(gvss):
    Path("model.py").write_text("def paint(prompt, seed, api_key):\n    raise ValueError(f'bad {api_key}')")
    Path("prompts.json").write_text('["a cat"]')
    gvss.configure('[models.m]\ncall = "python:model.py:paint"\nparameters = { api_key = "0a1b2c3d4e" }')
    assert "ValueError: bad [key]." in gvss("run", "prompts.json", "--model", "m", code=4).err


def test_models_and_prices_come_from_the_settings(gvss):
    Path("model.py").write_text(
        "from tests.running.studio import shaded\npaint = lambda p, s, level: shaded(level)"
    )
    settings = (
        '[models."m@1.10"]\ncall = "python:model.py:paint"\nprice = 0.25\nparameters = {{ level = {} }}\n'
    )
    for level in (0.2, 0.6):
        gvss.configure(settings.format(level))
        assert gvss.json(*line(count=2), "--model", "m@1.10")["run"]["spent"] == 0.5
    assert rows("SELECT DISTINCT provider_version AS version, reward FROM routing ORDER BY 2") == [
        {"version": "1.10", "reward": level} for level in (0.2, 0.6)
    ]


@pytest.mark.slow
def test_equal_versions_seldom_fail_at_any_look_and_worse_ones_seldom_pass():
    from benchmarks.accuracy.stopping import verdicts

    assert not any(verdicts(6, verdict="fail", loss=0.0, prompts=60))
    assert not any(verdicts(3, verdict="pass", loss=0.05, stop="verdict", prompts=60))


@pytest.mark.slow
def test_after_kills_nothing_is_doubled_and_only_calls_in_flight_are_paid_again(gvss):
    from benchmarks.run import killed

    found = killed(Path.cwd(), kills=4, prompts=100)
    assert found.records == found.distinct == 200 and found.repeated_calls <= 4 * found.concurrency
