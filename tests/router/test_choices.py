"""What `gvss.Router` draws, and that it logs the probabilities that it drew from."""

import json
import random
import shutil
import subprocess
import sys
from collections import Counter
from pathlib import Path

import pytest
import re2
from scipy.stats import chisquare

import gvss as api
from tests.markets import QUALITY
from tests.router.worlds import PROVIDERS, choices_in, logged, publish, repeatable_ids, stored

pytestmark = pytest.mark.usefixtures("gvss")
RULES = (
    '[[cells]]\nname = "hard"\nprompt = "sign|text"\n[[cells]]\nname = "easy"\nwhere = { plan = "free" }\n'
)


@pytest.fixture(scope="module")
def fitted(tmp_path_factory):
    folder = tmp_path_factory.mktemp("fitted")
    return publish(folder / "policy.json", folder / "store", floor=0.1)


@pytest.fixture
def policy(gvss, fitted):
    Path("policy.json").write_text(json.dumps(fitted))
    return fitted


def make(**options):
    return api.Router(**{"log": "logs", "policy": "policy.json", "providers": PROVIDERS, "seed": 0} | options)


def test_with_no_policy_yet_the_draw_is_even_and_nothing_is_wrong(caplog):
    router = make()
    choice = router.choose(cell="easy")
    assert choice.probabilities == pytest.approx(dict.fromkeys(PROVIDERS, 1 / 3))
    assert (choice.provider_version, choice.policy_version) == ("1", "uniform")
    assert router.status() == api.RouterStatus("uniform", None, 1, 0, None) and not caplog.records


@pytest.mark.parametrize("sticky", [False, True])
@pytest.mark.parametrize(
    ("options", "available", "expected"),
    [
        ({}, None, {"A@1": 0.8, "B@1": 0.1, "C@1": 0.1}),
        ({}, ["A", "C@1"], {"A@1": 8 / 9, "C@1": 1 / 9}),
        ({}, {"A@1": False, "B@1": True, "C@1": True}, {"B@1": 0.5, "C@1": 0.5}),
        ({"providers": ["A@2", "B@1"]}, None, {"A@2": 8 / 9, "B@1": 1 / 9}),
        ({"providers": ["A", "B", "C"]}, None, {"A@1": 0.8, "B@1": 0.1, "C@1": 0.1}),
        ({"canary": {"A@2": 0.25}}, None, {"A@1": 0.6, "A@2": 0.2, "B@1": 0.1, "C@1": 0.1}),
        ({"canary": {"A@2": 0.25}}, ["A@2", "B"], {"A@2": 2 / 3, "B@1": 1 / 3}),
        (
            {"canary": {"A@1": 0.25}, "providers": ["A@0", "B@1"]},
            None,
            {"A@0": 6 / 9, "A@1": 2 / 9, "B@1": 1 / 9},
        ),
    ],
)
def test_choices_come_as_often_as_the_log_says(policy, monkeypatch, sticky, options, available, expected):
    repeatable_ids(monkeypatch)
    router = make(sticky=sticky, seed=None, **options)
    names = [router.choose("easy", user_id=user, available=available).name for user in range(3000)]
    rows, counts = choices_in(), Counter(names)
    assert [f"{row['provider']}@{row['provider_version']}" for row in rows] == names
    assert rows[0]["probabilities"] == pytest.approx(expected, abs=1e-5)
    assert all(
        row["propensity"] == rows[0]["probabilities"][name] for row, name in zip(rows, names, strict=True)
    )
    assert (
        chisquare([counts[name] for name in expected], [3000 * p for p in expected.values()]).pvalue > 0.001
    )


def test_a_retry_leaves_out_who_failed_and_a_sticky_one_keeps_its_odds(policy):
    router, seconds = make(sticky=True, canary={"B@2": 0.5}), Counter()
    for user in range(4000):
        first = router.choose("easy", user_id=user)
        if first.provider == "B":
            second = router.choose(retry_of=first)
            assert second.probabilities == pytest.approx({"A@1": 8 / 9, "C@1": 1 / 9}, abs=1e-5)
            seconds[second.provider] += 1
    assert (
        chisquare([seconds["A"], seconds["C"]], [seconds.total() * p for p in (8 / 9, 1 / 9)]).pvalue > 0.001
    )

    chain = [router.choose("hard", user_id="u", available=["B", "C"], fields={"region": "eu"})]
    chain.append(router.choose(retry_of=chain[-1]))
    chain.append(router.choose(retry_of=chain[-1]))
    assert {choice.name for choice in chain} == {"B@1", "B@2", "C@1"}
    with pytest.raises(api.NoProviderError, match="has failed this job"):
        router.choose(retry_of=chain[-1])
    said = [(r["lineage_id"], r["attempt"], r["task_cell"], r["user_id"], r["region"]) for r in logged()[-3:]]
    assert said == [(chain[0].id, attempt, "hard", "u", "eu") for attempt in (1, 2, 3)]


