"""Patterns of prompt text, which mean the same to DuckDB (RE2) and to Python's `re`.

The two agree on little beyond the basics, so a pattern is written out again in terms that they share: each letter and
each shorthand becomes an explicit set of characters. What cannot be written so is refused. Case is ignored.
"""

import re
from dataclasses import dataclass
from functools import cached_property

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
_ANCHORS = {"^": r"\A", r"\A": r"\A", r"\b": r"\b"}
_ENDS = ("$", r"\Z", r"\z")
# RE2 refuses more repeats than this, and a program much larger than this.
_MOST_REPEATS, _LARGEST, _DEEPEST = 1000, 20_000, 20
# No character beyond this one has a case.
_LAST_CASED = 0x1E943


class PatternError(ValueError):
    """Its message continues a sentence that starts with the pattern's name."""


@dataclass(frozen=True)
class Pattern:
    """Found anywhere in a prompt. Raises PatternError for a `text` that the two engines might read differently."""

    text: str

    def __post_init__(self) -> None:
        self._pieces  # noqa: B018

    @property
    def re2(self) -> str:
        return "".join(r"\z" if piece == "$" else piece for piece in self._pieces)

    def is_in(self, prompt: str) -> bool:
        return self._compiled.search(prompt) is not None

    @cached_property
    def _compiled(self) -> re.Pattern[str]:
        return re.compile("".join(r"\Z" if piece == "$" else piece for piece in self._pieces), re.ASCII)

    @cached_property
    def _pieces(self) -> list[str]:
        return _translated(self.text.removeprefix("(?i)"))


@dataclass
class _Part:
    """What a character or a group amounts to, once its repeats are written out."""

    size: int = 0
    repeats: int = 1
    is_endless: bool = False

    def add(self, other: "_Part") -> None:
        self.size += other.size
        self.repeats = max(self.repeats, other.repeats)
        self.is_endless |= other.is_endless


def _translated(text: str) -> list[str]:
    _check_plainly(text)
    pieces: list[str] = []
    groups = [_Part()]
    last: _Part | None = None
    for match in _TOKEN.finditer(text):
        token = match[0]
        if match["repeat"]:
            piece, repeated = _repeated(token, last)
            pieces.append(piece)
            groups[-1].add(repeated)
            last = None
            continue
        if last:
            groups[-1].add(last)
        last = None
        if match["open"]:
            if token not in ("(", "(?:"):
                raise PatternError(
                    f"has '{token}'. Look-arounds, flags and named groups are not allowed; to leave prompts out of "
                    "a cell, put a rule for them before it"
                )
            if len(groups) > _DEEPEST:
                raise PatternError(f"has groups more than {_DEEPEST} deep")
            groups.append(_Part())
            pieces.append("(?:")
        elif token == ")":
            if len(groups) == 1:
                raise PatternError(r"has a ')' with no '('. Write \) for the character itself")
            last = groups.pop()
            pieces.append(token)
        elif token == "|" or token in _ANCHORS or token in _ENDS:
            pieces.append("$" if token in _ENDS else _ANCHORS.get(token, token))
        else:
            pieces.append(_set(token) if match["set"] else _single(token))
            last = _Part(pieces[-1].count("-") + 1)
    if len(groups) > 1:
        raise PatternError(r"has a '(' with no ')'. Write \( for the character itself")
    if groups[0].size + (last.size if last else 0) > _LARGEST:
        raise PatternError("is too large. Split it into several rules of the same name")
    return pieces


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


def _repeated(token: str, part: _Part | None) -> tuple[str, _Part]:
    # Whether a repeat is lazy does not change whether a pattern is found.
    found = re.fullmatch(r"([*+?]|\{(0|[1-9][0-9]{0,8})(,(0|[1-9][0-9]{0,8})?)?\})\??", token)
    if not found:
        raise PatternError(f"has '{token}'. A repeat is *, +, ?, {{2}}, {{2,}} or {{0,2}}")
    if part is None:
        raise PatternError(
            f"has '{token}' with nothing to repeat. Write .* for any text, or \\{token[0]} for the character itself"
        )
    least = int(found[2] or 1)
    most = int(found[4] or least)
    if most < least:
        raise PatternError(f"has '{token}', whose numbers are the wrong way round")
    is_endless = found[1] in "*+" or found[3] == ","
    if is_endless and part.is_endless:
        raise PatternError(
            f"repeats, with '{token}', a group that itself repeats without limit, which can stall a router. "
            "Give one of them a limit, such as {1,5}"
        )
    times = max(most, 1)
    if times * part.repeats > _MOST_REPEATS:
        raise PatternError(f"repeats more than {_MOST_REPEATS:,} times")
    return found[1], _Part(times * part.size, times * part.repeats, is_endless or part.is_endless)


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
