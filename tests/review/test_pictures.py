"""Pictures that are unusual in size or in depth."""

import resource
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image

from gvss_cli.evidence.outputs import Output
from gvss_cli.review.pictures import Pictures
from tests.logs import suite
from tests.review.suites import decoded


@pytest.mark.parametrize("suffix", ["png", "tiff"])
def test_sixteen_bits_of_grey_keep_their_shade(tmp_path, suffix):
    Image.fromarray(np.full((40, 40), 257 * 60, "u2")).save(file := tmp_path / f"grey.{suffix}")
    picture = Pictures(None).drawn(Output(str(file)))
    assert decoded(picture.source).getpixel((5, 5)) == (60, 60, 60)


@pytest.mark.slow
@pytest.mark.parametrize(("side", "is_shown"), [(8192, True), (13_000, False), (20_000, False)])
def test_a_small_file_of_many_pixels_stays_within_a_cap(gvss, side, is_shown):
    def cap():
        resource.setrlimit(resource.RLIMIT_DATA, (2 << 30, 2 << 30))
        resource.setrlimit(resource.RLIMIT_CPU, (60, 60))

    Image.new("1", (side, side)).save("large.png")
    gvss.ingest([record for version in "12" for record in suite(version, [1, 1], image="large.png")])
    command = [sys.executable, "-m", "gvss_cli", "review", "flux@1", "flux@2"]
    done = subprocess.run(command, preexec_fn=cap, capture_output=True, text=True, check=False)
    assert done.returncode != 5 and "Warning" not in done.stderr
    assert ("more pixels than 8,192 by 8,192" not in done.stderr) == is_shown
    assert done.returncode == 0 or not is_shown
