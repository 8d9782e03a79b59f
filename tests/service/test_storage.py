"""What the store assumes of S3, checked against SeaweedFS, and of a folder."""

import os
import time
from contextlib import contextmanager
from datetime import timedelta
from urllib.parse import quote

import httpx
import pytest

from cattree_service.problems import Problem
from cattree_service.settings import Settings
from cattree_service.store import Store
from cattree_service.store.files import StoredFile
from cattree_service.store.models import NewVersion
from cattree_service.store.tables import now
from tests.support.link import slow_link

SIZE = 600_000


@pytest.fixture
def source(tmp_path):
    path = tmp_path / "source.bin"
    path.write_bytes(os.urandom(SIZE))
    return path


@pytest.fixture
def open_store(s3, tmp_path, monkeypatch):
    """Each call opens the same folder of the bucket, with these variables changed."""
    environment = s3.create_folder()

    def open_store(**changes):
        for name, value in (environment | changes).items():
            monkeypatch.setenv(name, value)
        store = Store(Settings(data_dir=tmp_path, database_url=None))
        store.prepare()
        store.database.engine.dispose()
        return store

    return open_store


def assert_refused(call, *words):
    with pytest.raises(Problem) as refusal:
        call()
    assert (refusal.value.code, refusal.value.is_outage) == ("storage_refused", False)
    for word in words:
        assert word in refusal.value.detail


def sweep(store):
    store.discard_orphans(now() + timedelta(minutes=1))


def test_a_wrong_key_or_a_missing_right_is_named(open_store, source):
    stored = open_store().put("models", "a", source)
    stranger = open_store(AWS_SECRET_ACCESS_KEY="wrong")
    assert_refused(lambda: stranger.files.read(stored), "SignatureDoesNotMatch", "keys")
    reader = open_store(AWS_ACCESS_KEY_ID="reader")
    assert reader.files.read(stored) == source.read_bytes()
    assert_refused(lambda: reader.put("models", "b", source), "AccessDenied", "s3:PutObject")
    assert_refused(lambda: sweep(open_store(AWS_ACCESS_KEY_ID="no-listing")), "s3:ListBucket")


def test_a_missing_bucket_is_told_from_a_missing_file(open_store, source):
    absent = StoredFile("models/absent", "", 1)
    with pytest.raises(Problem, match="models/absent is missing"):
        open_store().files.read(absent)
    store = open_store(AWS_ACCESS_KEY_ID="user", CATTREE_STORAGE_URL="s3://no-such-bucket/files")
    assert_refused(lambda: store.files.read(absent), "bucket", "does not exist")
    assert_refused(lambda: store.put("models", "a", source), "bucket", "exist")
    assert_refused(lambda: sweep(store), "bucket", "does not exist")


def test_a_transfer_that_keeps_moving_may_outlast_the_timeout(open_store, source, s3):
    with slow_link(s3.ports["s3.port"], bytes_a_second=SIZE / 3) as port:
        store = open_store(AWS_ENDPOINT_URL=f"http://127.0.0.1:{port}", CATTREE_STORE_TIMEOUT="2")
        started = time.monotonic()
        assert store.files.read(store.put("models", "a", source)) == source.read_bytes()
        assert time.monotonic() - started >= 6


@contextmanager
def foreign_key(s3, key):
    """Written through SeaweedFS's own interface, as obstore cannot write such a key either."""
    folder = os.environ["CATTREE_STORAGE_URL"].removeprefix("s3://")
    url = f"http://127.0.0.1:{s3.ports['filer.port']}/buckets/{folder}/{quote(key)}"
    httpx.put(url, content=b"foreign", trust_env=False).raise_for_status()
    yield
    assert httpx.get(url, trust_env=False).content == b"foreign"


def assert_only_the_orphan_is_swept(store, source):
    store.import_version("kept", source, NewVersion({}))
    orphan = store.put("models", "orphan", source)
    sweep(store)
    assert store.files.read(store.models.version("kept", 1).file) == source.read_bytes()
    with pytest.raises(Problem, match="is missing"):
        store.files.read(orphan)


@pytest.mark.parametrize("key", ["notes\x7f.txt", "models/!\x7f", "models/z/\x7f"])
def test_a_key_that_obstore_cannot_parse_does_not_end_the_sweep(open_store, source, s3, key):
    store = open_store()
    with foreign_key(s3, key):
        assert_only_the_orphan_is_swept(store, source)


def test_one_that_hides_a_folder_is_logged_and_the_others_are_swept(open_store, source, s3, caplog):
    store = open_store()
    with foreign_key(s3, "datasets/z\x7f"):
        assert_only_the_orphan_is_swept(store, source)
    assert "A foreign key in datasets/" in caplog.text


def test_a_name_that_obstore_cannot_parse_does_not_end_the_sweep_of_a_folder(tmp_path, source):
    store = Store(Settings(data_dir=tmp_path, database_url=None, storage_url=None))
    store.prepare()
    foreign = tmp_path / "files/models/notes\x7f.txt"
    foreign.parent.mkdir()
    foreign.touch()
    assert_only_the_orphan_is_swept(store, source)
    assert foreign.exists()
    store.database.engine.dispose()
