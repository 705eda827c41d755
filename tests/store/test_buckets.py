"""A store in a bucket: the same answers as from a folder, its cache, and what happens when the service fails."""

import gc
import os
import shutil
import socket
import subprocess
import sys
from pathlib import Path

import pytest

import gvss as library
from gvss_cli.core import progress
from gvss_cli.core.locations import BucketUrl, located
from gvss_cli.store import bucket as bucket_storage
from gvss_cli.store import bucket_clients, log, snapshot
from gvss_cli.store.records import open_records
from gvss_cli.store.storage import publish_text, read_published, storage_at
from tests.store import servers
from tests.store.helpers import column, requests

FROZEN = Path(__file__).parents[1] / "frozen" / "store-1"
COUNT = "sql", "SELECT count(*) AS n FROM routing"


@pytest.fixture
def impatient(monkeypatch):
    monkeypatch.setattr(bucket_storage, "PATIENCE_SECONDS", 0.1)


@pytest.fixture
def no_settings(gvss, monkeypatch):
    for name in servers.inherited_settings():
        monkeypatch.delenv(name)


def downloads(requests_made):
    return [path for method, path in requests_made if method == "GET" and path.endswith(".parquet")]


def cached():
    return sorted(Path(os.environ["GVSS_CACHE"]).glob("*.parquet"))


@pytest.mark.parametrize(
    "given", ["s3://logs/a/b", "S3://logs/a//b/", Path("s3://logs/a/b"), " s3a://logs/a/b\n"]
)
def test_a_url_is_one_however_it_is_typed(given):
    assert located(given) == BucketUrl("s3", "logs", "a/b")


@pytest.mark.parametrize(
    "url",
    ["https://host.invalid/s?sig=zq", "file:///zq", "s3://key:zq@logs/store", "az://logs/s?sig=zq", "s3://"],
)
@pytest.mark.parametrize("way", ["option", "variable", "settings"])
def test_a_url_that_is_refused_makes_no_folder_and_is_not_repeated(gvss, monkeypatch, url, way):
    if way == "variable":
        monkeypatch.setenv("GVSS_STORE", url)
    if way == "settings":
        gvss.configure(f'store = "{url}"')
    refused = gvss(
        "ingest", gvss.write(requests([0])), *(["--store", url] if way == "option" else []), code=2
    )
    assert "zq" not in refused.err and not any(path.is_dir() for path in Path().iterdir())


def test_a_missing_extra_is_named(gvss, monkeypatch):
    monkeypatch.setitem(sys.modules, "obstore", None)
    assert (
        "gvss[cloud]" in gvss("ingest", gvss.write(requests([0])), "--store", "s3://logs/store", code=2).err
    )
    assert not Path("s3:").exists()


@pytest.mark.slow
def test_a_folder_copied_to_a_bucket_is_a_store_and_so_is_its_copy_back(gvss, bucket):
    bucket.copy(FROZEN, bucket.store)
    shutil.copytree(FROZEN, "local")
    more = gvss.write(
        [{"provider": "brush", "provider_version": "1", "reward": 1}, {"routing_id": "x", "cost": 1}]
    )
    for command in (
        ["ope", "--policy", "always:atlas"],
        ["stale"],
        ["sql", "FROM routing ORDER BY ALL LIMIT 3", "--as-of", 1],
        ["ingest", more],
        ["compact"],
        ["retract", 1],
        ["purge", "--grace", "0s"],
        ["capability"],
        ["verify"],
    ):
        here, there = gvss.json(*command, "--store", "local"), gvss.json(*command)
        assert here == there
    assert gvss.json("verify", "--store", bucket.copy(bucket.store, "back")) == there


def test_models_and_settings_name_the_bucket(gvss, bucket, monkeypatch):
    gvss.ingest(requests(range(40)))
    gvss("init", code=0)
    assert f'"{bucket.store}"' in Path("gvss.toml").read_text()
    monkeypatch.delenv("GVSS_STORE")
    gvss.configure(f'store = "{bucket.store}"')
    (model,) = gvss.json("fit")["models"]
    assert model["path"] == f"{bucket.store}/models/{model['id']}.json"
    assert gvss.json("models", "list")["models"][0]["path"] == model["path"]
    assert gvss.json("models", "show", model["path"])["id"] == model["id"]
    assert library.open().path == library.open().status().store == bucket.store


def test_a_published_object_is_replaced(bucket):
    for text in ("old", "new"):
        publish_text(f"{bucket.root}/policy.json", text)
    assert read_published(f"{bucket.root}/policy.json") == b"new"


