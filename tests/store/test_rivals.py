"""Attempts at one trial that race each other, or are killed. One result stands, with all its files."""

import errno
import itertools
import multiprocessing
from concurrent.futures import ProcessPoolExecutor

import numpy as np
import pytest

from robust_rllib.spec.trial import Setting
from robust_rllib.store.files import Files
from robust_rllib.store.folder import Folder
from robust_rllib.store.normalize_decisions import NormalizeDecisions
from robust_rllib.store.outdated import Origin
from robust_rllib.store.records import Record
from robust_rllib.store.redo import Redo, Scope
from robust_rllib.store.store import Store

SETTING = Setting(env="Pendulum-v1", env_steps=100, algorithm={"type": "ppo"})
KEYS = SETTING.to_dict()
UNKNOWN = dict.fromkeys(["reward_error", "observed_error", "observed_return", "corrected_return"])
EARLIER = 9  # the number of the attempt whose result a redo replaces
with_and_without_redo = pytest.mark.parametrize("redo", [False, True], ids=["first", "redo"])


def attempt(folder, number, redo=False, trial_id="a"):
    """The end of a trial, with `number` in each of its files. Returns the number of the result that stands."""
    store = Store(str(folder))
    request = Redo(store, Scope.ALL, {trial_id: EARLIER}) if redo else Redo(store)
    curve, policy = [{"env_steps": number}], {"weights": np.array(number)}
    place = request.place(trial_id)
    place.write_arrays("policies", trial_id, policy, unfinished=True)
    place.write_curve(trial_id, curve, unfinished=True)
    fields = {"seed": 0, "setting": KEYS, "env_steps": 100, "cpu_seconds": 1, "versions": {}, "deterministic": False}
    record = Record(id=trial_id, evaluation_returns=[number], finished_at=number, **fields, **UNKNOWN)
    return request.finish(record, curve, {"policies": policy}).score


def numbers(folder, trial_id="a"):
    """Those in a finished trial's files, as the next command finds them."""
    store = Store(str(folder))
    if not (record := store.record(trial_id)):
        return set()
    return {record.score, *store.curve(trial_id)["env_steps"], store.arrays("policies", trial_id)["weights"].item()}


def files_in(folder):
    return {path.relative_to(folder).as_posix() for path in folder.rglob("*") if path.is_file()}


@pytest.fixture
def at_step(monkeypatch):
    """Gives each step in turn, with a function that has `then` called just before that request to a folder."""
    plan = {}

    def counted(method):
        def request(*arguments):
            if plan and next(plan["count"]) == plan["step"]:
                then = plan["then"]
                plan.clear()
                then()
            return method(*arguments)

        return request

    for name in ("listing", "read", "writing", "create", "delete", "delete_folder"):
        monkeypatch.setattr(Folder, name, counted(getattr(Folder, name)))
    monkeypatch.setattr("os.fsync", lambda _: None)

    def steps(then):
        for step in itertools.count():
            yield step, lambda step=step: plan.update(count=itertools.count(), step=step, then=then)
            if plan:  # the run had too few requests to reach it
                assert step > 5
                return plan.clear()

    return steps


@with_and_without_redo
def test_a_rival_may_finish_between_any_two_requests(tmp_path, at_step, redo):
    told, winners = [], set()

    def rival():
        told.append(attempt(folder, 2, redo))

    for step, arm in at_step(rival):
        folder = tmp_path / str(step)
        if redo:
            attempt(folder, EARLIER)
        told.clear()
        arm()
        told.append(attempt(folder, 1, redo))
        if len(told) == 2:
            [winner] = numbers(folder)
            assert told == [winner] * 2
            assert files_in(folder) == {"records/a.json", "curves/a.parquet", "policies/a.npz"}
            winners.add(winner)
    assert winners == {1, 2}


def die():
    raise KeyboardInterrupt


@with_and_without_redo
def test_a_death_between_any_two_requests_leaves_no_mixture_and_holds_up_no_other(tmp_path, at_step, redo):
    winners = set()
    for step, arm in at_step(die):
        folder = tmp_path / str(step)
        if redo:
            attempt(folder, EARLIER)
        arm()
        try:
            attempt(folder, 1, redo)
        except KeyboardInterrupt:
            assert numbers(folder) in ({1}, {EARLIER} if redo else set())
            winners.add(winner := attempt(folder, 2, redo))
            assert numbers(folder) == {winner}
            assert len(files_in(folder)) == 3
    assert winners == {1, 2}


