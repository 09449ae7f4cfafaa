import dataclasses
import io
import os
import pickle
import subprocess
import sys
import threading
import uuid
import zipfile
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from questions import episode_of, round_of
from s3_server import KEYS, Gate, moto, serving

from robust_rllib.errors import InputError
from robust_rllib.rewards.checks.questions import Question, Round
from robust_rllib.store.checks import AnswerConflict, CheckStore, questions_awaiting, trials_with_questions
from robust_rllib.store.files import DamagedFile, Files

TRIAL = "0123456789abcdef"


@pytest.fixture
def files(tmp_path):
    return Files(str(tmp_path))


@pytest.fixture
def checks(files):
    store = CheckStore(files, TRIAL)
    store.ask(round_of("1"))
    return store


def assert_same(stored, given):
    for field in dataclasses.fields(given):
        np.testing.assert_array_equal(getattr(stored, field.name), getattr(given, field.name))


def test_a_round_comes_back_whole(files):
    replayable = dataclasses.replace(episode_of(0), seed=np.int64(7), offset=2, played=np.arange(7))
    steps = Round("2", 5, (Question("2-1", replayable, np.int64(4), "new"),), None)
    for given in (round_of("1"), steps):
        CheckStore(files, TRIAL).ask(given)
        stored = CheckStore(files, TRIAL).round(given.name)
        for one, other in zip(stored.questions, given.questions, strict=True):
            assert (one.id, one.step, one.why) == (other.id, other.step, other.why)
            assert_same(one.episode, other.episode)
    assert stored.draw is None and stored.env_steps == 5
    assert_same(CheckStore(files, TRIAL).round("1").draw, round_of("1").draw)
    assert CheckStore(files, TRIAL).round("3") is None
    assert trials_with_questions(files) == {TRIAL}


def test_the_first_round_of_a_name_stands_with_its_answers(files, checks):
    checks.answer("1-2", 1, "day")
    again = pickle.loads(pickle.dumps(checks))
    standing = again.ask(round_of("1", count=5, seed=9))
    assert_same(standing.questions[2].episode, round_of("1").questions[2].episode)
    assert again.answers() == {"1-2": 1} and questions_awaiting(files, TRIAL) == 2


def test_a_kill_between_storing_a_round_and_announcing_it_loses_nothing(files, checks):
    files.delete_folder(f"checks/{TRIAL}/log")
    assert len(CheckStore(files, TRIAL).ask(round_of("1", count=5)).questions) == 3
    assert questions_awaiting(files, TRIAL) == 3


def test_only_the_present_final_round_is_open(files, checks):
    for name in ("finalaaaaaaaa", "finalbbbbbbbb"):
        checks.ask(round_of(name, count=2))
        checks.set_final(name)
    checks.ask(round_of("2", count=1))
    checks.answer_all({"1-1": 0, "1-2": None, "1-3": 1, "finalbbbbbbbb-1": 1}, "day")
    assert [each.name for each in checks.rounds()] == ["1", "2", "finalbbbbbbbb"]
    assert list(checks.open_rounds().values()) == [["2-1"], ["finalbbbbbbbb-2"]]
    checks.set_final("finalaaaaaaaa")
    assert questions_awaiting(files, TRIAL) == 3


def test_a_changed_or_reopened_answer_stays_on_record(files, checks):
    checks.answer("1-1", 1, "day")
    checks.answer("1-1", 0, "night")
    checks.answer("1-2", None, "night")
    assert checks.answers() == {"1-1": 0, "1-2": None}
    checks.reopen("1-1", "cy")
    other = CheckStore(files, TRIAL)
    assert other.answers() == {"1-2": None}
    changes = other.history()["1-1"]
    assert [(each.value, each.reopened, each.reviewer) for each in changes] == [
        (1, False, "day"),
        (0, False, "night"),
        (None, True, "cy"),
    ]
    assert 1e9 < changes[0].at <= changes[2].at


def test_an_answer_that_was_not_seen_is_not_replaced(files, checks):
    CheckStore(files, TRIAL).answer_all({"1-1": 1, "1-2": None}, "day")
    for stale in (
        lambda: checks.answer_all({"1-3": 1, "1-1": 0}, "night", seen={}),
        lambda: checks.answer("1-1", None, "night", seen={}),
        lambda: checks.reopen("1-1", "night", seen={"1-1": 0}),
    ):
        with pytest.raises(AnswerConflict, match="day has meanwhile answered 1"):
            stale()
    assert checks.answers() == {"1-1": 1, "1-2": None}
    checks.answer_all({"1-1": 1, "1-2": 0}, "night", seen={})  # it agrees with one, and a skip is no answer
    checks.answer("1-1", 0.5, "night", seen={"1-1": 1})
    assert checks.answers() == {"1-1": 0.5, "1-2": 0}


