"""Two small suite runs with pictures. The baseline's are red and the candidate's blue."""

import base64
import io
import json
import re
from pathlib import Path

from PIL import Image

RED, BLUE = (200, 30, 30), (30, 30, 200)
OLD, NEW = "zephyr@7.1", "zephyr@7.2"
HOSTILE = [
    '<img src=x onerror="document.title=1">',
    "</script><b>bold</b>",
    "=1+1",
    "'=2",
    'a, "b"\nc',
    "猫 {{ 7 }}",
]


def run_of(version, prompts, folder="."):
    """Records whose image paths start from `folder`."""
    Path(folder, f"img-{version}").mkdir(parents=True, exist_ok=True)
    records = []
    for index in range(prompts):
        image = f"img-{version}/{index}.png"
        Image.new("RGB", (48, 48), RED if version == "7.1" else BLUE).save(Path(folder, image))
        named = {"provider": "zephyr", "provider_version": version, "traffic": "suite"}
        records.append(
            named | {"prompt_id": f"p{index}", "prompt": f"a drawing of {index} cats", "image": image}
        )
    return records


def both_runs(prompts):
    return run_of("7.1", prompts), run_of("7.2", prompts)


def as_files(gvss, old, new):
    return ["--baseline", gvss.write(old, "old.jsonl"), "--candidate", gvss.write(new, "new.jsonl")]


def data_in(path):
    return json.loads(re.search('type="application/json">(.*?)</script>', Path(path).read_text())[1])


def ballot_in(path="review.html"):
    """The page's questions, and the rows that it would save."""
    data = data_in(path)
    return data["questions"], [entry["row"] for entry in json.loads(base64.b64decode(data["sealedRows"]))]


def answered(path, choose, person="ann"):
    """The rows that the page saves for someone who answers `choose(prompt, pictures)`, with no browser.

    The browser tests check that this is what the page does.
    """
    data = data_in(path)
    answers = {
        question["key"]: choose(question["prompt"], [side["source"] for side in question["sides"]])
        for question in data["questions"]
    }
    rows = []
    for entry in json.loads(base64.b64decode(data["sealedRows"])):
        given = {column: answers[key] for column, key in entry["asks"]}
        own = {"voter": person}
        if data["kind"] == "labels":
            own = {"id": ":".join([entry["row"]["id"], person, *given.values()]), "labeller": person}
        rows.append(entry["row"] | given | own)
    return rows


def for_the_baseline(_, pictures):
    return "left" if version_shown(pictures[0]) == OLD else "right"


def decoded(source):
    return Image.open(io.BytesIO(base64.b64decode(source.partition(",")[2])))


def version_shown(source):
    red, _, blue = decoded(source).convert("RGB").getpixel((5, 5))
    return OLD if red > blue else NEW


def scored_runs(prompts):
    """The candidate loses on every prompt, and most on the first."""
    old, new = both_runs(prompts)
    return [record | {"reward": 1} for record in old], [
        record | {"reward": n / prompts} for n, record in enumerate(new)
    ]
