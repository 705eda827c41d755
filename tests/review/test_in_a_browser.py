"""The three pages as people use them, in Chromium: by touch on a dark phone, and by keyboard on a light desktop."""

import csv
import json
from pathlib import Path

import pytest
from PIL import Image

from gvss_cli.review import gallery
from tests.review.browser import DESK, PHONE, chromium, opened, scrolls_sideways
from tests.review.suites import (
    BLUE,
    HOSTILE,
    NEW,
    OLD,
    RED,
    answered,
    as_files,
    both_runs,
    for_the_baseline,
    scored_runs,
)
from tests.review.test_labels import by_colour, loop_log

pytestmark = pytest.mark.slow
ON_BOTH = pytest.mark.parametrize(
    ("device", "scheme"), [(PHONE, "dark"), (DESK, "light")], ids=["phone", "desk"]
)
LONG_PROMPT = ", ".join(["a shop sign with small lettering"] * 60)


@pytest.fixture(scope="module")
def browser():
    with chromium() as started:
        yield started


class Person:
    """Taps on a phone, and types on a desktop."""

    def __init__(self, page, name=None):
        self.page, self.has_touch = page, page.viewport_size == PHONE["viewport"]
        if name:
            self.begin(name)

    def begin(self, name):
        self.page.fill("#name", name)
        self.do("#welcome button", "Enter")

    def do(self, button, key):
        if not self.has_touch:
            return self.page.keyboard.press(key)
        box = self.page.locator(button).first.bounding_box()
        self.page.touchscreen.tap(box["x"] + box["width"] / 2, box["y"] + box["height"] / 2)
        # Or the next tap would be the second of a double tap.
        return self.page.wait_for_timeout(420)

    def answer(self, choose):
        pictures = self.page.locator("#pictures img").evaluate_all("all => all.map(one => one.src)")
        button = f"button[value={choose(self.page.text_content('#prompt'), pictures)}]"
        self.do(button, self.page.get_attribute(button, "data-key"))

    def save(self):
        with self.page.expect_download() as download:
            self.page.press("#save", "Enter")
        download.value.save_as(name := download.value.suggested_filename)
        assert name in self.page.inner_text("#saved")
        with Path(name).open(encoding="utf-8", newline="") as file:
            return name, list(csv.DictReader(file) if name.endswith(".csv") else map(json.loads, file))

    @property
    def place(self):
        return self.page.inner_text("#place")

    @property
    def view(self):
        """The width of the viewer's picture, and where its corner is."""
        box = self.page.locator("#viewer[open] img").bounding_box()
        return round(box["width"]), round(box["x"]), round(box["y"])


def fits(page, selector):
    width, height = page.viewport_size.values()
    boxes = [found.bounding_box() for found in page.locator(selector).all()]
    return boxes and all(
        box["x"] + box["width"] <= width and box["y"] + box["height"] <= height for box in boxes
    )


