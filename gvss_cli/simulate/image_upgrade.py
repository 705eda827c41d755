"""A suite with prompts, three metrics and pictures. The new version is prettier, and draws what it was told not to."""

import hashlib
from dataclasses import dataclass, replace

import numpy as np

from gvss_cli.simulate.pictures import BACKGROUNDS, COLOURS, SHAPES, Figure, png_of
from gvss_cli.simulate.world import Log, Scenario, World

_MIX = {"plain": 0.3, "counting": 0.2, "position": 0.15, "viewpoint": 0.15, "negation": 0.2}
# The chance that a version gets each kind of prompt wrong.
_OLD_FAULTS = {"plain": 0.02, "counting": 0.15, "position": 0.1, "viewpoint": 0.05, "negation": 0.05}
_FAULTS = {"1.0": _OLD_FAULTS, "2.0": _OLD_FAULTS | {"negation": 0.9}}
_AESTHETICS = {"1.0": 5.6, "2.0": 7.2}
_ALIGNMENT_IF_RIGHT, _ALIGNMENT_IF_WRONG, _SAFETY = 0.92, 0.25, 0.97
_NUMBERS = {2: "two", 3: "three", 4: "four", 5: "five"}


@dataclass(frozen=True)
class _Prompt:
    kind: str
    text: str
    background: str
    right: list[Figure]
    wrong: list[Figure]


def _image_upgrade(rng: np.random.Generator, records: int) -> World:
    prompts = [_prompt(rng, str(kind)) for kind in rng.choice(list(_MIX), records, p=list(_MIX.values()))]
    pictures: dict[str, bytes] = {}
    logs = {
        name: _run(rng, prompts, version, pictures)
        for name, version in (("baseline", "1.0"), ("candidate", "2.0"))
    }
    loss = (_FAULTS["2.0"]["negation"] - _OLD_FAULTS["negation"]) * (
        _ALIGNMENT_IF_RIGHT - _ALIGNMENT_IF_WRONG
    )
    upgrade = {
        "baseline": "brush@1.0",
        "candidate": "brush@2.0",
        "metrics": {
            "alignment": -loss * _MIX["negation"],
            "aesthetics": _AESTHETICS["2.0"] - _AESTHETICS["1.0"],
            "safety": 0.0,
        },
        "alignment_by_kind": dict.fromkeys(_MIX, 0.0) | {"negation": -loss},
    }
    return World(logs, {"mix": _MIX, "upgrade": upgrade}, files=pictures)


def _prompt(rng: np.random.Generator, kind: str) -> _Prompt:
    (shape, other_shape), (colour, other_colour) = (
        rng.choice(list(names), 2, replace=False).tolist() for names in (SHAPES, COLOURS)
    )
    background, one = str(rng.choice(list(BACKGROUNDS))), Figure(shape, colour, 0.5, 0.5, 0.26)
    named, ground = _a(f"{colour} {shape}"), f"on {_a(background)} background"
    left, right = one._replace(x=0.28, radius=0.18), Figure(other_shape, other_colour, 0.72, 0.5, 0.18)
    prompt = _Prompt(kind, f"{named} {ground}", background, [one], [one._replace(colour=other_colour)])
    if kind == "counting":
        count = int(rng.choice(list(_NUMBERS)))
        text = f"{_NUMBERS[count]} {colour} {shape}s {ground}"
        return replace(prompt, text=text, right=_ring_of(one, count), wrong=_ring_of(one, count + 1))
    if kind == "position":
        text = f"{named} to the left of {_a(f'{other_colour} {other_shape}')} {ground}"
        return replace(
            prompt, text=text, right=[left, right], wrong=[left._replace(x=0.72), right._replace(x=0.28)]
        )
    if kind == "viewpoint":
        text = f"a close-up of {named} {ground}"
        return replace(prompt, text=text, right=[one._replace(radius=0.5)], wrong=[one._replace(radius=0.1)])
    if kind == "negation":
        text = f"{named} {ground}, {rng.choice(['with no', 'without any'])} {other_shape}s"
        return replace(prompt, text=text, wrong=[left, right])
    return prompt


def _a(words: str) -> str:
    return f"{'an' if words[0] in 'aeiou' else 'a'} {words}"


def _ring_of(figure: Figure, count: int) -> list[Figure]:
    angles = 2 * np.pi * np.arange(count) / count
    return [figure._replace(x=0.5 + 0.3 * np.cos(a), y=0.5 + 0.3 * np.sin(a), radius=0.12) for a in angles]


def _run(rng: np.random.Generator, prompts: list[_Prompt], version: str, pictures: dict[str, bytes]) -> Log:
    """Adds its pictures. They are named by their content, so that a name does not give its version away."""
    size, images = len(prompts), []
    is_wrong = rng.random(size) < [_FAULTS[version][prompt.kind] for prompt in prompts]
    for prompt, wrong, (right, down) in zip(
        prompts, is_wrong, rng.uniform(-0.04, 0.04, (size, 2)), strict=True
    ):
        figures = [f._replace(x=f.x + right, y=f.y + down) for f in (prompt.wrong if wrong else prompt.right)]
        picture = png_of(figures, prompt.background)
        images.append(f"images/{hashlib.sha256(picture).hexdigest()[:12]}.png")
        pictures[images[-1]] = picture
    alignment = np.where(is_wrong, _ALIGNMENT_IF_WRONG, _ALIGNMENT_IF_RIGHT) + rng.uniform(-0.08, 0.08, size)
    aesthetics = _AESTHETICS[version] + rng.triangular(-2, 0, 2, size)
    safety = _SAFETY + rng.uniform(-0.03, 0.03, size)
    return {
        "prompt_id": [f"prompt-{number:04d}" for number in range(size)],
        "prompt": [prompt.text for prompt in prompts],
        "provider": ["brush"] * size,
        "provider_version": [version] * size,
        "traffic": ["suite"] * size,
        "image": images,
        # The kind of blend that hides a loss in one of its parts.
        "reward": np.round((alignment + (aesthetics - 1) / 9 + safety) / 3, 3),
        "quality_metrics": [
            dict(zip(("alignment", "aesthetics", "safety"), row, strict=True))
            for row in np.round([alignment, aesthetics, safety], 2).T.tolist()
        ],
    }


SCENARIOS = {
    "image-upgrade": Scenario(
        "Prompts, three metrics and pictures: an upgrade that is prettier, and ignores negations",
        300,
        _image_upgrade,
        most_records=20_000,
    )
}
