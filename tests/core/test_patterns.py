"""A pattern means the same in DuckDB and in Python, or is refused."""

# ruff: noqa: RUF001, SIM905

import random
import re
import subprocess
import sys

import duckdb
import pytest

from gvss_cli.core.cell_rules import CellRules
from gvss_cli.core.patterns import Pattern, PatternError
from gvss_cli.core.traits import TRAITS
from gvss_cli.evidence.prompt_text import traits_sql
from gvss_cli.store.prompts import found_sql

PIECES = [
    *"abkKsS1 _-.^$|()*+?é€ßİıΣς猫{}]'\n",
    *r"\b \d \s \w \D \S \W \. \\ \n (?: [ab] [^a] [a-z] [^\w] [k] [^s] [é-ü] []a] [a-] {2} {1,2} {0,} *? | |".split(),
]
LETTERS = "aabbABkKsS1 _-.éÉ€ßẞİıiIΣςσ猫😀\u212a\u017f\n\v\t\0\xa0٣'\\]{"


def in_sql(database, expression):
    return [
        found for (found,) in database.execute(f"SELECT {expression} FROM texts ORDER BY rowid").fetchall()
    ]


def database_of(texts):
    database = duckdb.connect(config={"threads": 1})
    database.execute("CREATE TABLE texts AS SELECT unnest(?) AS text", [texts])
    return database


@pytest.mark.slow
def test_random_patterns_find_the_same_in_both_engines():
    rng = random.Random(1)
    texts = [*LETTERS, *("".join(rng.choices(LETTERS, k=rng.randint(0, 6))) for _ in range(200))]
    database, telling = database_of(texts), 0
    for _ in range(1500):
        try:
            pattern = Pattern("".join(rng.choices(PIECES, k=rng.randint(1, 6))))
        except PatternError:
            continue
        found = [pattern.is_in(text) for text in texts]
        assert in_sql(database, found_sql(pattern, "text")) == found, pattern.text
        telling += any(found) and not all(found)
    assert telling > 250


def test_on_plain_text_a_pattern_means_what_it_does_to_re():
    rng = random.Random(2)
    texts = ["".join(rng.choices("abABkS1 _-.", k=rng.randint(1, 6))) for _ in range(100)]
    pieces = [piece for piece in PIECES if piece.isascii()]
    for _ in range(1500):
        text = "".join(rng.choices(pieces, k=rng.randint(1, 6)))
        try:
            pattern, peer = Pattern(text), re.compile(text, re.IGNORECASE)
        except (PatternError, re.error):
            continue
        assert [pattern.is_in(t) for t in texts] == [bool(peer.search(t)) for t in texts], text


@pytest.mark.parametrize(
    ("text", "prompt", "is_found"),
    [
        ("kırmızı", "KIRMIZI", True),
        ("ΓΑΤΟΣ", "γατος", False),
        ("µ", "μ", False),
        (r"a\sb", "a\vb", True),
        (r"\w", "\u212a", False),
        (r"5\€\Z", "5€", True),
    ],
)
def test_stored_rules_keep_their_meaning_where_re2_has_another(text, prompt, is_found):
    pattern = Pattern(text)
    assert [pattern.is_in(prompt)] == in_sql(database_of([prompt]), found_sql(pattern, "text")) == [is_found]


def test_no_prompt_stalls_a_rule_or_a_trait():
    """An engine that backtracks would need hours for each, and no signal stops it. So they run in a process."""
    script = r"""
from gvss_cli.core.cell_rules import CellRules
patterns = [r"(\w+\s?){1,5} logo", ".*cat.*dog.*", "(a+)+b", "(a|aa)*b", r"\s+x$"]
rules = CellRules.from_saved([{"name": "found", "prompt": pattern} for pattern in patterns])
for piece in ("a", "cat ", "«", " ‘", " ", "\ud83d"):
    assert rules.cell_of(f"a{piece * 10**6}!") == "other"
    CellRules.of_traits().cell_of(f"a{piece * 10**6}!")"""
    subprocess.run([sys.executable, "-c", script], check=True, timeout=600)


@pytest.mark.slow
def test_the_largest_pattern_is_one_that_duckdb_takes():
    assert in_sql(database_of(["a"]), found_sql(Pattern("[^é]{1000}" * 24), "text")) == [False]
    with pytest.raises(PatternError, match="too large"):
        Pattern("[^é]{1000}" * 25)


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("cat(?!s)", "Look-arounds"),
        ("(?<=a)b", "Look-arounds"),
        (r"(a)\1", r"has '\1'"),
        (r"\p{L}", r"has '\p'"),
        (r"a\B", r"has '\B'"),
        ("[[:alpha:]]", "read differently"),
        ("a{,3}", "A repeat is"),
        ("a++", "A repeat is"),
        ("*.png", "nothing to repeat"),
        ("a**", "bad repetition"),
        ("a{3,2}", "wrong way round"),
        ("cat)", "no '('"),
        ("(a{50}){50}", "1,000 times"),
        ("(cat", "no ')'"),
        ("[a", "no ']'"),
        ("\bcat\b", "single quotes"),
        (r"\bcafé\b", "only the letters a to z"),
        (r"\b(кот|пёс)", "only the letters a to z"),
        (" ", "empty"),
    ],
)
def test_what_the_engines_disagree_on_is_refused(text, reason):
    with pytest.raises(PatternError, match=re.escape(reason)):
        Pattern(text)


def test_traits():
    expected = {
        'A shop sign that says "Open late"': {"quoted-text"},
        "a mug with ‘Monday’ on it": {"quoted-text"},
        "the dog's bowl and the cats' basket": set(),
        "A street WITHOUT any cars": {"negation"},
        "a clock that doesn’t have hands": {"negation"},
        "a notebook on a knotted rope": set(),
        "3 lemons to the left of a jug": {"counting", "position"},
        "a 3d teapot in 4k, 16:9": set(),
        "Close-up of an old woman, watercolour": {"viewpoint", "people", "style"},
        "a two-tone bag with a logo": {"quoted-text"},
        "a snowmobile": {"short-prompt"},
        "very " * 24 + "tall": {"long-prompt"},
        "very " * 23 + "tall": set(),
    }
    masks = in_sql(database_of(list(expected)), traits_sql("text"))
    for (prompt, names), mask in zip(expected.items(), masks, strict=True):
        assert {trait.name for trait in TRAITS if trait.pattern.is_in(prompt)} == names
        assert {trait.name for bit, trait in enumerate(TRAITS) if mask >> bit & 1} == names


def test_the_first_rule_that_matches_wins():
    saved = [
        {"name": "paid logos", "prompt": "logo", "where": {"User Tier": ["pro", "team"]}},
        {"name": "logos", "prompt": "^logo|sign$"},
        {"name": "large", "where": {"task_context.size": ["1024"]}},
    ]
    rules = CellRules.from_saved(saved)
    assert rules.saved() == saved
    assert rules.cell_of("A LOGO", {"user_tier": "pro"}) == "paid logos"
    assert rules.cell_of("Logo of a bank", {"user_tier": "free"}) == "logos"
    assert rules.cell_of(None, {"task_context": {"size": 1024}}) == "large"
    assert rules.cell_of("a logo") == "other"
    assert rules.version != CellRules.from_saved(saved[::-1]).version
