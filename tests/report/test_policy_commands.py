"""`evaluate` and `export`, on stores of untrained policies."""

import itertools
import json
import os
import subprocess
import sys

import imageio.v2 as imageio
import numpy as np
import pytest
from trials import environment

from robust_rllib.environments.actions import ActionMap
from robust_rllib.policy.evaluation import evaluate
from robust_rllib.policy.policy import Policy
from robust_rllib.spec.seeding import draw_seed, stream
from robust_rllib.store.records import Failure

STUDY = """
seeds: 3
base: {env_steps: 8000, algorithm: {type: ppo}, evaluation: {episodes: 2}}
axes:
  task: {pendulum: {env: Pendulum-v1}, reacher: {env: Reacher-v5, env_kwargs: {width: 64, height: 48}}}
  method: {steady: {}, erratic: {corrector: {type: re}}}
"""
WITHOUT_THE_PACKAGE = """
import sys
sys.modules.update(dict.fromkeys(["ray", "robust_rllib", "torch"]))
import gymnasium, onnxruntime
policy, env = onnxruntime.InferenceSession(sys.argv[1]), gymnasium.make("Pendulum-v1")
(observation, _), total = env.reset(seed=int(sys.argv[2])), 0
for _ in range(200):
    observation, reward, *_ = env.step(policy.run(None, {"observations": observation[None]})[0][0])
    total += reward
print(total)
"""


def policy_for(env, seed):
    rng, size = np.random.default_rng(seed), env.observation_space.shape[0]
    shapes = [(size, 8), (8, env.action_space.shape[0])]
    layers = [(rng.standard_normal(shape, np.float32) / 4, np.zeros(shape[1], np.float32)) for shape in shapes]
    return Policy(layers, "relu", "tanh", 0.3, ActionMap.of(env.action_space, scales=True))


@pytest.fixture(scope="module")
def plan(fill, tmp_path_factory):
    root = tmp_path_factory.mktemp("policies")
    (root / "study.yaml").write_text(STUDY)
    returns = {"steady": [10, 12, 11], "erratic": [0, 0, 20]}
    plan = fill(root, root / "study.yaml", lambda trial: returns[trial.labels["method"]][trial.seed])
    for trial in plan.trials:
        with environment(trial.setting.env) as env:
            plan.store.write_arrays("policies", trial.id, policy_for(env, trial.seed).to_arrays())
    plan.store.fail("abcdef0123456789", Failure(message="never finished"))
    return plan


@pytest.fixture
def use(command, plan):
    return lambda *words: command(*words, "--storage", plan.store.files.path())


def returns_of(use, *words):
    status, printed = use("evaluate", *words, "--json")
    assert status == 0, printed
    return json.loads(printed.splitlines()[0])["returns"]


def test_evaluate_repeats_the_recorded_episodes_and_extends_them(use, plan):
    prefix = plan.trials[1].id[:6]
    with environment("Pendulum-v1") as env:
        recorded = evaluate(policy_for(env, 1), env, episodes=2, deterministic=False, seed=1).returns
    assert returns_of(use, prefix) == returns_of(use, prefix, "--episodes", 3)[:2] == recorded
    assert returns_of(use, prefix, "--deterministic") != recorded
    assert returns_of(use, prefix, "--seed", 0) != recorded


def test_evaluate_takes_other_conditions_and_reports_a_cut(use, plan):
    prefix = plan.trials[1].id[:6]
    with environment("Pendulum-v1", env_kwargs={"g": 2}) as env:
        on_the_moon = evaluate(policy_for(env, 1), env, episodes=2, deterministic=False, seed=1).returns
    assert returns_of(use, prefix, "--env-kwargs", "g=2") == on_the_moon != returns_of(use, prefix)
    assert returns_of(use, prefix, "--env-kwargs", "{g: 2}") == on_the_moon
    assert "2 episodes had not ended after 7 steps" in use("evaluate", prefix, "--max-steps", 7)[1]
    for keys, message in [("g=no", "Write false"), ("wind=1", "'wind'"), ("g", "KEY=VALUE")]:
        status, printed = use("evaluate", prefix, "--env-kwargs", keys)
        assert (status, message in printed) == (2, True), printed


def test_an_experiment_names_the_best_seed_of_its_best_cell(use, plan):
    status, printed = use("evaluate", plan.experiment.source.path, "--only", "task=pendulum")
    assert status == 0
    assert f"Trial {plan.trials[1].id}: Pendulum-v1, seed 1, the best of 3 seeds in the best cell" in printed


