import numpy as np
import pytest
import torch
from configs import assert_restored_copies_continue_exactly, learner_of, small
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from reference import as_sequential, assert_same_weights
from torch.distributions import Categorical, Normal
from torch.testing import assert_close

from robust_rllib import PPOLearner
from robust_rllib.algorithms.ppo import module
from robust_rllib.algorithms.ppo.learner import approximate_kl, clip_fraction, clipped_surrogate, with_advantages


def test_advantages_by_hand():
    # One environment terminates, then is cut by the fragment's end; the other meets a time limit.
    batch = {
        "obs": np.array([1.0, 2, 3, 4]),
        "new_obs": np.array([2.0, 9, 6, 8]),
        "rewards": np.array([1.0, 1, 1, 1]),
        "terminateds": np.array([False, True, False, False]),
        "truncateds": np.array([False, False, False, True]),
        "environment": np.array([0, 0, 0, 1]),
    }
    result = with_advantages(batch, batch["obs"], batch["new_obs"], gamma=0.5, gae_lambda=0.5)
    assert_allclose(result["value_targets"], [1.5, 1, 4, 5])
    advantages = np.array([1 + 0.25 * -1, -1, 1, 1])
    assert_allclose(result["advantages"], (advantages - advantages.mean()) / advantages.std())

    as_terminal = with_advantages(batch, batch["obs"], batch["new_obs"], 0.5, 0.5, bootstrap_time_limits=False)
    assert_allclose(as_terminal["value_targets"], [1.5, 1, 4, 1])


def clipped_loss(log_probs, old_log_probs, advantages):
    ratios = (log_probs - old_log_probs).exp()
    return -torch.minimum(ratios * advantages, ratios.clamp(0.8, 1.2) * advantages).mean()


def test_the_losses_by_hand():
    log_ratios, advantages = torch.tensor([1.5, 1.5, 0.5, 0.5, 1.1]).log(), torch.tensor([2.0, -2, 2, -2, 1])
    assert clipped_surrogate(log_ratios, advantages, 0.2) == pytest.approx(-(2.4 - 3 + 1 - 1.6 + 1.1) / 5, abs=1e-6)
    assert clip_fraction(log_ratios, 0.2) == pytest.approx(0.8)
    assert approximate_kl(log_ratios, few_rows=False) == pytest.approx(-np.log(0.61875) / 5)
    assert approximate_kl(log_ratios, few_rows=True) == pytest.approx((0.1 - np.log(0.61875)) / 5)


@given(st.integers(0, 1000), st.lists(st.integers(1, 4), min_size=1, max_size=3))
def test_the_distributions_match_torchs(seed, counts):
    torch.manual_seed(seed)
    outputs, log_std = torch.randn(50, sum(counts)), torch.randn(sum(counts)) / 4
    normal = Normal(outputs, log_std.exp())
    samples = normal.sample()
    assert_close(module.gaussian_log_prob(outputs, log_std, samples), normal.log_prob(samples).sum(1))
    assert_close(module.gaussian_entropy(log_std), normal.entropy()[0].sum())

    allowed = torch.cat([part >= part.median(1, True).values for part in torch.rand_like(outputs).split(counts, 1)], 1)
    entries = [Categorical(logits=part) for part in outputs.masked_fill(~allowed, -torch.inf).split(counts, 1)]
    choices = torch.stack([entry.sample() for entry in entries], 1)
    chances = module.log_chances(outputs, counts, allowed)
    expected = sum(entry.log_prob(choice) for entry, choice in zip(entries, choices.T, strict=True))
    assert_close(module.categorical_log_prob(chances, counts, choices), expected)
    assert_close(module.categorical_entropy(chances), sum(entry.entropy() for entry in entries))


