import csv
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import gvss as library
from tests.review.suites import NEW, OLD, as_files, both_runs

OTHER_SIDE = {1: 0, 0: 1, 0.5: 0.5}


def votes_for(shares, *, prompts=None, words=("a", "b", "tie"), on_left=None):
    """A vote for each of the candidate's shares, which is on the left in every other one."""
    votes = []
    for index, share in enumerate(shares):
        is_left = index % 2 if on_left is None else on_left[index]
        left, right = (NEW, OLD) if is_left else (OLD, NEW)
        winner = words[[1, 0, 0.5].index(share if is_left else OTHER_SIDE[share])]
        prompt = f"p{index if prompts is None else prompts[index]}"
        votes.append({"prompt_id": prompt, "model_a": left, "model_b": right, "winner": winner})
    return votes


def saved(votes, name="votes.csv"):
    with Path(name).open("w", newline="") as file:
        writer = csv.DictWriter(file, list(votes[0]))
        writer.writeheader()
        writer.writerows(votes)
    return name


def gate(votes, **options):
    return library.open().drift_test(OLD, NEW, votes=votes, **options)


def codes(result):
    return [notice.code for notice in result.warnings]


@pytest.mark.parametrize(("wins", "code"), [(30, 1), (50, 3), (64, 0)])
def test_without_ties_the_interval_is_clopper_and_pearsons(gvss, wins, code):
    file = saved(votes_for([1] * wins + [0] * (100 - wins)))
    result = gvss.json("drift-test", OLD, NEW, "--votes", file, code=code)
    (found,) = result["comparisons"]
    assert (found["metric"], found["unit"], found["margin"], result["warnings"]) == (
        "votes",
        "prompt",
        0.05,
        [],
    )
    assert (found["win_rate"], found["overall"]["estimate"]) == pytest.approx((wins / 100, wins / 100 - 0.5))
    assert found["votes"]["interval"] == pytest.approx(stats.binomtest(wins, 100).proportion_ci(), abs=0.002)
    assert not Path(".gvss").exists()


@pytest.mark.slow
def test_the_margin_is_on_the_win_rate(gvss):
    votes = votes_for([1] * 200 + [0] * 200)
    # A pass needs a bound on one side only, which is 0.4578.
    verdicts = [gate(votes, margin=margin).verdict for margin in (0.04, 0.045, "8%", "9%")]
    assert verdicts == ["inconclusive", "pass"] * 2
    assert "Collect votes on about" in gate(votes, margin=0.02).comparisons[0].next_step
    assert "below 0.5" in gvss("drift-test", OLD, NEW, "--votes", saved(votes), "--margin", 0.5, code=2).err


def test_a_prompt_counts_once_however_many_vote_on_it(gvss):
    (found,) = gate(votes_for([1] * 200 + [0, 0, 0.5], prompts=[0] * 200 + [1, 2, 3])).comparisons
    assert (found.win_rate, found.overall.n_candidate, found.verdict) == (1.5 / 4, 4, "inconclusive")
    assert (found.votes.wins, found.votes.ties, found.votes.losses) == (200, 1, 2)


def test_the_usual_spellings_mean_the_same(gvss):
    spellings = [
        ("A", "B", "Tie"),
        ("model_a", "model_b", "tie (bothbad)"),
        ("leftvote", "rightvote", "tievote"),
        (" Left ", "right", "both_bad"),
        ("A is better", "Image B", "draw"),
        ("1", "2.0", "about the same"),
    ]
    votes = [vote for words in spellings for vote in votes_for([1, 1, 1, 0, 0.5], words=words)]
    votes += [votes[0] | {"winner": name} for name in (NEW, OLD.upper(), "", "skip")]
    votes += [votes[0] | {"model_a": "another"}]
    result = gate(saved(votes))
    found = result.comparisons[0].votes
    assert (found.wins, found.ties, found.losses) == (19, 6, 7)
    assert result.excluded == {"no_vote": 2, "not_compared": 1}


@pytest.mark.parametrize(
    ("change", "code", "message"),
    [
        ({"winner": "maybe"}, 4, "line 4: the winner 'maybe' is not clear"),
        ({"winner": "1"}, 4, "line 4: the winner '1' is not clear"),
        ({"model_b": ""}, 4, "line 4: model_b is empty"),
        ({"prompt_id": ""}, 4, "line 4: prompt_id is missing"),
    ],
)
def test_a_vote_that_is_not_clear_is_named(gvss, change, code, message):
    votes = votes_for([1, 0, 1])
    votes[2] |= change
    assert message in " ".join(gvss("drift-test", OLD, NEW, "--votes", saved(votes), code=code).err.split())


