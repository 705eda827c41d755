"""The `image` of a record as something that a page can show. No URL is fetched."""

import base64
import hashlib
import io
import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from dataclasses import dataclass, field, replace
from enum import StrEnum
from itertools import islice
from pathlib import Path
from threading import Lock
from typing import TYPE_CHECKING, TypeVar
from urllib.parse import urlsplit
from urllib.request import url2pathname
from warnings import catch_warnings

from gvss_cli.core.errors import InputError
from gvss_cli.core.privacy import image_reference
from gvss_cli.core.results import Notes
from gvss_cli.core.text import counted
from gvss_cli.evidence.outputs import Output
from gvss_cli.store.pictures import FORMATS, is_stored_picture, picture_path, read_picture

if TYPE_CHECKING:
    from PIL.Image import Image

Item = TypeVar("Item")
Made = TypeVar("Made")

# No page is larger than this, so that it can be sent.
PAGE_BYTES = 20_000_000
# A picture is shown at its full size up to this side, and as far as a few of it fit in a page.
_FULL_SIDE, _PICTURE_BYTES = 4096, 4_000_000
_QUALITY = 88
# A page enlarges an image as small as this, and would enlarge the marks of compression with it.
_SMALL = 256
_THREADS = 4
# Twice the side of what upscalers usually give. Decoded, it takes 256 MB, so only one large image is open at a time.
_LARGEST_SIDE, _LARGE_SIDE = 8192, 2048
_LARGE_ONES_TURN = Lock()
# In place of a hash, for a call that made no picture.
_NO_PICTURE = "no-picture"


class Absence(StrEnum):
    FAILED = "the model made no image"
    NOT_LOGGED = "no image was logged"
    NOT_FOUND = "there is no such file"
    DAMAGED = "the store's copy is missing or altered"
    NOT_AN_IMAGE = "the file is not a readable image"
    TOO_LARGE = f"it has more pixels than {_LARGEST_SIDE:,} by {_LARGEST_SIDE:,}"
    NOT_FOR_BROWSERS = "a browser cannot open this kind of URL"


@dataclass(frozen=True)
class Picture:
    name: str | None
    # The picture itself as a data URL, or a web address that the reader's browser loads.
    source: str | None = None
    absence: Absence | None = None
    # The SHA-256 of its file, or of its web address. None if it is missing or was not read.
    digest: str | None = None
    # Its file on this machine, if it has one.
    file: Path | None = None


@dataclass
class Pictures:
    """Reads outputs' pictures, and counts those that are missing. Paths start from `folder`, if one is given."""

    folder: Path | None
    _asked: int = 0
    _missing: Counter[Absence] = field(default_factory=Counter)
    _example: Picture | None = None
    _counting: Lock = field(default_factory=Lock)

    @property
    def missing(self) -> int:
        return self._missing.total()

    def drawn(self, output: Output) -> Picture:
        """Drawn anew, so that nothing but its pixels reaches the page: metadata often names the model."""
        return self._counted(
            self._read(output, lambda file: {"digest": _digest(file), "source": _redrawn(file)})
        )

    def located(self, output: Output) -> Picture:
        """With its file, if that begins as an image does, and with no source unless it is on the web."""
        return self._counted(_stored(output) or self._read(output, _require_image))

    def digest(self, output: Output) -> str | None:
        return (_stored(output) or self._read(output, lambda file: {"digest": _digest(file)})).digest

    def note_missing(self, notes: Notes) -> None:
        if example := self._example:
            message = f"{counted(self.missing, 'image')} of {self._asked:,} cannot be shown."
            message += f" For {example.name or 'one'}, {example.absence}."
            if example.absence is Absence.NOT_FOUND and self.folder is None:
                message += " Name the folder that paths start from with --images DIR."
            notes.warn("missing_images", message)

    def _counted(self, picture: Picture) -> Picture:
        with self._counting:
            self._asked += 1
            if picture.absence and picture.absence is not Absence.FAILED:
                self._missing[picture.absence] += 1
                # The threads end in any order, and the message must not.
                both = filter(None, (self._example, picture))
                self._example = min(both, key=lambda one: (not one.name, one.name or ""))
        return picture

    def _read(self, output: Output, use: Callable[[Path | io.BytesIO], dict[str, str]]) -> Picture:
        from PIL import Image

        address = output.image or ""
        picture = Picture(image_reference(address))
        if address.lower().startswith(("http://", "https://")):
            # The reader's browser needs the signature, and would refuse a password.
            source = re.sub(r"//[^/]*@", "//", address, count=1)
            return replace(picture, source=source, digest=hashlib.sha256(source.encode()).hexdigest())
        try:
            file = self._file(address, output)
            if not isinstance(file, Absence):
                read, path = use(file), file if isinstance(file, Path) else (_stored(output) or picture).file
                return replace(picture, source=read.get("source"), digest=read.get("digest"), file=path)
        except Image.DecompressionBombError:
            file = Absence.TOO_LARGE
        except InputError:
            file = Absence.DAMAGED
        except (OSError, ValueError, SyntaxError):
            file = Absence.NOT_AN_IMAGE
        if output.failed:
            return replace(picture, absence=Absence.FAILED, digest=_NO_PICTURE)
        return replace(picture, absence=file)

    def _file(self, address: str, output: Output) -> Path | io.BytesIO | Absence:
        if not address:
            return Absence.NOT_LOGGED
        if is_stored_picture(address) and output.store:
            return io.BytesIO(read_picture(output.store, address))
        if address.startswith("data:"):
            return io.BytesIO(base64.b64decode(address.partition(",")[2]))
        if address.startswith("file://"):
            address = url2pathname(urlsplit(address).path)
        elif "://" in address:
            return Absence.NOT_FOR_BROWSERS
        folders = [self.folder] if self.folder else [output.folder or Path(), Path()]
        # A log from Windows has its separators. Records compose accents, and files from a Mac may not.
        names = address, address.replace("\\", "/"), unicodedata.normalize("NFD", address)
        paths = (folder / name for folder in folders for name in names)
        return next((path for path in paths if path.is_file()), Absence.NOT_FOUND)