@pytest.mark.parametrize("bonus", [0, 0.05])
def test_an_iteration_on_mujoco_matches_plain_torch(build, bonus):
    algorithm = build(small("ppo", "Hopper-v5", train_batch_size=1200, lr=3e-3, policy_steps=40, entropy_coeff=bonus))
    nets = learner_of(algorithm).nets
    actor, value = as_sequential(nets.actor), as_sequential(nets.value)
    log_std = nets.log_std.detach().clone().requires_grad_()
    metrics = algorithm.train()["metrics"]

    fresh = algorithm.latest.batch
    values = [value(torch.tensor(fresh[name]))[:, 0].detach().numpy() for name in ("obs", "new_obs")]
    batch = {name: torch.tensor(column).float() for name, column in with_advantages(fresh, *values, 0.99, 0.97).items()}

    def log_probs():
        return Normal(actor(batch["obs"]), log_std.exp()).log_prob(batch["actions"]).sum(1)

    old, optimizer, steps = log_probs().detach(), torch.optim.Adam([*actor.parameters(), log_std], 3e-3), 0
    while (old - log_probs()).mean() <= 0.015 and steps < 40:
        optimizer.zero_grad()
        entropy = Normal(0, log_std.exp()).entropy().sum()
        (clipped_loss(log_probs(), old, batch["advantages"]) - bonus * entropy).backward()
        optimizer.step()
        steps += 1
    optimizer = torch.optim.Adam(value.parameters(), 1e-3)
    for _ in range(10):
        optimizer.zero_grad()
        (value(batch["obs"])[:, 0] - batch["value_targets"]).square().mean().backward()
        optimizer.step()

    assert metrics["policy_steps"] == steps < 40
    assert metrics["entropy"] == pytest.approx(Normal(0, log_std.exp()).entropy().sum().item(), abs=1e-4)
    clipped = ((log_probs() - old).exp() - 1).abs() > 0.2
    assert metrics["clip_fraction"] == pytest.approx(clipped.float().mean().item(), abs=0.003)
    unexplained = (batch["value_targets"] - batch["vf_preds"]).var() / batch["value_targets"].var()
    assert metrics["explained_variance"] == pytest.approx(1 - unexplained.item(), abs=1e-4)
    assert_same_weights(nets.actor, actor)
    assert_close(nets.log_std.data, log_std.data, atol=1e-4, rtol=0)
    assert_same_weights(nets.value, value)


@pytest.mark.parametrize(("corrector", "low", "high"), [(None, 8, 10), ({"type": "toys:Zeros"}, 0, 5.5)])
def test_it_learns_from_nested_observations_unless_a_corrector_returns_zeros(build, corrector, low, high):
    algorithm = build(small("ppo", "toys:Match-v0", lr=1e-2, gamma=0, rewards={"corrector": corrector}))
    for _ in range(25):
        metrics = algorithm.train()["metrics"]
    assert low <= metrics["observed_return"] <= high


def test_minibatches_pass_over_every_row_in_a_new_order(build):
    seen = []

    class Watching(PPOLearner):
        def compute_loss_for_module(self, *, batch, **others):
            seen.append(batch["actions"][:, 0].tolist())
            return super().compute_loss_for_module(batch=batch, **others)

    config = small("ppo", "toys:Aim-v0", minibatch_size=150, policy_steps=6, value_steps=3, max_kl=None)
    algorithm = build(config.learners(learner_class=Watching))
    algorithm.train()
    assert [len(rows) for rows in seen] == [134, 133, 133] * 3
    passes = [[value for rows in seen[start : start + 3] for value in rows] for start in (0, 3, 6)]
    assert all(sorted(each) == sorted(algorithm.latest.batch["actions"][:, 0].tolist()) for each in passes)
    assert passes[0] != passes[1] != passes[2]


