"""The public functions that read a store, beside the commands that call them."""

import dataclasses
import json
import os
import subprocess
import sys
import traceback
from pathlib import Path
from types import SimpleNamespace

import gymnasium as gym
import numpy as np
import onnxruntime
import pytest
import yaml
from gymnasium import spaces
from hypothesis import given
from hypothesis import strategies as st

import robust_rllib
from robust_rllib import InputError, check, evaluate, export, load_policy, load_results, plan, report, sync
from robust_rllib.environments.actions import ActionMap
from robust_rllib.policy.layout import layout_of, space_of
from robust_rllib.policy.policy import Policy
from robust_rllib.spec.experiment import load_experiment
from robust_rllib.spec.seeding import draw_seed, stream

STUDY = {
    "name": "swing",
    "seeds": 3,
    "base": {"env": "Pendulum-v1", "env_steps": 8000, "algorithm": {"type": "ppo"}, "evaluation": {"episodes": 2}},
    "axes": {"method": {"steady": {}, "erratic": {"corrector": {"type": "re"}}}},
    "report": {"compare": "method"},
}
RETURNS = {"steady": [10, 12, 11], "erratic": [0, 0, 21]}


def policy_for(observations, actions, seed=0, *, stores_layout=True):
    rng, head = np.random.default_rng(seed), "tanh" if isinstance(actions, spaces.Box) else "softmax"
    shapes = [(spaces.flatdim(observations), 16), (16, spaces.flatdim(actions))]
    layers = [(rng.standard_normal(shape, np.float32) / 2, np.zeros(shape[1], np.float32)) for shape in shapes]
    policy = Policy(layers, "tanh", head, 0.3, ActionMap.of(actions, scales=True))
    return dataclasses.replace(policy, observations=observations) if stores_layout else policy


@pytest.fixture(scope="module")
def filled(fill, tmp_path_factory):
    root, env = tmp_path_factory.mktemp("functions"), gym.make("Pendulum-v1")
    (root / "study.yaml").write_text(yaml.safe_dump(STUDY, sort_keys=False))
    state = fill(root / "store", root / "study.yaml", lambda trial: RETURNS[trial.labels["method"]][trial.seed])
    for trial in state.trials:
        policy = policy_for(env.observation_space, env.action_space, trial.seed)
        state.store.write_arrays("policies", trial.id, policy.to_arrays())
    return state


@pytest.fixture
def storage(filled):
    return filled.store.files.folder


@pytest.fixture
def stored(fill, write, tmp_path):
    """Puts a policy in a store, and returns its trial's id and that store."""

    def store_policy(policy, env="absent:Plant-v0"):
        state = fill(tmp_path, write(f"base: {{env: '{env}', env_steps: 8000}}"), lambda trial: 1)
        state.store.write_arrays("policies", state.trials[0].id, policy.to_arrays())
        return state.trials[0].id, tmp_path

    return store_policy


def test_a_dict_has_the_trials_of_the_file_whatever_types_python_gives_it(write):
    typed = write("""
seeds: [0, 1]
base:
  env: Pendulum-v1
  env_steps: 8000
  env_kwargs: {word: 'no', code: '3e-4', id: '010', file: a/b.csv, top: .inf, ends: [12, 500]}
  algorithm: {type: ppo, lr: 1e-5, hidden: [12, 500]}
axes: {rate: {0.5: {}}}
""")
    words = {"word": "no", "code": "3e-4", "id": "010", "file": Path("a/b.csv")}
    base = {
        "env": "Pendulum-v1",
        "env_steps": np.int64(8000),
        "env_kwargs": words | {"top": np.inf, "ends": np.array([12, 500])},
        "algorithm": {"type": "ppo", "lr": np.float64(1e-5), "hidden": (12, 500)},
    }
    loaded = [load_experiment(each) for each in (typed, {"seeds": range(2), "base": base, "axes": {"rate": {0.5: {}}}})]
    from_file, from_dict = ([(t.id, t.labels) for t in each.cells[0].trials(each.seeds)] for each in loaded)
    assert from_dict == from_file


