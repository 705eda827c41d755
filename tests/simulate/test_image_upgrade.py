import json
from pathlib import Path

import pytest

from tests.logs import by, holds


@pytest.mark.slow
def test_the_blend_passes_and_the_traits_show_the_loss(gvss):
    gvss("simulate", "image-upgrade", "--out", "run", code=0)
    truth = json.loads(Path("run/truth.json").read_text())["upgrade"]
    gvss("ingest", "run/baseline.jsonl", "run/candidate.jsonl", code=0)
    gvss("drift-test", "brush@1.0", "brush@2.0", code=0)
    gvss.configure('cells = "traits"')
    (comparison,) = gvss.json("drift-test", "brush@1.0", "brush@2.0", "--metric", "alignment", code=1)[
        "comparisons"
    ]
    assert holds(comparison["overall"]["interval"], truth["metrics"]["alignment"])
    cells = by("task_cell", comparison["cells"])
    assert [name for name in cells if cells[name]["status"] == "worse"] == ["negation"]
    assert holds(cells["negation"]["interval"], truth["alignment_by_kind"]["negation"])


def test_each_record_names_a_picture_that_decodes(gvss):
    image = pytest.importorskip("PIL.Image")
    gvss("simulate", "image-upgrade", "--records", "10", code=0)
    for line in Path("image-upgrade/candidate.jsonl").read_text().splitlines():
        with image.open(Path("image-upgrade", json.loads(line)["image"])) as picture:
            assert picture.size == (96, 96)
            assert len(picture.getcolors()) in (2, 3)
    assert "at most 20,000" in gvss("simulate", "image-upgrade", "--records", "30000", code=2).err
