"""A store in a folder or in a bucket. Every server is on loopback, and every client has dummy keys."""

import shutil
from pathlib import Path

import pytest

from gvss_cli.core.locations import located
from gvss_cli.store.log import random_name
from gvss_cli.store.storage import storage_at
from tests.store import servers

BUCKET = "gvss-tests"


@pytest.fixture(scope="session")
def minio(tmp_path_factory):
    pytest.importorskip("obstore", reason="the cloud extra is not installed")
    if not servers.minio_program():
        pytest.skip("MinIO is not installed: put `minio` on the PATH, or name it in MINIO")
    with servers.minio(tmp_path_factory.mktemp("minio"), BUCKET) as port:
        yield port


@pytest.fixture(scope="session")
def moto():
    pytest.importorskip("obstore", reason="the cloud extra is not installed")
    pytest.importorskip("moto", reason="moto is not installed")
    with servers.moto(BUCKET) as port:
        yield port


class Place:
    """`store` is what GVSS_STORE names. A bucket is behind `proxy`."""

    def __init__(self, root, proxy=None):
        self.root, self.proxy = root, proxy
        self.store = f"{root}/store"
        self.location = located(self.store)

    def copy(self, source, target):
        """File by file, as `cp -r` or `aws s3 sync` would. Gives the target."""
        source, found = located(source), located(target)
        if isinstance(source, Path) and isinstance(found, Path):
            return shutil.copytree(source, target)
        for folder in ("log", "data", "models"):
            for name in storage_at(source).names(folder):
                if isinstance(found, Path):
                    (found / folder).mkdir(parents=True, exist_ok=True)
                storage_at(found).put(f"{folder}/{name}", storage_at(source).read(f"{folder}/{name}"))
        return target

    def requests_of(self, work):
        self.proxy.requests.clear()
        work()
        return list(self.proxy.requests)


def _place(request, monkeypatch, tmp_path, kind):
    if kind == "folder":
        monkeypatch.setenv("GVSS_STORE", str(tmp_path / "store"))
        yield Place(str(tmp_path))
        return
    port = request.getfixturevalue(kind.split()[0])
    for name in servers.inherited_settings():
        monkeypatch.delenv(name)
    with servers.Proxy(port) as proxy:
        place = Place(f"s3://{BUCKET}/{random_name()}", proxy)
        is_direct = kind == "minio directly"
        own = {"GVSS_STORE": place.store, "GVSS_CACHE": str(tmp_path / "cache")}
        for name, value in (servers.settings(port if is_direct else proxy.port) | own).items():
            monkeypatch.setenv(name, value)
        if kind == "minio losing replies":
            proxy.drop_at_random(0.1)
        yield place


def _slow(*kinds):
    return [pytest.param(kind, marks=pytest.mark.slow) for kind in kinds]


@pytest.fixture(params=["folder", *_slow("minio directly", "minio losing replies")])
def place(request, gvss, monkeypatch, tmp_path):
    """For races and kills. moto does not take part, since its conditional put is not atomic."""
    yield from _place(request, monkeypatch, tmp_path, request.param)


@pytest.fixture
def bucket(request, gvss, monkeypatch, tmp_path):
    """On MinIO if it is installed, and otherwise on moto."""
    yield from _place(request, monkeypatch, tmp_path, "minio" if servers.minio_program() else "moto")