def test_a_dict_is_held_to_the_limits_of_a_file():
    endless = {"env": "Pendulum-v1"}
    endless["env_kwargs"] = endless
    for base, message in [
        (endless, "nested more than 24 levels"),
        ({"env_kwargs": {"table": np.zeros(300_000)}}, "more than 200,000 values"),
        ({"env_kwargs": {"rng": object()}}, r"base\.env_kwargs\.rng: <object"),
    ]:
        with pytest.raises(InputError, match=message):
            plan({"base": base})


@pytest.mark.parametrize("name", ["plan", "report", "evaluate"])
def test_a_function_prints_as_its_command(name, filled, storage, command):
    status, printed = command(name, path := filled.experiment.source.path, "--storage", storage)
    assert (status, f"{getattr(robust_rllib, name)(path, storage)!r}".strip()) == (0, printed.strip())


@pytest.mark.parametrize("name", ["check", "plan", "run", "report", "evaluate", "export"])
def test_an_error_is_an_exception_with_the_commands_message(name, write, storage, command):
    path = write("base: {env: Pendulum-v1, env_step: 10}")
    with pytest.raises(InputError, match=r"line 1: .*Did you mean 'env_steps'") as raised:
        getattr(robust_rllib, name)(path, storage)
    assert command(name, path, "--storage", storage) == (2, f"Error: {raised.value}\n")


@pytest.mark.parametrize("function", [check, plan, robust_rllib.run])
def test_an_exception_quotes_no_secret(function, tmp_path):
    secret = "".join(["open", "-sesame-", "42"])
    with pytest.raises(InputError, match="api_token") as raised:
        function({"base": {"env": "Pendulum-v1", "env_steps": 10, "env_kwargs": {"api_token": secret}}}, tmp_path)
    assert secret not in "".join(traceback.format_exception(raised.value))


def test_plan_has_the_counts(storage):
    summary = plan(STUDY, storage, seeds=5, only="method=steady").summary
    assert (summary["trials"], summary["finished"], summary["remaining"]) == (5, 3, 2)


def test_report_has_its_tables_and_figures(storage):
    written = report(STUDY, storage)
    assert written.data["returns"].set_index("method")["return.mean"].to_dict() == {"steady": 11, "erratic": 7}
    assert "11.0 ± 0.6 (3)" in written.tables["returns"].to_string()
    assert written.figures["learning-curves"]._repr_png_().startswith(b"\x89PNG")
    assert written.page == str(storage / "reports/swing/index.html")
    assert len(load_results(STUDY, storage).trials) == 6


def test_sync_counts_the_trials(storage):
    assert sync(storage).updated == {"swing": 6}


def test_a_loaded_policy_plays_the_episode_that_evaluate_scores_and_export_writes(filled, storage, tmp_path):
    policy, env = load_policy(STUDY, storage), gym.make("Pendulum-v1")
    assert policy.trial_id == filled.trials[1].id == load_policy(policy.trial_id[:6], storage=storage).trial_id
    exported = onnxruntime.InferenceSession(os.fspath(export(STUDY, storage, output=tmp_path / "swing.onnx")))
    (observation, _), total = env.reset(seed=draw_seed(stream(1, "evaluation", 0))), 0
    for _ in range(200):
        action = policy.act(observation)
        assert action in env.action_space
        assert action == pytest.approx(exported.run(None, {"observations": observation[None]})[0][0], abs=1e-5)
        observation, reward, *_ = env.step(action)
        total += reward
    assert evaluate(STUDY, storage, deterministic=True, episodes=1).returns == [pytest.approx(total)]


def test_sampled_actions_follow_the_seed(storage):
    def draws(seed):
        policy = load_policy(STUDY, storage, seed=seed)
        return [policy.act([0, 1, 0], deterministic=False).item() for _ in range(5)]

    assert draws(1) == draws(1) != draws(2)


def test_a_policy_needs_neither_ray_nor_torch(filled, storage):
    script = (
        "import sys, robust_rllib; robust_rllib.load_policy(*sys.argv[1:]).act([0, 1, 0]); "
        "print(sorted({'ray', 'torch', 'mlflow'} & sys.modules.keys()))"
    )
    words = [sys.executable, "-c", script, filled.trials[0].id, storage]
    assert subprocess.run(words, capture_output=True, text=True, check=True).stdout == "[]\n"


