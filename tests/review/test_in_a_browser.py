"""Both pages as people use them, in Chromium."""

import csv
from pathlib import Path

import pytest

from tests.review.browser import DESK, PHONE, chromium, opened, scrolls_sideways
from tests.review.suites import HOSTILE, NEW, OLD, as_files, both_runs, scored_runs, version_shown

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def browser():
    with chromium() as started:
        yield started


def baseline_side(page):
    """By its colour, as a voter would know it."""
    return "b" if version_shown(page.locator(".frame img").first.get_attribute("src")) == NEW else "a"


def save(page, button="#save"):
    with page.expect_download() as download:
        page.click(button)
    download.value.save_as("votes.csv")
    with Path("votes.csv").open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def test_someone_votes_reloads_midway_saves_and_the_gate_reads_it(gvss, browser):
    old, new = both_runs(40)
    gvss.ingest(old + new)
    gvss("review", OLD, NEW, "--prompts", 20, code=0)
    page = opened(browser, "review.html", PHONE, "dark")
    assert not scrolls_sideways(page) and page.locator(".choices").bounding_box()["y"] < 667 - 44
    for _ in range(8):
        page.keyboard.press({"a": "ArrowLeft", "b": "ArrowRight"}[baseline_side(page)])
    prompt = page.inner_text("#prompt")
    page.reload()
    assert (page.inner_text("#place"), page.inner_text("#prompt")) == ("9 of 20", prompt)
    assert len(save(page)) == 8

    # A slip is taken back, and becomes a tie.
    page.keyboard.press("ArrowLeft")
    page.keyboard.press("Backspace")
    page.get_by_role("button", name="Tie").tap()
    for _ in range(11):
        assert "zephyr" not in page.content() and "img-7" not in page.content()
        page.locator(f".side[data-vote={baseline_side(page)}]").tap()
        # Or the next tap would be the second of a double tap.
        page.wait_for_timeout(500)
    assert len(save(page, "#save-all")) == 20 and "zephyr" not in page.content()

    result = gvss.json("drift-test", OLD, NEW, "--votes", "votes.csv", code=1)
    (found,) = result["comparisons"]
    assert [found["votes"][key] for key in ("wins", "ties", "losses")] == [0, 1, 19]
    assert (found["win_rate"], result["warnings"]) == (0.025, [])

    gvss("review", OLD, NEW, "--prompts", 20, "--seed", 1, code=0)
    page.reload()
    assert page.inner_text("#place") == "1 of 20"


def test_prompts_stay_text_on_the_review_page_and_come_back_whole(gvss, browser):
    old, new = (
        [record | {"prompt": text, "prompt_id": text} for record, text in zip(run, HOSTILE, strict=True)]
        for run in both_runs(len(HOSTILE))
    )
    new[0]["image"], new[1]["image"] = 'https://images.invalid/"><b>x</b>.png', "gone.png"
    files = as_files(gvss, old, new)
    gvss("review", *files, code=0)
    page, shown = opened(browser, "review.html"), []
    for _ in HOSTILE:
        shown.append(page.locator("#prompt").text_content())
        if shown[-1] in HOSTILE[:2]:
            page.get_by_text("This image is missing.").wait_for()
        assert page.locator("#prompt *, .frame b").count() == 0
        page.keyboard.press("t")
    assert sorted(shown) == sorted(HOSTILE) and page.title() == "Which image is better?"
    assert not [row for row in save(page) if row["prompt_id"].startswith("=")]
    result = gvss("drift-test", *files, "--votes", "votes.csv", "--format", "json", code=3)
    assert (result.json["comparisons"][0]["votes"]["ties"], result.warnings) == (len(HOSTILE), [])


@pytest.mark.parametrize(("device", "scheme"), [(PHONE, "dark"), (DESK, "light")])
def test_the_gates_page_fits_and_names_stay_text(gvss, browser, device, scheme):
    old, new = scored_runs(40)
    for record, text in zip(new, [*HOSTILE, "W" * 300], strict=False):
        record |= {"image": f"{text}.png"}
    for record, text in zip(old, [*HOSTILE, "W" * 300], strict=False):
        record |= {"prompt": text}
    old[9]["image"] = 'https://images.invalid/"><b>x</b>.png'
    gvss("drift-test", *as_files(gvss, old, new), "--html", "gate.html", code=1)
    page = opened(browser, "gate.html", device, scheme)
    assert not scrolls_sideways(page)
    assert page.locator(".losses h3").all_text_contents()[: len(HOSTILE)] == HOSTILE
    assert {f"{HOSTILE[0]}.png", old[9]["image"]} <= set(page.locator("small").all_text_contents())
    assert page.locator("script, h3 *, small *").count() == 0
    assert (page.locator(".absent").count(), page.locator("img").count()) == (7, 13)
    left, right = (page.locator(".sides figure").nth(side).bounding_box() for side in (0, 1))
    assert left["y"] == right["y"] and left["x"] + left["width"] <= right["x"]
