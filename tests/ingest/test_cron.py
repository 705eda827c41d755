"""A log that is read while it is written and rotated loses no row and doubles none."""

import csv
import gzip
import io
import json
import os
import random
from pathlib import Path

import pytest

from gvss_cli.ingest import limits
from gvss_cli.ingest.batch import cut_at
from gvss_cli.ingest.readers import delimited, stream
from tests.store.helpers import appended, column, fates, rows, saved

# Raise this for a longer search.
SEEDS = int(os.environ.get("PROPERTY_SEEDS", 2))
CRON = ("--growing", "--quarantine", "--quiet")
HEADER = "id,provider,reward,prompt\n"
OPEN = '2,a,0.5,"a sign\n'


def lines(numbers, prompt="ok"):
    return "".join(f"{number},a,0.5,{prompt}\n" for number in numbers)


def set_aside():
    return rows("SELECT line, text FROM quarantine")


@pytest.mark.parametrize("later", ["ok", '"ok, too"'])
@pytest.mark.parametrize("ending", ["\n", ""])
def test_an_unclosed_quote_costs_its_own_line(gvss, later, ending):
    path = saved("a.csv", (HEADER + lines([1]) + OPEN + lines([3, 4], later)).rstrip() + ending)
    assert fates(gvss.json("ingest", path, "--quarantine")) == (3, 0, 1, 0)
    assert set_aside() == [(3, OPEN.rstrip())]


@pytest.mark.parametrize("then", ["rests", "goes on"])
def test_lines_behind_a_quote_are_reported_until_it_is_plain_that_it_never_closes(gvss, then):
    path = saved("a.csv", HEADER + lines([1]) + OPEN + lines([3, 4]))
    assert (
        "line 3 has a quote that is not closed, which holds back 3 lines" in gvss("ingest", path, *CRON).err
    )
    more = range(5, 30) if then == "goes on" else ()
    appended(path, lines(more))
    if then == "rests":
        os.utime(path, (0, 0))
    assert "1 quarantined" in gvss("ingest", path, *CRON, code=0).out
    assert (column("id::INTEGER"), set_aside()) == ([1, 3, 4, *more], [(3, OPEN.rstrip())])


def test_a_line_that_waits_is_reported_only_once_it_is_overdue(gvss):
    path = saved("a.csv", HEADER + lines([1]) + OPEN + "that says\n")
    result = gvss("ingest", path, *CRON, code=0)
    assert result.out + result.err == ""
    os.utime(path, (0, 0))
    assert "line 3: the last line was never finished" in gvss("ingest", path, *CRON, code=0).out
    appended(path, 'hello"\n')
    gvss("ingest", path, *CRON, code=0)
    assert column("_extra['prompt']") == ["ok", "a sign\nthat says\nhello"]
    assert set_aside() == []


TORN = {
    "a.jsonl": (b'{"provider": "a", "cost": 1}\n', b'{"provider": "a", "co'),
    "mid-letter.jsonl": (b'{"provider": "a", "cost": 1}\n', '{"provider": "é'.encode()[:-1]),
    "only.jsonl": (b"", b"{"),
    "indented.json": (b'{\n"provider": "a", "cost": 1}\n', b'{\n"provider": "a", "co'),
    "short.csv": (b"provider,cost,note\na,1,x\n", b"a,0.8"),
    "quoted.csv": (b"provider,cost,note\na,1,x\n", b'a,2,"a sig'),
}


@pytest.mark.parametrize("steps", ["fresh rests gzipped", "fresh gzipped", "gzipped"])
@pytest.mark.parametrize("name", TORN)
def test_a_killed_writers_last_line_is_set_aside_once(gvss, name, steps):
    whole, torn = TORN[name]
    path, said = saved(f"logs/{name}", whole + torn), []
    for step in steps.split():
        if step == "rests":
            os.utime(path, (0, 0))
        if step == "gzipped":
            saved(f"{path}.gz", gzip.compress(whole + torn))
            path.unlink()
        # Without --quarantine, which a torn line does not need.
        for options in (["--growing"], []):
            result = gvss("ingest", "logs", *options, "--quiet", code=0)
            said += filter(None, [result.out + result.err])
    assert len(said) == 1 and "1 quarantined" in said[0]
    assert column("cost") == [1] * bool(whole)
    assert column("text", "quarantine") == [torn.decode(errors="backslashreplace")]