def test_opening_a_long_log_takes_few_requests(gvss, bucket):
    gvss.ingest(requests([0]))
    writer = snapshot.read_snapshot(bucket.location)
    while writer.commit < 6 * snapshot.CHECKPOINT_EVERY_IN_A_BUCKET - 1:
        writer.try_commit({"operation": "purge", "purged": []})
    made = bucket.requests_of(lambda: gvss("status", code=0))
    assert len(made) <= 10 and any("start-after" in path for _, path in made)


def test_only_the_files_that_are_needed_are_fetched_and_only_once(gvss, bucket):
    gvss.ingest([{"action": "look", "failure_label": "blur", "report": "bad", "label_source": "injection"}])
    assert not downloads(bucket.requests_of(lambda: gvss.ingest([{"provider": "a", "reward": 1}])))
    told = []
    listening = progress.listener.set(told.append)
    assert column("reward", store=bucket.store) == [1]
    progress.listener.reset(listening)
    assert len(cached()) == 1 and bucket.store in told[0] and told[-1] == ""
    assert not downloads(bucket.requests_of(lambda: gvss("capability", code=0)))


def test_the_cache_keeps_to_its_limit_and_spares_files_in_use(gvss, bucket, monkeypatch):
    stores = [f"{bucket.root}/{name}" for name in "abc"]
    for store in stores:
        gvss.ingest(requests([0]), "--store", store)
    size = gvss.json("status", "--store", stores[0])["bytes"]
    monkeypatch.setenv("GVSS_CACHE_LIMIT", f"{2.5 * size / 1000}kB")
    in_use = open_records(located(stores[0]))
    in_use.rows("FROM routing")
    first = cached()
    for store in stores[1:]:
        assert column("id", store=store) == ["r0"]
        gc.collect()
    assert len(cached()) == 2 and first[0] in cached() and in_use.rows("SELECT id FROM routing") == [("r0",)]
    monkeypatch.setenv("GVSS_CACHE_LIMIT", "1kB")
    assert "Raise GVSS_CACHE_LIMIT" in gvss(*COUNT, "--store", stores[1], code=4).err


def test_a_changed_copy_is_fetched_again_and_a_purged_one_is_deleted(gvss, bucket):
    gvss.ingest(requests(range(3)))
    gvss(*COUNT, code=0)
    (copy,) = cached()
    copy.write_bytes(copy.read_bytes()[::-1])
    assert gvss.json(*COUNT)["rows"] == [{"n": 3}]
    gvss("retract", 1, code=0)
    gvss("purge", code=0)
    assert not cached()


@pytest.mark.parametrize("content", [None, b"PAR1"])
def test_a_lost_object_stops_every_answer_until_it_is_repaired(gvss, bucket, content):
    for number in range(2):
        gvss.ingest([{"provider": f"p{number}"}])
    name, storage = (
        f"data/{log.read_entry(bucket.location, 2)['added'][0]['name']}",
        storage_at(bucket.location),
    )
    storage.put(name, content) if content else storage.delete([name])
    for command in (COUNT, ["verify"], ["compact"]):
        assert name in gvss(*command, code=4).err
    assert gvss.json("repair")["set_aside"] == [2]
    assert column("provider", store=bucket.store) == ["p0"]


def test_an_object_that_is_out_of_reach_is_not_taken_for_lost(gvss, bucket, impatient):
    gvss.ingest(requests([0]))
    bucket.proxy.fate = lambda method, path: "request" if path.endswith(".parquet") else None
    for command in (COUNT, ["repair"]):
        assert "Cannot reach" in gvss(*command, code=4).err
    assert log.last_commit(bucket.location) == 1


@pytest.mark.parametrize("lost", ["request", "reply"])
def test_a_commit_whose_put_fails_is_read_back(gvss, bucket, lost):
    bucket.proxy.fate = lambda method, path: (
        lost if path.endswith("1.json") and not bucket.proxy.dropped else None
    )
    result = gvss.ingest([{"provider": "a"}])
    assert (result["commit"], result["added"], bucket.proxy.dropped) == (1, 1, 1)
    assert column("provider", store=bucket.store) == ["a"]


def test_a_commit_that_cannot_be_read_back_keeps_its_files(gvss, bucket, impatient):
    path = gvss.write([{"provider": "a"}])
    bucket.proxy.fate = lambda method, path: "reply" if path.endswith("1.json") else None
    assert "may or may not" in gvss("ingest", path, code=4).err
    bucket.proxy.fate = lambda *_: None
    assert gvss.json("ingest", path)["duplicates"] == 1
    assert gvss.json("verify")["files"] == 1


