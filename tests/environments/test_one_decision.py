"""`normalize: auto` decides once for all the seeds of a cell."""

import json
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import plants
import pytest
from command import cli
from configs import SMALL, learner_of
from trials import train

from robust_rllib.environments import probe as probing
from robust_rllib.runner import environment_check as check
from robust_rllib.runner.trial.run import TrialRun
from robust_rllib.spec.experiment import load_experiment
from robust_rllib.store.normalize_decisions import NormalizeDecisions
from robust_rllib.store.outdated import Origin
from robust_rllib.store.plan import Plan
from robust_rllib.store.redo import Redo, Scope
from robust_rllib.store.store import Store

SEEDS = range(4)  # by their own steps, some of these would normalise a Site and some would not
ON, OFF = (True,) * 4, (False,) * 4


@pytest.fixture
def store(tmp_path):
    return Store(str(tmp_path / "store"))


@pytest.fixture
def study(write, monkeypatch, ray_session):
    monkeypatch.setattr(check, "probe_apart", lambda requests, *_: [probing.probe(each, 1000) for each in requests])
    monkeypatch.setattr(probing, "SECONDS", 1000)

    def load(name="ppo", seeds=4, **keys):
        algorithm = {"type": name} | SMALL[name] | ({"num_envs": 1} if name == "ppo" else {})
        base = {"env": "plants:Site-v0", "env_steps": 1000, "algorithm": algorithm, "evaluation": {"episodes": 1}}
        base |= {"corrector": {"type": "re", "steps": 1}} | keys
        return load_experiment(write(json.dumps({"seeds": seeds, "keep_checkpoints": True, "base": base})))

    return load


def checked(experiment, store, trains=True, redo=None):
    settle = check.settled_in(store, experiment, trains=trains, redo=redo)
    found = check.check_environments(experiment, experiment.cells, print, settle=settle)
    return "\n".join(finding.text for each in found.values() for finding in each)


def switches(experiment, seed, store):
    """After training: whether the networks' observations and rewards are normalised, and RE's inputs and targets."""
    [trial] = experiment.cells[0].trials([seed])
    run = TrialRun(trial, store, checkpoint_seconds=1000, keep_checkpoint=True)
    while run.env_steps < trial.setting.env_steps:
        run.iterate()
    run.finish()
    run.close()
    normaliser, corrector = (getattr(learner_of(run.algorithm), name) for name in ("normaliser", "corrector"))
    states = *map(normaliser.get_state().get, ("observations", "rewards")), corrector.get_state()["critic"]["scale"]
    return tuple(state["switch"] for state in (*states, corrector.get_state()["scale"]))


def test_these_seeds_would_disagree_by_themselves(study, tmp_path):
    assert {switches(study(), seed, Store(str(tmp_path / str(seed)))) for seed in SEEDS} == {ON, OFF}


@pytest.mark.parametrize(("name", "order"), [("ppo", SEEDS), ("ppo", SEEDS[::-1]), ("td3", SEEDS[:2])])
def test_every_seed_does_what_the_check_says(study, store, name, order):
    said = checked(experiment := study(name), store)
    [done] = {switches(experiment, seed, store) for seed in order}
    promised = [f"{each}: normalised" in said for each in ("Observations", "Rewards", "inputs", "Rewards")]
    assert list(done) == promised and "too little" not in said


def test_a_drift_is_judged_as_a_first_batch_would_show_it(study, store):
    """In its first 200 steps it is so small that it would be magnified."""
    drifting = study(env_kwargs={"quiet": 500}, perturbation={"type": "drift", "sigma": 0.1})
    assert "Rewards: left as they are" in checked(drifting, store)


def test_one_reward_decides_nothing(study, store):
    assert "Rewards: these steps show too little" in checked(study(env_kwargs={"quiet": 199}), store)


def test_all_of_gdrcs_critics_follow(study, store):
    experiment = study(corrector={"type": "gdrc", "steps": 1, "candidates": [2, 4]})
    NormalizeDecisions(store.files, experiment.cells[0].setting).note_check({"inputs": True})
    for trial in experiment.cells[0].trials(SEEDS):
        train(trial, store, stop_at=400)
        saved = store.checkpoints(trial.id).load(print)["algorithm"]["learner_group"]["learner"]["corrector"]
        assert [member["critic"]["scale"]["switch"] for member in saved["members"]] == [True, True]


