"""Images, networks of one's own, actions of several entries and masks, from training to ONNX."""

import gymnasium as gym
import numpy as np
import onnxruntime
import pytest
import torch
from configs import assert_restored_copies_continue_exactly, learner_of, small
from gymnasium import spaces
from numpy.testing import assert_allclose
from trials import environment, train, trial

from robust_rllib.errors import ContractError, InputError
from robust_rllib.networks.cnn import Cnn
from robust_rllib.networks.encoder import RowEncoder
from robust_rllib.policy.export import to_onnx
from robust_rllib.policy.policy import Policy
from robust_rllib.runner.preflight import preflight
from robust_rllib.spec.experiment import load_experiment
from robust_rllib.store.store import Store

CNN, OWN = {"network": {"type": "cnn", "channels": [8]}}, {"network": {"type": "tasks:Regularised"}}
PPO = {"gamma": 0, "lr": 1e-2, "max_kl": 0.05, "minibatch_size": 100, "policy_steps": 20, "value_steps": 2}
REPLAY = {"gamma": 0, "lr": 3e-3, "train_every": 50, "gradient_steps": 20}


@pytest.mark.parametrize(
    ("name", "env", "keys", "training", "steps"),
    [
        ("ppo", "Spot", {}, PPO | CNN | {"lr": 3e-3}, 8000),
        ("dqn", "Spot", {"gauge": True}, REPLAY | CNN, 2000),
        ("td3", "Spot", {"continuous": True}, REPLAY | CNN, 3000),
        ("sac", "Spot", {"continuous": True}, REPLAY | CNN | {"initial_alpha": 0.1}, 3000),
        ("ppo", "Dials", {}, PPO, 6000),
        ("ppo", "Dials", {"binary": True}, PPO | OWN, 4000),
        ("ppo", "Shelf", {}, PPO, 4000),
        ("ppo", "Shelf", {"entries": 2}, PPO, 4000),
        ("dqn", "Shelf", {}, REPLAY | {"gamma": 0.5}, 2000),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
@pytest.mark.slow
def test_it_learns_and_its_export_agrees(ray_session, tmp_path, name, env, keys, training, steps):
    """A random policy scores at most 5 of 10 on each."""
    store, named = Store(str(tmp_path)), {"env": f"tasks:{env}-v0", "env_kwargs": keys}
    scoring = {"episodes": 20, "deterministic": True}
    record = train(trial(name, training, **named, env_steps=steps, evaluation=scoring), store)
    assert record.score > 8
    assert record.normalized == (["observations"] if keys.get("gauge") else [])

    policy, made = Policy.from_arrays(store.arrays("policies", record.id)), environment(**named)
    session = onnxruntime.InferenceSession(to_onnx(policy, {}).SerializeToString())
    assert made.action_space == policy.actions.space
    rows = np.array([made.reset(seed=seed)[0] for seed in range(50)])
    (actions,) = session.run(None, {"observations": rows})
    assert_allclose(actions, policy.act(rows), atol=1e-4, strict=True)
    rewards = [(made.reset(seed=seed), made.step(action)[1])[1] for seed, action in enumerate(actions)]
    assert np.mean(rewards) > 0.7


@pytest.mark.parametrize(
    ("name", "env"), [("ppo", "Pendulum-v1"), ("dqn", "CartPole-v1"), ("td3", "Pendulum-v1"), ("sac", "Pendulum-v1")]
)
def test_a_network_with_dropout_and_statistics_resumes_exactly(build, tmp_path, name, env):
    config = small(name, env, **OWN, **({"minibatch_size": 100} if name == "ppo" else {}))
    original = build(config)
    original.train()
    torch.rand(1)  # as other code in the process may
    assert_restored_copies_continue_exactly(original, lambda: build(config), tmp_path)
    with pytest.raises(InputError, match="saved weights are of another network"):
        build(small(name, env)).set_state(original.get_state())


def test_the_stored_policy_acts_as_the_live_one_and_names_no_file(build):
    algorithm = build(small("ppo", "Pendulum-v1", **OWN).env_runners(num_env_runners=1))
    algorithm.train()
    rows, live = algorithm.latest.batch["obs"], algorithm.policy()
    arrays = live.to_arrays()
    assert_allclose(Policy.from_arrays(arrays).act(rows), live.act(rows), atol=1e-5)
    assert b".py" not in arrays["encoder"].tobytes()
    (remote,) = algorithm.env_runner_group.foreach_env_runner(
        lambda runner: runner.module.policy().act(rows), local_env_runner=False
    )
    assert_allclose(remote, live.act(rows), atol=1e-5)


def test_replay_holds_images_as_bytes(build):
    algorithm = build(small("dqn", "tasks:Spot-v0", env_config={"gauge": True}, **CNN))
    algorithm.train()
    held = learner_of(algorithm).replay.get_state()["columns"]
    assert (held["pixels"].nbytes, held["obs"].nbytes) == (1000 * 192, 1000 * 4)


@pytest.mark.parametrize(
    ("shape", "channels", "features"),
    [
        ((84, 84, 3), 3, 42 * 42),
        ((4, 84, 84), 4, 42 * 42),
        ((7, 7, 20), 20, 16),
        ((4, 9, 6, 3), 12, 30),
        ((5, 8), 1, 20),
    ],
)
def test_the_cnn_finds_the_channels(shape, channels, features):
    space = spaces.Box(0, 255, shape, np.uint8)
    encoder = RowEncoder(space, Cnn(space, [1]))
    assert next(encoder.parameters()).shape[1] == channels
    assert encoder.encode(np.zeros((2, encoder.inputs))).shape == (2, features)


def test_a_network_gets_observations_in_their_own_structure():
    space = spaces.Dict(
        b=spaces.Tuple([spaces.Discrete(3), spaces.Box(0, 9, (2,))]), a=spaces.Box(0, 10, (2, 2), np.uint8)
    )
    given = {"a": np.uint8([[0, 5], [10, 1]]), "b": (2, np.float32([8, 9]))}
    seen = RowEncoder(space, None).unflatten(torch.tensor(gym.spaces.flatten(space, given)[None]).float())
    assert_allclose(seen["a"], [[[0, 0.5], [1, 0.1]]])
    assert [part.tolist() for part in seen["b"]] == [[[0, 0, 1]], [[8, 9]]]


@pytest.mark.parametrize("corrector", ["re", "drc", "gdrc", "mrc"])
def test_the_reward_critics_read_small_images(build, corrector):
    noise = {"type": "gcm", "bins": 2, "rate": 0.2}
    rewards = {"reward_range": [-0.5, 1.5], "perturbation": noise, "corrector": {"type": corrector}}
    training = CNN | {"train_batch_size": 2000, "policy_steps": 1, "value_steps": 1}
    algorithm = build(small("ppo", "tasks:Spot-v0", env_config={"side": 2}, rewards=rewards, **training))
    for _ in range(4):
        metrics = algorithm.train()["metrics"]
    # RE gives the mean observed reward, which is 0.2 from the true one at best. The others give the mode.
    assert metrics["reward_error"] < (0.3 if corrector == "re" else 0.75 * metrics["observed_error"])


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ("env: Pendulum-v1, algorithm: {type: ppo, network: {type: cnn}}", "network.type: .*cnn needs an image"),
        ("env: Pendulum-v1, algorithm: {type: ppo, network: {type: cnm}}", "Did you mean 'cnn'"),
        ("env: Pendulum-v1, algorithm: {type: ppo, network: {type: mlp, channels: [4]}}", "unknown key"),
        ("env: Pendulum-v1, algorithm: {type: ppo, network: {type: 'tasks:Spot'}}", "Derive it from torch.nn.Module"),
        ("env: Pendulum-v1, algorithm: {type: ppo, network: {type: 'tasks:Pooled'}}", "a row of features"),
        ("env: Pendulum-v1, algorithm: {type: ppo, network: {type: 'tasks:Branching'}}", "cannot be exported"),
        ("env: Pendulum-v1, algorithm: {type: ppo, network: {type: 'tasks:AlwaysNoisy'}}", "no random numbers"),
        ("env: Pendulum-v1, algorithm: {type: ppo, network: {type: 'tasks:Centred'}}", "must not mix the rows"),
        (
            "env: Pendulum-v1, algorithm: {type: ppo, network: {type: 'tasks:Regularised', width: no}}",
            "boolean or text",
        ),
        ("env: Pendulum-v1, algorithm: {type: ppo, minibatch_size: 5000}", "lower it to train_batch_size"),
        ("env: 'tasks:Dials-v0', algorithm: {type: dqn}", "cannot act in MultiDiscrete.* Use ppo"),
        ("env: 'tasks:Shelf-v0', env_kwargs: {flags: 3}, algorithm: {type: dqn}", "MultiBinary of 4 flags"),
        (
            "env: 'tasks:Spot-v0', env_kwargs: {side: 32}, algorithm: {type: ppo, network: {type: cnn}}, "
            "corrector: {type: mrc}",
            "corrector.type: .* these images have 3,072",
        ),
    ],
)
def test_what_cannot_work_is_refused_before_training(write, keys, message):
    with pytest.raises(InputError, match=message):
        preflight(load_experiment(write(f"base: {{env_steps: 1000, {keys}}}")))


@pytest.mark.parametrize(
    ("env", "keys", "training", "message"),
    [("Shelf", {"empty": True}, {}, "allows no action"), ("Spot", {"scaled": True}, CNN, "not whole numbers")],
)
def test_an_observation_that_breaks_its_promise_is_named(build, env, keys, training, message):
    with pytest.raises(ContractError, match=message):
        build(small("ppo", f"tasks:{env}-v0", env_config=keys, **training)).train()
