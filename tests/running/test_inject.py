"""`gvss inject` on the simulated painter."""

import io
from functools import partial

import numpy as np
import pytest
from PIL import Image
from scipy.stats import binomtest

import gvss as api
from gvss import painter
from gvss_cli.running.faults import without_details
from gvss_cli.store.pictures import reference_to

JUDGE = "python:gvss.painter:judge"
BUILT_IN = ["wrong_image", "blank", "blur", "noise", "crop"]


@pytest.fixture
def store(gvss):
    store = api.open()
    store.run(painter.prompts(30), model={"p@1": painter.careful}, judge=JUDGE)
    return store


def lenient(image_bytes, prompt):
    return 1.0


@pytest.mark.slow
def test_it_finds_the_fault_that_the_judge_cannot_see(gvss, store):
    command = ["inject", "--judge", JUDGE, "--model", "p@1=python:gvss.painter:careful"]
    found = gvss.json(*command)
    faults = {fault["name"]: fault for fault in found["faults"]}
    assert list(faults) == [*BUILT_IN, "dropped_words"] and found["blind"] == ["blur"]
    passed = store.sql("SELECT count(*) AS n FROM routing WHERE reward >= 0.5").to_rows()[0]["n"]
    for fault in faults.values():
        exact = binomtest(round(fault["caught"] * passed), passed).proportion_ci(1 - 0.05 / 6)
        assert fault["n"] == passed and fault["interval"] == pytest.approx(list(exact), abs=0.005)

    again = gvss.json(*command)
    assert (again["judged"], again["generated"], again["commit"]) == (0, 0, found["commit"])
    assert again["faults"] == found["faults"]
    labels = store.sql(
        "SELECT DISTINCT failure_label, label_source FROM injection WHERE unanswered IS NULL"
    ).to_rows()
    assert {tuple(row.values()) for row in labels} == {(name, "injection") for name in faults}

    gvss("purge", "--grace", "0s", code=0)
    assert store.inject(judge=lenient, model="p@1=python:gvss.painter:careful").generated == 30 - passed
    gate = store.run(painter.prompts(30), model={"p@1": painter.careful, "p@2": painter.careful}, judge=JUDGE)
    assert "blind to blur," in next(
        notice.message for notice in gate.warnings if notice.code == "blind_judge"
    )


@pytest.mark.slow
def test_two_judges_can_be_fitted_and_compared_with_no_glue(gvss, store):
    store.inject(judge=JUDGE)
    found = store.inject(judge=lenient)
    models = [model["id"] for model in gvss.json("fit", "diagnostic")["models"]]
    assert found.blind == BUILT_IN
    assert gvss.json("drift-test", *models, code=1)["verdict"] == "fail"
    # The judge that was only tested gives the run no scores.
    assert store.sql("SELECT DISTINCT evaluator FROM routing").to_rows() == [{"evaluator": "judge"}]


@pytest.mark.slow
def test_a_judge_that_passes_nothing_is_useless(store):
    found = store.inject(judge=lambda image_bytes, prompt: 0.1)
    assert found.useless and found.exit_code == 3 and not found.blind and "useless" in repr(found)
    assert store.inject(judge=lambda image_bytes, prompt: 0.1, threshold=0.05).blind == BUILT_IN


@pytest.mark.slow
def test_no_score_is_neither_a_catch_nor_a_miss(store):
    def silent_on_blanks(image_bytes, prompt):
        return 1.0 if np.asarray(Image.open(io.BytesIO(image_bytes))).std(axis=(0, 1)).any() else None

    (blank,) = store.inject(judge=silent_on_blanks, fault="blank").faults
    assert blank.interval == (0, 1) and not blank.blind


@pytest.mark.slow
def test_a_judges_errors_prove_no_blindness_and_lose_no_paid_picture(store, monkeypatch):
    monkeypatch.setattr("gvss_cli.running.budget._FIRST_WAIT", 0)
    whole = {row["image"] for row in store.sql("SELECT image FROM routing").to_rows()}
    is_down = [True]

    def erring(image_bytes, prompt):
        assert reference_to(image_bytes) in whole or "grey" in prompt or not is_down
        return 1.0

    inject = partial(store.inject, judge=erring, fault="dropped_words", model={"p@1": painter.careful})
    first = inject()
    assert (first.faults[0].n, first.generated, first.blind) == (30, 30, [])
    is_down.clear()
    second = inject()
    assert (second.faults[0].n, second.generated, second.blind) == (30, 0, ["dropped_words"])


@pytest.mark.slow
def test_the_users_own_fault_is_added(store):
    def inverted(image_bytes, prompt):
        return (
            Image.open(io.BytesIO(image_bytes)).point(lambda value: 255 - value)
            if "red" not in prompt
            else None
        )

    found = store.inject(judge=JUDGE, fault={"inverted": inverted}, prompts=20)
    assert [fault.name for fault in found.faults] == [*BUILT_IN, "inverted"]
    assert found.faults[-1].caught == 1 and found.faults[-1].n < found.faults[0].n <= 20


@pytest.mark.slow
def test_a_plan_spends_the_budget_as_plan_diagnostic_advises(gvss, store):
    store.inject(judge=JUDGE, fault="blur", prompts=8)
    gvss.configure(f"[diagnostic]\nstates = {BUILT_IN}\n")
    advice = api.open().plan_diagnostic(budget=0.5, cost={"evaluate": 0.01})
    found = store.inject(judge=JUDGE, price={"judge": 0.01}, budget=0.5, plan=True)
    assert found.planned["blur"] < found.planned["crop"] and found.judged == sum(found.planned.values()) == 50
    assert all(abs(found.planned[row.state] - row.samples) <= 1 for row in advice.allocations)
    assert found.spent == pytest.approx(0.5)


@pytest.mark.slow
def test_the_interval_holds_where_pictures_of_one_prompt_go_together(gvss):
    from benchmarks.accuracy.stopping import injection_coverage

    assert injection_coverage(runs=5) == 1


@pytest.mark.parametrize(
    ("prompt", "plain"),
    [
        ('A sign that says "Open late"', "A sign that says"),
        ("Three red apples on a two-tone plate", "apples on a two-tone plate"),
        ("an orange on a table", None),
    ],
)
def test_dropped_words(prompt, plain):
    assert without_details(prompt) == plain
