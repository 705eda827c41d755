"""Two diagnostic models, or two files, row by row."""

import shutil

import numpy as np
import pytest

from gvss_cli.core.question import Method
from gvss_cli.core.results import Verdict
from gvss_cli.diagnostics.row_changes import RowTest, Sides, verdict_of
from gvss_cli.evidence.injections.rows import OBSERVATION, Row
from tests.diagnostics.logs import evaluations, fit, judged, reports, row, with_fixtures


def compared(gvss, old, new, *options, code):
    files = gvss.write(old), gvss.write(new)
    result = gvss.json("drift-test", "--baseline", files[0], "--candidate", files[1], *options, code=code)
    (comparison,) = result["comparisons"]
    return comparison | {"rows": {found["state"]: found for found in comparison["rows"]}}


@pytest.mark.slow
def test_the_two_tifa_evaluators_have_their_published_counts_and_differ(gvss, real):
    for name in ("vilt", "mplug"):
        gvss("ingest", real / f"tifa-evaluator-{name}.csv", code=0)
    old, new = fit(gvss, "--out", "copies")
    counts = [(row(m, s)["counts"]["pass"], row(m, s)["n"]) for s in ("ok", "misaligned") for m in (old, new)]
    assert counts == [(140, 429), (220, 429), (28, 371), (47, 371)]
    (comparison,) = gvss.json("drift-test", old["id"], new["id"], code=1)["comparisons"]
    assert comparison["paired"] and [r["state"] for r in comparison["rows"] if r["changed"]] == ["ok"]
    assert judged(gvss, old["id"], code=1)["status"] == "invalidated"
    assert "evaluate/ok" in gvss("models", "diff", old["id"], new["id"], code=0).out
    assert "pass 0.51" in gvss("models", "show", new["id"], code=0).out

    shutil.rmtree(".gvss")
    alone = gvss("drift-test", old["path"], new["path"], "--format", "json", code=1)
    assert not alone.json["comparisons"][0]["paired"] and "not_paired" in alone.warnings


@pytest.mark.slow
def test_pairing_passes_an_equal_version_that_unpaired_samples_cannot(gvss):
    records = evaluations(100, ok=0.5, bad=0.5)
    assert compared(gvss, with_fixtures(records), with_fixtures(records), code=0)["paired"]
    needed = compared(gvss, records, records, code=3)["rows"]["ok"]["samples_needed"]
    for factor, code in ((1, 0), (0.5, 3)):
        more = evaluations(2 * round(needed * factor / 2), ok=0.5, bad=0.5)
        compared(gvss, more, more, code=code)


def test_a_candidate_cannot_pass_by_dropping_its_hard_fixtures(gvss):
    old = with_fixtures(reports("ok", 90, 10))
    found = compared(gvss, old, old[:90], code=3)["rows"]["ok"]
    assert found["design"] == "paired" and found["tv_bound"] > 0.1


def test_a_row_that_the_candidate_never_ran_prevents_a_pass(gvss):
    found = compared(gvss, evaluations(1000), reports("ok", 900, 100), code=3)["rows"]
    assert (found["ok"]["status"], found["bad"]["status"], found["bad"]["tv"]) == (
        "within_margin",
        "undecided",
        None,
    )


def test_a_better_evaluator_passes_once_the_right_reports_are_declared(gvss):
    old, new = evaluations(400, ok=0.6), evaluations(400, ok=0.9, bad=0.1)
    compared(gvss, old, new, code=1)
    gvss.configure('[diagnostic]\ncorrect = { ok = "pass", bad = "fail" }')
    better = compared(gvss, old, new, code=0)["rows"]["ok"]
    assert better["status"] == "better" and better["changed"]
    assert compared(gvss, new, old, code=1)["rows"]["ok"]["status"] == "worse"


def test_a_few_equal_reports_do_not_prove_a_row_unchanged(gvss):
    assert compared(gvss, reports("ok", 3, 0), reports("ok", 3, 0), code=3)["rows"]["ok"]["tv_bound"] > 0.5


def test_self_labels_never_pass(gvss):
    own = evaluations(500, label_source="model")
    assert compared(gvss, own, own, code=3)["verdict"] == "inconclusive"


def test_a_file_of_two_versions_is_not_pooled(gvss):
    mixed = gvss.write(evaluations(10, evaluator_version="1") + evaluations(10, evaluator_version="2"))
    result = gvss("drift-test", "--baseline", mixed, "--candidate", gvss.write(evaluations(10)), code=2)
    assert "--pool-versions" in result.err


@pytest.mark.parametrize(
    ("candidate", "wrong"),
    [([0.4, 0.3, 0.2, 0.1], Verdict.FAIL), ([0.349, 0.351, 0.149, 0.151], Verdict.PASS)],
)
def test_an_equal_law_rarely_fails_and_one_beyond_the_margin_rarely_passes(candidate, wrong):
    rng, one = np.random.default_rng(0), Row(OBSERVATION, "evaluate", "ok")
    n, verdicts = (60 if wrong is Verdict.FAIL else 3000), []
    for _ in range(40):
        sides = [
            {one: dict(zip("abcd", rng.multinomial(n, law), strict=True))}
            for law in ([0.4, 0.3, 0.2, 0.1], candidate)
        ]
        verdicts.append(
            verdict_of(RowTest(0.05, Method.ONE_LOOK, 0.1).compare(Sides(*sides, {}), plan=False))
        )
    assert verdicts.count(wrong) <= 2
