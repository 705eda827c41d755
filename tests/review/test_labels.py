"""From a loop's log or a run, through the labelling page, to a diagnostic model."""

from pathlib import Path

import pytest
from PIL import Image

from tests.review.suites import BLUE, NEW, RED, answered, ballot_in, both_runs, decoded


def loop_log(episodes):
    """Blue pictures are fine. An episode has no retry, one or two, and its last picture is fine."""
    records = []
    for episode in range(episodes):
        for step in range(last := episode % 3 + 1):
            image = f"{episode}-{step}.png"
            Image.new("RGB", (20 + episode, 20 + step), BLUE if step == last - 1 else RED).save(image)
            own = {"action": "resample"} if step else {"action": "evaluate", "probe": True}
            own |= {"episode_id": f"e{episode}", "step": step, "image": image, "prompt": f"{episode} cats"}
            own |= {"provider": "zephyr", "evaluator_version": "3", "user": "ann@example.com", "cost": 1}
            records.append(own | {"report": "pass" if step == last - 1 else "fail", "task_cell": "cats"})
    return records


def by_colour(_, pictures):
    return "ok" if decoded(pictures[0]).getpixel((0, 0)) == BLUE else "blur"


def fitted(gvss):
    (entry,) = gvss.json("fit", "diagnostic")["models"]
    model = gvss.json("models", "show", entry["id"])
    model = model.get("artifact", model)
    return {
        (table, row["action"], row["state"]): {name: n for name, n in row["counts"].items() if n}
        for table in ("observation", "transition")
        for row in model[f"{table}_rows"]
        if row["n"]
    }


@pytest.mark.slow
def test_a_loop_s_pictures_are_labelled_blind_and_disputes_are_settled(gvss):
    gvss.ingest(loop_log(12))
    assert gvss.json("review", "--label")["prompts"] == 24
    page, (questions, rows) = Path("review.html").read_text(), ballot_in()
    assert '"fail"' not in page and "resample" not in page and "example.com" not in str(rows)
    assert {(row["evaluator_version"], row["task_cell"], "cost" in row) for row in rows} == {
        ("3", "cats", False)
    }
    # The last picture of an episode is not always shown last.
    assert "blur" in {q["prompt"]: by_colour(0, [q["sides"][0]["source"]]) for q in questions}.values()
    gvss("review", "--label", "--disputed", code=3)

    ann = answered("review.html", by_colour)
    assert gvss.ingest(ann)["added"] == 24 and gvss.ingest(ann)["added"] == 0
    agreed = fitted(gvss)
    assert agreed["observation", "evaluate", "ok"] == {"pass": 4}
    assert agreed["observation", "evaluate", "blur"] == {"fail": 8}
    assert agreed["transition", "resample", "blur"] == {"ok": 4, "blur": 4}

    def slip(prompt, pictures):
        return "noise" if decoded(pictures[0]).size == (22, 21) else by_colour(prompt, pictures)

    gvss.ingest(answered("review.html", slip, "bo"))
    assert fitted(gvss) != agreed
    assert gvss.json("review", "--label", "--disputed")["prompts"] == 1
    assert ballot_in()[0][0]["hint"] == "People differ: It is blurred; It is grainy or speckled."
    gvss.ingest(answered("review.html", by_colour, "cy"))
    assert fitted(gvss) == agreed
    gvss("review", "--label", "--disputed", code=3)


def test_whole_episodes_are_drawn_whatever_their_reports(gvss):
    log = loop_log(30)

    def drawn(records, store):
        gvss.ingest(records, "--store", store)
        gvss("review", "--label", "--prompts", 7, "--store", store, code=0)
        return sorted((row["episode_id"], row["step"]) for row in ballot_in()[1])

    steps = drawn(log, "one")
    episodes = {episode for episode, _ in steps}
    assert len(episodes) == 7 and len(steps) == sum(record["episode_id"] in episodes for record in log)
    assert drawn([record | {"report": "fail"} for record in log[::-1]], "two") == steps


@pytest.mark.slow
def test_a_run_s_pictures_are_labelled_beside_what_its_judge_said(gvss):
    old, new = both_runs(10)
    judged = [record | {"reward": n / 10, "evaluator": "eye"} for n, record in enumerate(new)]
    gvss.ingest([*old, *judged[:9], judged[9] | {"failure_status": "timeout"}])
    gvss.configure('[diagnostic]\nstates = ["ok", "six_fingers"]')
    assert gvss.json("review", NEW, "--label", "--threshold", 0.3)["prompts"] == 9
    assert (
        "Six fingers" in Path("review.html").read_text() and "blurred" not in Path("review.html").read_text()
    )
    gvss.ingest(answered("review.html", by_colour))
    assert fitted(gvss) == {("observation", "evaluate", "ok"): {"pass": 6, "fail": 3}}
    gvss.ingest(answered("review.html", lambda prompt, _: "six_fingers" if "4" in prompt else "ok", "bo"))
    gvss("review", NEW, "--label", "--disputed", code=0)
    assert [question["prompt"] for question in ballot_in()[0]] == ["a drawing of 4 cats"]
