"""Each learner and Stable-Baselines3's `train()` get the same weights, batches and noise, and must end alike.

They are compared under SGD as well as Adam, whose first steps show little but their signs. The updates of DQN, TD3 and
DDPG do not differ. PPO and SAC are meant to, in these ways, which the tests set aside:

- Our PPO fits the value to rewards-to-go, shifts it where a time limit bootstraps, and has an optimiser for each
  network with no clipping. Theirs fits the lambda-return, with one optimiser and a clipped norm.
- Our KL stop ends the policy's steps alone, at `max_kl`. Theirs ends both, at 1.5 times `target_kl`.
- We standardise advantages once, and they do so in each minibatch.
- Adam's epsilon is 1e-8 for our PPO and 1e-7 for our SAC, against their 1e-5 and 1e-8.
- Our SAC's critics have a Huber loss, and its actor learns from them as they were before the step.
"""

from functools import partial
from types import SimpleNamespace

import gymnasium as gym
import numpy as np
import pytest
import stable_baselines3 as sb3
import torch
from configs import learner_of, small
from reference import read_layers, write_layers
from stable_baselines3.common.logger import Logger
from stable_baselines3.common.type_aliases import ReplayBufferSamples
from stable_baselines3.common.vec_env import DummyVecEnv
from torch import nn

from robust_rllib.algorithms.dqn import learner as dqn
from robust_rllib.algorithms.ppo import learner as ppo
from robust_rllib.algorithms.sac import learner as sac
from robust_rllib.algorithms.td3 import learner as td3

HIDDEN, ROWS, UPDATES = [24, 16], 32, 6
RATES = {torch.optim.SGD: 0.05, torch.optim.Adam: 0.003}
#: Of the distance that a layer has moved.
TOLERANCE = 0.002


def our_learner(build, name, env, optimizer, **keys):
    config = small(name, env, hidden=HIDDEN, **{"lr": RATES[optimizer]} | keys).environment(normalize=False)

    class WithSGD(config.learner_class):
        def add_optimizer(self, name, parameters, lr, *_):
            listed = list(parameters)
            self.register_optimizer(optimizer_name=name, optimizer=torch.optim.SGD(listed, lr), params=listed)

    algorithm = build(config.learners(learner_class=WithSGD) if optimizer is torch.optim.SGD else config)
    if name != "ppo":
        algorithm.train()  # only warms up, and so fills the replay buffer
    return learner_of(algorithm)


def their_learner(peer_class, env, optimizer, policy_keys=(), gain=1, **keys):
    policy = {"net_arch": HIDDEN, "optimizer_class": optimizer, **dict(policy_keys)}
    peer = peer_class("MlpPolicy", env, RATES[optimizer], policy_kwargs=policy, seed=0, device="cpu", **keys)
    peer.set_logger(Logger(None, []))
    for layer in peer.policy.modules():  # so that the targets differ from the networks that they follow
        if isinstance(layer, nn.Linear):
            layer.reset_parameters()
            layer.weight.data *= gain
    return peer


def layers_of(*modules):
    linears = [each for module in modules for each in module.modules() if isinstance(each, nn.Linear)]
    return [(each.weight.detach().clone(), each.bias.detach().clone()) for each in linears]


class Twins:
    """Pairs of our networks and theirs. Ours start from their weights."""

    def __init__(self):
        self._pairs = {}

    def add(self, name, ours, read_theirs, member=None):
        write_layers(ours, read_theirs(), member)
        self._pairs[name] = partial(read_layers, ours, member), read_theirs, read_theirs()

    def add_members(self, name, ours, theirs):
        for member, net in enumerate(theirs):
            self.add(f"{name} {member}", ours, partial(layers_of, net), member)

    def add_parameter(self, name, ours, theirs):
        ours.data.copy_(theirs.data)
        self._pairs[name] = (lambda: [[ours.data]]), (lambda: [[theirs.data]]), [[theirs.data.clone()]]

    def gaps(self):
        """For each layer, how far apart the two have ended, as a share of how far theirs has moved."""
        gaps = {}
        for name, (read_ours, read_theirs, initial) in self._pairs.items():
            for depth, layers in enumerate(zip(read_ours(), read_theirs(), initial, strict=True)):
                ours, theirs, before = (torch.cat([each.flatten() for each in layer]) for layer in layers)
                assert not torch.equal(theirs, before), f"{name} has not trained"
                gaps[f"{name}, layer {depth}"] = float((ours - theirs).norm() / (theirs - before).norm())
        return gaps


