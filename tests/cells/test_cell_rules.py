"""[[cells]] in gvss.toml, as every command sees them."""

from collections import Counter
from pathlib import Path

import numpy as np
import pytest

import gvss as api
from gvss_cli.core.settings import load_settings
from tests.logs import by, dated, holds

RULES = """
[[cells]]
name = "text"
prompt = '\\bsign\\b'

[[cells]]
name = "paid"
where = { tier = ["pro", "team"] }
"""
PROMPTS = {"text": "A shop SIGN at night", "other": "a design for a lamp"}
SPECIALISTS = {("text", "A"): 0.3, ("text", "B"): 0.8, ("other", "A"): 0.8, ("other", "B"): 0.6}


def routed(n, means=SPECIALISTS, seed=0):
    rng = np.random.default_rng(seed)
    cells, providers = rng.choice(list(PROMPTS), n, p=[0.25, 0.75]), rng.choice(["A", "B"], n)
    return dated(
        [
            {"id": f"{seed}-{index}", "prompt": PROMPTS[cell], "provider": provider, "propensity": 0.5}
            | {"reward": int(rng.random() < means[cell, provider]), "tier": "free"}
            for index, (cell, provider) in enumerate(zip(cells.tolist(), providers.tolist(), strict=True))
        ]
    )


def counts(gvss, *options):
    return {cell["task_cell"]: cell["n"] for cell in gvss.json("cells", *options)["cells"]}


@pytest.mark.slow
def test_every_command_takes_the_rules_with_no_new_ingest(gvss):
    records = routed(1200)
    gvss.ingest(records)
    assert counts(gvss) == {"all": 1200}
    gvss.configure(RULES)
    signs = sum("SIGN" in record["prompt"] for record in records)
    assert counts(gvss) == {"text": signs, "paid": 0, "other": 1200 - signs}
    assert counts(gvss, "--where", "task_cell=text")["text"] == signs
    for command in ("capability", "coverage"):
        assert {cell["task_cell"] for cell in gvss.json(command)["cells"]} == {"text", "other"}
    assert gvss.json("status")["task_cells"] == 2
    assert gvss.json("status", "--where", "task_cell=text")["records"]["routing"] == signs
    query = "SELECT count(*) AS n, min(encoder_version) AS version FROM routing WHERE task_cell = 'text'"
    assert gvss.json("sql", query)["rows"] == [{"n": signs, "version": load_settings(None).cells.version}]
    Path("policy.json").write_text('{"text": "B", "other": "A"}')
    assert holds(gvss.json("ope", "--policy", "policy.json")["policies"][0]["interval"], 0.8)


def test_sql_and_python_give_each_record_the_same_cell(gvss):
    gvss.configure(
        """cells = [
            {name = "it's <b>", prompt = '^logo|sign$', where = {"User Tier" = "pro"}},
            {name = "sign", prompt = "sign$|ÉCLAIR"},
            {name = "large", where = {task_context.size = [1024, 2048], draft = false}},
            {name = "sign", where = "user_tier=team"},
            {name = "anonymous", where = {user_tier = ""}},
        ]"""
    )
    rng, rules = np.random.default_rng(0), load_settings(None).cells
    choices = {
        "prompt": [
            "Logo",
            " logo\n",
            "a sign\n",
            "a sign\u00a0",
            "sign\nhere",
            "un éclair",
            "e\u0301clair",
            "",
            None,
        ],
        "user_tier": ["pro", "Pro", "team ", None],
        "task_context": [{"size": 1024}, {"size": "2048"}, {"size": 512}, None],
        "draft": [True, False],
    }
    records = [
        {key: values[rng.integers(len(values))] for key, values in choices.items()} for _ in range(400)
    ]
    gvss.ingest(
        [record | {"id": f"{n:03d}", "provider": "A", "reward": 1} for n, record in enumerate(records)]
    )
    gvss.ingest([{"routing_id": "007", "reward": 0}])
    expected = [rules.cell_of(record["prompt"], record) for record in records]
    assert set(expected) == set(rules.names)
    assert [
        row["task_cell"] for row in api.open().sql("SELECT task_cell FROM routing ORDER BY id").rows
    ] == expected
    assert counts(gvss) == Counter(expected)


def test_a_record_with_no_prompt_keeps_its_logged_cell(gvss):
    gvss.configure(RULES)
    version, record = load_settings(None).cells.version, {"provider": "A", "reward": 1}
    gvss.ingest([record | {"task_cell": "text", "encoder_version": version}] * 3)
    assert "cells_unread" not in gvss("cells", "--format", "json").warnings
    gvss.ingest(
        [record | {"task_cell": "by hand"}, record | {"task_cell": "by hand", "prompt": "a sign"}, record]
    )
    found = gvss.json("cells")
    assert {cell["task_cell"]: cell["n"] for cell in found["cells"]} == {"text": 4, "paid": 0, "other": 1}
    assert found["excluded"] == {"other_encoder": 1}


