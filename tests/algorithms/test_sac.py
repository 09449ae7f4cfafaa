import copy

import numpy as np
import pytest
import torch
from configs import learner_of, small
from numpy.testing import assert_allclose
from reference import as_sequential, assert_same_weights
from torch.distributions import Normal, TanhTransform, TransformedDistribution
from torch.testing import assert_close


def test_it_acts_with_the_distribution_that_it_trains(build):
    algorithm = build(small("sac", "Pendulum-v1"))
    algorithm.train()
    module, observation = learner_of(algorithm).nets, np.full((20_000, 3), 0.5, np.float32)
    with torch.no_grad():
        trained = module.forward_train({"obs": torch.tensor(observation)})
    policy = algorithm.policy()
    assert_allclose(policy.choose(observation), trained["action_dist_inputs"][:, :1].tanh(), atol=1e-5)
    explored = policy.choose(observation, np.random.default_rng(0))
    assert_allclose(*(np.percentile(each, [20, 50, 80]) for each in (explored, trained["policy_actions"])), atol=0.04)


def test_updates_match_plain_torch(build):
    """Where they differ from Stable-Baselines3's: a Huber loss, and all networks moved at once."""
    algorithm = build(small("sac", "Hopper-v5", lr=1e-2, tau=0.1, warmup_steps=5000, initial_alpha=0.5))
    algorithm.train()
    learner = learner_of(algorithm)
    sampled, nets = learner.replay.get(np.arange(128)), learner.nets
    assert sampled["terminateds"].any()
    actor, critics = as_sequential(nets.actor), torch.nn.ModuleList(as_sequential(nets.critics, k) for k in range(2))
    targets, log_alpha = copy.deepcopy(critics), torch.tensor([0.5]).log().requires_grad_()
    groups = [[*critics.parameters()], [*actor.parameters()], [log_alpha]]
    optimizer = torch.optim.Adam([each for group in groups for each in group], 1e-2, eps=1e-7)
    torch.manual_seed(0)
    learner.train_on(sampled)

    def act(states):
        means, log_std = actor(states).chunk(2, 1)
        distribution = TransformedDistribution(Normal(means, log_std.clamp(-20, 2).exp()), TanhTransform(cache_size=1))
        actions = distribution.rsample()
        return actions, distribution.log_prob(actions).sum(1)

    def values(networks, states, actions):
        return torch.cat([network(torch.cat([states, actions], 1)) for network in networks], 1)

    torch.manual_seed(0)
    for start in range(0, 128, 32):
        batch = {key: torch.tensor(column[start : start + 32]).float() for key, column in sampled.items()}
        (actions, log_probs), alpha = act(batch["obs"]), log_alpha.detach().exp()
        with torch.no_grad():
            next_actions, next_log_probs = act(batch["new_obs"])
            next_values = values(targets, batch["new_obs"], next_actions).amin(1) - alpha * next_log_probs
            target = batch["rewards"] + 0.99 * (1 - batch["terminateds"]) * next_values
        losses = [
            sum(torch.nn.functional.huber_loss(q, target) for q in values(critics, batch["obs"], batch["actions"]).T),
            (alpha * log_probs - values(critics, batch["obs"], actions).amin(1)).mean(),
            -(log_alpha * (log_probs.detach() - 3)).mean(),
        ]
        optimizer.zero_grad()
        for loss, group in zip(losses, groups, strict=True):
            loss.backward(inputs=group)
        optimizer.step()
        for old, new in zip(targets.parameters(), critics.parameters(), strict=True):
            old.data = 0.9 * old.data + 0.1 * new.data

    assert_same_weights(nets.actor, actor)
    for member in range(2):
        assert_same_weights(nets.critics, critics[member], member)
        assert_same_weights(nets.target_critics, targets[member], member)
    assert_close(nets.log_temperature.data, log_alpha.data)


def test_it_learns_within_asymmetric_bounds(build):
    algorithm = build(small("sac", "toys:Aim-v0", gamma=0, lr=1e-2, gradient_steps=60))
    for _ in range(2):
        metrics = algorithm.train()["metrics"]
    assert algorithm.policy().act(np.array([[-0.5], [0.5]]))[:, 0] == pytest.approx([3, 5], abs=0.3)
    assert metrics["temperature"] < 0.5


def test_rllibs_evaluation_takes_integer_actions(build):
    config = small("sac", "tasks:Valve-v0").evaluation(evaluation_interval=1, evaluation_duration=2)
    assert 0 < build(config).train()["evaluation"]["env_runners"]["episode_return_mean"] <= 50
