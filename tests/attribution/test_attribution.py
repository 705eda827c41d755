"""`attribute`: a stage gets credit only where the records identify it."""

from itertools import combinations, permutations

import numpy as np
import pytest

from benchmarks.routing_loop import attribution_errors
from gvss_cli.attribution.credit import shapley_weights
from tests.logs import holds


def jobs(path, scores, count=20, **fields):
    """`path` has a letter for each provider; `scores` is one for each stage, or the final one."""
    scores = scores if isinstance(scores, list) else [None] * (len(path) - 1) + [scores]
    return [
        {"lineage_id": f"{path}{scores}{fields}{job}", "stage": stage, "provider": name, "reward": score}
        | fields
        for job in range(count)
        for stage, (name, score) in enumerate(zip(path, scores, strict=True), 1)
    ]


def credits(gvss, path):
    stages = [stage for stage in gvss.json("attribute")["stages"] if stage["path"] == list(path)]
    return [(stage["contribution"], stage["basis"]) for stage in stages]


@pytest.mark.parametrize("scores", [1, [1, 1]])
def test_n6_a_final_reward_alone_credits_neither_stage(gvss, scores):
    gvss.ingest(jobs("AB", scores, 200))
    assert credits(gvss, "AB") == [(None, "unknown")] * 2
    (path,) = gvss.json("attribute")["paths"]
    assert (path["n"], path["estimate"], path["basis"]) == (200, 1, "path_level")
    assert "0 of 2 stages" in gvss("attribute", code=0).out


def test_more_evidence_brings_deltas_then_an_ablation_then_shapley(gvss):
    gvss.ingest(jobs("AB", [0.5, 0.9]))
    assert credits(gvss, "AB") == [(0.5, "intermediate_delta"), (0.4, "intermediate_delta")]
    assert all(stage["descriptive"] for stage in gvss.json("attribute")["stages"])
    gvss.ingest(jobs("A", 0.6))
    assert credits(gvss, "AB")[1] == (0.3, "counterfactual_ablation")
    assert credits(gvss, "A") == [(0.6, "direct_single_stage")]
    gvss.ingest(jobs("B", 0.2))
    assert credits(gvss, "AB") == [(0.65, "shapley_or_game_rule"), (0.25, "shapley_or_game_rule")]


def test_shapley_weights_agree_with_averaging_over_orders():
    path, rng = tuple("ABCD"), np.random.default_rng(0)
    value = {sub: rng.random() for size in range(1, 5) for sub in combinations(path, size)} | {(): 0}
    for index, name in enumerate(path):
        before = [order[: order.index(name)] for order in permutations(path)]
        gains = [value[tuple(sorted((*rest, name)))] - value[tuple(sorted(rest))] for rest in before]
        weights = shapley_weights(path, index)
        assert sum(weight * value[sub] for sub, weight in weights.items()) == pytest.approx(np.mean(gains))


def test_contributions_are_rarely_outside_their_intervals():
    missed, invented, _ = attribution_errors(runs=40, jobs=30)
    assert missed.mean() <= 0.05 and not invented.any()


def test_an_ablation_compares_within_cells(gvss):
    gvss.ingest(jobs("AB", 0.4, 90, task_cell="hard") + jobs("AB", 0.9, 30, task_cell="easy"))
    gvss.ingest(jobs("A", 0.8, 90, task_cell="easy"))
    assert credits(gvss, "AB")[1] == (None, "unknown")
    gvss.ingest(jobs("A", 0.3, 30, task_cell="hard"))
    stage = gvss.json("attribute")["stages"]
    (second,) = (entry for entry in stage if entry["provider"] == "B")
    assert second["contribution"] == pytest.approx(0.1) and holds(second["interval"], 0.1)


def test_jobs_that_were_cut_short_are_no_ablation(gvss):
    gvss.ingest([{"provider": "A", "reward": 1}])
    assert "lineage_id" in gvss("attribute", code=3).err
    gvss.ingest(jobs("AB", 1) + jobs("A", None, 5, failure_status="timeout") + jobs("AB", 0.5, 3)[1::2])
    assert credits(gvss, "AB") == [(None, "unknown")] * 2
    assert gvss.json("attribute")["excluded"]["no_first_stage"] == 3


def test_a_job_with_a_repeated_stage_is_left_out_whole(gvss):
    def job(name, stages):
        return [
            {"provider": f"P{stage}", "lineage_id": name, "stage": stage, "reward": 1} for stage in stages
        ]

    gvss.ingest(job("whole", [2, 1]) + job("early", [1, 1, 2]) + job("late", [1, 2, 2]))
    result = gvss("attribute", "--format", "json").json
    assert result["excluded"] == {"repeated_stage": 6}
    assert [path["n"] for path in result["paths"]] == [1]
