import hashlib
import json
from pathlib import Path

import pytest

from tests.logs import by, dated, holds, live, suite

CELLS = {"easy": (0.6, 0.85), "hard": (0.4, 0.5)}
WORSE = CELLS | {"hard": (0.4, 0.3)}


@pytest.fixture
def model(gvss):
    gvss.ingest(dated(live("1", CELLS, 3000)))
    (fitted,) = gvss.json("fit")["models"]
    return fitted


def status(gvss, code, *options):
    (judged,) = gvss.json("stale", *options, code=code)["models"]
    assert judged["reason"] and (judged["next_step"] or judged["status"] == "valid")
    return judged["status"]


def test_the_artifact_holds_its_cells_and_its_hash(model):
    artifact = json.loads(Path(model["path"]).read_text())
    assert holds(by("task_cell", artifact["cells"])["hard"]["interval"], 0.5)
    assert artifact["calibration_data_refs"] == [1] and artifact["version_key"]["provider_version"] == "1"
    seal = artifact.pop("provenance_hash")
    assert (
        seal
        == hashlib.sha256(json.dumps(artifact, sort_keys=True, separators=(",", ":")).encode()).hexdigest()
    )


def test_the_same_fit_gives_the_same_artifact_and_new_records_a_child(gvss, model):
    before = Path(model["path"]).read_bytes()
    assert gvss.json("fit")["models"] == [model | {"is_new": False}]
    assert gvss.json("fit", "--since", "9999d")["models"][0]["id"] == model["id"]
    gvss.ingest(dated(live("1", CELLS, 500, 1), 1))
    (child,) = gvss.json("fit", "--out", "copies")["models"]
    assert child["is_new"] and child["parent_model_id"] == model["id"]
    assert json.loads(Path("copies", f"{child['id']}.json").read_text())["data_delta"]["records"] == 500
    assert Path(model["path"]).read_bytes() == before
    assert [entry["id"] for entry in gvss.json("models", "list")["models"]] == [model["id"], child["id"]]


def test_the_id_comes_from_the_records_and_not_from_their_files(gvss, model):
    records = dated(live("1", CELLS, 3000))
    for part in (records[2000:], records[:2000]):
        gvss.ingest(part, "--store", "other")
    gvss("compact", "--store", "other", code=0)
    assert gvss.json("fit", "--store", "other")["models"][0]["id"] == model["id"]
    assert gvss.json("fit", "--alpha", "0.01")["models"][0]["id"] != model["id"]


def test_valid_while_later_records_agree(gvss, model):
    assert status(gvss, 0) == "valid"
    gvss.ingest(dated(live("1", {"easy": (0.1, 0.85), "hard": (0.9, 0.5)}, 3000, 1), 1))
    assert status(gvss, 0) == "valid"


@pytest.mark.slow
def test_invalidated_without_a_new_version_and_then_refitted_on_the_later_records(gvss, model):
    gvss.ingest(live("1", WORSE, 1000, 1))
    assert status(gvss, 1) == "invalidated"
    result = gvss("fit", "--format", "json", code=0)
    child = result.json["models"][0]
    assert "changed_since_parent" in result.warnings and child["records"] == 1000
    assert status(gvss, 0) == "valid" and status(gvss, 1, model["id"]) == "invalidated"
    gvss.ingest(live("1", WORSE, 200, 2))
    assert gvss.json("fit")["models"][0]["records"] == 1200
    assert [
        c["task_cell"] for c in gvss.json("models", "diff", model["id"], child["id"])["cells"] if c["moved"]
    ] == ["hard"]


@pytest.mark.parametrize(
    ("cells", "n", "code", "expected"),
    [
        (CELLS, 3000, 0, "transferred_with_bound"),
        (CELLS, 30, 1, "stale"),
        ({"easy": (1, 0.85)}, 3000, 1, "stale"),
        (WORSE, 3000, 1, "invalidated"),
        (CELLS | {"hard": (0.4, 0.7)}, 3000, 1, "invalidated"),
    ],
)
def test_after_a_new_version(gvss, model, cells, n, code, expected):
    gvss.ingest(dated(live("2", cells, n), 0.5, 0.5))
    gvss.configure('[current]\nflux = "2"')
    assert status(gvss, code) == expected


@pytest.mark.slow
def test_a_new_evaluator_is_a_new_version(gvss, model):
    gvss.ingest(dated(live("1", WORSE, 3000, 1, evaluator_version="v2"), 1))
    (judged,) = gvss.json("stale", code=1)["models"]
    assert judged["status"] == "invalidated" and "evaluator_version (none) to v2" in judged["reason"]
    gvss("fit", code=0)
    assert status(gvss, 0) == "valid"


@pytest.mark.slow
def test_a_canary_does_not_make_the_model_stale(gvss, model):
    gvss.ingest(dated(live("2", WORSE, 200), 1))
    assert status(gvss, 0) == "valid"
    gvss("fit", code=0)
    assert status(gvss, 0) == "valid"


