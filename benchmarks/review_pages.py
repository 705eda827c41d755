"""The size of the voting page and of the gate's page, and the memory that it takes to write them.

The pictures are simulated: textured, with small lettering, at the sizes that image models give.
"""

import json
import tempfile
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from benchmarks import harness

SIZES = ((1024, 1024), (1792, 1024), (1024, 1792))
_SUBJECTS = ("bakery window", "concert poster", "wine label", "railway timetable", "book cover")
_DETAIL = "Soft morning light, shallow depth of field, worn paper, muted colours and fine film grain. "


def picture(size, words, seed):
    """Noise at several scales compresses about as a photograph does."""
    rng, pixels = np.random.default_rng(seed), np.full((size[1], size[0], 3), 128.0, np.float32)
    for scale, strength, channels in ((256, 45, 3), (48, 16, 3), (8, 9, 1), (2, 5, 1)):
        coarse = rng.normal(128, strength, (size[1] // scale + 1, size[0] // scale + 1, channels))
        layer = Image.fromarray(coarse.clip(0, 255).astype("u1").squeeze()).convert("RGB")
        pixels += np.asarray(layer.resize(size, Image.Resampling.BICUBIC), np.float32) - 128
    image = Image.fromarray(pixels.clip(0, 255).astype("u1"))
    draw = ImageDraw.Draw(image)
    draw.rectangle((180, 600, 620, 760), fill="ivory")
    for top, height, colour in (
        (612, 30, "black"),
        (662, 16, "firebrick"),
        (700, 11, "black"),
        (726, 9, "navy"),
    ):
        draw.text((196, top), words, fill=colour, font=ImageFont.load_default(height))
    return image


def write_runs(folder, prompts, distinct):
    """Two runs in `folder`, whose prompts share `distinct` pictures. The new one misspells in its cell `signs`."""
    rng = np.random.default_rng(0)
    for run, words in (("old", "Open daily, 7 till late"), ("new", "Opne daliy, 7 till ltae")):
        Path(folder, run).mkdir(parents=True, exist_ok=True)
        with Path(folder, f"{run}.jsonl").open("w") as log:
            for n in range(prompts):
                file, cell = Path(folder, run, f"{n:04}.png"), ("signs", "posters", "labels")[n % 4 % 3]
                if n < distinct:
                    picture(SIZES[n % 3], words, [n, run == "new"]).save(file, compress_level=1)
                else:
                    file.hardlink_to(file.with_stem(f"{n % distinct:04}"))
                text = (
                    f'A {_SUBJECTS[n % 5]} that reads "Open daily, 7 till late", number {n}. '
                    + _DETAIL * (n % 7)
                )
                score = rng.normal(0.5 if (run, cell) == ("new", "signs") else 0.8, 0.08)
                record = {
                    "provider": run,
                    "prompt_id": n,
                    "task_cell": cell,
                    "prompt": text,
                    "traffic": "suite",
                }
                log.write(
                    json.dumps(record | {"reward": min(score, 1), "image": f"{run}/{file.name}"}) + "\n"
                )


def main():
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        write_runs(folder, 300, distinct=12)
        runs = ["--baseline", folder / "old.jsonl", "--candidate", folder / "new.jsonl"]
        lines = {f"review, {n} prompts": ["review", *runs, "--prompts", str(n), "--out"] for n in (100, 300)}
        lines["gate, 300 prompts"] = ["drift-test", *runs, "--html"]
        for place, (title, line) in enumerate(lines.items()):
            cost = harness.gvss(*line, folder / f"pages-{place}" / "page.html")
            sizes = [file.stat().st_size / 1e6 for file in (folder / f"pages-{place}").iterdir()]
            print(
                f"{title}: {len(sizes)} files, {sum(sizes):.0f} MB in all, the largest {max(sizes):.1f} MB; "
                f"{cost.megabytes:.0f} MB of memory, {cost.cpu:.0f} s of CPU"
            )


if __name__ == "__main__":
    main()
