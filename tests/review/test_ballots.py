"""From folders of pictures to a verdict or a ranking, with votes that are tied to the pictures."""

import hashlib
import shlex
from collections import Counter
from itertools import permutations
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import gvss as library
from gvss_cli.render.images import documents
from gvss_cli.store.pictures import keep_picture
from tests.review.suites import BLUE, NEW, OLD, RED, answered, ballot_in, both_runs, decoded, for_the_baseline
from tests.review.test_votes import gate, saved, votes_for


def folder_of(name, colour, count, suffix="png"):
    Path(name).mkdir(parents=True, exist_ok=True)
    for n in range(count):
        Image.new("RGB", (48 + n, 48), colour).save(Path(name, f"cat {n}.{suffix}"))


def next_command(result):
    return shlex.split(result.page.next_steps[0].partition("run: gvss ")[2])


@pytest.mark.slow
def test_two_people_vote_on_two_folders_and_the_printed_command_gives_the_verdict(gvss):
    folder_of("v1/out", RED, 21), folder_of("v2/out", BLUE, 20, "jpg")
    Path("v1/out/cat 3.txt").write_text("three cats", encoding="utf-16")
    Path("v2/out/settings.json").write_text('{"image_size": 48}')
    made = library.open().review(baseline="v1/out", candidate="v2/out")
    assert (made.baseline, made.candidate, made.prompts) == ("v1/out", "v2/out", 20)
    assert [notice.code for notice in made.warnings] == ["missing_prompts"]
    assert {"three cats", "cat 4"} < {question["prompt"] for question in ballot_in()[0]}
    ann = answered("review.html", for_the_baseline)
    bo = [vote | {"voter": "Bo"} | ({"winner": "tie"} if n < 5 else {}) for n, vote in enumerate(ann)]
    files = [saved(own, f"votes-{made.review}-{n}.csv") for n, own in enumerate((ann, bo))]
    own = Path(ann[0]["model_a"], ann[0]["prompt_id"] + (".png" if ann[0]["model_a"] == "v1/out" else ".jpg"))
    assert ann[0]["sha256_a"] == hashlib.sha256(own.read_bytes()).hexdigest()
    out = " ".join(gvss(*next_command(made), code=1).out.split())
    assert (
        "ann 0 0 20 0% bo 0 5 15 12%" in out and "the same answer 75% of the time, on the 20 prompts" in out
    )
    # As a shell gives the files where the pattern has no quotes.
    assert (
        gvss.json("drift-test", "v1/out", "v2/out", "--votes", *files, code=1)["comparisons"][0]["votes"][
            "voters"
        ]
        == 2
    )


@pytest.mark.slow
def test_votes_on_pictures_that_were_replaced_are_refused_until_they_are_cast_again(gvss):
    folder_of("old", RED, 12), folder_of("new", BLUE, 12)
    folders = "--baseline", "old", "--candidate", "new"
    gvss("review", *folders, code=0)
    first = saved(answered("review.html", lambda *_: "tie"), "first.csv")
    folder_of("new", (0, 0, 90), 2)
    refusal = gvss.json("drift-test", *folders, "--votes", first, code=4)["error"]
    assert refusal["code"] == "pictures_changed" and "new has now, for 2 prompts" in refusal["message"]
    assert (
        "pictures_not_checked"
        in gvss("drift-test", "OLD", "NEW", "--votes", first, "--format", "json").warnings
    )
    gvss("review", *folders, code=0)
    again = [
        vote
        for vote in answered("review.html", for_the_baseline, "bo")
        if vote["prompt_id"] in ("cat 0", "cat 1")
    ]
    result = gvss.json("drift-test", *folders, "--votes", first, "--votes", saved(again), code=3)
    votes = result["comparisons"][0]["votes"]
    assert (votes["ties"], votes["losses"], result["excluded"]) == (10, 2, {"other_pictures": 2})


def test_a_picture_may_be_named_as_a_blank_is(gvss):
    for folder, colour in (("old", RED), ("new", BLUE)):
        folder_of(folder, colour, 4)
        for number, name in enumerate(["NA", "NULL", "nan"]):
            Path(folder, f"cat {number}.png").rename(Path(folder, f"{name}.png"))
    assert "the 4 prompts" in gvss("review", "old", "new").out


def test_a_broken_file_in_a_folder_is_a_picture_that_the_model_failed_to_make(gvss):
    folder_of("old", RED, 2), folder_of("new", BLUE, 2)
    Path("new/cat 0.png").write_text("rate limit exceeded")
    for folder in ("old", "new"):
        Path(folder, "cat 1.png").rename(Path(folder, "cafe\u0301.png"))
    assert gvss.json("review", "old", "new")["missing_images"] == 0
    assert sum(side["failed"] for question in ballot_in()[0] for side in question["sides"]) == 1
    assert "named twice" in gvss("review", "old", "./old/", code=2).err
    assert "not a folder of pictures" in gvss("review", "--baseline", "old", "--candidate", "nwe", code=4).err


