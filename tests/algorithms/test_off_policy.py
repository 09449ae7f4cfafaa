import tracemalloc

import numpy as np
import pytest
import torch
from configs import learner_of, small
from numpy.testing import assert_array_equal

from robust_rllib.algorithms.dqn.learner import best_values
from robust_rllib.algorithms.replay import ReplayBuffer
from robust_rllib.errors import InputError


def steps(start, stop, width=1):
    numbers = np.arange(start, stop)
    states = np.repeat(numbers[:, None], width, 1).astype(np.float32)
    return {"obs": states, "new_obs": states, "actions": numbers, "rewards": numbers * 1.0, "terminateds": numbers < 0}


def test_a_full_buffer_holds_the_latest_steps_and_restores_with_its_stream():
    buffer, restored = ReplayBuffer(10, np.random.default_rng(0)), ReplayBuffer(10, np.random.default_rng(1))
    for start in range(0, 27, 3):
        buffer.add(steps(start, start + 3))
    restored.set_state(buffer.get_state())
    drawn = buffer.draw(500)
    assert set(drawn) == set(range(17, 27))
    assert_array_equal(restored.draw(500), drawn)
    assert_array_equal(restored.get(drawn)["rewards"], drawn)


def test_a_million_steps_take_the_memory_of_their_arrays():
    chunk = steps(0, 1000, width=11)
    raw = 1000 * sum(column.nbytes for column in chunk.values())
    tracemalloc.start()
    buffer = ReplayBuffer(1_000_000, np.random.default_rng(0))
    for _ in range(1100):
        buffer.add(chunk)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert raw <= peak < 1.01 * raw


@pytest.mark.parametrize("name", ["td3", "dqn"])
@pytest.mark.parametrize(("terminates", "value"), [(True, 1), (False, 2)])
def test_a_time_limit_bootstraps_and_termination_does_not(build, name, terminates, value):
    env_config = {"length": 1, "terminates": terminates, "discrete": name == "dqn"}
    training = {"gamma": 0.5, "lr": 1e-2, "warmup_steps": 0, "train_every": 50, "gradient_steps": 20}
    training |= {"tau": 0.2} if name == "td3" else {}
    metrics = build(small(name, "toys:Count-v0", env_config=env_config, **training)).train()["metrics"]
    assert metrics["q_mean"] == pytest.approx(value, abs=0.1)
    assert metrics["fall_rate"] == terminates


def test_replay_holds_observed_rewards_and_batches_are_corrected_when_sampled(build):
    rewards = {"perturbation": {"type": "toys:AddHundred"}, "corrector": {"type": "toys:Spy"}}
    algorithm = build(small("td3", "toys:Count-v0", rewards=rewards, buffer_capacity=700).environment(normalize=False))
    learner, trained_on = learner_of(algorithm), []
    learner.train_on = lambda sampled: (trained_on.append(sampled), setattr(learner, "updates", 10**9))
    metrics = algorithm.train()["metrics"]
    held = learner.replay.get(np.arange(300, 1000))
    assert_array_equal(held["rewards"], held["new_obs"][:, 0] + 100)
    assert_array_equal(trained_on[0]["rewards"], trained_on[0]["new_obs"][:, 0])
    assert [len(fresh) for fresh in learner.corrector.shown] == [250] * 4
    assert (metrics["observed_error"], metrics["reward_error"]) == (100, 0)


def test_a_rehearsing_critic_still_corrects_old_steps(build):
    noise = {"type": "gcm", "bins": 2, "rate": 0.3}
    rewards = {"reward_range": [-2, 2], "perturbation": noise, "corrector": {"type": "drc"}}
    errors = []
    for rehearsal in (0, 500):
        config = small("dqn", "CartPole-v1", rewards=rewards, corrector_interval=100, corrector_rehearsal=rehearsal)
        algorithm = build(config)
        errors.append([algorithm.train()["metrics"]["reward_error"] for _ in range(3)][-1])
    assert errors[1] < errors[0] / 2


def test_gdrcs_range_follows_fresh_rewards_while_its_critics_rehearse(build):
    gdrc = {"type": "gdrc", "candidates": [2, 4], "window": 2, "hidden": [4], "steps": 1}
    config = small("td3", "toys:Count-v0", env_config={"length": 2000}, rewards={"corrector": gdrc}, warmup_steps=5000)
    algorithm = build(config)
    learner, shown = learner_of(algorithm), []
    update = learner.corrector.update
    learner.corrector.update = lambda fresh: (shown.append(fresh), update(fresh))[1]
    metrics = algorithm.train()["metrics"]  # step n pays n
    assert [metrics["critic_range_low"], metrics["critic_range_high"]] == pytest.approx([505.99, 995.01])
    assert_array_equal(shown[-1].rewards[~shown[-1].rehearsed], np.arange(751, 1001))
    assert shown[-1].rehearsed.sum() == 1000
    assert shown[-1].rewards.min() < 100


def test_dqns_epsilon_falls_linearly(build):
    learner = learner_of(build(small("dqn", "CartPole-v1")))
    assert [learner.nets.policy(at).noise for at in (0, 4000, 8000, None)] == pytest.approx([1, 0.52, 0.04, 0.04])


def test_pixels_are_held_as_bytes_and_come_back_whole():
    rows = np.float32([[0.5, 0, 255, -3], [1.5, 7, 128, 1e6]])
    buffer, restored = (
        ReplayBuffer(10, np.random.default_rng(0), np.array([False, True, True, False])) for _ in range(2)
    )
    buffer.add(steps(0, 2) | {"obs": rows, "new_obs": rows[::-1]})
    held = buffer.get_state()["columns"]
    assert (held["pixels"].nbytes, held["obs"].nbytes) == (4, 16)
    restored.set_state(buffer.get_state())
    assert_array_equal(restored.get(np.arange(2))["obs"], rows, strict=True)
    assert_array_equal(restored.get(np.arange(2))["new_obs"], rows[::-1])


def test_a_buffer_beyond_any_memory_is_refused():
    with pytest.raises(InputError, match=r"Lower algorithm\.buffer_capacity"):
        ReplayBuffer(10**9, np.random.default_rng(0)).add(steps(0, 1, width=10**6))


def test_dqns_target_takes_the_best_allowed_action():
    allowed = torch.tensor([[True, False, True], [False, False, False]])
    assert best_values(torch.tensor([[1.0, 9, 2], [4, 5, 3]]), allowed).tolist() == [2, 5]
