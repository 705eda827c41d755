"""The template engine of every HTML page. It escapes all text."""

from collections.abc import Callable

from jinja2 import ChoiceLoader, Environment, PackageLoader, StrictUndefined

from gvss_cli import __version__
from gvss_cli.core.text import counted
from gvss_cli.render.page import Table, toned


def html_templates(*packages: str, finalize: Callable[..., object] | None = None) -> Environment:
    """A template is taken from the first of these packages that has it."""
    templates = Environment(
        loader=ChoiceLoader([PackageLoader(f"gvss_cli.{package}") for package in packages]),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
        finalize=finalize,
    )
    templates.filters |= {"toned": toned, "counted": counted}
    templates.tests["table"] = lambda block: isinstance(block, Table)
    templates.globals["version"] = __version__
    return templates
