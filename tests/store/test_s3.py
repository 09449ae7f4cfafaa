import itertools
import os
import pickle
import subprocess
import sys
import threading
import uuid
from pathlib import Path

import boto3
import numpy as np
import pyarrow.fs
import pytest
from s3_server import KEYS, Gate, moto, refusal, serving

from robust_rllib.errors import InputError
from robust_rllib.store.files import Files
from robust_rllib.store.store import Store

PREFIX = "team/me"
LARGE = 17 * 2**20  # sent in two parts


@pytest.fixture(scope="module")
def server():
    with serving(application := moto()) as address:
        yield application, address


@pytest.fixture
def owner(server, monkeypatch):
    """A client that goes round the gate."""
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        monkeypatch.delenv(name)
    # With boto3's own retries off, every fault reaches the store's code.
    for name, value in (KEYS | {"AWS_ENDPOINT_URL": f"http://{server[1]}", "AWS_MAX_ATTEMPTS": "1"}).items():
        monkeypatch.setenv(name, value)
    return boto3.client("s3")


@pytest.fixture
def gate(server, owner):
    gate = Gate(server[0], uuid.uuid4().hex)
    owner.create_bucket(Bucket=gate.bucket)
    with serving(gate) as gate.address:
        yield gate


@pytest.fixture
def store(gate):
    return Store(gate.uri(PREFIX))


@pytest.fixture
def keys(gate, owner):
    return lambda: [each["Key"] for each in owner.list_objects_v2(Bucket=gate.bucket).get("Contents", [])]


def failing(times, matches, status=503, code="SlowDown"):
    count = itertools.count()
    return lambda request, _: refusal(status, code) if matches(request) and next(count) < times else None


def gets_a_checkpoint(request):
    return request.method == "GET" and request.path.endswith(".zip")


def checkpoint(store, steps):
    """What a trial does at each one."""
    store.checkpoints("a").save(steps, {"steps": steps})
    store.write_curve("a", [{"env_steps": steps}], unfinished=True)


def test_keys_limited_to_a_prefix_can_do_everything(gate, keys):
    gate.prefix = f"{PREFIX}/"
    store = Store(gate.uri(PREFIX))
    for steps in (1, 2, 3):
        checkpoint(store, steps)
    store.files.write("large", bytes(LARGE))
    assert store.files.read("large") == bytes(LARGE)
    assert store.checkpointed_ids() == {"a"}
    assert store.checkpoints("a").load(pytest.fail) == {"steps": 3}
    assert store.curve("a")["env_steps"] == [3]
    assert [store.files.exists(name) for name in ("", "large", "unfinished", "lar")] == [True, True, True, False]
    store.checkpoints("a").delete()
    for name in ("large", "absent"):
        store.files.delete(name)
    assert keys() == [f"{PREFIX}/unfinished/curves/a.parquet"]
    assert gate.refused == []
    with pytest.raises(InputError, match=r"team/other cannot be reached .*AccessDenied"):
        Store(gate.uri("team/other"))


def test_the_first_proposal_stands_until_it_is_deleted(gate, keys):
    gate.prefix = f"{PREFIX}/"
    files = Files(gate.uri(PREFIX))
    assert files.proposal("a") is None
    for content in (b"first", b"second"):
        files.propose("a", content)
    assert files.proposal("a") == b"first"
    files.delete_folder("a")
    assert keys() == gate.refused == []


@pytest.mark.parametrize(("status", "code"), [(409, "ConditionalRequestConflict"), (503, "SlowDown")])
def test_a_proposal_that_meets_a_rivals_or_a_passing_fault_is_made_again(gate, store, status, code):
    gate.fault = failing(2, lambda request: request.method == "PUT", status, code)
    store.files.propose("a", b"content")
    assert store.files.proposal("a") == b"content"


def test_a_checkpoint_takes_few_requests_and_no_copy(gate, store):
    for steps in (1, 2, 3):
        gate.requests.clear()
        checkpoint(store, steps)
    assert len(gate.requests) <= 4
    assert not any("x-amz-copy-source" in request.headers for request in gate.requests)


@pytest.mark.parametrize("times", [1, 2, 3])
def test_a_passing_503_costs_no_checkpoint(gate, store, times):
    for steps in (1, 2):
        checkpoint(store, steps)
    gate.fault = failing(times, gets_a_checkpoint)
    assert store.checkpoints("a").load(pytest.fail) == {"steps": 2}


def cut_short(request, forward):
    if gets_a_checkpoint(request):
        answer = forward()
        answer.response = [answer.data[:-10]]  # its Content-Length stays
        return answer
    return None


@pytest.mark.parametrize("fault", [failing(np.inf, gets_a_checkpoint), cut_short], ids=["503", "cut short"])
def test_a_lasting_fault_is_an_error_and_deletes_nothing(gate, store, keys, fault):
    for steps in (1, 2):
        checkpoint(store, steps)
    before, gate.fault = keys(), fault
    with pytest.raises(OSError, match=r"0002\.zip could not be read in 4 tries") as caught:
        store.checkpoints("a").load(pytest.fail)
    assert caught.type is OSError
    assert keys() == before


def test_reads_listings_and_existence_are_retried(gate, store):
    store.files.write("a/b", b"content")
    for ask, name, answer in [
        ("read", "a/b", b"content"),
        ("names", "a", ["b"]),
        ("folders", "", ["a"]),
        ("exists", "a/b", True),
    ]:
        gate.fault = failing(1, lambda _: True)
        assert getattr(store.files, ask)(name) == answer