@pytest.mark.slow
def test_mistaken_names_and_columns_get_their_fix(gvss):
    votes = [
        {"choice" if key == "winner" else key: value for key, value in vote.items()}
        for vote in votes_for([0] * 20)
    ]
    line = ["--votes", saved(votes)]
    assert "--map winner=COLUMN" in gvss("drift-test", OLD, NEW, *line, code=4).err
    line += ["--map", "winner=choice"]
    gvss("drift-test", OLD, NEW, *line, code=1)
    assert NEW in gvss("drift-test", OLD, "zephyr@7.3", *line, code=3).err
    assert "two names" in gvss("drift-test", *line, code=2).err
    assert "no store at mistyped" in gvss("drift-test", OLD, NEW, *line, "--store", "mistyped", code=1).err
    gvss("drift-test", OLD, NEW, *line, "--metric", "judge", code=2)


def test_several_files_a_frame_and_a_filter(gvss):
    ann, bo = (
        [vote | {"voter": voter, "id": index} for index, vote in enumerate(votes_for([share] * 20))]
        for voter, share in (("ann", 1), ("bo", 0))
    )
    line = ["drift-test", OLD, NEW, "--votes", saved(ann, "ann.csv"), "--votes", saved(bo, "bo.csv")]
    assert gvss.json(*line, "--margin", 0.3)["comparisons"][0]["win_rate"] == 0.5
    result = gate(pd.DataFrame(ann + bo), where="voter=bo")
    assert (result.verdict, result.comparisons[0].votes.wins, result.excluded) == ("fail", 0, {"where": 20})


@pytest.mark.slow
def test_a_side_that_wins_too_often_is_told_from_a_version_that_does(gvss):
    def doubts(votes):
        return " ".join(allowance.reason for allowance in gate(votes).comparisons[0].allowances)

    on_left = np.arange(200) % 2
    assert "side whatever it shows" in doubts(votes_for([*on_left[:100], *[1, 1, 0, 0] * 25]))
    assert doubts(votes_for([1, 1, 1, 1, 1, 1, 0, 0] * 25)) == ""
    assert "model_b in 100% of the votes" in doubts(votes_for([0] * 50, on_left=[0] * 50))


@pytest.mark.parametrize("has_store", [True, False])
@pytest.mark.slow
def test_votes_get_their_prompts_cells_fields_and_images_from_the_runs(gvss, has_store):
    old, new = (
        [
            record | {"task_cell": "xy"[n % 2], "style": "ink" if n < 20 else "oil"}
            for n, record in enumerate(run)
        ]
        for run in both_runs(80)
    )
    if has_store:
        gvss.ingest(old + new)
    runs = [OLD, NEW] if has_store else as_files(gvss, old, new)
    file = saved(votes_for([0] * 20 + [1, 1, 1, 1, 0, 0] * 10 + [1]))
    result = gvss("drift-test", *runs, "--votes", file, "--explore", "--format", "json", code=1)
    (found,) = result.json["comparisons"]
    assert {cell["task_cell"]: cell["n_candidate"] for cell in found["cells"]} == {"x": 40, "y": 40, "all": 1}
    assert [found["slices"][0][key] for key in ("name", "estimate", "status")] == ["style=ink", -0.5, "worse"]
    assert found["worst_prompts"][0] == {
        **{
            "prompt_id": "p0",
            "task_cell": "x",
            "baseline": 1,
            "candidate": 0,
            "prompt": "a drawing of 0 cats",
        },
        **{"baseline_image": "img-7.1/0.png", "candidate_image": "img-7.2/0.png"},
    }
    assert result.warnings == ["unknown_prompts"]


@pytest.mark.slow
def test_the_planned_number_of_votes_passes_an_equal_version_as_often_as_promised(gvss):
    plan = gvss.json("plan", "suite", "--votes", "--margin", 0.1)
    count = plan["votes"]
    passing = next(wins for wins in range(count) if stats.binomtest(wins, count).proportion_ci(0.9).low > 0.4)
    assert stats.binom.sf(passing - 1, count, 0.5) == pytest.approx(0.9, abs=0.03)
    verdicts = [
        gate(votes_for([1] * wins + [0] * (count - wins)), margin=0.1).verdict
        for wins in (passing - 2, passing + 1)
    ]
    assert verdicts == ["inconclusive", "pass"]
    assert gvss.json("plan", "suite", "--votes", "--margin", 0.1, "--ties", 0.5)["votes"] == pytest.approx(
        count / 2, rel=0.2
    )
    assert gvss.json("plan", "suite", "--spread", 0.2, "--margin", 0.1)["votes"] == count


