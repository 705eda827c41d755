"""`make bench` goes on where it stopped."""

import pytest

from benchmarks import __main__ as bench

PART = """
import pathlib
if __name__ == "__main__":
    with open("ran", "a") as file:
        file.write("{name} ")
    print(pathlib.Path("{name}.txt").read_text())
"""


def test_only_missing_or_named_parts_run(tmp_path, monkeypatch):
    (tmp_path / "benchmarks").mkdir()
    (tmp_path / "benchmarks/helper.py").touch()
    for name in ("broken", "skips", "works"):
        (tmp_path / f"benchmarks/{name}.py").write_text(PART.format(name=name))
    (tmp_path / "benchmarks/__init__.py").touch()
    for name, value in {
        "ROOT": tmp_path,
        "RESULTS": tmp_path / "kept",
        "NAMES": (),
        "speed.PARTS": (),
    }.items():
        monkeypatch.setattr(f"benchmarks.__main__.{name}", value)
    monkeypatch.chdir(tmp_path)

    def ran(*arguments, commit, code=0):
        monkeypatch.setattr(bench, "commit", lambda: commit)
        (tmp_path / "ran").write_text("")
        assert bench.main(list(arguments)) == code
        return (tmp_path / "ran").read_text().split()

    (tmp_path / "works.txt").write_text("1.5 times")
    (tmp_path / "skips.txt").write_text("Skipped: it needs a server.")
    assert ran("--list", commit="a") == []
    assert ran(commit="a", code=1) == ["broken", "skips", "works"]
    (tmp_path / "broken.txt").write_text("mended")
    assert ran(commit="b") == ["broken", "skips"]
    assert ran("broken", commit="c") == ["broken"]
    (tmp_path / "works.txt").unlink()
    assert ran("works", commit="d", code=1) == ["works"]
    assert {file.stem: file.read_text() for file in (tmp_path / "kept").iterdir()} == {
        "works": "## works, at commit a\n\n1.5 times\n",
        "broken": "## broken, at commit c\n\nmended\n",
    }
    with pytest.raises(SystemExit):
        bench.main(["helper"])
