"""The `image` of a record as something that a page can show. No URL is fetched."""

import base64
import io
import re
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path
from threading import Lock
from typing import TYPE_CHECKING
from urllib.parse import urlsplit
from urllib.request import url2pathname
from warnings import catch_warnings

from gvss_cli.core.privacy import image_reference
from gvss_cli.core.results import Notes
from gvss_cli.core.text import counted
from gvss_cli.evidence.outputs import Output, PromptOutputs

if TYPE_CHECKING:
    from PIL.Image import Image

# Pillow knows many more, and hands some of them to other programs.
_FORMATS = ("PNG", "JPEG", "WEBP", "AVIF", "GIF", "BMP", "TIFF")
_QUALITY = 90
# A page enlarges an image as small as this, and JPEG's marks with it.
_SMALL = 256
_THREADS = 4
# Twice the side of what upscalers usually give. Decoded, it takes 256 MB, so only one large image is open at a time.
_LARGEST_SIDE, _LARGE_SIDE = 8192, 2048
_LARGE_ONES_TURN = Lock()


class Absence(StrEnum):
    FAILED = "The call failed"
    NOT_LOGGED = "no image was logged"
    NOT_FOUND = "there is no such file"
    NOT_AN_IMAGE = "the file is not a readable image"
    TOO_LARGE = f"it has more pixels than {_LARGEST_SIDE:,} by {_LARGEST_SIDE:,}"
    NOT_FOR_BROWSERS = "a browser cannot open this kind of URL"


@dataclass(frozen=True)
class Picture:
    """`source` is an embedded thumbnail, or a web address that the reader's browser loads."""

    name: str | None
    source: str | None = None
    absence: Absence | None = None


def pictures_of(
    prompts: Sequence[PromptOutputs], folder: Path | None, size: int, notes: Notes
) -> list[tuple[Picture, Picture]]:
    """The baseline's and the candidate's for each prompt, at most `size` pixels wide and high."""
    from PIL.Image import DecompressionBombWarning

    outputs = [output for prompt in prompts for output in (prompt.baseline, prompt.candidate)]
    with (
        catch_warnings(action="ignore", category=DecompressionBombWarning),
        ThreadPoolExecutor(_THREADS) as pool,
    ):
        pictures = list(pool.map(lambda output: _picture(output, folder, size), outputs))
    if missing := [picture for picture in pictures if picture.absence not in (None, Absence.FAILED)]:
        example = next((picture for picture in missing if picture.name), missing[0])
        message = f"{counted(len(missing), 'image')} of {len(pictures):,} cannot be shown."
        message += f" For {example.name or 'one'}, {example.absence}."
        if example.absence is Absence.NOT_FOUND and folder is None:
            message += " Name the folder that paths start from with --images DIR."
        notes.warn("missing_images", message)
    return list(zip(pictures[::2], pictures[1::2], strict=True))


def _picture(output: Output, folder: Path | None, size: int) -> Picture:
    from PIL import Image

    if not (address := output.image):
        return Picture(None, absence=Absence.FAILED if output.failed else Absence.NOT_LOGGED)
    name = image_reference(address)
    if address.lower().startswith(("http://", "https://")):
        # The reader's browser needs the signature, and would refuse a password.
        return Picture(name, re.sub(r"//[^/]*@", "//", address, count=1))
    try:
        file = _file(address, [folder] if folder else [output.folder or Path(), Path()])
        if not isinstance(file, Absence):
            return Picture(name, _thumbnail(file, size))
    except Image.DecompressionBombError:
        file = Absence.TOO_LARGE
    except (OSError, ValueError, SyntaxError):
        file = Absence.NOT_AN_IMAGE
    return Picture(name, absence=Absence.FAILED if output.failed else file)


def _file(address: str, folders: list[Path]) -> Path | io.BytesIO | Absence:
    if address.startswith("data:"):
        return io.BytesIO(base64.b64decode(address.partition(",")[2]))
    if address.startswith("file://"):
        address = url2pathname(urlsplit(address).path)
    elif "://" in address:
        return Absence.NOT_FOR_BROWSERS
    # A log that was written on Windows has its separators.
    paths = (folder / name for folder in folders for name in (address, address.replace("\\", "/")))
    return next((path for path in paths if path.is_file()), Absence.NOT_FOUND)


def _thumbnail(file: Path | io.BytesIO, size: int) -> str:
    """Drawn anew, so that nothing but its pixels reaches the page: metadata often names the model."""
    from PIL import Image, ImageOps

    with Image.open(file, formats=_FORMATS) as opened:
        opened.draft(None, (size, size))
        pixels = opened.width * opened.height
        if pixels > _LARGEST_SIDE**2:
            raise Image.DecompressionBombError
        with _LARGE_ONES_TURN if pixels > _LARGE_SIDE**2 else nullcontext():
            image = ImageOps.exif_transpose(_shrunk(opened, size)).convert("RGBA")
    flat, encoded = Image.new("RGB", image.size, "white"), io.BytesIO()
    flat.paste(image, mask=image)
    kind = "png" if max(flat.size) <= _SMALL else "jpeg"
    flat.save(encoded, kind, quality=_QUALITY, subsampling=0)
    return f"data:image/{kind};base64," + base64.b64encode(encoded.getvalue()).decode()


def _shrunk(image: "Image", size: int) -> "Image":
    from PIL.Image import Resampling

    if image.mode.startswith("I"):
        # Pillow would clip 16 bits to 8, and not scale them.
        image = image.convert("I").point(lambda value: value / 257).convert("L")
    elif image.mode in ("1", "P") or "transparency" in image.info:
        image = image.convert("RGBA")
    image.thumbnail((size, size), Resampling.LANCZOS)
    return image