def train_on_the_same_batches(learner, peer, reward_scale=1):
    sampled = learner.replay.get(np.arange(UPDATES * ROWS))
    sampled["rewards"] = sampled["rewards"] * reward_scale
    assert sampled["terminateds"].any()
    names = "obs", "actions", "new_obs", "terminateds", "rewards"
    columns = [torch.tensor(sampled[name]).float().view(UPDATES, ROWS, -1) for name in names]
    batches = map(ReplayBufferSamples, *columns)
    peer.replay_buffer.sample = lambda *_, **__: next(batches)
    torch.manual_seed(0)
    peer.train(UPDATES, ROWS)
    torch.manual_seed(0)
    learner.train_on(sampled)


def dqn_gaps(build, optimizer, grad_clip=0.5):
    learner = our_learner(build, "dqn", "CartPole-v1", optimizer, warmup_steps=5000, grad_clip=grad_clip)
    peer = their_learner(sb3.DQN, "CartPole-v1", optimizer, gain=3, buffer_size=1, max_grad_norm=grad_clip)
    twins = Twins()
    twins.add("q", learner.nets.q, partial(layers_of, peer.q_net))
    write_layers(learner.nets.target_q, layers_of(peer.q_net_target))
    # The errors then fall on both sides of the bend in the Huber loss.
    train_on_the_same_batches(learner, peer, reward_scale=np.linspace(0, 2, UPDATES * ROWS))
    return twins.gaps()


def td3_gaps(build, optimizer, name="td3"):
    learner = our_learner(build, name, "Hopper-v5", optimizer, warmup_steps=5000, tau=0.2)
    learner.rng = SimpleNamespace(standard_normal=lambda shape, _: torch.randn(shape).numpy())  # the peer's noise
    peer = their_learner(getattr(sb3, name.upper()), "Hopper-v5", optimizer, gain=2, buffer_size=1, tau=0.2)
    nets, twins = learner.nets, Twins()
    twins.add("actor", nets.actor, partial(layers_of, peer.actor))
    twins.add("target actor", nets.target_actor, partial(layers_of, peer.actor_target))
    twins.add_members("critic", nets.critics, peer.critic.q_networks)
    twins.add_members("target critic", nets.target_critics, peer.critic_target.q_networks)
    train_on_the_same_batches(learner, peer)
    return twins.gaps()


def sac_gaps(build, optimizer, moving):
    """Their actor learns from the critics as just updated, and ours from the critics as they were. So one side rests.

    Small rewards keep the errors below 1, where our Huber loss is their halved squared error.
    """
    rates = {"lr": 1e-30, "critic_lr": RATES[optimizer]} if moving == "critics" else {"critic_lr": 1e-30}
    learner = our_learner(build, "sac", "Hopper-v5", optimizer, warmup_steps=5000, tau=0.2, initial_alpha=0.1, **rates)
    epsilon = {"eps": sac.ADAM_EPSILON} if optimizer is torch.optim.Adam else {}
    keys = {"buffer_size": 1, "tau": 0.2, "ent_coef": "auto_0.1"}
    peer = their_learner(sb3.SAC, "Hopper-v5", optimizer, {"optimizer_kwargs": epsilon}, **keys)
    peer.ent_coef_optimizer = optimizer([peer.log_ent_coef], **epsilon)
    for resting in [peer.actor.optimizer, peer.ent_coef_optimizer] if moving == "critics" else [peer.critic.optimizer]:
        resting.step = lambda: None

    def their_actor():
        *hidden, means, deviations = layers_of(peer.actor.latent_pi, peer.actor.mu, peer.actor.log_std)
        return [*hidden, tuple(map(torch.cat, zip(means, deviations, strict=True)))]

    nets, twins = learner.nets, {"actor": Twins(), "critics": Twins()}
    twins["actor"].add("actor", nets.actor, their_actor)
    twins["actor"].add_parameter("temperature", nets.log_temperature, peer.log_ent_coef)
    twins["critics"].add_members("critic", nets.critics, peer.critic.q_networks)
    twins["critics"].add_members("target critic", nets.target_critics, peer.critic_target.q_networks)
    train_on_the_same_batches(learner, peer, reward_scale=0.1)
    return twins[moving].gaps()


class Recording(gym.Wrapper):
    """Notes what their rollout buffer does not keep. Some of its episodes terminate, and some meet the time limit."""

    def __init__(self, env):
        super().__init__(gym.make(env, max_episode_steps=20))
        self.steps = []

    def step(self, action):
        result = super().step(action)
        self.steps.append(result[:4])
        return result


