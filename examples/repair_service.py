"""An image service that generates, judges and repairs, and learns which repair pays.

    python repair_service.py prompts.txt

It paints with gvss's simulated painter. Put your own model and judge in `paint` and `judge`, and call `serve`
from your request handler.
"""

import random
import sys
from pathlib import Path

import gvss
from gvss.painter import judge
from gvss.painter import moody as paint

# Dollars for a picture and its judging, and for having a language model rewrite a prompt.
PICTURE, REWRITING = 0.01, 0.002

loop = gvss.RepairLoop(
    log="repairs",
    policy="repair.json",
    actions=["resample", "rewrite"],
    # As `gvss run` and `gvss inject` name them, so that all the records are of one version.
    provider="moody",
    evaluator="judge@v358b6b08",
)


def serve(prompt: str) -> tuple[bytes, float]:
    """The picture, and what it cost."""
    image, spent = paint(prompt, random.getrandbits(31)), PICTURE
    episode = loop.start(judge(image, prompt), image=image, cost=PICTURE, prompt=prompt)
    while episode.action:
        text, cost = prompt, PICTURE
        if episode.action == "rewrite":
            text, cost = f"exactly {prompt}", PICTURE + REWRITING
        image, spent = paint(text, random.getrandbits(31)), spent + cost
        episode.record(judge(image, prompt), image=image, cost=cost)
    return image, spent


if __name__ == "__main__":
    with loop:
        costs = [serve(prompt)[1] for prompt in Path(sys.argv[1]).read_text(encoding="utf-8").splitlines()]
        policy = loop.status().policy_version
    print(f"Served {len(costs):,} pictures at ${sum(costs) / len(costs):.4f} each. Policy: {policy}.")
