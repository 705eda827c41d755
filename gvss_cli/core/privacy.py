"""What must not travel from a log into a result, which goes on to CI servers, chats and dashboards."""

import os
import re

_PEOPLE = (
    "user|customer|tenant|account|org|organi[sz]ation|company|team|workspace|member|owner|author|person|employee|"
    "requester|caller|creator|artist|designer|subscriber|visitor|operator|assignee|contact|login|session|rater|"
    "voter|reviewer|annotator|labell?er|actor|principal|patient|student"
)
_LABELS = "ids?|uuid|guid|uid|name|handle|hash|slug|number|no"
# For a name in lower case, with spaces between its words.
_PRIVATE_NAME = re.compile(
    r"secret|passw|passphrase|credential|api ?key|authori[sz]ation|bearer|cookie|signature|e ?mail|\bphone|"
    rf"\b(({_PEOPLE})s? ?({_LABELS})?|(client|device) ?({_LABELS})|(first|last|full|display|sur|nick) ?name|"
    rf"\w*(key|token)( ({_LABELS}|alias))?|auth|pwd|jwt|dsn|mail|ip(v\d)?|addr(ess)?|uid|ssn|iban|by|forwarded for)$|"
    r"^name$"
)
# An e-mail address, a URL, a key, an IP address, a long number, or a long random word.
_PRIVATE_VALUE = re.compile(
    r"\w@[\w.-]+\.[a-z]{2}|://|\b(bearer|basic) [\w=.-]{8}|\b([spr]k|gh[pousr]|hf|r8|xox[a-z])[-_]\w|"
    r"\b(\d{1,3}\.){3}\d{1,3}\b|([\da-f]{0,4}:){4}|\+\d[\d ()-]{7}|\d{3}[ )-]+\d{3,4}[ -]\d{4}|\d{9}|"
    r"[\da-f]{8}-[\da-f]{4}-|(?<![^\W_])(?=[a-z]*\d)[a-z\d]{16}",
    re.IGNORECASE,
)
_LONGEST_REFERENCE = 200


def name_words(field: str) -> str:
    """`taskContext.API_key` as `task context api key`."""
    return re.sub(r"[\W_]+", " ", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", field)).lower().strip()


def is_private(field: str, values: list[str]) -> bool:
    """Whether a field holds secrets or identities, by its name or by any of its values."""
    name = name_words(field.removeprefix("task_context."))
    return bool(_PRIVATE_NAME.search(name)) or any(map(_PRIVATE_VALUE.search, values))


def image_reference(address: str | None) -> str | None:
    """Enough to find an image by, with neither its bytes nor the password or signature of its URL."""
    if not address:
        return None
    if embedded := re.match(r"\s*(data:[\w/+.-]{0,40})", address, re.IGNORECASE):
        return f"{embedded[1]} ({len(address):,} characters)"
    # In a file's path, ? or # starts a query only if an = follows, since a name may contain them.
    address = re.sub(
        r"[?#;].*" if "//" in address[:20] else r"[?#][^=]*=.*", "", address[:4000], flags=re.DOTALL
    )
    address = re.sub(r"//[^/]*@", "//", address)
    return address if len(address) <= _LONGEST_REFERENCE else f"{address[:60]}…{address[-60:]}"


def without_folders(text: str) -> str:
    """Absolute paths as their last parts, since folders name people and machines."""
    # Look on disk for the folder first, since its name may contain spaces.
    for start in reversed([found.start() for found in re.finditer(r"(?<![\w:/.~<>-])/", text)]):
        ends = [found.end() for found in re.compile(r"[^/\n]{1,255}/").finditer(text, start, start + 1000)]
        end = max((end for end in ends if os.path.isdir(text[start:end])), default=start + 1)  # noqa: PTH112 (never raises)
        text = (
            text[:start] + re.sub(r"^([^\s/]+/)*", "", text[end:])
            if text[start + 1 : start + 2].strip()
            else text
        )
    return text
