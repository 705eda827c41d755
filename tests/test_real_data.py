"""Published answers on public data sets."""

import pytest

from tests.logs import by, holds


@pytest.mark.parametrize(
    ("old", "new", "change", "code"),
    [
        ("1.1", "1.5", 0.0646, 0),
        ("1.5", "2.1", 0.0390, 0),
        ("2.1", "1.1", -0.1036, 1),
        ("2.1", "1.5", -0.0390, 1),
    ],
)
def test_stable_diffusion_upgrades(gvss, real, old, new, change, code):
    gvss("ingest", real / "tifa-suite.csv", code=0)
    result = gvss.json("drift-test", f"stable-diffusion@{old}", f"stable-diffusion@{new}", code=code)
    overall = result["comparisons"][0]["overall"]
    assert overall["estimate"] == pytest.approx(change, abs=5e-5)
    if (old, new) == ("2.1", "1.5"):
        (worse,) = (cell for cell in result["comparisons"][0]["cells"] if cell["status"] == "worse")
        assert (worse["task_cell"], worse["n_candidate"]) == ("paintskill", 15)
        assert (worse["estimate"], worse["sign_flip_p"]) == pytest.approx((-0.227, 0.0016), rel=0.03)
        assert overall["interval"] == pytest.approx([-0.077, -0.001], abs=5e-4)


def test_gpt4_drift(gvss, real):
    gvss("ingest", real / "gpt4-drift.csv", code=0)
    (found,) = gvss.json("drift-test", "gpt-4@0314", "gpt-4@0613", code=1)["comparisons"]
    primality = by("task_cell", found["cells"])["primality"]
    assert (primality["baseline_mean"], primality["candidate_mean"]) == pytest.approx((0.840, 0.511))
    assert found["overall"]["estimate"] == pytest.approx(-0.382, abs=5e-4)
    assert [cell["status"] for cell in found["cells"]] == ["worse"] * 3


def test_the_uniform_policy_from_a_thompson_log(gvss, real):
    gvss("ingest", real / "obd-men-bts.csv", code=0)
    gvss("ingest", real / "obd-men-random.csv", "--store", "random", code=0)
    (found,) = gvss.json("ope", "--policy", "uniform")["policies"]
    (truth,) = gvss.json("ope", "--policy", "logged", "--store", "random")["policies"]
    assert (found["estimators"]["ips"], found["estimators"]["snips"]) == pytest.approx(
        (0.0030086, 0.0031894), abs=5e-8
    )
    assert found["effective_n"] == pytest.approx(655.7, abs=0.05)
    assert truth["estimate"] == 0.0046 and holds(found["interval"], 0.0046)


def test_repeated_images_of_a_prompt_are_one_unit(gvss, real):
    gvss("ingest", real / "geneval-repeats.csv", code=0)
    found = gvss.json("ope", "--policy", "always:sdv2", "--policy", "always:if-xl")["policies"]
    assert [(policy["estimate"], policy["n"]) for policy in found] == [(0.55, 100), (0.695, 100)]
