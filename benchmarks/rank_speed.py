"""`rank` on 50 models against 5: python -m benchmarks.rank_speed [--prompts N] [--repeats N]"""

import argparse
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.accuracy.figures import outcome, table
from benchmarks.harness import compile_package, gvss, in_pairs
from benchmarks.logs import ingest

FEW, MANY, MOST_TIMES = 5, 50, 12


def suite(prompts: int, models: int) -> str:
    """Every model runs every prompt, and hard prompts are hard for all."""
    return f"""
        SELECT 'p' || prompt AS prompt_id, 'm' || model AS provider, 'suite' AS traffic, 0.001 * (model + 1) AS cost,
               round(hash(prompt) % 400 / 1000 + hash(prompt, model) % 400 / 1000 + 0.2 * model / {models}, 3) AS reward
        FROM range({prompts}) prompts(prompt), range({models}) models(model)"""


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.rank_speed")
    parser.add_argument("--prompts", type=int, action="append", help="repeatable")
    parser.add_argument("--repeats", type=int, default=3)
    options, rows = parser.parse_args(), []
    compile_package()
    for prompts in options.prompts or (1000, 10_000, 100_000):
        with TemporaryDirectory(prefix="gvss-bench-") as folder:
            stores = {models: Path(folder, str(models)) for models in (MANY, FEW)}
            for models, store in stores.items():
                ingest(suite(prompts, models), store)
            many, few = in_pairs(
                *(partial(gvss, "rank", "--store", s) for s in stores.values()), options.repeats
            )
        times, cpu = many.wall / few.wall, many.cpu / few.cpu
        figures = f"{few.wall:.1f}", f"{times:.1f}", f"{cpu:.1f}", f"{many.megabytes:,.0f}"
        rows.append([f"{prompts:,}", *figures, outcome(times <= MOST_TIMES)])
    header = [
        "Prompts",
        f"{FEW} models, s",
        f"{MANY} models, times that",
        "Times its CPU",
        "MB",
        f"{MOST_TIMES} times",
    ]
    print(table("`rank` on a suite", header, rows))


if __name__ == "__main__":
    main()
