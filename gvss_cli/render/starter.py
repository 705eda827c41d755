"""A starting gvss.toml, in which every setting is commented out."""

import math
import re

from jinja2 import Environment, PackageLoader, StrictUndefined

from gvss_cli.core.settings import Settings
from gvss_cli.diagnostics.vocabulary import Vocabulary
from gvss_cli.evidence.contents import Inventory

_BARE_KEY = re.compile(r"[A-Za-z0-9_-]+")


def starter_text(inventory: Inventory, vocabulary: Vocabulary | None, store: str) -> str:
    environment = Environment(
        loader=PackageLoader(__package__),
        undefined=StrictUndefined,
        trim_blocks=True,
        keep_trailing_newline=True,
        # Every value is written as TOML, so no name can end its string or its comment.
        finalize=_toml,
    )
    environment.filters |= {"key": _Key, "round_up": _round_up}
    return environment.get_template("gvss.toml.jinja").render(
        vars(inventory), vocabulary=vocabulary, store=store, default=Settings()
    )


class _Key(str):
    """Text that needs no quotes if it is plain."""


def _toml(value: object) -> str:
    if isinstance(value, _Key) and _BARE_KEY.fullmatch(value):
        return value
    if isinstance(value, str):
        return f'"{"".join(map(_escaped, value))}"'
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(_toml, value))}]"
    return repr(value)


def _escaped(character: str) -> str:
    if character in '"\\':
        return f"\\{character}"
    code = ord(character)
    return character if character.isprintable() else f"\\u{code:04x}" if code <= 0xFFFF else f"\\U{code:08x}"


def _round_up(value: float) -> float:
    """To two significant digits, and above 0."""
    if value <= 0:
        return 1.0
    unit = 10.0 ** (math.floor(math.log10(value)) - 1)
    return float(f"{math.ceil(round(value / unit, 9)) * unit:.2g}")