def test_lambda_returns_by_hand():
    batch = {
        "rewards": np.array([1.0, 1, 1]),
        "terminateds": np.array([False, True, False]),
        "truncateds": np.array([False, False, True]),
        "environment": np.array([0, 0, 0]),
    }
    result = with_advantages(batch, np.array([1.0, 2, 3]), np.array([2.0, 9, 6]), 0.5, 0.5, True, "lambda_return")
    # The first is an even mixture of the one-step return, 1 + 0.5 x 2, and the whole one, 1 + 0.5 x 1.
    assert_allclose(result["value_targets"], [1.75, 1, 4])


def test_bootstrapped_time_limits_neither_saturate_the_value_network_nor_leave_it_wild_about_unseen_states(build):
    """Reacher's rewards are negative, and a policy that spins the arm reaches speeds that were never seen."""
    algorithm = build(small("ppo", "Reacher-v5", hidden=[64, 32], value_steps=80, clip_actions=False))
    for _ in range(10):
        algorithm.train()
    nets, states = learner_of(algorithm).nets, torch.tensor(algorithm.latest.batch["obs"])
    spinning = states.clone()
    spinning[:, 6:8] *= 5
    with torch.no_grad():
        assert (nets.value[:-1](states).abs() > 0.99).float().mean() < 0.6
        usual, unseen = (nets.as_values(nets.value(each)) for each in (states, spinning))
    assert unseen.max() < usual.mean() / 2 < -20


@pytest.mark.parametrize(("env", "keys"), [("Hopper-v5", {}), ("Reacher-v5", {"bootstrap_time_limits": False})])
def test_the_values_are_the_papers_where_no_time_limit_bootstraps(build, env, keys):
    algorithm = build(small("ppo", env, **keys))
    algorithm.train()
    nets = learner_of(algorithm).nets
    assert (nets.value_level, nets.value_scale) == (0, 1)


def test_the_level_and_the_scale_of_values_by_hand(build):
    algorithm = build(small("ppo", "Pendulum-v1", gamma=0, normalize_values=True, zero_output_layers=True))
    algorithm.train()
    nets, rewards = learner_of(algorithm).nets, algorithm.latest.batch["rewards"]
    assert float(nets.value_level) == pytest.approx(rewards.mean())
    assert float(nets.value_scale) == pytest.approx(0.8 + 0.2 * rewards.std())


def test_with_zero_output_layers_the_policy_stays_uniform_until_a_reward_comes(build):
    keys = {"zero_output_layers": True, "normalize_values": True, "rewards": {"corrector": {"type": "toys:Zeros"}}}
    algorithm = build(small("ppo", "CartPole-v1", **keys))
    for _ in range(3):
        algorithm.train()
    assert not algorithm.policy().outputs(algorithm.latest.batch["obs"]).any()


def test_the_policy_is_a_moving_average_of_the_actor_that_explores(build, tmp_path):
    config = small("ppo", "Pendulum-v1", policy_tau=0.25, normalize_values=True, grad_clip=0.5)
    averaged, plain = build(config), build(small("ppo", "Pendulum-v1", normalize_values=True, grad_clip=0.5))
    expected = plain.policy().layers[0][0].copy()
    for _ in range(3):
        assert averaged.train()["metrics"] == plain.train()["metrics"]
        expected += 0.25 * (plain.policy().layers[0][0] - expected)
    assert_allclose(averaged.policy().layers[0][0], expected, atol=1e-6)
    assert_restored_copies_continue_exactly(averaged, lambda: build(config), tmp_path)
    restored = build(config)
    restored.restore_from_path(tmp_path)
    assert_allclose(restored.policy().layers[0][0], expected, atol=1e-6)


def test_the_scale_of_values_does_not_vanish_once_rewards_have_stopped(build):
    keys = {"normalize_values": True, "rewards": {"corrector": {"type": "toys:Zeros"}}}
    algorithm = build(small("ppo", "toys:Aim-v0", **keys))
    learner_of(algorithm).nets.value_scale.fill_(1e-18)
    for _ in range(30):
        algorithm.train()
    assert learner_of(algorithm).nets.value_scale > 0.9e-4