@pytest.mark.parametrize("names", [("1.0", "2.0"), ("A", "B"), ("0.5", "0.6")])
def test_a_winner_that_is_both_a_name_and_a_vote_is_not_guessed(gvss, names):
    sides = [names[:: 1 if index % 2 else -1] for index in range(400)]
    votes = [
        {"prompt_id": n, "model_a": a, "model_b": b, "winner": names[n < 40]}
        for n, (a, b) in enumerate(sides)
    ]
    assert "is a model's name" in gvss("drift-test", *names, "--votes", saved(votes), code=4).err
    votes = [vote | {"winner": "left" if vote["model_a"] == vote["winner"] else "right"} for vote in votes]
    (found,) = gvss.json("drift-test", *names, "--votes", saved(votes), code=1)["comparisons"]
    assert found["win_rate"] == 0.1


def test_names_that_differ_only_in_case_each_win_their_own_votes(gvss):
    votes = [{"prompt_id": n, "model_a": "flux", "model_b": "FLUX", "winner": "flux"} for n in range(100)]
    assert library.open().drift_test("flux", "FLUX", votes=votes).reward_comparisons[0].win_rate == 0


@pytest.mark.parametrize(
    ("others", "voted", "verdict"),
    [
        ({}, 400, "inconclusive"),
        ({"failure_status": "timeout"}, 400, "inconclusive"),
        ({"failure_status": "timeout"}, 800, "pass"),
        ({"cost": 1}, 400, "pass"),
    ],
)
@pytest.mark.slow
def test_votes_do_not_pass_a_run_that_died_halfway(gvss, others, voted, verdict):
    old, new = both_runs(800)
    gvss.ingest(old + new[:400] + [record | others for record in new[400:] if others])
    result = gate(votes_for([0.5] * voted), on_inconclusive="pass")
    assert (result.verdict, result.exit_code) == (verdict, 0 if verdict == "pass" else 3)


def test_exploring_names_the_columns_of_the_votes_that_it_leaves_out(gvss):
    votes = [vote | {"style": "ink" if n < 20 else "oil"} for n, vote in enumerate(votes_for([0.5] * 100))]
    assert "not explored: style" in repr(gate(votes, explore=True))
    assert "fields_not_explored" not in codes(gate(votes, explore=True, by="style"))


@pytest.mark.parametrize("names", [(OLD, NEW), ("7.1", "7.2")])
@pytest.mark.slow
def test_one_file_of_both_versions_gives_the_review_its_images_and_the_votes_their_cells(gvss, names):
    old, new = both_runs(60)
    file = gvss.write([record | {"task_cell": "cats"} for record in old + new], "both.jsonl")
    page = gvss.json("review", *names, "--file", file)
    assert (page["prompts"], page["missing_images"]) == (60, 0)
    spelled = {OLD: page["baseline"], NEW: page["candidate"]}
    votes = [{key: spelled.get(value, value) for key, value in vote.items()} for vote in votes_for([0] * 60)]
    (found,) = gvss.json("drift-test", *names, "--file", file, "--votes", saved(votes), code=1)["comparisons"]
    assert (found["win_rate"], [cell["task_cell"] for cell in found["cells"]]) == (0, ["cats"])


def tally(result):
    found = result.reward_comparisons[0]
    return found.votes.wins, found.votes.losses, found.votes.ties, round(found.win_rate, 9)


def battles(shares, **more):
    return [vote | {"prompt_id": None} | more for vote in votes_for(shares)]


@pytest.mark.slow
def test_votes_with_no_prompts_each_stand_alone(gvss):
    shares = [1] * 10 + [0] * 30 + [0.5] * 10
    result = gate(battles(shares, voter="ann"))
    assert (tally(result), codes(result)) == ((10, 30, 10, 0.3), ["no_prompt_ids"])
    assert (
        result.comparisons[0].votes
        == gate([vote | {"voter": "ann"} for vote in votes_for(shares)]).comparisons[0].votes
    )
    # A copy adds nothing, but a file with the same totals is no copy.
    files = [
        saved(battles(own), f"{n}.csv") for n, own in enumerate([[1, 1, 0, 0], [1, 1, 0, 0], [0, 0, 1, 1]])
    ]
    assert tally(gate(files)) == (4, 4, 0, 0.5)


def test_votes_that_share_a_question_do_not_stand_alone(gvss):
    line = "drift-test", OLD, NEW, "--votes", saved(battles([1] * 100, question_id=7))
    assert "--map prompt_id=question_id" in gvss(*line, code=4).err
    gvss(*line, "--map", "prompt_id=question_id", code=3)


