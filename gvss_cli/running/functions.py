"""The user's own functions: finding one by its name, and telling when it has changed."""

import dis
import hashlib
import inspect
import json
import os
import re
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from functools import partial
from importlib import import_module
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any

from gvss_cli.core.errors import InputError, UsageError, suggest

PYTHON = "python:"
Function = Callable[..., Any]

# Whatever may be a key is kept out of messages. Only what is surely one is left out of the settings.
_MAY_BE_SECRET = re.compile(r"key|token(?!s)|secret|passw|credential|authori[sz]ation", re.IGNORECASE)
_SECRET = re.compile(
    r"secret|passw|credential|authori[sz]ation|(^|(api|access|auth|session|bearer|hf|_ad).?)(key|token)(_id)?$",
    re.IGNORECASE,
)
_SHORTEST_SECRET = 6
_DEEPEST = 12


def digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode(errors="replace")).hexdigest()[:16]


def public(parameters: Mapping[str, object]) -> list[tuple[str, object]]:
    """A new key changes no picture."""
    return [
        (name, public(value) if isinstance(value, dict) else value)
        for name, value in sorted(parameters.items())
        if not _SECRET.search(name)
    ]


def _secrets_in(values: Mapping[str, object]) -> Iterator[str]:
    for name, value in values.items():
        if isinstance(value, dict):
            yield from _secrets_in(value)
        elif _MAY_BE_SECRET.search(name):
            yield str(value)


def without_keys(text: str, parameters: Mapping[str, object] | None = None) -> str:
    """Vendors and libraries quote keys in their errors."""
    known = [*_secrets_in(parameters or {}), *_secrets_in(os.environ)]
    for secret in sorted((s.strip() for s in known), key=len, reverse=True):
        text = text.replace(secret, "[key]") if len(secret) >= _SHORTEST_SECRET else text
    text = re.sub(r"\b(sk|r8|hf)[-_][\w*-]{6,}|(?<=Bearer )\S+|(?<=://)[^/\s]*(?=@)", "[key]", text)
    return re.sub(r"(https?://[^\s?]*)\?\S*", r"\1", " ".join(text.split()))[:400]


def described(error: BaseException, parameters: Mapping[str, object] | None = None) -> str:
    return without_keys(f"{type(error).__name__}: {error}", parameters).rstrip(".: ")


class Functions:
    """Loads each file once, so that models and a judge in one file share what it sets up."""

    def __init__(self) -> None:
        self._modules: dict[str, ModuleType] = {}

    def find(self, call: str | Function) -> tuple[Function, str]:
        """The function, and a digest that changes when it does."""
        if not isinstance(call, str):
            return call, digest(_identity(call))
        file, _, name = call.removeprefix(PYTHON).rpartition(":")
        if not (call.startswith(PYTHON) and file and name):
            raise UsageError("bad_option", f"'{call}' must look like python:FILE:FUNCTION.")
        if file not in self._modules:
            self._modules[file] = _loaded(file)
        module = self._modules[file]
        if not callable(function := getattr(module, name, None)):
            own = [key for key, value in vars(module).items() if inspect.isfunction(value)]
            raise UsageError("bad_option", f"{file} has no function '{name}'. {suggest(name, own)}")
        # The file may only import the function, or wrap it.
        is_own = getattr(getattr(function, "__code__", None), "co_filename", None) == module.__file__
        return function, digest(_identity(function), *([] if is_own else [_text_of(module.__file__)]))


def _loaded(file: str) -> ModuleType:
    path = Path(file).expanduser().resolve()
    spec = spec_from_file_location(f"gvss_user_{digest(str(path))}", path)
    if spec and not path.is_file():
        raise InputError("no_such_file", f"There is no file {file}. Check the path.")
    try:
        if spec is None:
            return import_module(file)
        # As when Python runs a script, it can import the files beside it.
        sys.path.insert(0, str(path.parent))
        sys.modules[spec.name] = module = module_from_spec(spec)
        # Cached bytecode would miss an edit that kept the file's size and its time to the second.
        exec(compile(path.read_bytes(), path, "exec"), vars(module))
    except (Exception, SystemExit) as error:
        raise InputError("function_failed", f"{file} cannot be loaded: {described(error)}.") from None
    return module


def _text_of(file: str | None) -> bytes:
    """Empty if there is no such file."""
    with suppress(OSError):
        return Path(file or "").read_bytes().replace(b"\r\n", b"\n")
    return b""


def _identity(value: object, depth: int = 0) -> object:
    """A function's file, and the plain values that it was made with, but for those that it changes."""
    inner = partial(_identity, depth=depth + 1)
    if depth > _DEEPEST:
        return None
    if isinstance(value, str | bytes | int | float | Path | None):
        return value
    if isinstance(value, tuple):
        return tuple(map(inner, value))
    if isinstance(value, CodeType):
        return value.co_code, value.co_names, inner(value.co_consts)
    if isinstance(value, partial):
        given = (*enumerate(value.args), *public(value.keywords))
        # Unlike a closure's, a dict that is bound as an argument is surely a setting.
        return inner(value.func), [(name, _as_data(item) or inner(item)) for name, item in given]
    if inspect.isfunction(value):
        code, variables = value.__code__, inspect.getclosurevars(value)
        known = {**variables.nonlocals, **(value.__kwdefaults__ or {})}
        source: object = _text_of(code.co_filename), code.co_firstlineno
        # A notebook's function has no file, and an imported one's may have been edited since.
        if not _is_as_in_its_file(code):
            known, source = {**variables.globals, **known}, (source, inner(code))
        return digest(source), value.__qualname__, inner((value.__defaults__, *_settings(known, value)))
    if inspect.ismethod(value):
        return inner((value.__func__, *_settings(getattr(value.__self__, "__dict__", {}), value.__func__)))
    return inner(value.__call__) if callable(value) and not depth else None


def _as_data(value: object) -> str | None:
    with suppress(TypeError, ValueError):
        return json.dumps(value, sort_keys=True)
    return None


def _settings(values: Mapping[str, object], function: object) -> list[tuple[str, object]]:
    """Leaves out keys, and what the function assigns to, such as a count of its calls."""
    steps = dis.get_instructions(function) if inspect.isfunction(function) else ()
    assigned = {step.argval for step in steps if step.opname in ("STORE_DEREF", "STORE_GLOBAL", "STORE_ATTR")}
    return [
        (name, values[name]) for name in sorted(values) if name not in assigned and not _SECRET.search(name)
    ]


def _is_as_in_its_file(code: CodeType) -> bool:
    with suppress(SyntaxError, ValueError):
        unseen = [compile(_text_of(code.co_filename), code.co_filename, "exec", dont_inherit=True)]
        while unseen and code not in unseen:
            unseen = [item for outer in unseen for item in outer.co_consts if isinstance(item, CodeType)]
        return bool(unseen)
    return False
