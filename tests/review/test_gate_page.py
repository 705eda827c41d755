import re
from pathlib import Path

import pytest

from tests.review.suites import NEW, OLD, as_files, scored_runs, version_shown


def sources():
    return re.findall('<img src="(.*?)"', Path("gate.html").read_text())


@pytest.mark.parametrize("has_store", [True, False])
def test_the_prompts_that_lost_most_are_shown_with_their_text_and_both_images(gvss, has_store):
    old, new = scored_runs(40)
    if has_store:
        gvss.ingest(old + new)
    runs = [OLD, NEW] if has_store else as_files(gvss, old, new)
    assert "a drawing of 0 cats" in gvss("drift-test", *runs, "--html", "gate.html", code=1).out
    assert re.findall("a drawing of (\\d+) cats", Path("gate.html").read_text()) == list("0123456789")
    assert list(map(version_shown, sources())) == [OLD, NEW] * 10


def test_of_several_images_it_shows_the_baselines_best_and_the_candidates_worst(gvss):
    old, new = scored_runs(40)
    old.insert(0, old[0] | {"image": "dull.png", "reward": 0.9})
    new.insert(0, new[0] | {"image": "fair.png", "reward": 0.01})
    lost = gvss.json("drift-test", *as_files(gvss, old, new), code=1)["comparisons"][0]["worst_prompts"]
    (first,) = (prompt for prompt in lost if prompt["prompt_id"] == "p0")
    assert (first["baseline_image"], first["candidate_image"]) == ("img-7.1/0.png", "img-7.2/0.png")


def test_a_pass_has_a_page_too_and_a_file_that_is_no_image_stays_out_of_it(gvss):
    old, new = scored_runs(40)
    Path(new[0]["image"]).write_text("private notes")
    line = ["drift-test", *as_files(gvss, old, new), "--margin", 0.95, "--format", "json"]
    assert "missing_images" in gvss(*line, "--html", "gate.html", code=0).warnings
    page = Path("gate.html").read_text()
    assert len(sources()) == 19 and "not a readable image" in page and "private" not in page
    result = gvss(*line, "--html", "old.jsonl/gate.html", code=4)
    assert result.json["verdict"] == "pass" and "cannot_write" in result.warnings


def test_with_no_images_the_page_has_the_prompts_and_says_what_to_log(gvss):
    runs = ([record | {"image": None} for record in run] for run in scored_runs(40))
    assert not gvss("drift-test", *as_files(gvss, *runs), "--html", "gate.html", code=1).err
    page = Path("gate.html").read_text()
    assert "a drawing of 0 cats" in page and "<code>image</code>" in page and not sources()
