"""Image models behind one interface: the user's function, a folder of pictures, or a vendor's model."""

import io
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import NamedTuple

from PIL import Image

from gvss_cli.core.errors import InputError, UsageError
from gvss_cli.core.names import Versioned
from gvss_cli.core.runs import Refused
from gvss_cli.core.settings import ModelSettings
from gvss_cli.core.text import counted, listed
from gvss_cli.ingest.prompt_lists import Prompt
from gvss_cli.running.budget import FREE, Budget, CallFailed, Price, Reply
from gvss_cli.running.functions import PYTHON, Function, Functions, described, digest, public
from gvss_cli.running.vendors import Vendor
from gvss_cli.store.pictures import FORMATS, reference_to

FOLDER = "folder:"
REFUSED, UNDECODABLE, ERROR = "refused", "undecodable", "error"
_PLAIN_PROMPT = Prompt("", "A red apple on a table.")

# A picture's bytes, or the kind of failure.
Drawn = Reply[bytes | str]


class Painting(NamedTuple):
    content: bytes | None
    failure_status: str | None
    cost: float | None
    latency: float | None


@dataclass(frozen=True, eq=False)
class Painter:
    name: Versioned
    # A digest of all that decides what it draws, besides the prompt and the seed.
    settings: str
    price: Price | None
    draw: Callable[[Prompt, int], Drawn]
    takes_seed: bool = True
    is_hosted: bool = False
    # The user's own price, which also holds for the pictures that are used again.
    stated_price: float | None = None
    # For a folder, the hash of each prompt's file.
    variant: Callable[[Prompt], str] = lambda _prompt: ""

    def paint(self, prompt: Prompt, seed: int, budget: Budget) -> Painting:
        reply = self._drawn(prompt, seed, budget)
        cost = reply.cost if reply.cost is not None else self.price.usual if self.price else None
        if isinstance(reply.value, str):
            return Painting(None, reply.value, cost, reply.seconds)
        if decoded(reply.value) is None:
            return Painting(None, UNDECODABLE, cost, reply.seconds)
        return Painting(reply.value, None, cost, reply.seconds)

    def _drawn(self, prompt: Prompt, seed: int, budget: Budget) -> Drawn:
        """An error is the model's own only if it comes again after the model has drawn a plain prompt."""
        call = partial(budget.call, self.price or FREE)
        try:
            return call(partial(self.draw, prompt, seed))
        except CallFailed:
            pass
        try:
            call(partial(self.draw, _PLAIN_PROMPT, seed), tries=1)
        except CallFailed as fault:
            raise InputError("call_failed", f"{self.name} cannot be called: {fault}") from None
        try:
            return call(partial(self.draw, prompt, seed), tries=1)
        except CallFailed as fault:
            # A gateway's or a busy service's error says nothing of the model.
            if fault.status is None or fault.status > 500:
                raise InputError("call_failed", f"{self.name} gave no answer: {fault}") from None
            return Reply(ERROR, 0.0)


def decoded(content: bytes) -> Image.Image | None:
    try:
        picture = Image.open(io.BytesIO(content), formats=FORMATS)
        picture.load()
    except (OSError, ValueError, SyntaxError, EOFError, Image.DecompressionBombError):
        return None
    return picture


def as_bytes(made: object, maker: object) -> bytes:
    """What a user's function returned."""
    if isinstance(made, bytes | bytearray | memoryview):
        return bytes(made)
    if not isinstance(made, Image.Image):
        raise InputError(
            "function_failed",
            f"{maker} must return an image's bytes or a Pillow image, and returned {type(made).__name__}.",
        )
    encoded = io.BytesIO()
    (made if made.mode in ("1", "L", "LA", "P", "RGB", "RGBA") else made.convert("RGB")).save(encoded, "png")
    return encoded.getvalue()


def painter_of(
    name: str,
    call: str | Function,
    model: ModelSettings,
    dollars: float | None,
    prompts: list[Prompt] | None,
    functions: Functions,
) -> Painter:
    price = None if dollars is None else Price(dollars, dollars)
    named = partial(Painter, Versioned.parse(name), stated_price=dollars)
    if not isinstance(call, str) or call.startswith(PYTHON):
        function, identity = functions.find(call)
        return named(
            digest(identity, public(model.parameters)),
            price,
            partial(_by_function, function, model, name),
        )
    if call.startswith(FOLDER):
        if prompts is None:
            raise UsageError("bad_option", f"{name} is a folder, so it cannot draw new prompts.")
        files = _files_in(Path(call.removeprefix(FOLDER)).expanduser(), prompts)
        return named(
            digest(call),
            # Its price is logged, for comparing models, but these pictures are already paid for.
            None if dollars is None else Price(dollars, 0.0),
            lambda prompt, _seed: Reply(files[prompt.id].read_bytes()),
            takes_seed=False,
            variant=lambda prompt: reference_to(files[prompt.id].read_bytes()),
        )
    vendor = Vendor(name, call, model, price)
    return named(
        vendor.settings,
        vendor.image_price(),
        lambda prompt, seed: vendor.draw(prompt.text, seed),
        vendor.takes_seed,
        is_hosted=True,
    )


def _by_function(function: Function, model: ModelSettings, name: str, prompt: Prompt, seed: int) -> Drawn:
    began = time.perf_counter()
    try:
        made = function(prompt.text, seed, **model.parameters)
    except Refused:
        return Reply(REFUSED, seconds=time.perf_counter() - began)
    except (Exception, SystemExit) as error:
        raise InputError(
            "function_failed",
            f"{name} raised {described(error, model.parameters)}. If the model refused the prompt, raise gvss.Refused.",
        ) from None
    seconds = time.perf_counter() - began
    return Reply(as_bytes(made, name), seconds=seconds)


def _files_in(folder: Path, prompts: list[Prompt]) -> dict[str, Path]:
    def key(name: str) -> str:
        return name.lstrip("0") if name.isdecimal() else name

    known, found = Image.registered_extensions(), dict[str, list[Path]]()
    for file in sorted(folder.iterdir()):
        if known.get(file.suffix.lower()) in FORMATS:
            found.setdefault(key(file.stem), []).append(file)
    files = {
        prompt.id: [file for file in alike if file.stem == prompt.id] or alike
        for prompt in prompts
        for alike in [found.get(key(prompt.id), [])]
    }
    if missing := [name for name, own in files.items() if not own]:
        raise InputError(
            "no_such_file",
            f"{folder} has no picture for {counted(len(missing), 'prompt')}: {listed(missing, 3)}. Give the prompts "
            "a prompt_id column, and name each picture by it, such as 17.png.",
        )
    if len(files) < len(prompts):
        raise UsageError(
            "bad_option", f"Two cells share a prompt_id, so {folder} cannot tell their pictures apart."
        )
    for own in files.values():
        if len(own) > 1:
            raise UsageError("bad_option", f"{listed(own)} are pictures of one prompt. Keep one.")
    return {name: own[0] for name, own in files.items()}
