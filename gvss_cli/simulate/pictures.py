"""Small pictures of simple shapes, which stand in for a model's images."""

import struct
import zlib
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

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
