from pathlib import Path

import pytest

from gvss_cli.render.images import documents
from gvss_cli.review import gallery
from tests.review.suites import NEW, OLD, as_files, data_in, scored_runs, version_shown


def sources(prompt):
    return [data_in("gate.html")["embedded"].get(key) for key in prompt["pictures"]]


@pytest.mark.parametrize("has_store", [True, False])
def test_every_prompt_is_listed_with_its_text_its_scores_and_both_images(gvss, has_store):
    old, new = scored_runs(40)
    if has_store:
        gvss.ingest(old + new)
    runs = [OLD, NEW] if has_store else as_files(gvss, old, new)
    assert "a drawing of 0 cats" in gvss("drift-test", *runs, "--html", "gate.html", code=1).out
    (view,) = data_in("gate.html")["views"]
    assert {prompt["text"]: prompt["scores"] for prompt in view["prompts"]} == {
        f"a drawing of {n} cats": [1, n / 40] for n in range(40)
    }
    assert list(map(version_shown, sources(view["prompts"][0]))) == [OLD, NEW]


@pytest.mark.slow
def test_a_failed_cell_s_pictures_are_embedded_first_and_the_rest_are_links(gvss, monkeypatch):
    """The cell `odd` loses less on each prompt than a few prompts of the other do."""
    old, new = (
        [record | {"task_cell": ("even", "odd")[n % 2]} for n, record in enumerate(run)]
        for run in scored_runs(120)
    )
    for n, (before, after) in enumerate(zip(old, new, strict=True)):
        before["reward"], after["reward"] = (0.9, 0.3) if n % 2 else (1, 0) if n < 20 else (0.5, 0.7)
    line = "drift-test", *as_files(gvss, old, new), "--html", "pages/gate.html"
    gvss(*line, code=1)
    most = Path("pages/gate.html").stat().st_size - 25_000
    for module in (documents, gallery):
        monkeypatch.setattr(module, "PAGE_BYTES", most)
    gvss(*line, code=1)
    data = data_in("pages/gate.html")
    (view,) = data["views"]
    held = [prompt["cell"] for prompt in view["prompts"] if prompt["pictures"][1] in data["embedded"]]
    assert Path("pages/gate.html").stat().st_size <= most and len(view["prompts"]) == 120
    assert len(held) / 2 < held.count("odd") < len(held) < 60
    assert data["pictures"][view["prompts"][-1]["pictures"][1]]["link"].startswith("../img-7.2/")


def test_of_several_images_it_shows_the_baselines_best_and_the_candidates_worst(gvss):
    old, new = scored_runs(40)
    old.insert(0, old[0] | {"image": "dull.png", "reward": 0.9})
    new.insert(0, new[0] | {"image": "fair.png", "reward": 0.01})
    lost = gvss.json("drift-test", *as_files(gvss, old, new), code=1)["comparisons"][0]["worst_prompts"]
    (first,) = (prompt for prompt in lost if prompt["prompt_id"] == "p0")
    assert (first["baseline_image"], first["candidate_image"]) == ("img-7.1/0.png", "img-7.2/0.png")


@pytest.mark.slow
def test_a_pass_has_a_page_too_and_a_file_that_is_no_image_stays_out_of_it(gvss):
    old, new = scored_runs(40)
    Path(new[0]["image"]).write_text("private notes")
    line = ["drift-test", *as_files(gvss, old, new), "--margin", 0.95, "--format", "json"]
    assert "missing_images" in gvss(*line, "--html", "gate.html", code=0).warnings
    page = Path("gate.html").read_text()
    assert (
        len(data_in("gate.html")["embedded"]) == 79
        and "not a readable image" in page
        and "private" not in page
    )
    result = gvss(*line, "--html", "old.jsonl/gate.html", code=4)
    assert result.json["verdict"] == "pass" and "cannot_write" in result.warnings


def test_with_no_images_the_page_has_the_prompts(gvss):
    runs = ([record | {"image": None} for record in run] for run in scored_runs(40))
    assert not gvss("drift-test", *as_files(gvss, *runs), "--html", "gate.html", code=1).err
    first = data_in("gate.html")["views"][0]["prompts"][0]
    assert (first["text"], first["pictures"]) == ("a drawing of 0 cats", [])