def test_a_missing_or_forbidden_file_is_not_waited_for(gate, store):
    store.files.write("secret", b"")
    gate.fault = failing(np.inf, lambda request: request.path.endswith("secret"), 403, "AccessDenied")
    for name, error, requests in [("absent", FileNotFoundError, 1), ("secret", PermissionError, 3)]:
        gate.requests.clear()
        with pytest.raises(error, match=name):
            store.files.read(name)
        assert len(gate.requests) == requests


@pytest.mark.parametrize("size", [1, LARGE])
def test_a_save_that_raises_midway_leaves_the_good_file(store, keys, size):
    store.checkpoints("a").save(1, {"good": True})
    with pytest.raises(TypeError, match="pickle"):
        store.checkpoints("a").save(1, {"first": bytes(size), "then": threading.Lock()})
    assert store.checkpoints("a").load(pytest.fail) == {"good": True}
    assert keys() == [f"{PREFIX}/checkpoints/a/0000000000001.zip"]


def second_part(request):
    return request.args.get("partNumber") == "2"


def test_a_failed_upload_leaves_the_good_file_and_no_parts(gate, owner, store):
    store.files.write("a", b"good")
    gate.fault = failing(np.inf, second_part)
    with pytest.raises(OSError, match=f"{PREFIX}/a: SlowDown"):
        store.files.write("a", bytes(LARGE))
    assert store.files.read("a") == b"good"
    assert "Uploads" not in owner.list_multipart_uploads(Bucket=gate.bucket)


def test_a_writer_killed_while_uploading_leaves_the_good_file(gate, store, keys):
    store.files.write("a", b"good")
    code = f"from robust_rllib.store.files import Files; Files({gate.uri(PREFIX)!r}).write('a', bytes({LARGE}))"
    gate.fault = lambda request, _: writer.kill() if second_part(request) else None
    writer = subprocess.Popen([sys.executable, "-c", code])
    assert writer.wait() == -9
    assert store.files.read("a") == b"good"
    assert keys() == [f"{PREFIX}/a"]


def test_a_store_that_pyarrow_wrote_opens_with_its_folder_markers(gate, keys):
    original = Path(__file__).parent / "format-5"
    remote, root = pyarrow.fs.FileSystem.from_uri(gate.uri(PREFIX))
    remote.create_dir(f"{root}/locks")
    for path in sorted(original.rglob("*")):
        target = f"{root}/{path.relative_to(original)}"
        if path.is_dir():
            remote.create_dir(target)
        else:
            with remote.open_output_stream(target) as stream:
                stream.write(path.read_bytes())
    assert f"{PREFIX}/records/" in keys()
    gate.prefix = f"{PREFIX}/"
    store, local = Store(gate.uri(PREFIX)), Store(str(original))
    assert store.records(store.finished_ids()) == local.records(local.finished_ids()) != ({}, {})
    assert store.members(*store.studies()) == local.members("study")
    assert store.files.names("locks", ".*") == []
    first, second = store.checkpointed_ids()
    name = f"checkpoints/{first}/0000000001000.zip"
    with store.files.open(name) as file:
        assert file.read() == (original / name).read_bytes()
    store.checkpoints(first).delete()
    assert store.checkpointed_ids() == {second}


def test_a_node_gets_the_drivers_server_and_not_its_keys(gate, monkeypatch):
    with monkeypatch.context() as driver:
        driver.setenv("AWS_ENDPOINT_URL", f"http://{gate.address}")
        sent = pickle.dumps(Files(f"s3://{gate.bucket}"))
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "node")
    pickle.loads(sent).write("a", b"")
    assert gate.requests[-1].path == f"/{gate.bucket}/a"
    assert "Credential=node/" in gate.requests[-1].headers["Authorization"]
    assert KEYS["AWS_SECRET_ACCESS_KEY"].encode() not in sent


def test_a_uri_means_what_it_does_to_pyarrow(gate, keys):
    gate.bucket = uuid.uuid4().hex
    with pytest.raises(InputError, match="NoSuchBucket"):
        Files(gate.uri(PREFIX))
    uri = gate.uri("my%20runs/") + "&region=eu-west-1&allow_bucket_creation=true&allow_bucket_deletion=false"
    files = Files(uri)
    files.write("a+b", b"")
    assert "/eu-west-1/" in gate.requests[-1].headers["Authorization"]
    assert keys() == ["my runs/a+b"]
    assert files.names("") == ["a+b"]
    assert files.path() == f"s3://{pyarrow.fs.FileSystem.from_uri(uri)[1]}"


@pytest.mark.parametrize("option", ["secret_key=hunter2", "scheme=hunter2", "allow_bucket_creation=hunter2"])
def test_a_wrong_option_is_refused_and_not_shown(gate, option):
    with pytest.raises(InputError, match="--storage has") as caught:
        Files(f"{gate.uri(PREFIX)}&{option}")
    assert "hunter2" not in str(caught.value)


@pytest.mark.parametrize("public", [False, True])
def test_keys_that_could_not_be_found_once_are_looked_up_again(gate, keys, monkeypatch, public):
    def wants_keys(request, _):
        is_open = "Authorization" in request.headers or (public and request.method == "GET")
        return None if is_open else refusal(403, "AccessDenied")

    gate.fault, lookups, look_up = wants_keys, itertools.count(), boto3.Session.get_credentials
    monkeypatch.setattr(boto3.Session, "get_credentials", lambda session: look_up(session) if next(lookups) else None)
    files = Files(gate.uri(PREFIX))
    files.write("a", b"content")
    assert (files.read("a"), keys(), next(lookups)) == (b"content", [f"{PREFIX}/a"], 2)