def test_a_trial_that_cannot_be_told_is_named(use, command, plan, tmp_path):
    ids = sorted(plan.ids)
    shared = next(first[0] for first, second in itertools.pairwise(ids) if first[0] == second[0])
    for words, message in [
        (["0000000"], "has an id that begins '0000000'"),
        ([shared], f"'{shared}' begins the ids of"),
        (["abcdef0"], "trial 'abcdef0' has not finished"),
        (["quikstart"], "Did you mean 'quickstart'?"),
        (["study"], "Choose one task with --only"),
        ([plan.experiment.source.path], "Choose one task with --only"),
        ([ids[0], "--only", "task=pendulum"], "Leave them out with a trial id"),
    ]:
        for name in ("evaluate", "export"):
            status, printed = use(name, *words)
            assert (status, message in printed) == (2, True), printed
    assert f"{tmp_path} holds no finished trial" in command("export", "ab", "--storage", tmp_path)[1]
    assert "cannot be written" in use("export", ids[0], "--output", tmp_path / "no/policy.onnx")[1]
    assert "End the name with .mp4 or .gif" in use("evaluate", ids[0], "--video", tmp_path / "film.txt")[1]


def test_a_users_environment_is_found_in_the_working_folder(fill, write, command, tmp_path, monkeypatch):
    experiment = write("base: {env: 'own_robot:Own-v0', env_steps: 8000, algorithm: {type: ppo}}")
    plan = fill(tmp_path / "results", experiment, lambda trial: 1)
    words = ["evaluate", plan.trials[0].id, "--storage", tmp_path / "results", "--episodes", 1]
    assert f"policies/{plan.trials[0].id}.npz is missing or damaged" in command(*words)[1]
    plan.store.write_arrays("policies", plan.trials[0].id, policy_for(environment("Pendulum-v1"), 0).to_arrays())
    monkeypatch.setattr(sys, "path", list(sys.path))
    assert "the environment 'own_robot:Own-v0' cannot be made" in command(*words, "--trust")[1]
    entry = "gymnasium.envs.classic_control.pendulum:PendulumEnv"
    write(f"import gymnasium\ngymnasium.register('Own-v0', '{entry}', max_episode_steps=5)", "own_robot.py")
    monkeypatch.chdir(tmp_path)
    assert command(*words)[0] == 0
    plan.store.files.write(f"records/{plan.trials[0].id}.json", b"[")
    status, printed = command(*words)
    assert (status, f"{plan.trials[0].id}.json is damaged" in printed) == (2, True)


@pytest.mark.parametrize(("trial", "name", "size"), [(0, "pendulum.mp4", (500, 500)), (6, "reacher.gif", (48, 64))])
def test_a_video_needs_no_screen(plan, tmp_path, trial, name, size):
    hidden = ("DISPLAY", "WAYLAND_DISPLAY", "MUJOCO_GL")
    words = ["evaluate", plan.trials[trial].id, "--video", tmp_path / name, "--storage", plan.store.files.path()]
    done = subprocess.run(
        [sys.executable, "-m", "robust_rllib", *words],
        env={key: value for key, value in os.environ.items() if key not in hidden},
        capture_output=True,
        text=True,
        check=False,
    )
    if "install EGL" in done.stderr and os.environ.get("CI") != "true":
        pytest.skip("neither EGL nor OSMesa is installed")
    assert (done.returncode, done.stderr) == (0, "")
    with imageio.get_reader(tmp_path / name) as film:
        first, later = film.get_data(0), film.get_data(20)
    assert first.shape[:2] == size
    assert (first[..., :3] != later[..., :3]).any()


def test_an_exported_policy_plays_the_same_episode_without_ray_or_this_package(use, plan, tmp_path):
    trial = plan.trials[2]
    assert use("export", trial.id, "--output", tmp_path / "policy.onnx")[0] == 0
    episode_seed = draw_seed(stream(trial.seed, "evaluation", 0))
    words = [sys.executable, "-c", WITHOUT_THE_PACKAGE, tmp_path / "policy.onnx", str(episode_seed)]
    played = float(subprocess.run(words, capture_output=True, text=True, check=True).stdout)
    assert played == pytest.approx(returns_of(use, trial.id, "--deterministic")[0], rel=1e-4)


def test_an_mlflow_model_belongs_to_its_trials_run_and_predicts(use, plan, tmp_path, monkeypatch):
    trial = plan.trials[0]
    status, printed = use("export", trial.id, "--output", tmp_path / "policy.onnx", "--mlflow")
    assert status == 0, printed
    import mlflow

    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{plan.store.files.path('mlflow.db')}")
    uri = printed.split("MLflow model: ")[1].split()[0]
    run = mlflow.get_run(mlflow.get_logged_model(uri.removeprefix("models:/")).source_run_id)
    assert (run.data.tags["trial_id"], run.info.status) == (trial.id, "FINISHED")
    observations = np.float32([[1, 0, 0.5], [0, 1, -3]])
    actions = mlflow.pyfunc.load_model(uri).predict({"observations": observations})["actions"]
    assert actions == pytest.approx(policy_for(environment("Pendulum-v1"), 0).act(observations), abs=1e-5)