def test_where_the_check_sees_too_little_the_first_trial_decides(study, store, tmp_path, monkeypatch):
    sparse = study(env_kwargs={"quiet": 500})
    assert "Rewards: these steps show too little" in checked(sparse, store)
    for trial in sparse.cells[0].trials(SEEDS):  # each is resumed before it has seen a reward
        train(trial, store, stop_at=400)
    assert len({switches(sparse, seed, store) for seed in SEEDS}) == 1
    assert "too little" not in checked(sparse, store)

    monkeypatch.setattr(probing, "SECONDS", 0)
    assert checked(slow := study(), store).count("too little") == 3
    assert len({switches(slow, seed, store) for seed in SEEDS}) == 1


def test_later_seeds_and_a_larger_budget_follow_the_first_though_the_plant_has_moved(study, store, monkeypatch):
    def move(size):
        monkeypatch.setattr(plants.Site, "level", property(lambda _: size, lambda *_: None), raising=False)

    move(1000)
    checked(study(seeds=1), store)
    assert switches(study(), 0, store) == ON
    move(1)
    for experiment, seed in ((study(), 1), (study(env_steps=1200), 0), (study(env_steps=1200), 2)):
        assert "Observations: normalised, as in the seeds that have begun" in checked(experiment, store)
        assert switches(experiment, seed, store) == ON

    for seeds, expected in ((1, ON), (4, OFF)):  # the seeds that are not trained again hold the others to it
        said = checked(experiment := study(seeds=seeds), store, redo=Scope.ALL)
        Redo.of(Plan(experiment, store), Scope.ALL)
        assert ("Observations: normalised" in said) == (expected == ON)
        assert switches(study(env_steps=800 - 100 * seeds), 0, store) == expected


def test_outdated_seeds_bind_no_other(study, store):
    units = NormalizeDecisions(store.files, study().cells[0].setting)
    assert units.decide(0, lambda: Origin(code={"plants": "old"}), lambda _: {"plants": "old"}, "rewards", True)
    assert units.standing(lambda _: {"plants": "old"}) == {"rewards": True}
    assert units.standing(lambda _: {"plants": "new"}) == {}


def test_seeds_that_decide_at_once_agree(study, store):
    setting = study().cells[0].setting

    def decide(seed):
        return NormalizeDecisions(store.files, setting).decide(seed, Origin, lambda _: {}, "rewards", seed % 2 == 0)

    with ThreadPoolExecutor(8) as pool:
        assert len(set(pool.map(decide, range(8)))) == 1


def test_a_check_serves_the_later_candidates_of_a_search(study, store):
    NormalizeDecisions(store.files, study().cells[0].setting).note_check({"rewards": True})
    other = study(algorithm={"type": "ppo", "lr": 0.5}, corrector={"type": "re", "lr": 0.5}).cells[0].setting
    assert NormalizeDecisions(store.files, other).decide(0, Origin, lambda _: {}, "rewards", False)


@pytest.mark.parametrize("content", [b"", b"[1]", b'{"format": 6, "decisions": {"rewards": []}}'])
def test_a_damaged_decision_gives_way_to_another_seeds(study, store, content):
    experiment = study()
    [done] = {switches(experiment, seed, store) for seed in (0, 1)}
    next(Path(store.files.path("units")).glob("*/1.json")).write_bytes(content)
    assert {switches(experiment, seed, store) for seed in (2, 3)} == {done}


def test_the_check_command_writes_nothing(study, store):
    checked(study(), store, trains=False)
    assert not Path(store.files.path()).exists()


@pytest.mark.slow
def test_run_trains_all_seeds_as_check_says(write, tmp_path):
    base = "env: 'plants:Site-v0', env_steps: 400, algorithm: {type: ppo, train_batch_size: 400, num_envs: 1}"
    path = write(f"seeds: 4\nbase: {{{base}}}")
    said = cli("check", path, "--storage", tmp_path).stdout
    assert cli("run", path, "--storage", tmp_path).returncode == 0
    promised = [each.lower() for each in ("Observations", "Rewards") if f"{each}: normalised" in said]
    records = Plan(load_experiment(path), Store(str(tmp_path))).records.values()
    assert [record.normalized for record in records] == [promised] * 4