def test_a_service_that_ignores_the_condition_is_only_read(gvss, bucket):
    bucket.copy(FROZEN, bucket.store)
    bucket.proxy.fate = lambda *_: "ignore the condition"
    before = storage_at(bucket.location).listing("")
    for command in (["ingest", gvss.write([{"provider": "a"}])], ["retract", 1]):
        assert "conditional writes" in gvss(*command, code=4).err
    assert storage_at(bucket.location).listing("") == before
    assert gvss.json(*COUNT)["rows"] == [{"n": 861}]


@pytest.mark.parametrize("command", ["status", "ingest", "verify"])
def test_a_missing_bucket_or_store_is_named(gvss, bucket, command):
    arguments = [command, gvss.write(requests([0]))][: 2 if command == "ingest" else 1]
    assert "no bucket 'absent'" in gvss(*arguments, "--store", "s3://absent/store", code=4).err
    assert command == "ingest" or f"no store at {bucket.store}" in gvss(command, code=4).err


@pytest.mark.parametrize("name", ["AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN"])
def test_wrong_keys_are_named_and_never_shown(gvss, minio, bucket, monkeypatch, name):
    monkeypatch.setenv(name, "zq-wrong")
    refused = gvss("ingest", gvss.write(requests([0])), "--format", "json", code=4)
    assert "AWS_ACCESS_KEY_ID" in refused.err
    assert not any(key in refused.out + refused.err for key in ("zq-wrong", servers.KEY, servers.SECRET))


def test_no_key_is_stored(gvss, bucket):
    gvss.ingest(requests(range(40)))
    gvss("fit", code=0)
    storage = storage_at(bucket.location)
    assert not any(b"dummy" in storage.read(name) for name in storage.listing(""))


@pytest.mark.parametrize(
    ("name", "value"), [("AWS_ENDPOINT_URL", "127.0.0.1:9"), ("AWS_ACCESS_KEY_ID", "zq\n")]
)
def test_a_mistyped_setting_is_named(gvss, bucket, monkeypatch, name, value):
    monkeypatch.setenv(name, value)
    assert name in gvss("status", code=2).err


def test_a_profile_saved_by_aws_configure_is_used(gvss, bucket, monkeypatch):
    Path("keys").write_text(
        f"[team]\naws_access_key_id={servers.KEY}\naws_secret_access_key={servers.SECRET}\n"
    )
    for name in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"):
        monkeypatch.delenv(name)
    own = {
        "SHARED_CREDENTIALS_FILE": "keys",
        "CONFIG_FILE": "none",
        "PROFILE": "team",
        "EC2_METADATA_DISABLED": "true",
    }
    for name, value in (own | {"METADATA_ENDPOINT": os.environ["AWS_ENDPOINT_URL"]}).items():
        monkeypatch.setenv(f"AWS_{name}", value)
    assert gvss.ingest(requests([0]))["added"] == 1
    monkeypatch.setenv("AWS_PROFILE", "absent")
    assert "AWS_PROFILE" in gvss("status", code=4).err


def test_no_network_is_an_error_with_its_fix(gvss, no_settings, monkeypatch, impatient):
    pytest.importorskip("obstore", reason="the cloud extra is not installed")
    with servers.closed_port() as port:
        for name, value in servers.settings(port).items():
            monkeypatch.setenv(name, value)
        assert "Check the network" in gvss("status", "--store", "s3://logs/store", code=4).err


@pytest.mark.slow
def test_a_service_that_never_answers_is_given_up(gvss, no_settings, monkeypatch, impatient):
    pytest.importorskip("obstore", reason="the cloud extra is not installed")
    monkeypatch.setattr(bucket_clients, "_SILENT_SECONDS", 1)
    with socket.create_server(("127.0.0.1", 0)) as silent:
        for name, value in servers.settings(silent.getsockname()[1]).items():
            monkeypatch.setenv(name, value)
        assert "timed out" in gvss("status", "--store", "s3://logs/store", code=4).err


@pytest.mark.slow
def test_a_fork_of_a_process_that_used_a_bucket_is_refused_and_does_not_hang(gvss, bucket):
    gvss.ingest(requests([0]))
    script = "import os, signal, gvss; ask = gvss.open().status; ask()\n"
    script += "os.wait() if os.fork() else (signal.alarm(30), ask())"
    assert "'spawn'" in subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stderr