def test_seeds_agree_on_normalising_though_one_decides_between_any_two_requests_of_another(tmp_path, at_step):
    answers, seen = [], set()

    def decide(seed=1):
        decisions = NormalizeDecisions(Files(str(folder)), SETTING)
        answers.append(decisions.decide(seed, Origin, lambda _: {}, "rewards", own=seed == 1))

    for step, arm in at_step(decide):
        folder = tmp_path / str(step)
        answers.clear()
        arm()
        decide(seed=0)
        assert len(set(answers)) == 1
        seen.update(answers)
    assert seen == {True, False}


def test_a_decision_that_a_dead_seed_proposed_is_forgotten_with_the_others(tmp_path):
    with pytest.raises(KeyboardInterrupt):
        NormalizeDecisions(Files(str(tmp_path)), SETTING).decide(0, die, lambda _: {}, "rewards", own=True)
    decisions = NormalizeDecisions(Files(str(tmp_path)), SETTING)
    decisions.forget([0])
    assert decisions.decide(0, Origin, lambda _: {}, "rewards", own=False) is False


def test_a_half_replaced_result_in_a_store_that_cannot_be_written_is_refused_plainly(tmp_path, monkeypatch):
    def refuse(files, name, content):
        if name.startswith("policies"):
            raise PermissionError("Permission denied")
        write(files, name, content)

    attempt(tmp_path, EARLIER)
    write = Files.write
    with monkeypatch.context() as patch:
        patch.setattr(Files, "write", refuse)
        with pytest.raises(PermissionError):
            attempt(tmp_path, 1, redo=True)
        with pytest.raises(OSError, match=r"a --redo stopped .*Permission denied.*copy"):
            Store(str(tmp_path))
    assert numbers(tmp_path) == {1}


def test_opening_a_store_leaves_a_first_result_that_was_proposed_to_run(tmp_path, monkeypatch):
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Store, "accept_result", lambda *_: die())
        attempt(tmp_path, 1)
    before = files_in(tmp_path)
    assert (numbers(tmp_path), files_in(tmp_path)) == (set(), before)


def test_what_a_slower_attempt_leaves_is_not_taken_for_the_result(tmp_path):
    attempt(tmp_path, 1)
    store = Store(str(tmp_path))
    store.write_curve("a", [{"env_steps": 2}], unfinished=True)
    store.write_arrays("policies", "a", {"weights": np.array(2)}, unfinished=True)
    assert numbers(tmp_path) == {1}


def test_a_damaged_proposal_gives_way_to_the_next_attempts(tmp_path):
    store = Store(str(tmp_path))
    store.files.propose("proposed/a", b"cut short")
    assert Redo(store).settled_result("a") is None
    assert attempt(tmp_path, 1) == 1


def test_a_stray_file_that_blocks_a_proposal_is_named_by_its_folder(tmp_path):
    Store(str(tmp_path)).files.write("proposed/a/.DS_Store", b"")
    with pytest.raises(OSError, match=f"delete {tmp_path}/proposed/a"):
        attempt(tmp_path, 1)


def test_a_file_that_nfs_keeps_for_a_reader_does_not_fail_the_deletion_of_its_folder(tmp_path, monkeypatch):
    def busy(name, **_):
        raise OSError(errno.EBUSY, "Device or resource busy", name)

    (files := Files(str(tmp_path))).write("proposed/a/.nfs0001", b"")
    with monkeypatch.context() as patch:
        patch.setattr("os.unlink", busy)
        files.delete_folder("proposed/a")
    assert files.proposal("proposed/a") is None


def attempt_each(folder, number):
    return [attempt(folder, number, trial_id=f"{index:x}") for index in range(40)]


@pytest.mark.slow
def test_processes_that_share_a_folder_agree(tmp_path):
    with ProcessPoolExecutor(4, multiprocessing.get_context("fork")) as pool:
        told = list(pool.map(attempt_each, [tmp_path] * 4, range(1, 5)))
    for index, winners in enumerate(zip(*told, strict=True)):
        assert numbers(tmp_path, f"{index:x}") == set(winners) == {winners[0]}
    assert len(files_in(tmp_path)) == 3 * 40