def race(files):
    CheckStore(files, TRIAL).ask(round_of("1", count=13))

    def review(number):
        own = CheckStore(files, TRIAL)
        for k in range(number, 13, 4):
            own.answer(f"1-{k}", k, str(number), seen={})
        try:
            own.answer("1-13", number, str(number), seen={})
        except AnswerConflict:
            return None
        return number

    with ThreadPoolExecutor(4) as pool:
        (winner,) = filter(None, pool.map(review, range(1, 5)))
    assert CheckStore(files, TRIAL).answers() == {f"1-{k}": k for k in range(1, 13)} | {"1-13": winner}


def test_reviewers_at_the_same_time_lose_nothing(files):
    race(files)


def test_on_s3_too_they_lose_nothing_and_training_makes_one_request(monkeypatch):
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        monkeypatch.delenv(name)
    for name, value in KEYS.items():
        monkeypatch.setenv(name, value)
    gate, one_at_a_time = Gate(moto(), uuid.uuid4().hex), threading.Lock()

    def atomically(_, forward):  # as S3 writes conditionally, and moto does not
        with one_at_a_time:
            return forward()

    gate.fault = atomically
    with serving(gate) as gate.address:
        race(files := Files(f"{gate.uri('team')}&allow_bucket_creation=true"))
        (checks := CheckStore(files, TRIAL)).answers()
        gate.requests.clear()
        assert len(checks.answers()) == 13 and len(gate.requests) == 1


def test_asking_for_unchanged_answers_is_one_request(files, checks, monkeypatch):
    CheckStore(files, TRIAL).answer_all({"1-1": 1, "1-2": 0}, "day")
    checks.answers()
    asked, real = [], files._ask
    monkeypatch.setattr(files, "_ask", lambda read, name: asked.append(name) or real(read, name))
    assert checks.answers() == {"1-1": 1, "1-2": 0} and len(asked) == 1
    questions_awaiting(files, TRIAL)
    assert not any("rounds" in name for name in asked)


@pytest.mark.parametrize(("question", "value", "message"), [("1-4", 1, "no question '1-4'"), ("1-1", np.nan, "finite")])
def test_a_bad_answer_is_refused(checks, question, value, message):
    with pytest.raises(InputError, match=message):
        checks.answer(question, value, "day")
    assert checks.answers() == {}


@pytest.mark.parametrize("content", [None, b"", b"[1]", b'{"format": 6, "answers": {"1-1": NaN}}'])
def test_a_damaged_entry_is_named_and_its_remedy_works(files, checks, content):
    checks.answer("1-1", 1, "day")
    checks.answer("1-2", 0, "day")
    files.write(f"checks/{TRIAL}/log/desktop.ini", b"")
    name = f"checks/{TRIAL}/log/000002"
    files.delete_folder(name) if content is None else files.write(f"{name}/first", content)
    with pytest.raises(DamagedFile, match=r'000002/first is .*write \{"format": 6\}'):
        CheckStore(files, TRIAL).answers()
    files.write(f"{name}/first", b'{"format": 6}')
    assert CheckStore(files, TRIAL).answers() == {"1-2": 0}


@pytest.mark.parametrize("readings", [np.array([len], object), np.zeros(2), np.array(list("abcde"))])
def test_a_round_with_a_foreign_array_is_refused(files, checks, readings):
    name = f"checks/{TRIAL}/rounds/1/first"
    np.save(array := io.BytesIO(), readings)
    with zipfile.ZipFile(io.BytesIO(files.read(name))) as old, zipfile.ZipFile(changed := io.BytesIO(), "w") as new:
        for path in old.namelist():
            new.writestr(path, array.getvalue() if path == "1-1/readings.npy" else old.read(path))
    files.write(name, changed.getvalue())
    with pytest.raises(DamagedFile, match=r"rounds/1/first is damaged.*Restore it"):
        checks.rounds()


@pytest.mark.slow
def test_it_imports_no_large_library():
    code = "import sys, robust_rllib.store.checks; print(*{'torch', 'sklearn', 'gymnasium'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == ""
