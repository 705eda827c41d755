"""--explore and cell rules against the plain gate: python -m benchmarks.explore_speed [--records N] [--repeats N]"""

import argparse
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.accuracy.figures import outcome, table
from benchmarks.harness import compile_package, gvss, in_pairs
from benchmarks.logs import Traffic, ingest

MOST_TIMES, MOST_MEGABYTES = 5, 1024
_PARTS = (
    ["a", "a", "a", "two", "a close-up of a", "a watercolour of a", "a photo of a"],
    ["red", "ancient", "tiny", "weathered", "glowing"],
    ["fox", "woman", "lighthouse", "pickup truck", "teapot", "violin"],
    [
        "in a meadow",
        "at dusk",
        "next to a river",
        "with no shadow",
        'that says "open"',
        "in the rain",
        "indoors",
    ],
    ["soft morning light, fine detail", "muted colours, shallow depth of field", "sharp focus"],
)


def with_prompts(records: str, key: str) -> str:
    """Each value of `key` has a prompt of its own, of about 75 characters, and there are two fields to cut by."""
    words = ", ".join(f"{part}[1 + (hash({key}, {i}) % {len(part)})::INT]" for i, part in enumerate(_PARTS))
    return f"""
        SELECT * EXCLUDE (task_cell), concat_ws(' ', {words}, {key}) AS prompt,
               ['1:1', '16:9', '3:4'][1 + (hash({key}, 8) % 3)::INT] AS aspect,
               ['free', 'pro'][1 + (hash({key}, 9) % 2)::INT] AS tier
        FROM ({records})"""


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.explore_speed")
    parser.add_argument("--records", type=int, default=1_000_000)
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    compile_package()
    logs = {
        "A canary": with_prompts(Traffic(options.records, providers=1, canary=0.5).requests(), "id"),
        "A paired suite": with_prompts(Traffic(options.records).suite(options.records // 2), "prompt_id"),
    }
    rows = []
    for name, records in logs.items():
        with TemporaryDirectory(prefix="gvss-bench-") as folder:
            store, traits = Path(folder, "store"), Path(folder, "traits.toml")
            ingest(records, store)
            traits.write_text('cells = "traits"')
            gate = ("drift-test", "p0@1", "p0@2", "--store", store)
            for label, more in (("`--explore`", ["--explore"]), ('`cells = "traits"`', ["--config", traits])):
                ours, plain = in_pairs(partial(gvss, *gate, *more), partial(gvss, *gate), options.repeats)
                times, cpu = ours.wall / plain.wall, ours.cpu / plain.cpu
                is_met = times <= MOST_TIMES and ours.megabytes < MOST_MEGABYTES
                figures = f"{plain.wall:.1f}", f"{times:.1f}", f"{cpu:.1f}", f"{ours.megabytes:,.0f}"
                rows.append([name, label, *figures, outcome(is_met)])
    header = [
        "Log",
        "With",
        "Plain gate, s",
        "Times that",
        "Times its CPU",
        "MB",
        f"{MOST_TIMES} times, and 1 GB",
    ]
    print(table(f"A gate on {options.records:,} records with prompts", header, rows))


if __name__ == "__main__":
    main()