LEAVES = st.sampled_from(
    [
        spaces.Box(-1, 1, ()),
        spaces.Box(0, 255, (2, 3, 1), np.uint8),
        spaces.Discrete(3, start=-1),
        spaces.MultiDiscrete([[2, 3], [4, 2]], start=[[1, 0], [0, 5]]),
        spaces.MultiBinary([2, 2]),
        spaces.OneOf([spaces.Discrete(2), spaces.Box(0, 1, (3,))]),
    ]
)
SPACES = st.recursive(
    LEAVES,
    lambda inner: (
        st.lists(inner, min_size=1, max_size=3).map(spaces.Tuple)
        | st.dictionaries(st.sampled_from(["z", "a", 3]), inner, min_size=1).map(lambda d: spaces.Dict([*d.items()]))
    ),
    max_leaves=6,
)


@given(SPACES, st.integers(0, 100))
def test_a_stored_layout_flattens_as_gymnasium_does(space, seed):
    space.seed(seed)
    value = space.sample()
    rebuilt = space_of(layout_of(space), spaces.flatdim(space))
    assert spaces.flatten(rebuilt, value).tolist() == pytest.approx(spaces.flatten(space, value).tolist())


def test_act_takes_nested_observations_without_their_environment(stored):
    space = spaces.Dict([("room", spaces.Discrete(3, start=1)), ("camera", spaces.Box(0, 1, (2, 2, 3)))])
    inner = policy_for(space, spaces.Discrete(4, start=10))
    policy = load_policy(*stored(inner))
    space.seed(0)
    samples = [space.sample() for _ in range(40)]
    actions = [policy.act(dict(reversed(each.items()))) for each in samples]
    assert actions == inner.act(np.float32([spaces.flatten(space, each) for each in samples])).tolist()
    assert len(set(actions)) > 1 and {type(each) for each in actions} == {int}
    for wrong, message in [
        ({"room": 0}, r"observation\['room'\] is 0"),
        ({"camera": np.zeros((3, 2, 2))}, r"\(3, 2, 2\), where training had \(2, 2, 3\)"),
        ({"camera": np.zeros((5, 2, 2, 3))}, "one observation at a time"),
        ({"camera": np.full((2, 2, 3), np.inf)}, "NaN or infinity"),
    ]:
        with pytest.raises(InputError, match=message):
            policy.act(samples[0] | wrong)


def test_a_released_policy_has_no_layout_and_no_code_is_run_to_find_it(stored):
    space = spaces.Discrete(16)
    inner = policy_for(space, spaces.Discrete(4), stores_layout=False)
    expected = inner.act(np.eye(16, dtype=np.float32)).tolist()
    assert list(map(load_policy(*stored(inner, "FrozenLake-v1")).act, range(16))) == expected
    with pytest.raises(InputError, match="give load_policy the observation_space"):
        load_policy(*stored(inner)).act(3)
    assert list(map(load_policy(*stored(inner), observation_space=space).act, range(16))) == expected
    with pytest.raises(InputError, match="trained on 16 numbers"):
        load_policy(*stored(inner), observation_space=spaces.Discrete(15))


@pytest.mark.parametrize("layout", [["numbers", [10**6, 10**6]], ["numbers", [2]], ["code", "os"], 3])
def test_a_wrong_layout_is_damage(stored, layout):
    policy = policy_for(spaces.Box(0, 1, (3,)), spaces.Discrete(2))
    arrays = policy.to_arrays() | {"layout": np.array(json.dumps(layout))}
    with pytest.raises(InputError, match="is damaged"):
        load_policy(*stored(SimpleNamespace(to_arrays=lambda: arrays)))


def test_a_doubtful_result_warns_in_python(storage):
    with pytest.warns(UserWarning, match="2 episodes had not ended after 7 steps"):
        evaluate(STUDY, storage, max_steps=7)
    with pytest.raises(InputError, match="episodes: 0 is not valid"):
        evaluate(STUDY, storage, episodes=0)


def test_training_stores_the_layout(build):
    config = robust_rllib.PaperPPOConfig().environment("Blackjack-v1").training(train_batch_size=100)
    arrays = build(config).policy().to_arrays()
    assert Policy.from_arrays(arrays).observations == gym.make("Blackjack-v1").observation_space
