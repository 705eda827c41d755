"""Patterns of prompt text. RE2 finds them, here and in DuckDB, in time that is in proportion to the prompt.

Each letter and each shorthand is written out as a set of characters. RE2's own ideas of case and of space differ from
those that stored rules were written for, and its tables differ from one build to the next.
"""

import os
import re
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

_Ranges = list[tuple[int, int]]

_TOKEN = re.compile(
    r"(?P<set>\[\^?\]?(?:\\.|[^\]\\])*\])|(?P<repeat>(?:[*+?]|\{[0-9]*,?[0-9]*\})[?+]?)"
    r"|(?P<open>\((?:\?<?.?)?)|\\.?|.",
    re.DOTALL,
)
_MEMBER = re.compile(r"(\\.|.)(?:-(\\.|.))?", re.DOTALL)
_SHORTHANDS: dict[str, _Ranges] = {
    r"\d": [(48, 57)],
    r"\s": [(9, 13), (32, 32)],
    r"\w": [(48, 57), (65, 90), (95, 95), (97, 122)],
}
_CONTROLS = {r"\n": "\n", r"\r": "\r", r"\t": "\t"}
_SIGNS = {"(": "(?:", "^": r"\A", "$": r"\z", r"\Z": r"\z"} | {
    sign: sign for sign in ("(?:", ")", "|", r"\A", r"\z", r"\b")
}
_REPEAT = re.compile(r"([*+?]|\{(0|[1-9][0-9]{0,8})(,(0|[1-9][0-9]{0,8})?)?\})\??")
# What to do about RE2's faults, by how their messages start.
_FIXES = {
    "missing )": r"has a '(' with no ')'. Write \( for the character itself",
    "unexpected )": r"has a ')' with no '('. Write \) for the character itself",
    "no argument": r"has a repeat with nothing to repeat. Write .* for any text, or \* for the character itself",
    "invalid repetition size": "repeats more than 1,000 times, or has a repeat's numbers the wrong way round",
    "pattern too large": "is too large. Split it into several rules of the same name",
}
# No character beyond this one has a case.
_LAST_CASED = 0x1E943


class PatternError(ValueError):
    """Its message continues a sentence that starts with the pattern's name."""


@dataclass(frozen=True)
class Pattern:
    """Found anywhere in a prompt, in any case. Raises PatternError."""

    text: str
    # By process, since a fork may copy RE2's locks while another thread holds them.
    _programs: dict[int, Any] = field(default_factory=dict, init=False, repr=False, compare=False)

    def __post_init__(self) -> None:
        self.is_in("")

    @cached_property
    def re2(self) -> str:
        text = self.text.removeprefix("(?i)")
        _check_plainly(text)
        return "".join(map(_translated, _TOKEN.finditer(text)))

    def is_in(self, prompt: str) -> bool:
        if (process := os.getpid()) not in self._programs:
            self._programs[process] = _compiled(self.re2)
        # Half of a surrogate pair becomes '?', as it does in a log.
        return self._programs[process].search(prompt.encode(errors="replace")) is not None


def _compiled(pattern: str) -> Any:
    import re2

    options = re2.Options()
    options.log_errors = False
    # Its cache would hand a forked process its parent's program.
    re2.purge()
    try:
        return re2.compile(pattern.encode(errors="replace"), options)
    except re2.error as error:
        fault = error.args[0].decode(errors="replace")
        fixes = (fix for start, fix in _FIXES.items() if fault.startswith(start))
        raise PatternError(next(fixes, f"has a {fault}")) from None


def _translated(match: re.Match[str]) -> str:
    token = match[0]
    if token in _SIGNS:
        return _SIGNS[token]
    if match["open"]:
        raise PatternError(
            f"has '{token}'. Look-arounds, flags and named groups are not allowed; to leave prompts out of "
            "a cell, put a rule for them before it"
        )
    if not match["repeat"]:
        return _set(token) if match["set"] else _single(token)
    # RE2 would take {,3} for plain text.
    if not _REPEAT.fullmatch(token):
        raise PatternError(f"has '{token}'. A repeat is *, +, ?, {{2}}, {{2,}} or {{0,2}}")
    return token


def _check_plainly(text: str) -> None:
    if not text.strip():
        raise PatternError("is empty")
    if "\b" in text:
        raise PatternError(
            r"""has a backspace, which is what \b means between " and ". Put it in 'single quotes'"""
        )
    if found := re.search(r"\\b(?:\((?:\?:)?)*([^\W\x00-\x7f])|([^\W\x00-\x7f])\)*\\b", text):
        raise PatternError(
            rf"has \b beside '{found[1] or found[2]}', and \b knows only the letters a to z. "
            r"Leave it out, or write (^|\s) before the word and (\s|$) after it"
        )


def _single(token: str) -> str:
    if token == ".":
        return _written([(10, 10)], is_negated=True)
    if token == "[":
        raise PatternError(r"has a '[' with no ']'. Write \[ for the character itself")
    if token.lower() in _SHORTHANDS:
        return _written(_SHORTHANDS[token.lower()], is_negated=token.isupper())
    point = _point(token)
    return _written(_in_any_case(point, point), is_negated=False)


def _set(token: str) -> str:
    is_negated = token.startswith("[^")
    members = token[1 + is_negated : -1]
    if not members or re.search(r"\[:|&&|--", members):
        raise PatternError(
            f"has the set '{token}', which engines read differently. List its characters, as in [a-z]"
        )
    ranges: _Ranges = []
    for first, last in _MEMBER.findall(members):
        if first in _SHORTHANDS and not last:
            ranges += _SHORTHANDS[first]
        elif (low := _point(first)) <= (high := _point(last or first)):
            ranges += _in_any_case(low, high)
        else:
            raise PatternError(f"has the range '{first}-{last}', which is the wrong way round")
    return _written(ranges, is_negated=is_negated)


def _point(token: str) -> int:
    if token == "\\" or (len(token) == 2 and token[1].isalnum() and token not in _CONTROLS):
        raise PatternError(
            f"has '{token}', which is not allowed there. "
            r"A backslash may start \b, \d, \s, \w, \D, \S, \W, \n or \t, or come before punctuation"
        )
    return ord(_CONTROLS.get(token, token[-1]))


def _in_any_case(low: int, high: int) -> _Ranges:
    letters = map(chr, range(low, min(high, _LAST_CASED) + 1))
    others = {
        ord(other) for letter in letters for other in (letter.lower(), letter.upper()) if len(other) == 1
    }
    # RE2 takes a set of just `k` and `K` for "k in any case", which to it includes the kelvin sign; and so for `s`.
    others |= {twin for letter, twin in ((ord("k"), 0x212A), (ord("s"), 0x17F)) if letter in others}
    return [(low, high), *((other, other) for other in sorted(others) if not low <= other <= high)]


def _written(ranges: _Ranges, *, is_negated: bool) -> str:
    def character(point: int) -> str:
        return f"\\x{point:02x}" if point < 128 and not chr(point).isalnum() else chr(point)

    members = (
        f"{character(low)}-{character(high)}" if high > low else character(low) for low, high in ranges
    )
    return f"[{'^' if is_negated else ''}{''.join(members)}]"