@pytest.mark.slow
def test_a_longer_review_begins_with_the_shorter_and_comes_in_parts_whose_votes_add_up(gvss, monkeypatch):
    folder_of("old", RED, 16), folder_of("new", BLUE, 16)
    short = library.open().review("old", "new", prompts=5)
    before = ballot_in()
    monkeypatch.setattr(documents, "PAGE_BYTES", documents._FRAME_BYTES + 5_000)
    made = library.open().review("old", "new")
    assert made.review == short.review and len(made.parts) > 2 and "B in all" in made.page.answer
    assert made.parts == {name: Path(name).stat().st_size for name in made.parts}
    questions, rows = ([item for name in made.parts for item in ballot_in(name)[kind]] for kind in (0, 1))
    assert (questions[:5], rows[:5]) == before
    for name in made.parts:
        saved(answered(name, for_the_baseline), f"votes-{made.review}-{name}.csv")
    assert gvss.json(*next_command(made), code=1)["comparisons"][0]["votes"]["losses"] == 16

    folder_of("new", (0, 0, 90), 16)
    monkeypatch.setattr(documents, "PAGE_BYTES", 20_000_000)
    assert library.open().review("old", "new").review != made.review and list(Path().glob("*.html")) == [
        Path("review.html")
    ]
    assert [row["model_a"] for row in ballot_in()[1]] != [row["model_a"] for row in rows]


@pytest.mark.slow
def test_votes_on_three_folders_give_their_ranking(gvss):
    for name, shade in (("dim", 60), ("bright", 220), ("fair", 140)):
        folder_of(name, (shade, 0, 0), 40)
    made = library.open().review("dim", "bright", "fair", prompts=102)
    votes = answered("review.html", lambda _, sides: "left" if brighter(*sides) else "right")
    sides = Counter((vote["model_a"], vote["model_b"]) for vote in votes)
    assert len(sides) == 6 and set(sides.values()) <= {16, 17, 18}
    assert len({(vote["prompt_id"], *sorted([vote["model_a"], vote["model_b"]])) for vote in votes}) == 102
    saved(votes, f"votes-{made.review}-ann.csv")
    assert [row["name"] for row in gvss.json(*next_command(made))["ranking"]] == ["bright", "fair", "dim"]


def brighter(left, right):
    return decoded(left).getpixel((0, 0)) > decoded(right).getpixel((0, 0))


@pytest.mark.slow
def test_pictures_that_the_store_keeps_are_shown_and_checked(gvss):
    old, new = both_runs(12)
    gvss.ingest([{"provider": "another", "reward": 1}])
    kept = [
        record | {"image": keep_picture(Path(".gvss"), Path(record["image"]).read_bytes())}
        for record in old + new
    ]
    gvss.ingest(kept)
    assert gvss.json("review", OLD, NEW)["missing_images"] == 0
    votes = saved(answered("review.html", for_the_baseline))
    result = gvss("drift-test", OLD, NEW, "--votes", votes, "--html", "gate.html", "--format", "json", code=1)
    assert not result.warnings and '"link": ".gvss/pictures/' in Path("gate.html").read_text()
    next(Path(".gvss/pictures").iterdir()).write_text("altered")
    assert gvss.json("review", OLD, NEW)["missing_images"] == 12


def alpha_by_definition(table):
    """One less the ratio of disagreement within prompts to that between any two answers."""
    units = [[answer for answer in row if answer is not None] for row in table]
    units = [unit for unit in units if len(unit) > 1]
    every = [answer for unit in units for answer in unit]
    within = sum(sum(a != b for a, b in permutations(unit, 2)) / (len(unit) - 1) for unit in units)
    return 1 - within / (sum(a != b for a, b in permutations(every, 2)) / (len(every) - 1))


def votes_of(table):
    return [
        vote | {"voter": f"v{voter}"}
        for prompt, row in enumerate(table)
        for voter, share in enumerate(row)
        if share is not None
        for vote in votes_for([share], prompts=[prompt], on_left=[(prompt + voter) % 2])
    ]


def test_agreement_is_krippendorffs_alpha(gvss):
    rng = np.random.default_rng(1)
    table = [
        [
            None if rng.random() < 0.3 else float(truth if rng.random() < 0.6 else rng.choice([0, 0.5, 1]))
            for _ in range(4)
        ]
        for truth in rng.choice([0, 0.5, 1], 60)
    ]
    found = gate(votes_of(table)).comparisons[0].votes
    assert found.agreement.alpha == pytest.approx(alpha_by_definition(table))
    rates = {f"v{n}": np.mean([row[n] for row in table if row[n] is not None]) for n in range(4)}
    assert {own.voter: own.win_rate for own in found.by_voter} == pytest.approx(rates)


@pytest.mark.slow
def test_agreement_with_nothing_to_go_by_and_a_voter_who_is_an_address(gvss):
    alike = gate(votes_of([[1, 1], [1, 1]])).comparisons[0].votes.agreement
    assert (alike.prompts, alike.share, alike.alpha) == (2, 1, None)
    apart = votes_of([[1, None], [None, 0]])
    result = gate([apart[0] | {"voter": "ann@example.com"}, apart[1]])
    assert result.comparisons[0].votes.agreement is None and "example.com" not in str(result.to_dict())


def test_a_voter_s_later_vote_counts_whichever_file_is_read_first(gvss):
    later, earlier = (
        [
            vote | {"voter": "ann", "voted_at": f"2026-03-0{day}T10:00:00.000Z"}
            for vote in votes_for([share] * 10)
        ]
        for day, share in ((9, 1), (1, 0))
    )
    assert gate([saved(later, "votes (1).csv"), saved(earlier)]).comparisons[0].win_rate == 1


@pytest.mark.slow
def test_a_ranking_refuses_votes_on_pictures_that_were_replaced(gvss):
    for name in "xyz":
        folder_of(name, RED, 3)
    gvss("review", *"xyz", code=0)
    votes = saved(answered("review.html", lambda *_: "tie"))
    assert not gvss("rank", "--votes", votes, "--format", "json").warnings
    folder_of("z", BLUE, 1)
    assert gvss.json("rank", "--votes", votes, code=4)["error"]["code"] == "pictures_changed"
