import shutil

import numpy as np
import pytest

from gvss_cli.core.errors import InputError, UsageError
from gvss_cli.core.results import Notes
from gvss_cli.topics import model
from gvss_cli.topics.find import TopicFinder, clusters, names_of

KINDS = {
    "vehicles": ["a red sports car", "a pickup truck", "an old bus", "a racing motorcycle", "a yellow taxi"],
    "food": ["a bowl of ramen", "a slice of pizza", "a cheese sandwich", "a plate of sushi", "tomato soup"],
    "animals": ["a sleeping cat", "a spotted dog", "a tiger cub", "a fluffy rabbit", "a young fox"],
}
PROMPTS = [prompt for prompts in KINDS.values() for prompt in prompts]


def groups(labels):
    return {frozenset(np.flatnonzero(np.array(labels) == label).tolist()) for label in set(labels)}


def test_planted_clusters_are_recovered():
    rng = np.random.default_rng(0)
    planted = rng.choice(6, 600, p=[0.4, 0.2, 0.2, 0.1, 0.05, 0.05])
    points = rng.normal(size=(6, 32))[planted] + rng.normal(size=(600, 32)) / 2
    points /= np.linalg.norm(points, axis=1, keepdims=True)
    assert groups(clusters(points.astype(np.float32), 6)) == groups(planted)


def test_points_that_are_all_alike_make_one_cluster():
    assert len(set(clusters(np.tile(np.float32([1, 0]), (5, 1)), 3))) == 1


def test_a_name_has_the_words_that_set_a_cluster_apart():
    prompts = [
        "photo of the car",
        "photo of cars, a truck",
        "a CAR photo",
        "photo of a cat",
        "photo, cat",
        "1",
        "2",
    ]
    names = names_of(prompts, [0, 0, 0, 1, 1, 2, 3])
    assert names[0].startswith("topic: car, ") and "cars" not in names[0] and "the" not in names[0]
    assert names[1].startswith("topic: cat")
    assert len(set(names.values())) == 4


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.setattr(model, "find_spec", lambda _name: None)
    with pytest.raises(UsageError, match=r"pip install '\.\[topics\]'"):
        TopicFinder(3, None, Notes())


def test_the_default_model_is_asked_for_by_its_commit(monkeypatch):
    asked = []

    def download(name, file, revision, local_files_only=False):
        asked.append(revision)
        if local_files_only:
            raise FileNotFoundError
        return file

    monkeypatch.setattr(pytest.importorskip("huggingface_hub"), "hf_hub_download", download)
    model.Model.named(model.DEFAULT_MODEL, print)
    model.Model.named("someone/another", print)
    assert asked == ["751bff37182d3f1213fa05d7196b954e230abad9"] * 4 + [None] * 4


@pytest.fixture
def default_model(tmp_path, monkeypatch):
    pytest.importorskip("onnxruntime")
    monkeypatch.setenv("GVSS_CACHE", str(tmp_path / "cache"))
    return model.Model.named(model.DEFAULT_MODEL, print)


@pytest.mark.slow
def test_topics_follow_meaning_and_are_cached(default_model, tmp_path):
    def found(prompts):
        said = []
        return TopicFinder(3, None, Notes(), said.append)(prompts), said

    names, said = found(PROMPTS)
    assert groups(names) == groups(np.repeat([0, 1, 2], 5))
    assert "0 of 15 new prompts" in said[0]
    assert found(PROMPTS[::-1]) == (names[::-1], [])
    assert "0 of 1 new prompts" in found([*PROMPTS, "a tram " * 500])[1][0]
    (cache,) = (tmp_path / "cache").iterdir()
    assert b"ramen" not in cache.read_bytes()
    cache.write_bytes(cache.read_bytes()[:999])
    assert found(PROMPTS) == (names, said)


@pytest.mark.slow
def test_padding_does_not_move_an_embedding(default_model):
    alone, padded = default_model.embed(["a cat"])[0], default_model.embed(["a cat", "a dog " * 30])[0]
    assert np.allclose(alone, padded, atol=1e-3)
    assert np.allclose(*default_model.embed(["a dog " * 63, "a dog " * 63 + "on the moon"]), atol=1e-3)


@pytest.mark.slow
def test_a_model_from_a_folder(default_model, tmp_path, monkeypatch):
    folder, notes = tmp_path / "mine", Notes()
    folder.mkdir()
    with pytest.raises(InputError, match=r"It needs tokenizer\.json"):
        TopicFinder(3, folder, notes)(PROMPTS)
    shutil.copy(default_model.tokenizer_file, folder)
    (folder / "model.onnx").write_text("version https://git-lfs")
    with pytest.raises(InputError, match="cannot be run"):
        TopicFinder(3, folder, notes)(PROMPTS)
    shutil.copy(default_model.weights_file, folder / "model.onnx")
    monkeypatch.setenv("GVSS_CACHE", str(folder / "tokenizer.json" / "cache"))
    assert len(set(TopicFinder(3, folder, notes)(PROMPTS[:2]))) == 2
    assert [notice.code for notice in notes.warnings] == ["no_cache", "fewer_topics"]
