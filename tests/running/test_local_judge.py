"""examples/local_judge.py with its real model, on drawn pictures. `make test-local-judge` runs it."""

from importlib.util import find_spec
from pathlib import Path

import pytest

import gvss as api
from gvss import painter

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(not find_spec("transformers"), reason="needs transformers"),
]

JUDGE = f"python:{Path(__file__).parents[2] / 'examples/local_judge.py'}:judge"


def test_it_passes_drawn_pictures_and_catches_another_prompts(gvss):
    store = api.open()
    store.run(painter.prompts(24)[::2], model={"careful": painter.careful}, judge=JUDGE)
    found = store.inject(judge=JUDGE, fault="wrong_image")
    assert found.passed >= 9 and found.faults[0].caught >= 0.75