@ON_BOTH
def test_two_people_vote_in_one_browser_and_nothing_but_a_vote_votes(gvss, browser, device, scheme):
    old, new = ([record | {"prompt": LONG_PROMPT} for record in run] for run in both_runs(8))
    files = as_files(gvss, old, new)
    review = gvss.json("review", *files, "--prompts", 4)["review"]
    ann = Person(page := opened(browser, "review.html", device, scheme), "Ann")
    assert review in page.title() and not scrolls_sideways(page) and fits(page, "#choices button, nav button")
    page.keyboard.press("ArrowDown")
    page.wait_for_function("() => document.getElementById('prompt').scrollTop > 0")
    assert ann.place == "1 of 4"
    for _ in range(3):
        ann.answer(for_the_baseline)
        assert page.evaluate("document.getElementById('prompt').scrollTop") == 0
    for button, key in [("#back", "ArrowLeft")] * 2 + [("#next", "ArrowRight")] * 2 + [("#skip", "s")]:
        ann.do(button, key)
    assert ann.place == "4 of 4 done" and "zephyr" not in page.content() and "img-7" not in page.content()

    # The review is made again with more prompts, and someone else opens it first.
    gvss("review", *files, "--prompts", 5, code=0)
    page.reload()
    bo = Person(page, "Bo")
    assert bo.place == "1 of 5"
    bo.answer(lambda *_: "tie")
    assert bo.save()[0] == f"votes-{review}-bo.csv"
    page.click("#person")
    ann.begin(" ANN")
    assert ann.place == "5 of 5"
    ann.answer(for_the_baseline)
    rows, expected = ann.save()[1], answered("review.html", for_the_baseline, "ANN")
    expected[3]["winner"] = "skip"
    assert all(row.pop("voted_at") for row in rows) and rows == expected

    result = gvss.json("drift-test", *files, "--votes", f"votes-{review}-*.csv", code=3)
    found = result["comparisons"][0]["votes"]
    assert [(own["voter"], own["ties"], own["losses"]) for own in found["by_voter"]] == [
        ("ann", 0, 4),
        ("bo", 1, 0),
    ]
    assert (result["warnings"], result["excluded"]) == ([], {"no_vote": 1})


@pytest.mark.parametrize(
    ("device", "scheme", "size"),
    [(PHONE, "light", (1024, 1792)), (DESK, "dark", (1792, 1024))],
    ids=["phone", "desk"],
)
def test_a_picture_opens_at_full_size_and_flips_at_the_same_place(gvss, browser, device, scheme, size):
    old, new = both_runs(1)
    for record, colour in ((old[0], RED), (new[0], BLUE)):
        Image.new("RGB", size, colour).save(record["image"])
    gvss("review", *as_files(gvss, old, new), code=0)
    ann = Person(page := opened(browser, "review.html", device, scheme), "Ann")
    ann.do(".picture", "z")
    whole, first = ann.view, page.get_attribute("#stage img", "src")
    assert whole[0] == size[0] and fits(page, "#viewer button")
    if ann.has_touch:
        touch = page.context.new_cdp_session(page)
        # One finger drags, and then two spread.
        for path in ([[200], [260]], [[150, 250], [125, 275]]):
            for kind, fingers in zip(("touchStart", "touchMove", "touchEnd"), [*path, []], strict=True):
                points = [{"x": x, "y": 300, "id": n} for n, x in enumerate(fingers)]
                touch.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": points})
            page.wait_for_timeout(100)
            assert ann.view != whole
    else:
        page.keyboard.press("+")
        page.mouse.move(600, 300), page.mouse.down(), page.mouse.move(500, 250), page.mouse.up()
    zoomed = ann.view
    assert zoomed[0] == pytest.approx(1.5 * size[0], abs=2)
    ann.do("#viewer-sides button + button", "b")
    assert ann.view == pytest.approx(zoomed, abs=1) and page.get_attribute("#stage img", "src") != first
    ann.do("#zoom-fit", "f")
    assert fits(page, "#stage img")
    page.keyboard.press("t")
    ann.do("#viewer-close", "Escape")
    assert page.is_hidden("#viewer") and ann.place == "1 of 1" and page.is_disabled("#save")


def test_prompts_stay_text_and_a_missing_picture_can_only_be_skipped(gvss, browser):
    old, new = (
        [record | {"prompt": text, "prompt_id": text} for record, text in zip(run, HOSTILE, strict=True)]
        for run in both_runs(len(HOSTILE))
    )
    new[0]["image"], new[1]["image"] = 'https://images.invalid/"><b>x</b>.png', "gone.png"
    files = as_files(gvss, old, new)
    gvss("review", *files, code=0)
    ann, shown = Person(page := opened(browser, "review.html"), "=Ann <b>"), []
    for _ in HOSTILE:
        shown.append(page.text_content("#prompt"))
        assert page.locator("#prompt *, .picture b, #person *").count() == 0
        if shown[-1] in HOSTILE[:2]:
            page.get_by_text("This image is missing.").wait_for()
            page.keyboard.press("a")
            assert page.text_content("#prompt") == shown[-1]
        page.keyboard.press("s" if shown[-1] in HOSTILE[:2] else "t")
    name, rows = ann.save()
    assert sorted(shown) == sorted(HOSTILE) and not [
        v for row in rows for v in row.values() if v.startswith("=")
    ]
    result = gvss("drift-test", *files, "--votes", name, "--format", "json", code=3)
    assert (result.json["comparisons"][0]["votes"]["ties"], result.warnings) == (len(HOSTILE) - 2, [])