def test_a_sticky_retry_keeps_its_odds_when_a_provider_comes_back():
    router, returned = api.Router("logs", providers=["A", "B", "C"], sticky=True), 0
    for user in range(2000):
        first = router.choose(user_id=user, available=["A", "B"])
        second = router.choose(retry_of=first, available=["A", "B", "C"])
        assert second.propensity == 0.5
        returned += second.provider == "C"
    assert chisquare([returned, 2000 - returned]).pvalue > 0.001


def test_a_sticky_retry_goes_where_an_outage_would_send_the_user(policy):
    router = make(sticky=True)
    for user in range(200):
        second = router.choose(retry_of=router.choose("easy", user_id=user))
        assert second.name == router.choose("easy", user_id=user, available=list(second.probabilities)).name


def test_a_cell_finds_its_probabilities_in_either_unicode_form(gvss):
    cells = {"cafe\u0301": "A", "other": "B", "more": "B"}
    gvss.ingest(
        {"task_cell": cell, "provider": provider, "propensity": 0.5, "reward": int(provider == best)}
        for cell, best in cells.items()
        for provider in "AB" * 100
    )
    gvss("fit", "policy", "--strategy", "greedy", "--publish", "policy.json", code=0)
    assert api.Router("logs", "policy.json").choose("cafe\u0301").probabilities == {"A": 1}


def test_a_user_stays_through_restarts_canaries_and_other_providers_outages(policy):
    def providers(router, **request):
        return [router.choose("easy", user_id=user, **request).provider for user in range(300)]

    usual = providers(make(sticky=True))
    assert set(usual) == {"A", "B", "C"}
    assert providers(make(sticky=True, seed=1, canary={"B@2": 0.3})) == usual
    during = providers(make(sticky=True), available=["A", "C"])
    assert all(now == before for now, before in zip(during, usual, strict=True) if before != "B")


@pytest.mark.parametrize("sticky", [False, True])
@pytest.mark.slow
def test_the_user_is_the_unit_just_when_the_router_is_sticky(policy, gvss, sticky):
    """Cells with different favourites make a sticky user switch often, so the choices alone do not show it."""
    router, rng = make(sticky=sticky), random.Random(0)
    for _ in range(2000):
        choice = router.choose(rng.choice(["easy", "hard"]), user_id=int(300 * rng.random() ** 3))
        router.record(choice, reward=QUALITY[choice.provider][choice.cell])
    gvss("ingest", "logs", code=0)
    assert gvss.json("ope")["parameters"]["unit"] == ("user_id" if sticky else None)
    assert "propensity_mismatch" not in gvss("audit", "--format", "json").out


def test_a_request_is_served_by_whoever_is_left_or_refused(caplog):
    publish(strategy="greedy")
    router = make(providers=[*PROVIDERS, "D@1"])
    assert "does not name D@1" in caplog.text
    assert router.choose("easy").probabilities == {"A@1": 1}
    assert router.choose("easy", available=["B", "D", "E"]).probabilities == {"B@1": 0.5, "D@1": 0.5}
    assert "'E' is given as available" in caplog.text
    with pytest.raises(api.NoProviderError, match="None of the providers"):
        router.choose("easy", available=[])
    assert len(logged()) == 2


