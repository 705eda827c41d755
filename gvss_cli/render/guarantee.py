"""What a table's intervals promise, in words, and the method's name for --details."""

from collections.abc import Mapping
from typing import Any

from gvss_cli.core.question import Method
from gvss_cli.render import figures
from gvss_cli.render.page import Details, Tone, Toned


def guarantee(asked: Mapping[str, Any], *, together: bool = True) -> str:
    """`asked` is a result's parameters."""
    level = figures.level(asked["alpha"])
    promise = (
        f"With {level} confidence, every true value is inside its interval."
        if together
        else f"Each interval holds its true value with {level} confidence."
    )
    return (
        promise
        + " The intervals are approximate." * Method(asked["method"]).is_normal
        + figures.unit_note(asked)
    )


def method_details(asked: Mapping[str, Any]) -> Details:
    method = Method(asked["method"])
    looks = "however often you look" if method.is_anytime else "at one sample size that was fixed beforehand"
    return Details([Toned(f"Method: {method.label} intervals, which hold {looks}.", Tone.FAINT)])
