"""What `gvss savings` and its policies take, and a trial of one: python -m benchmarks.savings."""

import tempfile
from pathlib import Path

import numpy as np
import pyarrow as pa

import gvss
from benchmarks import harness
from benchmarks.accuracy.figures import outcome
from benchmarks.accuracy.savings import MODELS, PRICES, World
from benchmarks.accuracy.world import GRADED, draw_rewards, zipf
from benchmarks.router import PROMPT, measure

PROMPTS, REQUESTS = 100_000, 20_000


def serve(router: gvss.Router, world: World, rng: np.random.Generator, n: int) -> tuple[float, float]:
    """Simulated requests. Gives their saving and their true change in quality, against the dearest model."""
    texts, means = world.prompts(rng, n)
    rewards, chosen = draw_rewards(rng, means, world.kind), []
    for row, text in enumerate(texts):
        choice = router.choose(prompt=text, user_id=f"u{rng.integers(500)}")
        chosen.append(model := MODELS.index(choice.name))
        router.record(choice, reward=rewards[row, model], cost=PRICES[model])
    return 1 - PRICES[chosen].mean() / PRICES[0], (means[np.arange(n), chosen] - means[:, 0]).mean()


def trial(folder: Path) -> Path:
    world, rng, policy = World(), np.random.default_rng(0), folder / "policy.json"
    store = gvss.open(folder / "store")
    store.ingest(pa.table(world.suite(rng, 500) | {"traffic": ["suite"] * 1500}))
    promised = store.savings(publish=policy)
    with gvss.Router(folder / "logs", policy, seed=0) as router:
        saving, change = serve(router, world, rng, REQUESTS)
    store.ingest(folder / "logs")
    findings = [finding.code for finding in store.audit().findings if finding.severity != "info"]
    print(
        f"A suite of 500 prompts promised a saving of {promised.saving:.1%} and a change of {promised.change:+.3f}. "
        f"Over {REQUESTS:,} requests the bill fell by {saving:.1%}, and quality changed by {change:+.3f}. "
        f"`audit` has {findings or 'no warning or error'}, and `stale` says {store.stale().models[0].status}."
    )
    return policy


def large_suite(folder: Path) -> Path:
    """Six models, and prompts of 12 words out of 20,000, so that the rule has as many words as it may."""
    rng, words = np.random.default_rng(0), np.array([f"w{number}" for number in range(20_000)])
    drawn = rng.choice(len(words), (PROMPTS, 12), p=zipf(len(words)))
    is_hard = (drawn % 50 == 7).any(axis=1)
    means = 0.8 - np.outer(np.where(is_hard, 0.06, 0.01), np.arange(6))
    columns = {
        "prompt_id": np.repeat(np.arange(PROMPTS), 6).astype(str),
        "prompt": pa.array(map(" ".join, words[drawn].tolist())).take(np.repeat(np.arange(PROMPTS), 6)),
        "provider": np.tile([f"m{model}" for model in range(6)], PROMPTS),
        "reward": draw_rewards(rng, means, GRADED).ravel(),
        "cost": np.tile([0.04, 0.03, 0.012, 0.004, 0.002, 0.001], PROMPTS),
    }
    gvss.open(folder).ingest(pa.table(columns), set={"traffic": "suite"})
    return folder


def main() -> None:
    harness.compile_package()
    with tempfile.TemporaryDirectory() as scratch:
        policy = trial(Path(scratch))
        own, floor = measure(Path(scratch, "timed"), policy, False, prompt=PROMPT)
        print(
            f"\n`choose` and `record` with a rule of words take {own * 1e6:.0f} µs, {own / floor:.1f} times "
            f"`json.dumps` (target 15: {outcome(own <= 15 * floor)})."
        )
        store = large_suite(Path(scratch, "large"))
        ours, gate = harness.in_pairs(
            lambda: harness.gvss("savings", "--store", store),
            lambda: harness.gvss("drift-test", "m0", "m1", "--store", store),
            3,
        )
        is_met = ours.cpu <= 10 * gate.cpu and ours.megabytes <= 1024
        print(
            f"\n`savings` on {PROMPTS:,} prompts and 6 models takes {ours.cpu:.1f} s of CPU, {ours.cpu / gate.cpu:.1f} "
            f"times the gate on two of them, in {ours.megabytes:.0f} MB (targets 10 and 1,024: {outcome(is_met)})."
        )


if __name__ == "__main__":
    main()
