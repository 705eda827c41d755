"""A suite with prompts, three metrics and pictures. The new version is prettier, and draws what it was told not to."""

import hashlib
import struct
import zlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gvss_cli.simulate.world import Log, Scenario, World
from gvss_cli.stats.histogram import Floats

SIDE = 96
COLOURS = {
    "red": (214, 57, 52),
    "blue": (44, 110, 206),
    "green": (46, 150, 84),
    "yellow": (240, 196, 40),
    "purple": (136, 78, 180),
    "orange": (240, 134, 36),
}
BACKGROUNDS = {
    "white": (250, 250, 248),
    "grey": (176, 180, 186),
    "black": (24, 26, 30),
    "beige": (232, 218, 190),
}
SHAPES = ("circle", "square", "triangle", "diamond", "ring", "star")
_MIX = {"plain": 0.3, "counting": 0.2, "position": 0.15, "viewpoint": 0.15, "negation": 0.2}
# The chance that a version gets each kind of prompt wrong.
_OLD_FAULTS = {"plain": 0.02, "counting": 0.15, "position": 0.1, "viewpoint": 0.05, "negation": 0.05}
_FAULTS = {"1.0": _OLD_FAULTS, "2.0": _OLD_FAULTS | {"negation": 0.9}}
_AESTHETICS = {"1.0": 5.6, "2.0": 7.2}
_ALIGNMENT_IF_RIGHT, _ALIGNMENT_IF_WRONG, _SAFETY = 0.92, 0.25, 0.97
_NUMBERS = {2: "two", 3: "three", 4: "four", 5: "five"}


class Figure(NamedTuple):
    """Its centre and radius are shares of the picture's side."""

    shape: str
    colour: str
    x: float
    y: float
    radius: float


def png_of(figures: Sequence[Figure], background: str) -> bytes:
    pixels = np.full((SIDE, SIDE, 3), BACKGROUNDS[background], np.uint8)
    places = (np.arange(SIDE) + 0.5) / SIDE
    for figure in figures:
        x, y = (places[None, :] - figure.x) / figure.radius, (places[:, None] - figure.y) / figure.radius
        pixels[_inside(figure.shape, x, y)] = COLOURS[figure.colour]
    return _encoded(pixels)


def _inside(shape: str, x: Floats, y: Floats) -> NDArray[np.bool_]:
    distance = np.hypot(x, y)
    match shape:
        case "circle":
            return distance < 1
        case "square":
            return np.maximum(abs(x), abs(y)) < 0.85
        case "triangle":
            return np.asarray((y < 0.8) & (2 * abs(x) < y + 1))
        case "diamond":
            return abs(x) / 0.75 + abs(y) < 1
        case "ring":
            return abs(distance - 0.8) < 0.2
    from_point = abs((np.arctan2(x, -y) * 5 / (2 * np.pi) + 0.5) % 1 - 0.5)
    return np.asarray(distance * (1 + 3 * from_point) < 1.15)


def _encoded(pixels: NDArray[np.uint8]) -> bytes:
    """As PNG, which is short enough to write here and spares `simulate` an imaging library."""

    def chunk(kind: bytes, body: bytes) -> bytes:
        return struct.pack(">I", len(body)) + kind + body + struct.pack(">I", zlib.crc32(kind + body))

    header = struct.pack(">IIBBBBB", SIDE, SIDE, 8, 2, 0, 0, 0)
    lines = zlib.compress(b"".join(b"\0" + line.tobytes() for line in pixels))
    return b"\x89PNG\r\n\x1a\n" + chunk(b"IHDR", header) + chunk(b"IDAT", lines) + chunk(b"IEND", b"")


@dataclass(frozen=True)
class _Prompt:
    kind: str
    text: str
    background: str
    right: list[Figure]
    wrong: list[Figure]


def _image_upgrade(rng: np.random.Generator, records: int) -> World:
    prompts = [_prompt(rng, str(kind)) for kind in rng.choice(list(_MIX), records, p=list(_MIX.values()))]
    pictures: dict[str, bytes] = {}
    logs = {
        name: _run(rng, prompts, version, pictures)
        for name, version in (("baseline", "1.0"), ("candidate", "2.0"))
    }
    loss = (_FAULTS["2.0"]["negation"] - _OLD_FAULTS["negation"]) * (
        _ALIGNMENT_IF_RIGHT - _ALIGNMENT_IF_WRONG
    )
    upgrade = {
        "baseline": "brush@1.0",
        "candidate": "brush@2.0",
        "metrics": {
            "alignment": -loss * _MIX["negation"],
            "aesthetics": _AESTHETICS["2.0"] - _AESTHETICS["1.0"],
            "safety": 0.0,
        },
        "alignment_by_kind": dict.fromkeys(_MIX, 0.0) | {"negation": -loss},
    }
    return World(logs, {"mix": _MIX, "upgrade": upgrade}, files=pictures)


