"""Edited code, outdated results, and training them again."""

import contextlib
import csv
import errno
import json
import shutil
import signal
import time

import pytest
import toys
from command import cli, interrupt, trial_runs
from rich.console import Console
from trials import train, trial

import robust_rllib
from robust_rllib.errors import InputError
from robust_rllib.runner.study import RunCommand
from robust_rllib.runner.trainer import Trainer
from robust_rllib.spec.experiment import load_experiment
from robust_rllib.store.plan import Plan
from robust_rllib.store.redo import Redo, Scope
from robust_rllib.store.store import Store
from robust_rllib.tracking.background import BackgroundMirror
from robust_rllib.tracking.run_data import tags
from robust_rllib.tracking.server import Server

PLANT = """\
import os, pathlib, time
import gymnasium, toys

class Plant(toys.Aim):
    def step(self, action):
        state = os.listdir(pathlib.Path(__file__).with_name("state"))[0]  # as of a machine, which no fingerprint shows
        time.sleep(0.002 * (state == "slow"))
        shown, _, *rest = super().step(action)
        self.steps = getattr(self, "steps", 0) + 1
        return shown, float("nan") if state == "broken" and self.steps > 250 else {pay}, *rest

gymnasium.register("Plant-v0", Plant, max_episode_steps=10)
"""
STUDY = """\
seeds: 1
checkpoint_seconds: 0
base:
  env_steps: 4000
  evaluation: {episodes: 2}
  algorithm: {type: ppo, train_batch_size: 400, num_envs: 1, policy_steps: 1, value_steps: 1}
axes: {method: {own: {env: "plant:Plant-v0"}, theirs: {env: CartPole-v1}}}
"""


def result_files(storage):
    return {path: path.read_bytes() for kind in ("records", "curves", "policies") for path in storage.glob(f"{kind}/*")}


@pytest.mark.slow
def test_an_edit_outdates_results_which_stay_until_their_replacements_are_whole(write, tmp_path):
    path, storage = write(STUDY), tmp_path / "results"
    options = [path, "--storage", storage, "--seeds", 2]
    write(PLANT.format(pay=5), "plant.py")
    (state := tmp_path / "state/sound").parent.mkdir()
    state.touch()
    assert cli("run", path, "--storage", storage).returncode == 0

    write(PLANT.format(pay="7.0"), "plant.py")
    counts = json.loads(cli("plan", *options, "--json").stdout)
    assert [counts[key] for key in ("finished", "outdated", "remaining")] == [2, 1, 2]
    output = cli("run", *options).stdout
    assert "2 finished (1 outdated), 2 to run" in output
    assert "2, 1 outdated" in output
    assert "since the code of plant has changed" in output
    assert "--seeds 2 --redo outdated" in output
    assert "60.0 ± 10.0 (2, 1 outdated)" in (storage / "reports/study/summary.md").read_text()
    rows = list(csv.DictReader((storage / "reports/study/trials.csv").open()))
    assert [row["trial.marks"] for row in rows] == ["outdated", "", "", ""]
    old = rows[0]["trial_id"]
    assert {run.data.tags["trial_id"] for run in trial_runs(storage, "study")[1] if "marks" in run.data.tags} == {old}
    assert "Warning: this trial counted as outdated" in cli("evaluate", old, "--storage", storage, cwd=tmp_path).stdout

    (sent := tmp_path / "sent").mkdir()  # to someone who lacks the module
    with pytest.warns(UserWarning, match="1 outdated"):
        robust_rllib.load_results(shutil.copy(path, sent), storage, seeds=2)

    redo, before = ["run", *options, "--redo", "outdated"], result_files(storage)
    state = state.rename(state.with_name("broken"))
    failed = cli(*redo)
    assert failed.returncode == 1
    assert "Its earlier result stays" in failed.stdout
    state = state.rename(state.with_name("slow"))
    assert interrupt(redo, lambda: list(storage.glob("redo/unfinished/curves/*.parquet")), signal.SIGTERM)[0] == 1
    assert result_files(storage) == before
    begun = Store(str(storage)).replacements.curve(old)["timestamp"][0]

    state = state.rename(state.with_name("sound"))
    result = cli(*redo)
    assert (result.returncode, result.stderr) == (0, "")
    assert "This carries on an earlier --redo" in result.stdout
    plan = Plan(load_experiment(path, seeds=2), Store(str(storage)))
    assert (plan.records[old].score, plan.outdated) == (70, {})
    curve = plan.store.curve(old)
    assert (curve["timestamp"][0], set(curve["observed_return"])) == (begun, {70})
    assert {path.stem for path, content in result_files(storage).items() if content != before[path]} == {old}
    assert not list(storage.glob("redo/**/*.*"))
    assert "outdated" not in (storage / "reports/study/index.html").read_text()
    [run] = [run for run in trial_runs(storage, "study")[1] if run.data.tags["trial_id"] == old]
    assert (run.data.metrics["return"], run.data.tags.get("marks")) == (70, None)


@pytest.fixture
def plan_of(write, tmp_path):
    path = write(STUDY)
    return lambda: Plan(load_experiment(path, seeds=2, only=["method=theirs"]), Store(str(tmp_path)))


