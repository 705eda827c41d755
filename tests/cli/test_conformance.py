"""Every command, in every format, on a missing, a one-record and a full store."""

import csv
import io
import json
import shutil
from contextlib import chdir
from pathlib import Path

import pytest
from jsonschema import Draft202012Validator, ValidationError

from gvss_cli.api.schema import json_schema, kinds
from gvss_cli.cli.app import build_app
from tests.cli.every_command import COMMANDS, arguments


def closed(schema):
    """The schema with no room for keys that it does not describe."""
    if isinstance(schema, list):
        return list(map(closed, schema))
    if not isinstance(schema, dict):
        return schema
    parts = {key: closed(part) for key, part in schema.items()}
    return parts | {"additionalProperties": False} if "required" in schema else parts


def validate(document):
    schema = json_schema(document["schema"])
    is_open = document["schema"] in ("gvss.error/1", "gvss.schema/1")
    Draft202012Validator(schema if is_open else closed(schema)).validate(document)


@pytest.mark.slow
@pytest.mark.parametrize("line", COMMANDS)
def test_every_command_conforms(gvss, stores, kept_results, line):
    for (store, (folder, models)), code in zip(stores.items(), COMMANDS[line], strict=True):
        results = {}
        kept_results.clear()
        for form in ("json", "table", "markdown", "csv"):
            with chdir(shutil.copytree(folder, f"{store}-{form}")):
                results[form] = gvss(*arguments(line, models), "--format", form, code=code)
        document = results.pop("json").json
        validate(document)
        for result in results.values():
            assert "\x1b" not in result.out + result.err
            assert bool(result.err) or not document["warnings"]
            if "error" in document:
                assert result.out == "" and document["error"]["message"].split("\n")[0] in result.err
            assert "warning:" not in result.out
        if "error" not in document and line.split()[0] not in ("schema", "route"):
            # Off a terminal, sentences are left unwrapped for grep. Only tables have runs of spaces.
            assert all(len(row) <= 80 for row in results["table"].out.splitlines() if "  " in row)
            assert results["markdown"].out.strip()
            assert len({len(row) for row in csv.reader(io.StringIO(results["csv"].out))}) <= 1


def test_no_command_is_left_out():
    app = build_app()
    names = {command.name for command in app.registered_commands}
    names |= {group.name for group in app.registered_groups}
    assert names == {line.split()[0] for line in COMMANDS} | {"demo"}


@pytest.mark.slow
def test_the_demo_conforms(gvss, kept_results):
    validate(gvss.json("demo"))
    assert "gvss drift-test brush" in gvss("demo", "--format", "markdown", code=0).out.replace("\\", "")
    assert len(list(csv.DictReader(io.StringIO(gvss("demo", "--format", "csv", code=0).out)))) == 10


def test_artifacts_match_their_schemas(stores):
    artifacts = [json.loads(path.read_text()) for path in (stores["full"][0] / ".gvss/models").iterdir()]
    assert {artifact["kind"] for artifact in artifacts} == {"capability", "diagnostic", "policy"}
    frozen = Path(__file__).parents[1] / "frozen"
    released = [frozen / "policy-with-holdout.json", *(frozen / "store-1/models").iterdir()]
    for artifact in artifacts + [json.loads(path.read_text()) for path in released]:
        validate(artifact)
        with pytest.raises(ValidationError):
            validate(artifact | {"records": "many"})


@pytest.mark.slow
def test_artifacts_with_every_optional_part_match_their_schemas(gvss, stores):
    shutil.copytree(stores["full"][0] / ".gvss", ".gvss")
    gvss.configure(
        "[utility]\nweights = { reward = 1, cost = -0.1 }\nranges = { cost = [0, 1] }\nmax_latency = { seconds = 99 }"
    )
    fits = [
        "diagnostic --latent --restarts 2",
        "policy --holdout 0.3 --unit id",
        "capability --metric cost --range 0:1",
    ]
    latent, policy, metric = (
        json.loads(Path(gvss.json("fit", *line.split())["models"][0]["path"]).read_text()) for line in fits
    )
    assert latent["latent"] and policy["utility"]["weights"] and metric["utility"]["metric"]
    assert policy["parameters"]["max_latency"] and policy["parameters"]["holdout_unit"]
    for artifact in (latent, policy, metric):
        validate(artifact)


@pytest.mark.parametrize("kind", kinds())
def test_each_schema_is_one(gvss, kind):
    printed = json.loads(gvss("schema", kind, code=0).out)
    Draft202012Validator.check_schema(printed)
    assert not Draft202012Validator(printed).is_valid({})


@pytest.mark.slow
def test_record_schemas_agree_with_ingest(gvss):
    samples = Path(__file__).parents[2] / "sample_logs"
    first_lines = [json.loads(path.read_text().split("\n")[0]) for path in sorted(samples.glob("*/*.jsonl"))]
    good = [*first_lines, {"routing_id": "r1", "reward": 1}, {"provider_selected": "a", "reward": None}]
    bad = [
        {"provider": "a", "propensity": 0},
        {"provider": "a", "reward": 7},
        {"provider": "a", "traffic": "test"},
        {"provider": "a", "attempt": 0},
        {"reward": 1},
        {"routing_id": "r1", "cost": -1},
        {"action": "look", "report": "bad", "failure_label": "ok"},
    ]
    for record in good + bad:
        kind = "injection" if "action" in record else "outcome" if "routing_id" in record else "routing"
        assert Draft202012Validator(json_schema(kind)).is_valid(record) == (record in good)
        gvss("ingest", gvss.write([record]), "--dry-run", code=0 if record in good else 4)


def test_an_unknown_schema_lists_the_known(gvss):
    assert "Did you mean 'routing'?" in gvss("schema", "routng", code=2).err