def in_threads(work: Callable[[Item], Made], items: Iterable[Item]) -> Iterator[Made]:
    """In order, and only a few items ahead, so that memory does not grow with their number."""
    from PIL.Image import DecompressionBombWarning

    rest = iter(items)
    with ThreadPoolExecutor(_THREADS) as pool:
        while batch := list(islice(rest, 2 * _THREADS)):
            with catch_warnings(action="ignore", category=DecompressionBombWarning):
                made = list(pool.map(work, batch))
            yield from made


def _stored(output: Output) -> Picture | None:
    """A picture that the store keeps is named by its hash, so it is known without being read."""
    if not (output.store and output.image and is_stored_picture(output.image)):
        return None
    kept, digest = picture_path(output.store, output.image), output.image.partition(":")[2]
    return Picture(output.image, digest=digest, file=kept if isinstance(kept, Path) else None)


def _digest(file: Path | io.BytesIO) -> str:
    with file.open("rb") if isinstance(file, Path) else nullcontext(file) as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


def _require_image(file: Path | io.BytesIO) -> dict[str, str]:
    from PIL import Image

    with Image.open(file, formats=FORMATS):
        return {}


def _redrawn(file: Path | io.BytesIO) -> str:
    from PIL import Image, ImageOps

    with Image.open(file, formats=FORMATS) as opened:
        opened.draft(None, (_FULL_SIDE, _FULL_SIDE))
        pixels = opened.width * opened.height
        if pixels > _LARGEST_SIDE**2:
            raise Image.DecompressionBombError
        with _LARGE_ONES_TURN if pixels > _LARGE_SIDE**2 else nullcontext():
            image = ImageOps.exif_transpose(_shrunk(opened)).convert("RGBA")
            flat = Image.new("RGB", image.size, "white")
            flat.paste(image, mask=image)
            while len(encoded := _as_webp(flat)) > _PICTURE_BYTES:
                flat = flat.reduce(2)
    return "data:image/webp;base64," + base64.b64encode(encoded).decode()


def _as_webp(image: "Image") -> bytes:
    image.save(
        encoded := io.BytesIO(), "webp", quality=_QUALITY, method=2, lossless=max(image.size) <= _SMALL
    )
    return encoded.getvalue()


def _shrunk(image: "Image") -> "Image":
    from PIL.Image import Resampling

    if image.mode.startswith("I"):
        # Pillow would clip 16 bits to 8, and not scale them.
        image = image.convert("I").point(lambda value: value / 257).convert("L")
    elif image.mode in ("1", "P") or "transparency" in image.info:
        image = image.convert("RGBA")
    image.thumbnail((_FULL_SIDE, _FULL_SIDE), Resampling.LANCZOS)
    return image