@pytest.mark.slow
def test_asking_about_a_version_with_no_records_and_about_age(gvss, model):
    assert status(gvss, 1, "--current", "provider_version=2") == "stale"
    assert status(gvss, 1, "--current", "flux=2") == "stale"
    assert status(gvss, 0, "--current", "flux=1") == "valid"
    assert "Did you mean" in gvss("stale", "--current", "provider_verison=2", code=2).err
    gvss.ingest(dated(live("1", CELLS, 50), -3000), "--store", "old")
    gvss("fit", "--store", "old", code=0)
    assert status(gvss, 1, "--store", "old", "--max-age", "30d") == "stale"
    assert status(gvss, 0, "--store", "old", "--max-age", "99999d") == "valid"


def test_unidentified_and_no_model(gvss):
    gvss.ingest([{"provider": "flux"}] * 20)
    assert "Run 'gvss fit'" in gvss("stale", code=3).err
    gvss("fit", code=0)
    assert status(gvss, 3) == "unidentified"


def test_records_after_until_are_later_records(gvss):
    gvss.ingest(dated(live("1", CELLS, 2000)) + dated(live("1", WORSE, 2000, 1), 1))
    gvss("fit", "--until", "2026-03-02", code=0)
    assert status(gvss, 1) == "invalidated"


def test_retracted_data_makes_a_model_stale_until_it_is_refitted(gvss, model):
    gvss("retract", "1", code=0)
    assert "retracted" in gvss("stale", code=1).out
    gvss.ingest(dated(live("1", CELLS, 3000)))
    assert gvss.json("fit")["models"][0]["is_new"] and status(gvss, 0) == "valid"


def test_a_suite_model_is_compared_by_prompt(gvss):
    scores = [index % 11 / 10 for index in range(300)]
    gvss.ingest(suite("1", scores))
    gvss("fit", code=0)
    gvss.ingest(suite("2", scores))
    assert status(gvss, 0) == "transferred_with_bound"


@pytest.mark.slow
def test_a_model_from_another_store(gvss, model):
    gvss.ingest(dated(live("1", CELLS, 2000, 1), 5), "--store", "same")
    gvss.ingest(dated(live("1", WORSE, 2000, 1), 5), "--store", "worse")
    assert status(gvss, 0, model["path"], "--store", "same") == "valid"
    assert status(gvss, 1, model["path"], "--store", "worse") == "invalidated"


def test_an_edited_or_newer_artifact_is_refused(gvss, model):
    text = Path(model["path"]).read_text()
    Path("edited.json").write_text(text.replace('"records": 3000', '"records": 3001'))
    Path("newer.json").write_text(text.replace("capability-model/1", "capability-model/2"))
    Path("other.json").write_text("[1]")
    for name, code in (("edited", "hash_mismatch"), ("newer", "newer_format"), ("other", "not_an_artifact")):
        assert gvss.json("models", "show", f"{name}.json", code=4)["error"]["code"] == code
    gvss("models", "show", "capability-nope", code=2)
    assert model["id"] in gvss("models", "show", model["id"][:15], code=0).out


def test_the_weights_of_scores_are_part_of_the_id(gvss):
    records = [{"provider": "A", "reward": None if index % 10 else 1} for index in range(200)]
    gvss.ingest(records, "--store", "blind")
    gvss.ingest(records, "--store", "sampled", "--set", "rating_probability=0.1")
    assert len({gvss.json("fit", "--store", store)["models"][0]["id"] for store in ("blind", "sampled")}) == 2


def test_a_store_without_its_provider_cannot_vouch_for_a_model(gvss, model):
    gvss.ingest(live("1", CELLS, 50, provider="other"), "--store", "wrong")
    assert status(gvss, 3, model["path"], "--store", "wrong") == "unidentified"


@pytest.mark.parametrize("kind", ["capability", "policy"])
def test_a_filter_on_a_version_does_not_hide_the_next_one(gvss, kind):
    gvss.ingest(dated(live("1", CELLS, 500, encoder_version="e1")))
    gvss("fit", kind, "--where", "encoder_version=e1", code=0)
    assert status(gvss, 0) == "valid"
    gvss.ingest(dated(live("1", WORSE, 1200, 1, encoder_version="e2"), 5))
    assert status(gvss, 1) in ("stale", "invalidated")


@pytest.mark.parametrize("kind", ["capability", "policy"])
@pytest.mark.slow
def test_late_outcomes_can_prove_a_model_wrong(gvss, kind):
    gvss.ingest([record | {"id": str(i)} for i, record in enumerate(live("1", CELLS, 1000))])
    gvss("fit", kind, code=0)
    gvss.ingest([{"routing_id": str(i), "latency": 2} for i in range(1000)])
    assert status(gvss, 0) == "valid"
    gvss.ingest([{"routing_id": str(i), "reward": 0} for i in range(500)])
    assert status(gvss, 1) == "invalidated"
    gvss("fit", kind, code=0)
    assert status(gvss, 0) == "valid"


@pytest.mark.parametrize("kind", ["capability", "policy"])
def test_an_option_of_diagnostic_models_is_not_ignored(gvss, model, kind):
    assert "--since" in gvss("fit", kind, "--window", "7d", code=2).err