@pytest.mark.slow
def test_models_go_stale_when_the_rules_change_and_not_when_their_layout_does(gvss):
    def statuses(code):
        return {model["status"] for model in gvss.json("stale", code=code)["models"]}

    gvss.ingest(routed(600))
    for rules in ("", RULES, RULES.replace("sign", "signs?"), 'cells = "traits"'):
        gvss.configure(rules)
        if rules:
            assert statuses(1) == {"stale"}
        gvss("fit", code=0)
        gvss("fit", "policy", code=0)
        gvss.configure(rules.replace('"pro", "team"', '"team", "pro"') + "\n# A comment")
        assert statuses(0) == {"valid"}
    gvss.configure("")
    assert by("kind", gvss.json("stale", code=1)["models"])["policy"]["status"] == "stale"


def test_a_run_that_logs_only_prompt_ids_gets_the_other_runs_cells(gvss):
    gvss.configure(RULES)
    run = [{"prompt_id": cell, "provider": "A", "traffic": "suite", "reward": 1} for cell in PROMPTS]
    gvss.ingest(
        [record | {"prompt": PROMPTS[record["prompt_id"]], "provider_version": "1"} for record in run]
    )
    gvss.ingest([record | {"provider_version": "2"} for record in run])
    assert counts(gvss) == {"text": 2, "paid": 0, "other": 2}


def test_a_field_that_no_record_has_is_named(gvss):
    gvss.ingest(routed(20))
    gvss.configure(RULES.replace("tier", "teir"))
    assert "read teir, which no record has" in gvss("capability").err
    gvss.configure(RULES.replace("tier", "provider"))
    assert "cannot read 'provider'" in gvss("capability", code=2).err


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ('cells = "trait"', '"traits"'),
        ('[cells]\nname = "a"', "[[cells]]"),
        ('[gate]\ncells = "traits"', "top of the file"),
        ('[[cells]]\nname = "a"', "needs a 'prompt' pattern or a 'where'"),
        ('[[cells]]\nprompt = "a"', "'cells[1].name' is required"),
        ('[[cells]]\nname = "a"\npromt = "a"', "Did you mean 'prompt'"),
        ('[[cells]]\nname = "a"\nprompt = "\\d+"', "single quotes"),
        ('[[cells]]\nname = "a"\nprompt = "\\bcat"', "single quotes"),
        ('[[cells]]\nname = "a"\nprompt = "cat(?!s)"', "the cell 'a' has '(?!'"),
        ('[[cells]]\nname = "a"\nwhere = "tier = \'pro\'"', "a table of fields and values"),
        ('[[cells]]\nname = "a"\nwhere = "size >= 512"', "a table of fields and values"),
        ('[[cells]]\nname = "a"\nwhere = { tier = [] }', "a table of fields and values"),
    ],
)
def test_a_bad_rule_is_refused_with_its_cause(gvss, text, reason):
    gvss.configure(text)
    assert reason in gvss.json("cells", code=2)["error"]["message"]


def test_routing_by_cells_that_matter_beats_the_best_provider(gvss):
    gvss.configure(RULES)
    gvss.ingest(routed(6000))
    found = gvss.json("cells")
    routing = found["routing"]
    assert (routing["status"], routing["best_single"]) == ("better", "A")
    assert routing["choices"] == {"text": "B", "other": "A"}
    assert holds(routing["interval"], 0.25 * 0.5)
    assert 2800 < routing["held_out"] < 3200
    assert by("task_cell", found["cells"])["text"]["examples"] == [PROMPTS["text"]]


def test_a_suite_can_say_so_too(gvss):
    gvss.configure(RULES)
    rng = np.random.default_rng(0)
    gvss.ingest(
        {"prompt_id": f"{cell}{index}", "prompt": PROMPTS[cell], "provider": provider, "traffic": "suite"}
        | {"reward": round(mean + rng.uniform(-0.2, 0.2), 2)}
        for (cell, provider), mean in SPECIALISTS.items()
        for index in range(100 if cell == "text" else 300)
    )
    routing = gvss.json("cells")["routing"]
    assert routing["status"] == "better"
    assert holds(routing["interval"], 0.25 * 0.5)


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        (lambda record: record | {"propensity": None}, "no propensities"),
        (
            lambda record: record | {"provider": "AB"["SIGN" in record["prompt"]], "propensity": 1},
            "no chance",
        ),
        (lambda record: record | {"provider": "A"}, "only one provider"),
        (lambda record: record | {"reward": None}, "cannot be compared"),
    ],
)
def test_a_log_that_cannot_tell_says_so(gvss, change, reason):
    gvss.configure(RULES)
    gvss.ingest(map(change, routed(600)))
    routing = gvss.json("cells")["routing"]
    assert (routing["status"], routing["gain"]) == ("unidentified", None)
    assert reason in routing["reason"]
