import json
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from robust_rllib.errors import InputError
from robust_rllib.store.files import DamagedFile
from robust_rllib.store.store import Store


@pytest.fixture
def store(tmp_path):
    return Store(str(tmp_path))


def test_a_failed_write_leaves_the_old_file_and_no_litter(store, tmp_path):
    store.files.write("records/a.json", b"old")
    with pytest.raises(OSError, match="full"), store.files.writing("records/a.json") as stream:
        stream.write(b"ne")
        raise OSError("full")
    assert [path.read_bytes() for path in (tmp_path / "records").iterdir()] == [b"old"]


def test_a_curve_has_gaps_where_an_iteration_had_no_value(store, tmp_path):
    store.write_curve("a", [{"env_steps": 1}, {"env_steps": 2, "late": 5}])
    assert_array_equal(store.curve("a")["late"], [np.nan, 5])
    assert store.curve("a", ["env_steps", "absent"]).keys() == {"env_steps"}
    assert store.curve("b") == {}
    (tmp_path / "curves/a.parquet").write_bytes(b"PAR1")
    with pytest.raises(DamagedFile, match=r"a\.parquet"):
        store.curve("a")


@pytest.mark.parametrize(
    "damage", [lambda data: data[:-40], lambda data: data[:500] + b"?" + data[501:], lambda _: b""]
)
def test_a_damaged_checkpoint_gives_way_to_the_one_before(store, tmp_path, damage):
    for steps in (900, 1000, 1100):
        store.checkpoints("a").save(steps, {"steps": steps, "weights": np.zeros(1000)})
    previous, newest = sorted((tmp_path / "checkpoints/a").iterdir())
    newest.write_bytes(damage(newest.read_bytes()))
    warnings = []
    assert store.checkpoints("a").load(warnings.append)["steps"] == 1000
    assert newest.name in warnings[0]
    assert previous.exists()


@pytest.mark.parametrize("content", ["", "[1]", '{"format": 1}', '{"id": "a"}'])
def test_a_damaged_record_is_named_and_is_not_finished(store, content):
    store.files.write("records/a.json", content.encode())
    records, damaged = store.records(["a"])
    assert records == {}
    assert "records/a.json is damaged" in damaged["a"]


def test_a_later_format_is_refused_rather_than_overwritten(store):
    store.files.write("records/a.json", json.dumps({"format": 99}).encode())
    with pytest.raises(InputError, match="Upgrade"):
        store.records(["a"])


def test_a_read_error_is_not_damage(store, monkeypatch):
    def unavailable(name):
        raise OSError("503")

    monkeypatch.setattr(store.files, "read", unavailable)
    for read in (store.curve, store.whole_record, store.failure, lambda name: store.arrays("policies", name)):
        with pytest.raises(OSError, match="503"):
            read("a")


def test_a_file_reaches_the_disk_before_its_name_does_and_then_so_do_its_folders(store, tmp_path, monkeypatch):
    flushed = []

    def fsync(handle):
        path = Path(f"/proc/self/fd/{handle}").readlink()
        flushed.append((path if path.is_dir() else path.read_bytes(), (tmp_path / "a/b/c").exists()))

    monkeypatch.setattr("os.fsync", fsync)
    store.files.write("a/b/c", b"whole")
    assert flushed[0] == (b"whole", False)
    assert sorted(flushed[1:]) == [(tmp_path / name, True) for name in ("", "a", "a/b")]


@pytest.mark.parametrize("uri", ["gs://bucket/path", "hdfs://127.0.0.1:9/path", "mock://", "file://host/path"])
def test_other_storage_is_refused(uri):
    with pytest.raises(InputError, match="a store is a folder or lies on S3"):
        Store(uri)


def test_a_file_uri_is_a_folder(tmp_path):
    assert Store((tmp_path / "my runs").as_uri()).files.folder == tmp_path / "my runs"