@ON_BOTH
def test_someone_labels_a_loop_s_pictures_and_the_file_ingests(gvss, browser, device, scheme):
    gvss.ingest(loop_log(3))
    gvss("review", "--label", code=0)
    ann = Person(page := opened(browser, "review.html", device, scheme), "Ann")
    assert not scrolls_sideways(page) and fits(page, "#choices button, nav button")
    for _ in range(6):
        ann.answer(by_colour)
    name, rows = ann.save()
    assert rows == answered("review.html", by_colour) and gvss.json("ingest", name)["added"] == 6


@pytest.mark.parametrize(("device", "scheme"), [(PHONE, "light"), (DESK, "dark")], ids=["phone", "desk"])
def test_the_gates_page_is_browsed(gvss, browser, monkeypatch, device, scheme):
    old, new = scored_runs(60)
    for n, records in enumerate(zip(old, new, strict=True)):
        for record, score in zip(
            records, (0.9, 0.2 + n / 200) if n % 2 else (0.5, 0.5 + n / 200), strict=True
        ):
            record |= {"reward": score, "task_cell": ("even", HOSTILE[1])[n % 2], "lot": n % 10, "safety": 1}
    old[1]["prompt"], old[3]["prompt"], new[3]["image"] = LONG_PROMPT, HOSTILE[0], f"{HOSTILE[0]}.png"
    monkeypatch.setattr(gallery, "PAGE_BYTES", 1000)
    options = "--metric", "reward", "--metric", "safety", "--by", "lot", "--html", "pages/gate.html"
    gvss("drift-test", *as_files(gvss, old, new), *options, code=1)
    reader = Person(page := opened(browser, "pages/gate.html", device, scheme))

    def listed():
        return page.locator("#prompts .text").all_text_contents()

    assert not scrolls_sideways(page) and fits(page, "tr:first-child td.bad[data-heading=Status] >> nth=0")
    assert "30 prompts: 30 got worse" in page.inner_text("#count") and listed()[1] == HOSTILE[0]
    assert page.locator(
        "#prompts .text b, small *, .text img"
    ).count() == 0 and "links to" in page.inner_text("#limits")
    page.click("text=Read all")
    page.click("#more")
    assert listed()[0] == LONG_PROMPT and len(listed()) == 30
    # The last picture did not fit, so it comes from its file.
    last = page.locator(".picture").last
    assert last.locator("img").get_attribute("src") == "../img-7.2/59.png"
    last.tap() if reader.has_touch else last.press("Enter")
    assert reader.view and page.locator("#viewer-sides button").all_text_contents() == [OLD, NEW]
    page.keyboard.press("Escape")

    page.click("text=Show 12 more rows")
    page.locator("tr", has_text="reward").get_by_role("button", name="lot=8").click()
    page.select_option("#order", label="Largest gain first")
    assert listed() == [f"a drawing of {n} cats" for n in range(58, 0, -10)]
    page.fill("#search", "CATS 28")
    assert listed() == ["a drawing of 28 cats"] and "1 got better" in page.inner_text("#count")
    page.select_option("#metric", index=1)
    assert "1 of 60 prompts: 0 got worse, and 0 got better" in page.inner_text("#count")
    assert not scrolls_sideways(page)
