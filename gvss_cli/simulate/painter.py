"""Simulated image models that draw coloured shapes, and a judge that looks at their pixels. They need no network.

Name them as `python:gvss.painter:careful` and `python:gvss.painter:judge`.
"""

import io
import re
import zlib
from collections.abc import Mapping
from itertools import product
from random import Random
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageFilter
from PIL.PngImagePlugin import PngInfo
from scipy import ndimage

from gvss_cli.simulate.image_upgrade import (
    BACKGROUNDS,
    COLOURS,
    SHAPES,
    Figure,
    png_of,
    ring_of,
    with_article,
)

_COUNTS = {"two": 2, "three": 3, "four": 4}
_PALETTE = BACKGROUNDS | COLOURS
_STATE = "simulated_state"
# This share of the prompts is hard: a new seed seldom helps, and the word "exactly" does.
_HARD_SHARE = 0.3


class _Scene(NamedTuple):
    number: int
    colour: str
    shape: str
    background: str

    @classmethod
    def of(cls, prompt: str, rng: Random) -> "_Scene":
        """What the prompt leaves open is drawn at random."""
        words = [word.removesuffix("s") for word in re.findall(r"[a-z]+", prompt.lower())]
        number = next((_COUNTS[word] for word in words if word in _COUNTS), 1)
        colour, shape, background = (
            next((word for word in words if word in names), rng.choice(list(names)))
            for names in (COLOURS, SHAPES, BACKGROUNDS)
        )
        return cls(number, colour, shape, background)

    def drawn(self, rng: Random) -> Image.Image:
        one = Figure(self.shape, self.colour, 0.5, 0.5, 0.26)
        right, down = rng.uniform(-0.04, 0.04), rng.uniform(-0.04, 0.04)
        figures = ring_of(one, self.number) if self.number > 1 else [one]
        moved = [figure._replace(x=figure.x + right, y=figure.y + down) for figure in figures]
        return Image.open(io.BytesIO(png_of(moved, self.background)))


def prompts(count: int = 288) -> list[str]:
    """Up to 576 different prompts, the same each time. The first 288 are half of one shape, and half of several."""
    rng, ones, several = Random(0), [], []
    for colour, shape, background in product(COLOURS, SHAPES, BACKGROUNDS):
        ground = f"on {with_article(background)} background"
        ones.append(f"{with_article(colour)} {shape} {ground}")
        several += [f"{number} {colour} {shape}s {ground}" for number in _COUNTS]
    rng.shuffle(ones)
    rng.shuffle(several)
    return ([text for pair in zip(ones, several, strict=False) for text in pair] + several[len(ones) :])[
        :count
    ]


def careful(prompt: str, seed: int) -> bytes:
    """Right nine times in ten."""
    return _painted(prompt, seed, {"dropped_words": 0.06, "blur": 0.02, "noise": 0.02})


def cheap(prompt: str, seed: int) -> bytes:
    """As good as `careful` at one shape, and often wrong where there are several."""
    is_counted = _Scene.of(prompt, Random(0)).number > 1
    return _painted(prompt, seed, {"dropped_words": 0.6 if is_counted else 0.06, "blur": 0.02, "noise": 0.02})


def moody(prompt: str, seed: int) -> bytes:
    """Wrong often enough to need a repair loop, and again and again on the hard prompts."""
    is_hard = zlib.crc32(repr(_Scene.of(prompt, Random(0))).encode()) < _HARD_SHARE * 2**32
    dropped = 0.05 if "exactly" in prompt else 0.8 if is_hard else 0.1
    return _painted(prompt, seed, {"dropped_words": dropped, "blank": 0.05, "noise": 0.1})


def true_state(image: bytes) -> str:
    """`ok`, or the fault that a painter gave this picture. The judge never reads it."""
    return str(Image.open(io.BytesIO(image)).info[_STATE])


def judge(image: bytes, prompt: str) -> float:
    """Checks the colours, the grain, and how many whole shapes there are. It cannot see a blur."""
    pixels = np.asarray(Image.open(io.BytesIO(image)).convert("RGB").resize((96, 96)), float)
    wanted = _Scene.of(prompt, Random(0))
    to_figure, to_ground = (
        np.linalg.norm(pixels - _PALETTE[name], axis=2) for name in (wanted.colour, wanted.background)
    )
    shapes, number = ndimage.label(to_figure < to_ground)
    has_colours = number > 0 and to_figure.min() < 45 and np.median(to_ground) < 20
    is_whole = not (shapes[[0, -1]].any() or shapes[:, [0, -1]].any())
    sizes = np.bincount(shapes.ravel())[1:]
    is_right = has_colours and is_whole and np.count_nonzero(sizes > 30) == wanted.number
    # As a real judge's, its score wavers a little from one picture to the next.
    return round((0.92 if is_right else 0.15) + 0.1 * (zlib.crc32(pixels.tobytes()) / 2**32 - 0.5), 3)


def _painted(prompt: str, seed: int, faults: Mapping[str, float]) -> bytes:
    rng = Random(f"{seed} {prompt}")
    scene = _Scene.of(prompt, rng)
    (state,) = rng.choices([*faults, "ok"], [*faults.values(), 1 - sum(faults.values())])
    if state == "dropped_words" and scene.number > 1:
        scene = scene._replace(number=scene.number + 1)
    elif state == "dropped_words":
        scene = scene._replace(colour=rng.choice([name for name in COLOURS if name != scene.colour]))
    picture = scene.drawn(rng)
    if state == "blur":
        picture = picture.filter(ImageFilter.GaussianBlur(2))
    elif state == "noise":
        grain = np.random.default_rng(rng.getrandbits(32)).normal(0, 50, (*picture.size, 3))
        picture = Image.fromarray(np.clip(np.asarray(picture) + grain, 0, 255).astype(np.uint8))
    elif state == "blank":
        picture = Image.new("RGB", picture.size, BACKGROUNDS[scene.background])
    about, encoded = PngInfo(), io.BytesIO()
    about.add_text(_STATE, state)
    picture.save(encoded, "png", pnginfo=about)
    return encoded.getvalue()