def test_a_row_that_only_lacked_its_newline_comes_back_with_it(gvss):
    path = saved("a.csv", "provider,cost\na,1\na,0.8")
    os.utime(path, (0, 0))
    assert fates(gvss.json("ingest", path, "--growing")) == (1, 0, 1, 0)
    appended(path, "\n")
    assert fates(gvss.json("ingest", path, "--growing")) == (1, 1, 0, 0)
    assert (column("cost"), set_aside()) == ([1, 0.8], [])


def test_a_log_that_begins_as_another_was_torn_leaves_it_alone(gvss):
    os.utime(saved("logs/1.jsonl", '{"time": 1772'), (0, 0))
    saved("logs/2.jsonl", dated(range(3)))
    assert [gvss.json("ingest", "logs")["committed"] for _ in range(2)] == [True, False]
    assert (column("cost"), len(set_aside())) == ([0, 1, 2], 1)


@pytest.mark.slow
def test_an_unclosed_quote_holds_no_more_than_the_limit_in_memory(gvss, monkeypatch):
    monkeypatch.setattr(limits, "LINE_BYTES", 2 << 20)
    monkeypatch.setattr(stream, "BLOCK_BYTES", 1 << 20)
    sizes, find_rows = [], delimited.find_rows
    monkeypatch.setattr(
        delimited, "find_rows", lambda *given: sizes.append(len(given[0])) or find_rows(*given)
    )
    path = saved("a.csv", HEADER + OPEN + lines(range(3, 5003), "x" * 1000))
    assert fates(gvss.json("ingest", path, "--growing", "--quarantine")) == (5000, 0, 1, 0)
    assert 1 << 20 < max(sizes) <= limits.LINE_BYTES + 1


def test_rows_between_two_stray_quotes_are_pointed_out(gvss):
    path = saved("a.csv", HEADER + OPEN + lines([3]) + lines([4], '12"'))
    assert "lines 2 to 4 were read as one row" in gvss("ingest", path, *CRON, code=0).err


@pytest.mark.parametrize("ending", ["\n", "\n\n", ""])
def test_text_after_a_closing_quote_is_refused_however_the_file_ends(gvss, ending):
    path = saved("a.csv", 'provider,task_cell,reward\na,"por"trait,0.5' + ending)
    assert "line 2: text follows a closing quote" in gvss("ingest", path, code=4).err


def test_a_stray_carriage_return_is_part_of_its_cell(gvss):
    gvss("ingest", saved("a.csv", HEADER + lines([1], "one cup\rtwo plates") + lines([2])), code=0)
    assert column("_extra['prompt']") == ["one cup\rtwo plates", "ok"]
    path = saved("b.csv", HEADER + lines([3]).replace("\n", "\r") + lines([4]))
    assert "carriage return" in gvss("ingest", path, code=4).err


@pytest.mark.parametrize(("mark", "newline"), [(",", "\n"), (";", "\r\n"), ("\t", "\n"), ("|", "\r")])
@pytest.mark.slow
def test_rows_lines_and_cells_are_those_that_pythons_csv_finds(mark, newline):
    rng, dialect = random.Random(0), delimited.Dialect(mark, newline[-1])
    parts, compared = (
        ["a", "é", "\\", "\0", mark, mark, '"', '""', '"a"', " ", newline, f'{mark}"a"{newline}'],
        0,
    )
    for _ in range(300):
        text = "".join(rng.choices(parts, k=rng.randint(1, 12))) + newline
        found = delimited.find_rows(text.encode(), dialect)
        table, widths, faults = delimited.parse_cells(cut_at(found.starts, text.encode()), dialect, 13)
        reader = csv.reader(io.StringIO(text, newline=""), delimiter=mark, skipinitialspace=True, strict=True)
        try:
            expected = [([cell.strip() for cell in cells or [""]], reader.line_num) for cells in reader]
        except csv.Error:
            assert faults, text
            continue
        assert (faults, found.lines[1:].tolist()) == ({}, [end for _, end in expected[:-1]]), text
        for row, width, (cells, _) in zip(table.to_pylist(), widths, expected, strict=True):
            assert [cell.strip() for cell in row.values()] == cells + [""] * (13 - len(cells)), text
            assert width == len(cells) or cells == [""], text
        compared += 1
    assert compared > 100


def dated(numbers):
    return "".join(json.dumps({"time": 1772366400 + n, "provider": "a", "cost": n}) + "\n" for n in numbers)