@pytest.mark.slow
def test_votes_with_no_prompts_do_not_pass_a_run_that_died_halfway(gvss):
    old, new = both_runs(800)
    gvss.ingest(old + new[:400])
    assert gate(battles([0.5] * 400), on_inconclusive="pass").exit_code == 3
    line = "drift-test", OLD, NEW, "--votes", saved(battles([0.5] * 4)), "--proxy", "reward"
    assert "no prompt_id" in gvss(*line, code=2).err


@pytest.mark.parametrize(
    ("scale", "winners"),
    [("1:2", [1.1, 1.5, 2, 1]), ("winner=1:-1", [0.8, 0, -1, 1]), ("0:5", [0.5, "tie", 5, 0])],
)
def test_a_vote_may_be_a_share_of_a_win(gvss, scale, winners):
    votes = [
        vote | {"winner": winners[n % 4]} for n, vote in enumerate(votes_for([0] * 40, on_left=[0] * 40))
    ]
    assert tally(gate(saved(votes), range=scale)) == (10, 20, 10, 0.4)
    assert "--range A:B" in gvss("drift-test", OLD, NEW, "--votes", "votes.csv", code=4).err
    line = "drift-test", OLD, NEW, "--votes", saved([*votes, votes[0] | {"winner": -9}]), "--range", scale
    assert "--recode winner=-9:skip" in gvss(*line, code=4).err
    assert gvss.json(*line, "--recode", "winner=-9:skip", code=3)["comparisons"][0]["win_rate"] == 0.4


def test_both_games_of_a_pair_are_read_with_their_sides_swapped(gvss):
    scores = [("A>>B", "B>A"), ("A>B", "A<<B"), ("B>A", "B>A"), ("A=B", "B=A")] * 10
    judged = [
        {"question_id": n, "model": NEW, "games": [{"judgment": "Well...", "score": score} for score in own]}
        for n, own in enumerate(scores)
    ]
    line = "drift-test", OLD, NEW, "--votes", (file := gvss.write(judged))
    one_game = "--map", "winner=games.0.score", "--map", "model_b=model", "--set", f"model_a={OLD}"
    for options in ((), one_game):
        assert "--set baseline=NAME" in gvss(*line, *options, code=4).err
    result = gate(file, set={"baseline": OLD})
    assert (tally(result), result.comparisons[0].overall.n_candidate) == ((10, 50, 20, 0.25), 40)
    named = [row | {"baseline": OLD} for row in [*judged, judged[0] | {"games": [None, {"score": None}]}]]
    result = gate(gvss.write(named))
    assert (tally(result), result.excluded) == ((10, 50, 20, 0.25), {"no_vote": 2})


def test_a_name_with_a_stray_mark_is_the_same_model(gvss):
    votes = votes_for([1] * 10 + [0] * 30)
    for vote, name in zip(votes[10::2], [f"{OLD}.", f'"{OLD}"', f"{OLD.upper()} ,"], strict=False):
        vote |= {"model_a": name, "winner": OLD}
    result = gate(votes)
    assert (tally(result), result.excluded, codes(result)) == ((10, 30, 0, 0.25), {}, [])


@pytest.mark.parametrize("has_runs", [False, True])
@pytest.mark.slow
def test_votes_on_a_name_that_nearly_matches_are_named(gvss, has_runs):
    votes = votes_for([1] * 10 + [0] * 30)
    votes[10]["model_a"], votes[12]["model_a"] = f"{OLD}+", "other"
    runs = as_files(gvss, *both_runs(40)) if has_runs else [OLD, NEW]
    line = "drift-test", *runs, "--votes", saved(votes)
    (warning,) = gvss.json(*line, code=1)["warnings"]
    assert (
        f"1 vote on '{OLD}+'." in warning["message"]
        and f"--recode model_a={OLD}+:{OLD}" in warning["message"]
    )
    assert gvss.json(*line, "--recode", f"model_a={OLD}+:{OLD}", code=1)["excluded"] == {"not_compared": 1}


def test_a_voter_weighs_the_same_however_they_typed_their_name(gvss):
    names = ["ann", "Ann", "ann.", "\uff41nn", "bo"]
    votes = [vote | {"voter": names[n // 10]} for n, vote in enumerate(votes_for([1] * 40 + [0] * 10))]
    (found,) = gate(votes).comparisons
    assert (found.votes.voters, found.win_rate) == (2, pytest.approx(0.5))
