"""The report as Chromium lays it out. Only a local file is opened."""

import html
import json
import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from tests.logs import suite
from tests.render.report_pages import HOSTILE, fill_everything, fill_grid, fill_hostile

CHROMIUM = shutil.which("chromium")
pytestmark = pytest.mark.skipif(CHROMIUM is None, reason="chromium is not on PATH")

FLAGS = [
    "--headless",
    "--disable-gpu",
    "--disable-quic",
    # Or a key's scrolling could still be under way when a test goes on.
    "--disable-smooth-scrolling",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--host-resolver-rules=MAP * ~NOTFOUND",
    "--hide-scrollbars",
    # Chromium refuses to start as root with its sandbox on.
    *["--no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0),
]
PHONE, DESK = 375, 1200
MEASURE = Path(__file__).with_name("measure_report.js").read_text()


def measure(gvss, page=None, *, dark=False):
    """The page at both widths. It is framed, since it allows no script and a window cannot be so narrow."""
    source = html.escape(page or gvss("report", "--out", "-", code=0).out)
    frames = "".join(
        f'<iframe width={width} height=800 srcdoc="{source}"></iframe>' for width in (PHONE, DESK)
    )
    frame = Path("frame.html").resolve()
    head = '<meta charset="utf-8"><meta name="color-scheme" content="light dark">'
    frame.write_text(f"{head}{frames}<script>{MEASURE}</script>", encoding="utf-8")
    own = [
        f"--user-data-dir={frame.parent / 'profile'}",
        f"--blink-settings=preferredColorScheme={int(not dark)}",
    ]
    shown = subprocess.run(
        [CHROMIUM, *FLAGS, *own, "--dump-dom", frame.as_uri()], capture_output=True, check=True, timeout=120
    )
    return json.loads(html.unescape(re.search("<output>(.*?)</output>", shown.stdout.decode())[1]))


def assert_reads_well(widths):
    for width, found in zip((PHONE, DESK), widths, strict=True):
        assert found["width"] == width, "the page scrolls sideways"
        assert found["spilled"] == []
        assert found["smallestText"] >= 10.5
        assert found["leastContrast"]["ratio"] >= 4.5, found["leastContrast"]
        assert found["foreign"] == 0
    assert widths[0]["cutOff"] == 0, "a table is cut off on a phone"


@pytest.mark.slow
@pytest.mark.parametrize("dark", [False, True])
def test_the_page_reads_well_in_each_scheme_and_in_greyscale(gvss, dark):
    fill_everything(gvss)
    widths = measure(gvss, dark=dark)
    assert_reads_well(widths)
    phone = widths[0]
    assert (phone["background"] < 0.1) == dark
    assert phone["shades"] == sorted(set(phone["shades"]), reverse=not dark) and len(phone["shades"]) == 7
    assert phone["holes"] and all("gradient" in image for image in phone["holes"])
    assert phone["firstVerdictEnds"] < 400
    assert '"brush@2.0"' in phone["tileNames"] and set(widths[1]["tileNames"]) == {"none"}


@pytest.mark.slow
@pytest.mark.parametrize(("models", "dark"), [(6, False), (30, True)])
def test_the_page_of_rank_reads_well_and_no_name_covers_another(gvss, models, dark):
    gvss.ingest(
        record
        for n in range(models)
        for record in suite(
            "1", [0.2 + n * 7 % 11 / 20] * 40, provider=f"image-model-{n}", cost=0.001 * (n + 1) ** 2
        )
    )
    gvss("rank", "--html", "rank.html", code=0)
    widths = measure(gvss, Path("rank.html").read_text(encoding="utf-8"), dark=dark)
    assert_reads_well(widths)
    assert (widths[0]["background"] < 0.1) == dark
    assert all(found["plotted"]["names"] >= 6 and not found["plotted"]["overlaps"] for found in widths)


@pytest.mark.slow
@pytest.mark.parametrize(("cells", "providers"), [(200, 5), (3, 34)])
def test_long_lists_fold_and_unfold(gvss, cells, providers):
    fill_grid(
        gvss, [f"cell-{n}" for n in range(cells)], [f"provider-{n}" for n in range(providers)], repeats=2
    )
    widths = measure(gvss)
    assert_reads_well(widths)
    assert [found["rows"] for found in widths] == [{"folded": 12, "unfolded": max(cells, providers)}] * 2


@pytest.mark.slow
def test_hostile_and_very_long_names_stay_text_within_the_page(gvss):
    fill_hostile(gvss, [*HOSTILE[:3], "W" * 300])
    gvss("fit", code=0)
    widths = measure(gvss)
    assert_reads_well(widths)
    assert set(HOSTILE[:3]) <= set(widths[0]["labels"])