def test_redo_all_carries_on_until_it_is_met(plan_of, ray_session):
    first, second = plan_of().trials
    for each in (first, second):
        train(each, plan_of().store)
    redo = Redo.of(plan_of(), Scope.ALL)
    assert redo.pending(plan_of()) == [first, second]
    train(first, redo.store, redo=redo)
    assert Redo.of(plan_of(), Scope.ALL).pending(plan_of()) == [second]
    assert Redo.of(plan_of(), None).pending(plan_of()) == []
    assert plan_of().outdated == {second.id: ["a --redo all has yet to replace it"]}
    members = redo.store.enrol("study", [first, second])
    assert [tags(each, redo.store.record(each.id), None).get("marks") for each in members] == [None, "outdated"]
    redo.close()
    assert Redo.of(plan_of(), Scope.ALL).pending(plan_of()) == [first, second]


@pytest.mark.parametrize("last_written", ["curves", "policies", "records"])
def test_a_death_while_a_result_is_replaced_leaves_no_mixture(plan_of, ray_session, monkeypatch, last_written):
    first = plan_of().trials[0]
    old = train(first, plan_of().store)
    redo = Redo.of(plan_of(), Scope.ALL)
    write = redo.store.files.write

    def dying(name, content):
        write(name, content)
        if name.startswith(last_written):
            raise KeyboardInterrupt

    monkeypatch.setattr(redo.store.files, "write", dying)
    with pytest.raises(KeyboardInterrupt):
        train(first, redo.store, redo=redo)
    store = plan_of().store
    assert old.finished_at < store.curve(first.id)["timestamp"][0] < store.record(first.id).finished_at
    assert not store.replacements.started_ids() | store.replacements.proposed_ids()


def run_here(plan, scope, monkeypatch):
    """The `run` command, with each trial trained in this process and nothing published."""

    def train_each(trainer, plan, redo, *_):
        for each in (*plan.missing, *redo.pending(plan)):
            with contextlib.suppress(OSError):
                redo.settled_result(each.id) or train(each, redo.store, redo=redo)

    monkeypatch.setattr(Trainer, "train", train_each)
    monkeypatch.setattr(RunCommand, "_publish", lambda *_: None)
    monkeypatch.setattr(BackgroundMirror, "_pass", lambda *_: None)
    RunCommand(plan.store, Server.choose(None, plan.store), None, Console(quiet=True), scope).run(plan.experiment)


def fill_the_disk_at(folder, store, patch):
    write = store.files.write

    def failing(name, content):
        if name.startswith(folder):
            raise OSError(errno.ENOSPC, "No space left on device")
        write(name, content)

    patch.setattr(store.files, "write", failing)


@pytest.mark.parametrize("scope", [None, Scope.ALL])
def test_a_result_that_was_only_proposed_counts_as_an_earlier_one(plan_of, ray_session, monkeypatch, scope):
    plan = plan_of()
    first = plan.trials[0]
    with monkeypatch.context() as patch, pytest.raises(OSError, match="No space"):
        fill_the_disk_at("records", plan.store, patch)
        train(first, plan.store)
    asked_at = time.time()
    run_here(plan, scope, monkeypatch)
    assert (plan.store.record(first.id).finished_at > asked_at) == (scope is Scope.ALL)
    assert not plan.store.proposed_ids()


def test_run_shows_no_figure_of_a_result_that_is_half_replaced(plan_of, ray_session, monkeypatch):
    run_here(plan := plan_of(), None, monkeypatch)
    fill_the_disk_at("records", plan.store, monkeypatch)
    with pytest.raises(OSError, match=r"a --redo stopped .*No space"):
        run_here(plan, Scope.ALL, monkeypatch)


def test_redo_all_starts_anew_once_another_command_has_met_an_earlier_one(plan_of, ray_session):
    first, second = plan_of().trials
    for each in (first, second):
        train(each, plan_of().store)
    train(first, plan_of().store, redo=Redo.of(plan_of(), Scope.ALL))
    train(second, plan_of().store, redo=Redo.of(plan_of(), Scope.OUTDATED))
    redo = Redo.of(plan_of(), Scope.ALL)
    assert (redo.pending(plan_of()), redo.carries_on) == ([first, second], False)


def test_a_larger_budget_does_not_continue_from_a_result_that_redo_all_has_withdrawn(plan_of, ray_session):
    first, store = plan_of().trials[0], plan_of().store
    train(first, store, keep_checkpoint=True)
    assert train(first.at_budget(4400), store).continued_from == 4000
    Redo.of(plan_of(), Scope.ALL)
    assert train(first.at_budget(4800), store).continued_from is None


def test_a_users_class_notes_the_built_in_parts_that_it_derives_from(tmp_path, ray_session):
    record = train(trial(training={"type": "subclasses:Same"}, env_steps=400), Store(str(tmp_path)))
    assert record.origin.revisions.keys() == {"environment", "algorithm.ppo", "network.mlp"}
    assert record.origin.code.keys() >= {"subclasses", "the package mujoco"}


def test_a_checkpoint_that_todays_code_cannot_load_is_discarded_only_on_request(tmp_path, ray_session):
    store, own = Store(str(tmp_path)), trial(env_steps=400)
    store.checkpoints(own.id).save(400, {"held": toys.Zeros()})
    with pytest.raises(InputError, match=r"cannot be loaded .* --redo outdated"):
        train(own, store)
    assert store.checkpoints(own.id).steps() == [400]
    assert train(own, store, redo=Redo(store, Scope.OUTDATED)).env_steps == 400
