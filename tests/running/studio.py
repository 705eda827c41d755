"""Models whose pictures are one shade, and a judge that reads the shade, for tests of `gvss run`."""

import io
import os
import random
import time
from pathlib import Path

from PIL import Image

import gvss

FILE = Path(__file__)


def shaded(score, seed=0):
    """The second pixel makes each seed's picture its own."""
    picture = Image.new("RGB", (8, 8), (round(255 * score),) * 3)
    picture.putpixel((7, 7), tuple((seed % 2**24).to_bytes(3)))
    return picture


def _logged(name, prompt, seed):
    if log := os.environ.get("STUDIO_LOG"):
        with Path(log).open("a") as file:
            file.write(f"{name}|{prompt}|{seed}\n")
        time.sleep(float(os.environ.get("STUDIO_SECONDS", 0)))


def _drawn(name, level, prompt, seed):
    _logged(name, prompt, seed)
    return shaded(level + random.Random(f"{name} {seed}").uniform(-0.1, 0.1), seed)


def good(prompt, seed):
    return _drawn("good", 0.8, prompt, seed)


def twin(prompt, seed):
    return _drawn("twin", 0.8, prompt, seed)


def poor(prompt, seed):
    return _drawn("poor", 0.4, prompt, seed)


def prudish(prompt, seed):
    if prompt.endswith("3"):
        raise gvss.Refused
    return b"not a picture" if prompt.endswith("7") else good(prompt, seed)


def judge(image_bytes, prompt):
    _logged("judge", prompt, hash(image_bytes))
    return Image.open(io.BytesIO(image_bytes)).convert("L").getpixel((0, 0)) / 255


def prompts(count):
    return [f"a picture of thing {number}" for number in range(count)]


def line(*models, count=20, judge="judge"):
    """A command line, with its file of prompts. A model is a function's name, or NAME=FUNCTION."""
    Path("prompts.txt").write_text("\n".join(prompts(count)))
    named = [model.split("=") for model in models]
    options = [word for name in named for word in ("--model", f"{name[0]}=python:{FILE}:{name[-1]}")]
    return ["run", "prompts.txt", *options, *(["--judge", f"python:{FILE}:{judge}"] if judge else [])]
