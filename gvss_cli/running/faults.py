"""Ways to break a picture, or a prompt, on purpose."""

import re
from collections.abc import Callable, Sequence

import numpy as np
from PIL import Image, ImageFilter, ImageStat

from gvss_cli.core.traits import QUOTED

WRONG_IMAGE, DROPPED_WORDS = "wrong_image", "dropped_words"

_COUNTS = "two|three|four|five|six|seven|eight|nine|ten|eleven|twelve|twenty|[2-9]|1[0-9]|20"
_COLOURS = (
    "red|orange|yellow|green|blue|purple|violet|pink|brown|black|white|gr[ae]y|beige|golden|silver|turquoise"
)
# A count or a colour comes before what it describes, which leaves "an orange" and "two-tone" alone.
_DROPPABLE = re.compile(
    rf"{QUOTED}|(?<![\w.-])({_COUNTS}|{_COLOURS})(?= (?!(on|in|of|with|at|is|are|to|and)\b)[a-z])",
    re.IGNORECASE,
)


def _blank(picture: Image.Image, _rng: np.random.Generator) -> Image.Image:
    return Image.new("RGB", picture.size, tuple(map(round, ImageStat.Stat(picture).mean)))


def _blur(picture: Image.Image, _rng: np.random.Generator) -> Image.Image:
    return picture.filter(ImageFilter.GaussianBlur(max(picture.size) / 40))


def _noise(picture: Image.Image, rng: np.random.Generator) -> Image.Image:
    # The grains are a share of the picture's side, so that a judge that shrinks it still sees them.
    coarse = picture.copy()
    coarse.thumbnail((128, 128))
    grain = Image.fromarray(rng.integers(0, 256, (coarse.height, coarse.width, 3), np.uint8))
    return Image.blend(picture, grain.resize(picture.size, Image.Resampling.NEAREST), 0.6)


def _crop(picture: Image.Image, rng: np.random.Generator) -> Image.Image:
    """One corner, enlarged."""
    wide, high = (max(round(0.4 * side), 1) for side in picture.size)
    left, top = int(rng.choice([0, picture.width - wide])), int(rng.choice([0, picture.height - high]))
    return picture.resize(picture.size, box=(left, top, left + wide, top + high))


OF_PIXELS: dict[str, Callable[[Image.Image, np.random.Generator], Image.Image]] = {
    "blank": _blank,
    "blur": _blur,
    "noise": _noise,
    "crop": _crop,
}


def without_details(prompt: str) -> str | None:
    """The prompt without its quoted text, counts and colours. None if it has none, or nothing else."""
    plain = " ".join(_DROPPABLE.sub(" ", prompt).split())
    return plain if plain and _DROPPABLE.search(prompt) else None


def least_like(prompt: str, others: Sequence[str]) -> int:
    """The place of the one that shares the smallest part of its words."""
    own, *words = (set(re.findall(r"\w+", text.lower())) for text in (prompt, *others))
    return int(np.argmin([len(own & other) / max(len(own | other), 1) for other in words]))