@pytest.mark.parametrize("seen_before", [0, 100])
def test_a_copy_that_logrotate_is_still_making_doubles_nothing(gvss, seen_before):
    log = saved("logs/app.log", dated(range(seen_before)))
    gvss("ingest", "logs", *CRON, code=0)
    appended(log, dated(range(seen_before, 400)))
    saved("logs/app.log.1", dated(range(250)) + '{"ti')
    assert gvss("ingest", "logs", "--growing", "--format", "json", code=0).warnings == ["shorter_copy"]
    # The copy ends before the last rows that were read from the log, which is then emptied.
    saved("logs/app.log.1", dated(range(390)))
    saved(log, dated(range(400, 410)))
    gvss("ingest", "logs", *CRON, code=0)
    assert sorted(column("cost")) == list(range(410))


@pytest.mark.parametrize("other", ["logs/app.log.1", "clone/app.log"])
def test_a_shorter_file_that_only_opens_like_a_log_keeps_its_own_rows(gvss, other):
    log = saved("logs/app.log", dated(range(400)))
    gvss("ingest", log, *CRON, code=0)
    if other.startswith("clone"):
        log.unlink()
    gvss("ingest", saved(other, dated([*range(250), 999])), *CRON, code=0)
    assert column("cost").count(999) == 1


@pytest.mark.parametrize("header", ["provider,latency,cost", "cost,provider,latency", "provider,cost,tokens"])
def test_rows_under_a_changed_header_are_never_read_by_the_old_one(gvss, header):
    path = saved("a.csv", "provider,cost,latency\na,1,20\n")
    gvss("ingest", path, *CRON, code=0)
    appended(path, f"{header}\n3,20,1\n")
    assert "line 3 is a second header" in gvss("ingest", path, *CRON, code=4).err
    assert column("latency") == [20]


def test_a_record_may_hold_the_names_of_columns(gvss):
    path = saved(
        "a.csv", "prompt,1,2,3,flux,sdxl,best,worst\nprompt,3,1,2,0.5,0.2,flux,x\ncat,1,2,3,1,0,flux,sdxl\n"
    )
    assert fates(gvss.json("ingest", path, "--wide", "flux", "--wide", "sdxl")) == (4, 0, 0, 0)


class Writer:
    """Writes whole rows in pieces of any length, and rotates in the ways that logrotate does."""

    def __init__(self, rng, form, has_ids):
        self.rng, self.form, self.has_ids = rng, form, has_ids
        self.live, self.written, self.rotations = Path(f"logs/app.{form}"), 0, 0
        self.live.parent.mkdir()
        self.begin()

    def begin(self):
        self.live.write_bytes(b"")
        self.unwritten = (
            b"id," * self.has_ids + b"time,provider,prompt,cost\r\n" if self.form == "csv" else b""
        )

    def append(self):
        for _ in range(self.rng.choice([1, 1, 2, 5])):
            self.written += 1
            record = {"id": f"r{self.written}"} if self.has_ids else {}
            prompt = self.rng.choice(["café", "a, b", "two\nlines"])
            record |= {
                "time": 1772366400 + self.written,
                "provider": "a",
                "prompt": prompt,
                "cost": self.written * 111,
            }
            cells = (f'"{value}"' if value == prompt else str(value) for value in record.values())
            line = ",".join(cells) + "\r\n" if self.form == "csv" else json.dumps(record) + "\n"
            self.unwritten += line.encode()
        self.flush(self.rng.choice([None, -1, -3, self.rng.randrange(len(self.unwritten))]))

    def flush(self, count=None):
        with self.live.open("ab") as file:
            done = file.write(self.unwritten[:count])
        self.unwritten = self.unwritten[done:]

    def rotate(self):
        self.flush()
        self.rotations += 1
        name = self.rng.choice(["app.{form}.{n}", "app-{n}.{form}", "{n}.{form}", "app.{form}.{n}.gz"])
        old = self.live.with_name(name.format(form=self.form, n=self.rotations))
        if name.endswith(".gz"):
            old.write_bytes(gzip.compress(self.live.read_bytes()))
        else:
            self.live.rename(old)
        self.begin()


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(SEEDS))
@pytest.mark.parametrize("has_ids", [False, True])
@pytest.mark.parametrize("form", ["jsonl", "csv"])
def test_every_dated_row_is_stored_once_however_the_log_is_appended_to_and_rotated(gvss, form, has_ids, seed):
    rng = random.Random(f"{form} {has_ids} {seed}")
    writer = Writer(rng, form, has_ids)
    for _ in range(10):
        for step in rng.choices([writer.append, writer.rotate], [5, 2], k=rng.randint(1, 3)):
            step()
        result = gvss("ingest", "logs", *CRON, code=0)
        assert result.out + result.err == ""
    writer.flush()
    gvss("ingest", "logs", *CRON, code=0)
    assert sorted(column("cost")) == [111 * number for number in range(1, writer.written + 1)]
