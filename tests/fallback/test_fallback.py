"""`fallback`: success given that the primary failed."""

import numpy as np
import pytest
from scipy.stats import binomtest

from gvss_cli.core.question import Method
from gvss_cli.stats.bounds import mean_interval
from gvss_cli.stats.histogram import Histogram
from tests.logs import holds


def jobs(name, count, *attempts, **fields):
    """Each attempt is a provider and its reward."""
    return [
        {"lineage_id": f"{name}-{job}", "attempt": number, "provider": provider, "reward": reward} | fields
        for job in range(count)
        for number, (provider, reward) in enumerate(attempts, 1)
    ]


def by_pair(result, key="pairs"):
    return {(pair["primary"], pair["fallback"]): pair for pair in result[key]}


@pytest.mark.slow
def test_t5_a_fallback_pays_by_its_conditional_rate_and_not_its_marginal(gvss):
    records = jobs("a", 600, ("A", 1)) + jobs("b", 900, ("B", 1)) + jobs("c", 100, ("B", 0))
    records += jobs("d", 80, ("A", 0), ("B", 1)) + jobs("e", 320, ("A", 0), ("B", 0))
    gvss.ingest(record | {"cost": 0.05} for record in records)
    result = gvss.json("fallback", "--method", "one-look")
    (pair,) = result["pairs"]
    assert [pair[key] for key in ("n", "conditional", "marginal", "verdict")] == [400, 0.2, 0.9, None]
    assert pair["interval"] == pytest.approx(binomtest(80, 400).proportion_ci(), abs=0.002)
    verdicts = [gvss.json("fallback", "--loss", loss)["pairs"][0]["verdict"] for loss in (0.1, 0.25, 1)]
    assert verdicts == ["not_worthwhile", "inconclusive", "worthwhile"]
    assert gvss.json("fallback", "--loss", 1, "--cost", 0.5)["pairs"][0]["break_even"] == 0.5


def test_cells_have_their_own_rates_and_chains_of_up_to_three(gvss):
    gvss.ingest(
        jobs("a", 50, ("A", 1), task_cell="x")
        + jobs("b", 50, ("A", 0), ("B", 1), task_cell="x")
        + jobs("c", 50, ("A", 0), ("B", 0), ("C", 1), task_cell="x")
        + jobs("d", 50, ("A", 0), ("B", 0), task_cell="y")
        + jobs("e", 50, ("A", 1), task_cell="y")
    )
    result = gvss.json("fallback")
    assert [(pair["task_cell"], pair["conditional"]) for pair in result["cells"]] == [("x", 0.5), ("y", 0)]
    chains = [(chain["providers"], chain["success"]) for chain in result["chains"]]
    assert chains == [(["A", "B", "C"], 1), (["A"], 0.5)]
    gvss.ingest(jobs("f", 7, ("C", 0), ("A", 1)))
    whole_jobs = gvss.json("fallback", "--where", "provider=A")
    assert ([pair["n"] for pair in whole_jobs["pairs"]], whole_jobs["excluded"]) == ([150], {"where": 14})


def test_broken_chains_are_left_out_and_unknown_outcomes_are_the_worst_case(gvss):
    gvss.ingest(jobs("a", 5, ("A", 1)))
    assert "lineage_id" in gvss("fallback", code=3).err
    gvss.ingest(
        jobs("b", 3, ("A", 1), ("B", 1))
        + jobs("c", 2, ("A", 0), ("B", 1))[1::2]
        + jobs("d", 40, ("A", None), ("B", 1))
        + jobs("e", 40, ("A", 0), ("B", None))
    )
    result = gvss.json("fallback")
    assert result["excluded"] == {"after_success": 3, "broken_chain": 2}
    (pair,) = result["pairs"]
    assert (pair["n"], pair["conditional"], pair["interval"][1]) == (80, None, 1)
    assert gvss.json("fallback", "--missing", "random")["pairs"][0]["conditional"] == 1
    gvss("fallback", "--loss", 0, code=2)


def test_a_log_with_no_scores_counts_the_calls_that_worked(gvss):
    records = jobs("a", 30, ("A", "timeout"), ("B", None)) + jobs("b", 10, ("A", "timeout"), ("B", "error"))
    gvss.ingest(record | {"failure_status": record["reward"], "reward": None} for record in records)
    assert gvss.json("fallback")["pairs"][0]["conditional"] == 0.75


@pytest.mark.slow
def test_scores_that_come_later_are_those_of_the_chosen_evaluator(gvss):
    gvss.ingest(r | {"id": str(index)} for index, r in enumerate(jobs("a", 10, ("A", None), ("B", None))))
    for evaluator, retry in (("strict", 0), ("kind", 1)):
        gvss.ingest(
            {"routing_id": str(index), "evaluator": evaluator, "reward": retry * (index % 2)}
            for index in range(20)
        )
    rates = [
        gvss.json("fallback", "--evaluator", name)["pairs"][0]["conditional"] for name in ("strict", "kind")
    ]
    assert rates == [0, 1]


def test_repeated_runs_of_a_prompt_weighted_by_failure_keep_their_coverage():
    """As a suite is reduced: a prompt weighs the share of its primary runs that failed."""
    rng = np.random.default_rng(0)
    ease = rng.random((400, 60))
    failed, recovered = 1 - rng.binomial(4, ease) / 4, rng.binomial(4, ease) / 4
    sample = Histogram.binary((failed * recovered).sum(axis=1), failed.sum(axis=1))
    low, high = mean_interval(sample, 0.05, Method.ONE_LOOK)
    assert ((low > 1 / 3) | (high < 1 / 3)).mean() <= 0.05


def test_tifa_fallback_after_a_failure_is_far_below_its_marginal_rate(gvss, real):
    gvss("ingest", real / "tifa-suite.csv", code=0)
    result = gvss.json("fallback")
    pair = by_pair(result)["stable-diffusion@2.1", "stable-diffusion@1.5"]
    assert (pair["n"], pair["conditional"], pair["marginal"]) == (48, pytest.approx(7 / 48), 0.5875)
    assert not holds(pair["interval"], pair["marginal"])

    chain = result["chains"][0]
    names = ", ".join(f"'{name}'" for name in chain["providers"])
    query = f"""SELECT count(DISTINCT prompt_id) AS n FROM routing
                WHERE accepted AND concat_ws('@', provider, provider_version) IN ({names})"""
    assert (
        chain["success"] == gvss.json("sql", query)["rows"][0]["n"] / 160 > chain["success_at_least"] > 0.65
    )


def test_geneval_retries_have_their_four_known_rates(gvss, real):
    gvss("ingest", real / "geneval-retries.csv", code=0)
    attempts = gvss.json("fallback")["attempts"]
    assert [(a["successes"], a["n"]) for a in attempts] == [(55, 100), (17, 45), (15, 28), (3, 13)]
    assert "rate of 0.378" in " ".join(gvss("fallback", code=0).out.split())
