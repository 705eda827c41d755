import base64
import os
from collections import Counter
from pathlib import Path

import pytest
from PIL import Image, PngImagePlugin

from tests.review.suites import NEW, OLD, as_files, ballot_in, both_runs, decoded, run_of, version_shown


def test_the_page_holds_a_blind_sample_with_each_version_on_the_left_equally_often(gvss):
    old, new = both_runs(30)
    gvss.ingest(old + new)
    found = gvss.json("review", OLD, NEW, "--prompts", 20)
    assert (found["prompts"], found["shared_prompts"], found["missing_images"]) == (20, 30, 0)
    questions, rows = ballot_in()
    assert len({row["prompt_id"] for row in rows}) == 20
    assert Counter(row["model_a"] for row in rows) == {OLD: 10, NEW: 10}
    for question, row in zip(questions, rows, strict=True):
        assert question["prompt"] == f"a drawing of {row['prompt_id'][1:]} cats"
        assert [version_shown(side["source"]) for side in question["sides"]] == [
            row["model_a"],
            row["model_b"],
        ]
    page = Path("review.html").read_text()
    assert not [word for word in ("zephyr", "img-7", "baseline", "candidate") if word in page]


def test_the_draw_follows_the_seed_and_not_the_order_of_the_log(gvss):
    old, new = both_runs(30)

    def drawn(old, *options):
        gvss("review", *as_files(gvss, old, new), "--prompts", 8, *options, code=0)
        return [(row["prompt_id"], row["model_a"]) for row in ballot_in()[1]]

    first = drawn(old)
    assert drawn(old[::-1]) == first
    assert {prompt for prompt, _ in drawn(old, "--seed", 1)} != {prompt for prompt, _ in first}


def test_paths_start_from_each_logs_own_folder_or_from_the_one_named(gvss):
    for folder, version in (("before", "7.1"), ("after", "7.2")):
        records = run_of(version, 2, folder)
        Path(folder, f"img-{version}").rename(Path(folder, "img"))
        gvss.write(
            [record | {"image": f"img/{n}.png"} for n, record in enumerate(records)], f"{folder}/run.jsonl"
        )
    gvss("ingest", "before/run.jsonl", "after/run.jsonl", code=0)
    gvss("review", OLD, NEW, code=0)
    (question, _), (row, _) = ballot_in()
    assert [version_shown(side["source"]) for side in question["sides"]] == [row["model_a"], row["model_b"]]

    Path("after").rename("moved")
    assert "--images DIR" in gvss("review", OLD, NEW, code=0).err
    assert gvss.json("review", OLD, NEW, "--images", "moved")["missing_images"] == 0


def test_only_images_are_embedded_and_only_their_pixels(gvss):
    old, new = both_runs(8)
    note = PngImagePlugin.PngInfo()
    note.add_text("model", "zephyr")
    Image.new("RGBA", (2000, 1000)).save("large.png", pnginfo=note)
    Path("notes.png").write_text("private notes")
    Path("cut.png").write_bytes(Path("large.png").read_bytes()[:2000])
    os.mkfifo("pipe.png")
    inline = "data:image/png;base64," + base64.b64encode(Path(new[0]["image"]).read_bytes()).decode()
    url = "https://images.invalid/1.png"
    names = ["large.png", inline, url, "notes.png", "cut.png", "pipe.png", "s3://bucket/1.png", None]
    new = [record | {"image": name} for record, name in zip(new, names, strict=True)]
    new[-1]["failure_status"] = "timeout"
    assert gvss.json("review", *as_files(gvss, old, new))["missing_images"] == 4
    sides = {
        row["prompt_id"]: question["sides"][row["model_b"] == NEW]
        for question, row in zip(*ballot_in(), strict=True)
    }
    large = decoded(sides["p0"]["source"])
    assert (large.size, large.getpixel((0, 0))) == ((2000, 1000), (255, 255, 255))
    assert b"zephyr" not in base64.b64decode(sides["p0"]["source"].partition(",")[2])
    assert (version_shown(sides["p1"]["source"]), sides["p2"]["source"]) == (NEW, url)
    assert [sides[f"p{n}"] for n in range(3, 8)] == [{"source": None, "failed": n == 7} for n in range(3, 8)]


@pytest.mark.parametrize(
    ("lacking", "advice"), [("image", "--map image="), ("prompt_id", "--map prompt_id=")]
)
def test_a_log_without_what_the_page_needs_says_what_to_add(gvss, lacking, advice):
    runs = [[record | {lacking: None} for record in run] for run in both_runs(2)]
    assert advice in " ".join(gvss("review", *as_files(gvss, *runs), code=3).err.split())
    assert not Path("review.html").exists()


def test_prompts_that_one_version_lacks_are_counted_and_left_out(gvss):
    old, new = both_runs(5)
    found = gvss("review", *as_files(gvss, old, new[:3]), "--format", "json", code=0)
    assert (found.json["prompts"], found.warnings) == (3, ["missing_prompts"])
