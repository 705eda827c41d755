"""Whatever the router accepts, ingest takes."""

import json
import random
from collections import Counter
from contextlib import suppress
from decimal import Decimal
from pathlib import Path
from types import MappingProxyType

import pytest

import gvss as api
from gvss_cli.ingest import limits
from gvss_cli.ingest.mapping import ANOTHER_RATING
from gvss_cli.ingest.values import NULL_MARKERS
from gvss_cli.router.known_names import MOST_CELLS, MOST_KEYS
from gvss_cli.store.schema import FIELDS, NO_VALUE
from tests.router.worlds import PROVIDERS, choices_in, logged, publish, stored

pytestmark = pytest.mark.usefixtures("gvss")
NOTHING = [*NULL_MARKERS, *NO_VALUE, "None", "NA", "N/A", "NaN", "nan", " null\n"]
TEXTS = [
    *NOTHING,
    *(
        "",
        " ",
        "*",
        "a",
        "A",
        " a",
        "a.b",
        "a/b~0",
        "$",
        "0",
        "1.10",
        "1e999",
        "1,5",
        "total",
        "a@b",
        "@",
        "_a",
    ),
    *(
        "é",
        "e\u0301",
        "?",
        "\ud83d",
        "\ud83e",
        "\0",
        "a\0",
        "\x1c",
        "\ufeff",
        "\u2028",
        "'",
        '"',
        "\\",
        ",",
        "%s{}",
    ),
    *('{"a":1}', '["a"]', "{'a': 1}", "[" * 65, " " + "{" * 65, '[""' * 65, "[" * 64 + "]" * 64, "x" * 1001),
]
KEYS = [
    *TEXTS,
    *{name: None for kind in FIELDS.values() for name in kind},
    *(
        f"{ANOTHER_RATING}2",
        "_extra",
        "_id",
        "line",
        "place",
        "c0",
        "original_provider",
        "prompt_id.a",
        "_task_context",
    ),
    *(
        "Task Context",
        "task_context.a",
        "task_context.",
        "task_context.\0",
        "task_context.prompt",
        "task_context",
    ),
]
NUMBERS = [0, 1, True, -0.0, 5e-324, 1e-7, 1.7e308, -1.7e308, 10**30, 10**400, Decimal("0.5"), "0.5", None]


def make(**options):
    return api.Router("logs", providers=PROVIDERS, **options)


def any_value(rng, depth=2):
    kind = rng.randrange(6 if depth else 4)
    if kind < 4:
        return rng.choice([TEXTS, TEXTS, NUMBERS, [Path("[" * 65), b"\xff", {1}]][kind])
    return any_object(rng, depth - 1) if kind == 4 else [any_value(rng, depth - 1)]


def any_object(rng, depth=1):
    values = {rng.choice([*TEXTS, 0, None]): any_value(rng, depth) for _ in range(rng.randrange(4))}
    return rng.choice([dict, MappingProxyType])(values)


def call_at_random(router, rng):
    def some(**pools):
        return {name: rng.choice(pool) for name, pool in pools.items() if rng.random() < 0.4}

    metrics = {rng.choice(TEXTS): rng.choice(NUMBERS) for _ in range(3)}
    scores = {"reward": NUMBERS, "quality_metrics": [metrics], "evaluator": TEXTS, "evaluator_version": TEXTS}
    fields = {rng.choice(KEYS): any_value(rng) for _ in range(rng.randrange(4))}
    fields |= some(task_context=[any_object(rng)], prompt_id=[any_value(rng)])
    choice = router.choose(fields=fields, **some(cell=TEXTS, prompt=TEXTS, user_id=TEXTS))
    router.feedback(rng.choice([choice, *TEXTS]), accepted=True, **some(rater=TEXTS, **scores))
    router.record(choice, **some(cost=NUMBERS, latency=NUMBERS, failure_status=TEXTS, **scores))


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.slow
def test_random_calls_are_refused_or_ingested(seed):
    rng = random.Random(seed)
    router = make(log_prompts=True, sticky=True, encoder_version=rng.choice(TEXTS))
    for _ in range(250):
        with suppress(api.UsageError):
            call_at_random(router, rng)
    assert api.open(".gvss").ingest("logs").added == len(logged()) > 200


def test_any_provider_is_refused_or_ingested():
    names = []
    for name in (*TEXTS, *(f"p@{text}" for text in TEXTS)):
        with suppress(api.UsageError):
            api.Router("logs", providers=[name]).close()
            names.append(name)
    router = api.Router("logs", providers=names)
    for name in names:
        router.choose(available=[name])
    assert len(stored()) == len(names) > 40


@pytest.mark.parametrize("word", NOTHING)
def test_feedback_for_no_id_is_refused(word):
    with pytest.raises(api.UsageError, match="Give the choice or its id"):
        make().feedback(word, reward=1)


def test_fields_do_not_make_a_log_another_programs():
    make(log_prompts=True).choose(
        prompt="a", fields=dict.fromkeys(("filename", "tag", "correct", "reason"), 1)
    )
    assert [row["tag"] for row in stored()] == ["1"]


def test_a_row_past_the_longest_line_is_refused():
    with pytest.raises(api.UsageError, match="64 MB"):
        make(log_prompts=True).choose(prompt="é" * (limits.LINE_BYTES // 2))
    assert not logged()


@pytest.mark.slow
def test_routers_that_come_and_go_stay_within_a_stores_cells():
    publish()
    for start in range(0, limits.CELLS + 1000, 500):
        with make(policy="policy.json") as router:
            cells = [router.choose(f"cell {number}").cell for number in range(start, start + 500)]
    assert set(cells) == {"other"} and router.choose("cell 7").cell == "cell 7"
    assert router.choose("hard").cell == "hard"
    rows = stored("SELECT task_cell, unlisted_cell FROM routing")
    assert len({row["task_cell"] for row in rows}) == MOST_CELLS + 2
    assert len({row["unlisted_cell"] or row["task_cell"] for row in rows}) == limits.CELLS + 1001


@pytest.mark.parametrize("place", ["fields", "task_context", "quality_metrics"])
@pytest.mark.slow
def test_keys_past_a_stores_limit_are_kept_as_values(place, caplog):
    routers, given = [make() for _ in range(12)], Counter()
    for number in range(limits.COLUMNS + 100):
        router, values = routers[number % 12], {f"key {number}": 1, "key 0": 1}
        given.update(values)
        choice = router.choose(fields={"fields": values, "task_context": {place: values}}.get(place))
        router.record(choice, quality_metrics=values if place == "quality_metrics" else None)
    assert len(stored("SELECT id FROM routing")) == len(choices_in())
    found = Counter()
    for row in logged():
        for part in (row, json.loads(row.get("unlisted_fields", "{}"))):
            found.update(key for key in part.get(place, part) if key in given)
    assert found == given and f"takes {MOST_KEYS} keys" in caplog.text
