"""How often `gvss cells` says that routing pays, on simulated logs whose truth is known."""

import numpy as np
import pyarrow as pa
import pytest

import gvss as api
from tests.logs import holds

WORDS = np.array(["a plain", "a sign", "two", "no", "a close-up of"])
SHARES = np.array([0.55, 0.25, 0.15, 0.04, 0.01])


def log(rng, kind, lead, n=3000):
    """B leads A by `lead` on signs, and trails by as much on plain prompts."""
    user = (rng.zipf(1.3, n) % 400) if kind == "heavy users" else np.arange(n)
    cell, day = rng.choice(len(WORDS), n, p=SHARES), np.arange(n) / n * 7
    # What the router sees and the cells do not.
    is_hard = (rng.random(n) < 0.5)[user] if kind != "daily cycle" else day % 1 < 0.5
    chance = np.where(is_hard, 0.8, 0.2) if kind != "steady" else np.full(n, 0.5)
    is_b = rng.random(n)[user] < chance
    gains = lead * np.array([-1, 1, 0, 0, 0])
    taste = rng.uniform(-0.1, 0.1, (n, 2))[user, is_b.astype(int)]
    table = {
        "time": np.datetime64("2026-03-01") + (day * 86_400).astype("timedelta64[s]"),
        "prompt": np.char.add(WORDS[cell], " thing in a field"),
        "provider": np.where(is_b, "B", "A"),
        "propensity": np.where(is_b, chance, 1 - chance),
        "reward": (rng.random(n) < 0.6 - 0.2 * is_hard + is_b * gains[cell] + taste).astype(float),
    }
    return pa.table(table | ({"user_id": user} if kind == "heavy users" else {}))


def answers(folder, kind, lead, runs):
    (folder / "gvss.toml").write_text(
        'cells = [{name = "sign", prompt = "sign"}, {name = "two", prompt = "two"}, '
        '{name = "no", prompt = "^no"}, {name = "close", prompt = "close"}]'
    )
    for run in range(runs):
        store = api.open(folder / str(run), config=folder / "gvss.toml")
        store.ingest(log(np.random.default_rng([run, len(kind)]), kind, lead))
        yield store.cells(unit="user_id" if kind == "heavy users" else None).routing


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["steady", "daily cycle", "heavy users"])
@pytest.mark.rates
def test_cells_that_do_not_matter_get_no_credit(tmp_path, kind):
    compared = [found for found in answers(tmp_path, kind, 0, 20) if found.interval]
    # In the other runs no provider leads anywhere, and nothing is compared.
    assert len(compared) >= 5
    assert sum(not holds(found.interval, 0) for found in compared) <= 1


@pytest.mark.slow
def test_a_real_gain_is_found_and_bounded(tmp_path):
    found = list(answers(tmp_path, "steady", 0.35, 10))
    assert sum(holds(routing.interval, 0.35 * SHARES[1]) for routing in found) >= 9
    assert sum(routing.status == "better" for routing in found) >= 8