def ppo_gaps(build, optimizer, env="Hopper-v5", gae_lambda=1.0, target_kl=None):
    """They collect the steps and estimate their own advantages. Their value targets are ours only at a lambda of 1."""
    steps, epochs, envs = 500, 12, [Recording(env), Recording(env)]
    ours = {"train_batch_size": 2 * steps, "policy_steps": epochs, "value_steps": epochs, "value_lr": RATES[optimizer]}
    ours |= {"max_kl": 1.5 * target_kl, "minibatch_size": 2 * steps} if target_kl else {"max_kl": None}
    shared = {"gamma": 0.9, "gae_lambda": gae_lambda}
    learner = our_learner(build, "ppo", env, optimizer, entropy_coeff=0.05, clip_param=0.02, **ours, **shared)
    theirs = {"n_steps": steps, "batch_size": 2 * steps, "n_epochs": epochs, "target_kl": target_kl}
    theirs |= {"ent_coef": 0.05, "clip_range": 0.02, "vf_coef": 1, "max_grad_norm": np.inf}
    vector = DummyVecEnv([lambda each=each: each for each in envs])
    peer = their_learner(sb3.PPO, vector, optimizer, {"optimizer_kwargs": {}}, **theirs, **shared)

    nets, policy, twins = learner.nets, peer.policy, Twins()
    twins.add("actor", nets.actor, partial(layers_of, policy.mlp_extractor.policy_net, policy.action_net))
    if hasattr(policy, "log_std"):
        policy.log_std.data.fill_(-0.5)
        twins.add_parameter("log_std", nets.log_std, policy.log_std)
    policy.value_net.bias.data.fill_(5)  # so that it matters where a return bootstraps
    their_value = partial(layers_of, policy.mlp_extractor.value_net, policy.value_net)
    (twins if gae_lambda == 1 else Twins()).add("value", nets.value, their_value)

    def with_their_deviation(batch, tensors=learner.tensors):
        """They standardise advantages by the sample's deviation, and we by the population's."""
        return tensors(batch | {"advantages": batch["advantages"] * np.sqrt(1 - 1 / (2 * steps))})

    learner.tensors = with_their_deviation
    learner._place_values = lambda steps: None  # they do not shift their values
    peer.learn(2 * steps)  # one rollout, and one `train()`
    buffer = peer.rollout_buffer  # which that has left grouped by environment
    new_obs, rewards, terminated, truncated = map(np.array, zip(*envs[0].steps, *envs[1].steps, strict=True))
    assert terminated.any() and (truncated & ~terminated).any()
    actions = buffer.actions if hasattr(policy, "log_std") else buffer.actions[:, 0].astype(np.int64)
    fresh = {"obs": buffer.observations.astype(np.float32), "new_obs": new_obs.astype(np.float32), "actions": actions}
    fresh |= {"rewards": rewards, "terminateds": terminated, "truncateds": truncated}
    learner.learn(fresh | {"environment": np.repeat([0, 1], steps)})
    assert learner.iteration_metrics["clip_fraction"] > 0
    assert (learner.iteration_metrics["policy_steps"] < epochs) == bool(target_kl)
    return twins.gaps()


COMPARISONS = {
    "ppo": ppo_gaps,
    "ppo, discrete": partial(ppo_gaps, env="CartPole-v1"),
    "ppo, lambda and KL stop": partial(ppo_gaps, gae_lambda=0.7, target_kl=0.0003),
    "dqn": dqn_gaps,
    "dqn, unclipped": partial(dqn_gaps, grad_clip=1000),
    "td3": td3_gaps,
    "ddpg": partial(td3_gaps, name="ddpg"),
    "sac, critics": partial(sac_gaps, moving="critics"),
    "sac, actor": partial(sac_gaps, moving="actor"),
}


@pytest.mark.parametrize("optimizer", RATES)
@pytest.mark.parametrize("comparison", COMPARISONS)
def test_the_networks_move_alike(build, comparison, optimizer):
    gaps = COMPARISONS[comparison](build, optimizer)
    assert max(gaps.values()) < TOLERANCE, gaps


def never_terminated(right, rewards, next_values, terminated, gamma):
    return right(rewards, next_values, torch.zeros_like(terminated), gamma)


@pytest.mark.parametrize(
    ("comparison", "module", "function", "wrong"),
    [
        ("ppo", ppo, "clipped_surrogate", lambda right, ratios, advantages, clip: right(ratios, advantages, 2 * clip)),
        ("ppo", ppo, "with_advantages", lambda right, *given: right(*given[:-2], bootstrap_time_limits=False)),
        ("dqn", dqn, "best_values", lambda right, q_values, allowed: q_values.mean(1)),
        ("td3", td3, "one_step_targets", never_terminated),
        ("td3", td3, "penalised_value", lambda right, q_values, penalty: q_values.mean(0)),
        ("td3", td3, "critics_loss", lambda right, *given: right(*given) / 2),
        ("sac, critics", sac, "one_step_targets", never_terminated),
        ("sac, actor", sac, "temperature_loss", lambda right, *given: right(*given[:-1], -1)),
        ("sac, actor", sac, "actor_loss", lambda right, values, *others: right(0 * values, *others)),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_planted_error_shows(build, monkeypatch, comparison, module, function, wrong):
    monkeypatch.setattr(module, function, partial(wrong, getattr(module, function)))
    gaps = COMPARISONS[comparison](build, torch.optim.SGD)
    assert max(gaps.values()) > 4 * TOLERANCE
