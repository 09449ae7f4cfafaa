import copy

import numpy as np
import pytest
import torch
from configs import learner_of, small
from hypothesis import given
from hypothesis import strategies as st
from reference import as_sequential, assert_same_weights
from torch.testing import assert_close

from robust_rllib.algorithms.returns import q_bias
from robust_rllib.algorithms.td3.learner import eta, penalised_value


@pytest.mark.parametrize(
    ("env_steps", "expected"), [(0, -0.94353), (80_000, -0.39926), (160_000, -0.0036), (1_200_000, 1.00782)]
)
def test_eta_by_hand(env_steps, expected):
    assert eta(2, 5, env_steps, 10_000) == pytest.approx(expected, abs=1e-4)


@given(st.integers(0, 10**7))
def test_alpha_one_and_kappa_zero_give_the_minimum(env_steps):
    q_values = torch.randn(2, 50, generator=torch.Generator().manual_seed(env_steps))
    assert_close(penalised_value(q_values, eta(1, 0, env_steps, 10_000)), q_values.amin(0))


def test_the_spread_is_the_population_one_and_a_single_critic_has_none():
    assert penalised_value(torch.tensor([[1.0], [5.0]]), 2).item() == 3 - 2 * 2
    assert penalised_value(torch.tensor([[7.0]]), 2).item() == 7


def test_q_bias_by_hand():
    # Returns are 1.5 and 1 where the episode terminates. The cut one after it is all bootstrap.
    terminated, ends = np.array([False, True, False]), np.array([False, True, True])
    q_values, ones = np.array([2.5, 3.0, 99.0]), np.ones(3)
    assert q_bias(q_values, 50 * ones, ones, terminated, ends, 0.5) == pytest.approx(1.5)
    assert q_bias(q_values[2:], ones[2:], ones[2:], terminated[2:], ends[2:], 0.5) is None


def test_ader_at_alpha_one_and_kappa_zero_trains_exactly_as_td3(build):
    pair = build(small("td3", "Pendulum-v1")), build(small("ader", "Pendulum-v1", alpha=1, kappa=0, eta_hold=7))
    assert pair[0].train()["metrics"] == pair[1].train()["metrics"]


def test_eta_holds_for_m_updates(build):
    algorithm = build(small("ader", "Pendulum-v1", warmup_steps=0, eta_steps=100, eta_hold=250))
    etas = [algorithm.train()["metrics"]["eta"] for _ in range(5)]  # 100 updates each
    assert etas == pytest.approx([eta(2, 5, steps, 100) for steps in (0, 0, 2500, 2500, 5000)])


def test_aders_updates_match_plain_torch(build):
    algorithm = build(small("ader", "Hopper-v5", lr=1e-2, tau=0.1, warmup_steps=5000))
    algorithm.train()
    learner = learner_of(algorithm)
    sampled, rng, nets = learner.replay.get(np.arange(128)), copy.deepcopy(learner.rng), learner.nets
    assert sampled["terminateds"].any()
    actor = as_sequential(nets.actor)
    critics = torch.nn.ModuleList(as_sequential(nets.critics, k) for k in range(2))
    target_actor, target_critics = copy.deepcopy(actor), copy.deepcopy(critics)
    actor_optimizer, critic_optimizer = (torch.optim.Adam(net.parameters(), 1e-2) for net in (actor, critics))
    minibatches = [slice(start, start + 32) for start in range(0, 128, 32)]
    learner.train_on(sampled)

    for update, rows in enumerate(minibatches, 1):
        batch = {key: torch.tensor(column[rows]).float() for key, column in sampled.items()}
        with torch.no_grad():
            action = target_actor(batch["new_obs"]).tanh()
            noise = torch.tensor(rng.standard_normal((32, 3), np.float32)) * 0.2
            action = (action + noise.clamp(-0.5, 0.5)).clamp(-1, 1)
            next_q = torch.cat([critic(torch.cat([batch["new_obs"], action], 1)) for critic in target_critics], 1)
            value = next_q.mean(1) - eta(2, 5, 0, 10_000) * next_q.std(1, correction=0)
            target = batch["rewards"] + 0.99 * (1 - batch["terminateds"]) * value
        critic_optimizer.zero_grad()
        pairs = torch.cat([batch["obs"], batch["actions"]], 1)
        sum((critic(pairs)[:, 0] - target).square().mean() for critic in critics).backward()
        critic_optimizer.step()
        if update % 2 == 0:
            actor_optimizer.zero_grad()
            (-critics[0](torch.cat([batch["obs"], actor(batch["obs"]).tanh()], 1)).mean()).backward()
            actor_optimizer.step()
            for slow, fast in ((target_actor, actor), (target_critics, critics)):
                for old, new in zip(slow.parameters(), fast.parameters(), strict=True):
                    old.data = 0.9 * old.data + 0.1 * new.data

    assert_same_weights(nets.actor, actor)
    assert_same_weights(nets.target_actor, target_actor)
    for member in range(2):
        assert_same_weights(nets.critics, critics[member], member)
        assert_same_weights(nets.target_critics, target_critics[member], member)


def test_training_explores_with_the_stated_noise(build):
    algorithm = build(small("td3", "Hopper-v5", warmup_steps=0, lr=1e-12))
    algorithm.train()
    steps = learner_of(algorithm).replay.get(np.arange(1000))
    noise = steps["actions"] - algorithm.policy().choose(steps["obs"])
    assert noise.std(0) == pytest.approx([0.1] * 3, rel=0.1)
    assert noise.mean(0) == pytest.approx([0] * 3, abs=0.01)


def test_it_learns_within_asymmetric_bounds(build):
    algorithm = build(small("ader", "toys:Aim-v0", gamma=0, lr=3e-3, gradient_steps=50))
    for _ in range(2):
        metrics = algorithm.train()["metrics"]
    assert algorithm.policy().act(np.array([[-0.5], [0.5]]))[:, 0] == pytest.approx([3, 5], abs=0.3)
    assert {"eta", "q_spread", "q_bias", "fall_rate"} <= metrics.keys()
