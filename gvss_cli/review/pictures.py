"""The `image` of a record as something that a page can show. No URL is fetched."""

import base64
import io
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path
from urllib.parse import urlsplit
from urllib.request import url2pathname

from gvss_cli.core.results import Notes
from gvss_cli.core.text import counted
from gvss_cli.evidence.outputs import Output, PromptOutputs

# Pillow knows many more, and hands some of them to other programs.
_FORMATS = ("PNG", "JPEG", "WEBP", "AVIF", "GIF", "BMP", "TIFF")
_QUALITY = 90
# A page enlarges an image as small as this, and JPEG's marks with it.
_SMALL = 256
_THREADS = 4
_LONGEST_NAME = 120


class Absence(StrEnum):
    FAILED = "The call failed"
    NOT_LOGGED = "no image was logged"
    NOT_FOUND = "there is no such file"
    NOT_AN_IMAGE = "the file is not a readable image"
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
    outputs = [output for prompt in prompts for output in (prompt.baseline, prompt.candidate)]
    with ThreadPoolExecutor(_THREADS) as pool:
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
    name = address if len(address) <= _LONGEST_NAME else f"{address[:40]}…{address[-60:]}"
    if address.lower().startswith(("http://", "https://")):
        return Picture(name, address)
    try:
        file = _file(address, [folder] if folder else [output.folder or Path(), Path()])
        if not isinstance(file, Absence):
            return Picture(name, _thumbnail(file, size))
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError):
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
        image = ImageOps.exif_transpose(opened).convert("RGBA")
    image.thumbnail((size, size), Image.Resampling.LANCZOS)
    flat, encoded = Image.new("RGB", image.size, "white"), io.BytesIO()
    flat.paste(image, mask=image)
    kind = "png" if max(flat.size) <= _SMALL else "jpeg"
    flat.save(encoded, kind, quality=_QUALITY, subsampling=0)
    return f"data:image/{kind};base64," + base64.b64encode(encoded.getvalue()).decode()
