"""What is printed by default is for a reader who is no statistician."""

import re
import shutil

import numpy as np
import pytest

from tests.cli.every_command import COMMANDS, arguments, build_store, full_log
from tests.logs import dated, live

JARGON = re.compile(
    r"one-look|anytime|separated|regime|debt|SNIPS|T and Q|[Rr]egret|Eff\. n|Hoeffding"
    r"|not_compared|no_worse|other_traffic|later_attempt|cold_start|observed_nonrandom"
)


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    folder = tmp_path_factory.mktemp("plain")
    return folder, build_store(folder, full_log())


@pytest.fixture
def models(gvss, built):
    shutil.copytree(built[0], ".", dirs_exist_ok=True)
    return built[1]


@pytest.mark.parametrize("line", [line for line in COMMANDS if not line.startswith("schema")])
def test_no_command_prints_jargon(gvss, models, line):
    printed = gvss(*arguments(line, models))
    assert not JARGON.findall(printed.out + printed.err)


def test_details_has_the_methods(gvss, models):
    printed = gvss("ope", "--details").out
    assert "SNIPS" in printed and "anytime" in printed and "Eff. n" in printed


@pytest.mark.slow
def test_a_model_that_no_record_has_tested_is_not_called_good(gvss, models):
    assert "Of 6 models, 6 are untested." in gvss("stale", code=0).out
    (section,) = [part for part in gvss.json("report")["sections"] if part["name"] == "models"]
    assert section["status"] == "information"


@pytest.mark.slow
def test_the_audit_of_many_providers_is_cut(gvss):
    def served(index):
        cell, provider = index % 2, index // 2 % 100
        return {"task_cell": f"c{cell}", "provider": f"p{cell}-{provider}", "propensity": 0.01, "reward": 1}

    gvss.ingest([served(index) for index in range(8000)])
    assert len(gvss("audit").out.splitlines()) < 90 < 200 < len(gvss("audit", "--details").out.splitlines())


@pytest.mark.slow
def test_the_report_names_no_leader_from_before_its_own_alarm(gvss):
    def days(provider, mean, first, count):
        seed = np.random.SeedSequence([first, ord(provider)]).generate_state(1)[0]
        return dated(
            live("1", {"all": (1, mean)}, 300 * count, seed, provider=provider, propensity=0.5), first, count
        )

    gvss.ingest(days("A", 0.9, 0, 40) + days("A", 0.4, 40, 10) + days("B", 0.7, 0, 50))
    answers = {part["name"]: part["answer"] for part in gvss.json("report")["sections"]}
    assert "A@1 leads" in gvss("capability").out
    assert re.match(r"Since the change on .*: B@1 leads", answers["capability"])
    assert "always:B" in answers["policies"]
