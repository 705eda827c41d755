"""A router that logs its propensities rightly. Run it for a simulated log: python router.py 5000 > log.jsonl

Three rules keep a log usable:
  1. Work out the final probabilities first, after every filter and with exploration mixed in.
  2. Draw from exactly those, and log them.
  3. Log failed calls too.
"""

import json
import random
import sys
import uuid
from datetime import UTC, datetime

VERSIONS = {"atlas": "1.0", "brush": "1.0"}
FAVOURITES = {"portrait": "atlas", "typography": "brush"}
EXPLORATION = 0.1


def probabilities(cell: str, available: list[str]) -> dict[str, float]:
    favourite = FAVOURITES.get(cell)
    if favourite not in available:
        return dict.fromkeys(available, 1 / len(available))
    # The favourite can come up by exploration too, so its chance is more than 1 - EXPLORATION.
    return {
        name: EXPLORATION / len(available) + (1 - EXPLORATION) * (name == favourite) for name in available
    }


def serve(cell: str, rng: random.Random) -> dict[str, object]:
    chances = probabilities(cell, list(VERSIONS))
    (provider,) = rng.choices(list(chances), list(chances.values()))
    record = {
        "id": str(uuid.uuid4()),
        "time": datetime.now(UTC).isoformat(),
        "task_cell": cell,
        "provider": provider,
        "provider_version": VERSIONS[provider],
        "propensity": chances[provider],
        "probabilities": chances,
    }
    try:
        return record | {"reward": generate_and_score(provider, cell, rng)}
    except TimeoutError:
        return record | {"failure_status": "timeout"}


def generate_and_score(provider: str, cell: str, rng: random.Random) -> float:
    """Simulated: put your provider call and your evaluator here."""
    if rng.random() < 0.02:
        raise TimeoutError
    acceptance = {"portrait": 0.8, "typography": 0.3}[cell] + 0.15 * (provider == "brush")
    return float(rng.random() < acceptance)


if __name__ == "__main__":
    seeded = random.Random(0)
    for _ in range(int(sys.argv[1])):
        print(json.dumps(serve(seeded.choice(list(FAVOURITES)), seeded)))
