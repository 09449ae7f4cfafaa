import errno
import io
import itertools
import tracemalloc
import zipfile

import numpy as np
import pyarrow as pa
import pytest

from robust_rllib.errors import InputError
from robust_rllib.store.checkpoints import Checkpoints
from robust_rllib.store.files import Files
from robust_rllib.store.folder import Folder
from robust_rllib.store.unpickling import Allowed


@pytest.fixture
def files(tmp_path):
    return Files(str(tmp_path))


@pytest.fixture
def pauses(monkeypatch):
    monkeypatch.setattr("time.sleep", (taken := []).append)
    return taken


def saved(files, steps=(1, 2), **options):
    checkpoints = Checkpoints(files, "a", **options)
    for each in steps:
        checkpoints.save(each, {"steps": each})
    return checkpoints


class Disk:
    """Makes the reads with the numbers in `failing` go wrong, as a network mount's can."""

    def __init__(self, monkeypatch, fault):
        self.reads, self.failing, disk = 0, (), self

        class File(io.FileIO):
            def _spoilt(self, read):
                disk.reads += 1
                return fault() if disk.reads - 1 in disk.failing else read()

            def read(self):
                return self._spoilt(super().read)

            def readinto(self, buffer):
                return self._spoilt(lambda: io.FileIO.readinto(self, buffer))

        monkeypatch.setattr(Folder, "open", lambda folder, name: File(folder.folder / name))


def input_output_error():
    raise OSError(errno.EIO, "Input/output error")


@pytest.mark.parametrize("fault", [input_output_error, int], ids=["error", "no bytes"])
def test_no_failed_read_is_taken_for_damage(tmp_path, monkeypatch, pauses, fault):
    disk = Disk(monkeypatch, fault)
    checkpoints = saved(Files(str(tmp_path)))
    checkpoints.load(pytest.fail)
    assert disk.reads > 5
    for first in range(disk.reads):
        disk.reads, disk.failing = 0, range(first, first + 3)
        assert checkpoints.load(pytest.fail) == {"steps": 2}
        disk.reads, disk.failing = 0, range(first, first + 4)
        with pytest.raises(OSError, match=r"0002\.zip could not be read"):
            checkpoints.load(pytest.fail)
        assert len(list(tmp_path.glob("a/*.zip"))) == 2


def test_a_read_that_gives_up_is_a_plain_error_that_names_the_file(tmp_path, monkeypatch, pauses):
    Disk(monkeypatch, input_output_error).failing = range(100)
    files = Files(str(tmp_path))
    files.write("a.json", b"{}")
    with pytest.raises(FileNotFoundError):
        files.read("b.json")
    assert pauses == []
    with pytest.raises(OSError, match=r"a\.json could not be read .*Input/output") as caught:
        files.read("a.json")
    assert (caught.type, len(pauses)) == (OSError, 3)


ERRORS = [KeyError, EOFError, FileNotFoundError, zipfile.BadZipFile, pa.ArrowInvalid]


def throw(number):
    raise ERRORS[number]("from the user's class")


class Unloadable:
    def __init__(self, error):
        self.error = error

    def __reduce__(self):
        return throw, (ERRORS.index(self.error),)


@pytest.mark.parametrize("error", ERRORS)
def test_an_error_in_the_users_class_is_not_damage(files, error):
    checkpoints = saved(files)
    checkpoints.save(3, {"corrector": Unloadable(error)})
    with pytest.raises(InputError, match=rf"0003\.zip is whole, but cannot be loaded \({error.__name__}"):
        checkpoints.load(pytest.fail, allowed=Allowed(held=(throw,)))
    assert len(files.names("a")) == 2


def test_any_wrong_byte_is_harmless_or_gives_way_to_the_checkpoint_before(files, tmp_path):
    checkpoints = saved(files)
    newest = max(tmp_path.glob("a/*.zip"))
    whole = newest.read_bytes()
    for place, bits in itertools.product(range(len(whole)), (1, 128)):
        newest.write_bytes(whole[:place] + bytes([whole[place] ^ bits]) + whole[place + 1 :])
        state = checkpoints.load((warnings := []).append)
        assert (state, newest.exists()) == (({"steps": 1}, False) if warnings else ({"steps": 2}, True))


def test_a_later_format_is_refused_and_kept(files, tmp_path):
    checkpoints = saved(files)
    with zipfile.ZipFile(tmp_path / "a/0000000000002.zip", "w") as archive:
        archive.writestr("format.json", '{"format": 99}')
    with pytest.raises(InputError, match="Upgrade"):
        checkpoints.load(pytest.fail)
    assert len(files.names("a")) == 2


def test_loading_holds_a_large_array_once(files):
    replay = np.arange(2**22)
    Checkpoints(files, "a").save(1, {"replay": replay})
    tracemalloc.start()
    try:
        state = Checkpoints(files, "a").load(pytest.fail)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert np.array_equal(state["replay"], replay)
    assert peak < 1.25 * replay.nbytes


@pytest.mark.parametrize(("options", "left"), [({}, [10, 100]), ({"kept": 1}, [100]), ({"kept": None}, [9, 10, 100])])
def test_it_keeps_as_many_as_it_is_told(files, options, left):
    assert saved(files, [9, 10, 100], **options).steps() == left


def test_it_loads_the_newest_below_a_step_count(files):
    checkpoints = saved(files, [10, 20, 30], kept=None)
    loaded = [checkpoints.load(pytest.fail, below) for below in (None, 31, 30, 11, 10, 0)]
    assert [state and state["steps"] for state in loaded] == [30, 30, 20, 10, None, None]
