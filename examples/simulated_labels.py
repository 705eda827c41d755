"""Stands in for a person with `gvss review --label`, where the pictures are the simulated painter's.

    python simulated_labels.py repairs 200 > labels.jsonl

It draws whole episodes at random from a repair loop's log, and copies each step with its true states.
"""

import json
import random
import sys
from collections import defaultdict
from pathlib import Path

from gvss.painter import true_state

folder, count = Path(sys.argv[1]), int(sys.argv[2])
episodes = defaultdict(list)
for file in sorted(folder.glob("*.jsonl")):
    for step in map(json.loads, file.read_text(encoding="utf-8").splitlines()):
        episodes[step["episode_id"]].append(step)

for steps in random.sample(list(episodes.values()), count):
    before = None
    for step in sorted(steps, key=lambda step: step["step"]):
        state = true_state((folder / step["image"]).read_bytes())
        states = {"failure_label": before, "next_label": state} if before else {"failure_label": state}
        source = {"label_source": "benchmark", "synthetic_or_real": "real"}
        print(json.dumps(step | states | source | {"id": f"{step['id']}-label", "cost": None}))
        before = state