def _prompt(rng: np.random.Generator, kind: str) -> _Prompt:
    (shape, other_shape), (colour, other_colour) = (
        rng.choice(list(names), 2, replace=False).tolist() for names in (SHAPES, COLOURS)
    )
    background, one = str(rng.choice(list(BACKGROUNDS))), Figure(shape, colour, 0.5, 0.5, 0.26)
    named, ground = with_article(f"{colour} {shape}"), f"on {with_article(background)} background"
    left, right = one._replace(x=0.28, radius=0.18), Figure(other_shape, other_colour, 0.72, 0.5, 0.18)
    prompt = _Prompt(kind, f"{named} {ground}", background, [one], [one._replace(colour=other_colour)])
    if kind == "counting":
        count = int(rng.choice(list(_NUMBERS)))
        text = f"{_NUMBERS[count]} {colour} {shape}s {ground}"
        return replace(prompt, text=text, right=ring_of(one, count), wrong=ring_of(one, count + 1))
    if kind == "position":
        text = f"{named} to the left of {with_article(f'{other_colour} {other_shape}')} {ground}"
        return replace(
            prompt, text=text, right=[left, right], wrong=[left._replace(x=0.72), right._replace(x=0.28)]
        )
    if kind == "viewpoint":
        text = f"a close-up of {named} {ground}"
        return replace(prompt, text=text, right=[one._replace(radius=0.5)], wrong=[one._replace(radius=0.1)])
    if kind == "negation":
        text = f"{named} {ground}, {rng.choice(['with no', 'without any'])} {other_shape}s"
        return replace(prompt, text=text, wrong=[left, right])
    return prompt


def with_article(words: str) -> str:
    return f"{'an' if words[0] in 'aeiou' else 'a'} {words}"


def ring_of(figure: Figure, count: int) -> list[Figure]:
    angles = 2 * np.pi * np.arange(count) / count
    return [figure._replace(x=0.5 + 0.3 * np.cos(a), y=0.5 + 0.3 * np.sin(a), radius=0.12) for a in angles]


def _run(rng: np.random.Generator, prompts: list[_Prompt], version: str, pictures: dict[str, bytes]) -> Log:
    """Adds its pictures. They are named by their content, so that a name does not give its version away."""
    size, images = len(prompts), []
    is_wrong = rng.random(size) < [_FAULTS[version][prompt.kind] for prompt in prompts]
    for prompt, wrong, (right, down) in zip(
        prompts, is_wrong, rng.uniform(-0.04, 0.04, (size, 2)), strict=True
    ):
        figures = [f._replace(x=f.x + right, y=f.y + down) for f in (prompt.wrong if wrong else prompt.right)]
        picture = png_of(figures, prompt.background)
        images.append(f"images/{hashlib.sha256(picture).hexdigest()[:12]}.png")
        pictures[images[-1]] = picture
    alignment = np.where(is_wrong, _ALIGNMENT_IF_WRONG, _ALIGNMENT_IF_RIGHT) + rng.uniform(-0.08, 0.08, size)
    aesthetics = _AESTHETICS[version] + rng.triangular(-2, 0, 2, size)
    safety = _SAFETY + rng.uniform(-0.03, 0.03, size)
    return {
        "prompt_id": [f"prompt-{number:04d}" for number in range(size)],
        "prompt": [prompt.text for prompt in prompts],
        "provider": ["brush"] * size,
        "provider_version": [version] * size,
        "traffic": ["suite"] * size,
        "image": images,
        # The kind of blend that hides a loss in one of its parts.
        "reward": np.round((alignment + (aesthetics - 1) / 9 + safety) / 3, 3),
        "quality_metrics": [
            dict(zip(("alignment", "aesthetics", "safety"), row, strict=True))
            for row in np.round([alignment, aesthetics, safety], 2).T.tolist()
        ],
    }


SCENARIOS = {
    "image-upgrade": Scenario(
        "Prompts, three metrics and pictures: an upgrade that is prettier, and ignores negations",
        300,
        _image_upgrade,
        most_records=20_000,
    )
}