def test_the_last_good_policy_outlives_its_file(policy, caplog):
    router, path = make(reload_every=0), Path("policy.json")
    edited = json.dumps(policy | {"default": {"A@1": 1}})
    api.open("fitted").ingest([{"provider": "A", "reward": 1}])
    other = api.open("fitted").fit("capability").models[0].path.read_text()
    for text, cause in [
        ("", "damaged"),
        ("[1]", "damaged"),
        (edited, "edited"),
        (other, "not a policy"),
        (None, "gone"),
    ]:
        path.unlink() if text is None else path.write_text(text)
        assert router.choose("easy").policy_version == policy["id"]
        assert cause in router.status().policy_error and cause in caplog.text
    newer = publish(store="newer", seed=1)
    assert router.choose("hard").probabilities == newer["probabilities"]["hard"]
    assert router.status().policy_error is None and router.choose("new").probabilities == newer["default"]


@pytest.mark.slow
def test_a_policy_takes_its_rules_to_the_router_and_to_route(gvss, caplog):
    def serve(router):
        for n in range(600):
            choice = router.choose(prompt=("A shop SIGN", "a cat")[n % 2], fields={"plan": "free"})
            router.record(choice, reward=QUALITY[choice.provider]["easy" if n % 2 else "hard"])
        gvss("ingest", "logs", code=0)
        gvss("fit", "policy", "--publish", "policy.json", code=0)

    gvss.configure(RULES)
    serve(make(config="gvss.toml"))
    assert "SIGN" not in json.dumps(logged())

    # No prompt was logged, so the old rules stay in force until the router has logged by the new ones.
    gvss.configure(RULES.replace('"hard"', '"words"'))
    serve(make())
    choice, line = make().choose(prompt="some text"), gvss.json("route", "--prompt", "some text")
    assert choice.cell == line["task_cell"] == "hard" and choice.probabilities == line["probabilities"]
    assert choice.probabilities["C@1"] > 0.9 and line["warnings"][0]["code"] == "field_not_given"
    assert gvss.json("route", "--prompt", "a dog", "--set", "plan=free")["task_cell"] == "easy"
    assert gvss.json("route", "--prompt", "a dog")["task_cell"] == "other"

    renamed = make(config="gvss.toml")
    choice = renamed.choose(prompt="some text")
    assert choice.cell == "words" and choice.probabilities == line["probabilities"]
    old = json.loads(Path("policy.json").read_text())["id"]
    serve(renamed)
    (value,) = gvss.json("ope", "--policy", old, code=3)["policies"]
    assert value["estimate"] is None and "other rules" in value["reason"]
    assert make().choose(prompt="some text").cell == "words" and not caplog.records


def test_a_prompt_without_rules_is_pointed_out(policy, gvss, caplog):
    assert make().choose(prompt="a sign").cell == "all" and "no rules" in caplog.text
    assert "[[cells]]" in gvss("route", "--policy", "policy.json", "--prompt", "a sign", code=2).err
    make(log_prompts=True).choose(prompt="a sign")
    gvss.configure(RULES)
    assert {(row["prompt"], row["task_cell"]) for row in stored()} == {(None, "other"), ("a sign", "hard")}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"providers": None}, "no policy yet"),
        ({"providers": ["A@"]}, "not a name"),
        ({"canary": {"D@2": 0.1}}, "another version"),
        ({"canary": {"A@1": 0.1}}, "another version"),
        ({"canary": {"A@2": 10}}, "from 0 to 1"),
        ({"canary": {"A@2": 0.6, "A@3": 0.6}}, "more than 1"),
        ({"canary": "A@2"}, "its share"),
        ({"log": "s3://bucket/logs"}, "local folder"),
        ({"config": "absent.toml"}, "absent.toml"),
    ],
)
def test_wrong_settings_are_refused_at_the_start(options, message):
    with pytest.raises(api.UsageError, match=message):
        make(**options)


def test_it_needs_the_standard_library_only_and_re2_for_a_pattern(policy, gvss):
    def route(request, config, *paths):
        script = f"""import sys; sys.path[:0] = {[str(Path(api.__file__).parents[1]), *paths]}
import gvss
with gvss.Router("logs", "policy.json", config={config!r}) as router, router.attempt({request}) as choice:
    router.feedback(choice.id, reward=1)"""
        subprocess.run([sys.executable, "-I", "-S", "-B", "-c", script], check=True)

    route("'hard'", None)
    gvss.configure(RULES)
    shutil.copytree(Path(re2.__file__).parent, "alone/re2")
    route("prompt='a sign'", "gvss.toml", "alone")
    assert [(row["task_cell"], row["policy_version"]) for row in choices_in()] == [("hard", policy["id"])] * 2
