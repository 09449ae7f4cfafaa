"""The built-in algorithms and networks: their keys, for experiment files and RLlib configs, and their tables."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, SerializeAsAny, field_validator, model_validator

from robust_rllib.spec.part import Change, Part, parse_part
from robust_rllib.spec.schedules import LearningRate, LossWeight
from robust_rllib.spec.settings import (
    Count,
    CountOrZero,
    KeyProblem,
    NonNegative,
    Number,
    Positive,
    Share,
    Typed,
    Widths,
)

NetworkSection = Annotated[SerializeAsAny[Typed], BeforeValidator(lambda section: parse_part(section, NETWORKS))]
PERCEPTRON = Typed(type="mlp")


class CnnSettings(Typed):
    """An image is a Box with three axes or more, or one of bytes with two. It is scaled to [0, 1].

    PPO's full-batch steps are slow on images, so set `minibatch_size`. Replay holds each image twice, so lower
    `buffer_capacity`. The built-in correctors refuse images of more than 1,024 values, except for `checks`, `clip` and
    `sr_w`.
    """

    #: The channels of each 3 by 3 convolution. A layer halves a side that is longer than 6.
    channels: Widths = (16, 32, 32)


@dataclass(frozen=True)
class NetworkPart(Part):
    #: Whether a step on it is long enough, at any width, to outweigh the cost of launching a GPU's kernels.
    suits_gpu: bool = False


NETWORKS = {
    "mlp": NetworkPart(Typed, "networks.mlp:Mlp", "A perceptron over the flattened observation."),
    "cnn": NetworkPart(
        CnnSettings,
        "networks.cnn:Cnn",
        "Convolutions over each image, then that perceptron.",
        ("observation_space",),
        suits_gpu=True,
    ),
}


BatchSize = Annotated[Count, Field(ge=2, le=10_000_000)]
SEVERAL_LEARNERS = "several learners would each fit their own networks and reward critic, and diverge."


class AlgorithmSettings(Typed):
    refused = {"num_learners": f"{SEVERAL_LEARNERS} Remove it: a trial has one."}

    #: The discount.
    gamma: Share = 0.99
    #: What reads the observation ahead of the perceptron: `{type: mlp}`, `{type: cnn}` or `{type: module:Class}`.
    network: NetworkSection = PERCEPTRON
    #: `bfloat16` rounds the products between hidden layers to that type, and runs any other network under autocast. At
    #: the default sizes it is no quicker.
    precision: Literal["float32", "bfloat16"] = "float32"
    #: The widths of the perceptron's layers.
    hidden: Widths

    @model_validator(mode="after")
    def _has_something_to_round(self) -> "AlgorithmSettings":
        if self.precision != "float32" and self.network == PERCEPTRON and len(self.hidden) < 2:
            problem = "it applies between hidden layers, so it would have no effect. Remove it, or add a layer."
            raise KeyProblem(("precision",), problem)
        return self


class PPOSettings(AlgorithmSettings):
    """It has separate tanh networks for the policy and the value, and takes any kind of action.

    It departs from Spinning Up in four ways. An episode runs on into the next iteration. Actions are clipped by
    default. Every time limit bootstraps. And where one does, the values are first shifted to their targets' mean, since
    a tanh network that has to climb to that level saturates, and its errors then feed its own targets.
    """

    hidden: Widths = (64, 32)
    #: The steps of one iteration.
    train_batch_size: BatchSize = 4000
    #: How many instances of the environment share those steps.
    num_envs: Annotated[Count, Field(le=1024)] = 4
    #: The lambda of the advantage estimate.
    gae_lambda: Share = 0.97
    #: How far the ratio of an action's chances may move from 1.
    clip_param: Positive = 0.2
    #: The policy's learning rate. It may be a schedule, as in `[[0, 3e-4], [100_000, 0]]`, which runs straight between
    #: those steps.
    lr: LearningRate = 3e-4
    #: The most gradient steps of the policy in an iteration.
    policy_steps: Count = 80
    #: Those steps stop once the approximate KL divergence exceeds this, and `null` never stops them.
    max_kl: Positive | None = 0.015
    #: The value network's learning rate, or a schedule.
    value_lr: LearningRate = 1e-3
    #: The gradient steps of the value network in an iteration.
    value_steps: Count = 80
    #: The logarithm of the first standard deviation of continuous actions.
    initial_log_std: Number = -0.5
    #: Clips samples to the action space. That changes MuJoCo's control cost, so the paper's experiments turn it off.
    clip_actions: bool = True
    #: If false, a time limit ends a return as termination does. The reward-critic authors' code does that on Reacher.
    bootstrap_time_limits: bool = True
    #: The weight of a bonus for the policy's entropy, or a schedule.
    entropy_coeff: LossWeight = 0
    #: The most rows in a gradient step. `null` is the whole batch.
    minibatch_size: BatchSize | None = None
    #: `rewards_to_go`, or `lambda_return`, which varies less.
    value_targets: Literal["rewards_to_go", "lambda_return"] = "rewards_to_go"
    #: Scales and shifts the value network's output by its targets' moving statistics.
    normalize_values: bool = False
    #: Begins the last layer of each network at zero.
    zero_output_layers: bool = False
    #: The largest norm of a step's gradient.
    grad_clip: Positive | None = None
    #: Below 1, the policy that is scored and stored is an average, which moves this share of the way to the exploring
    #: one after each batch.
    policy_tau: Annotated[Share, Field(gt=0)] = 1

    @model_validator(mode="after")
    def _even_shares(self) -> "PPOSettings":
        if self.train_batch_size % self.num_envs:
            raise KeyProblem(("train_batch_size",), f"make it a multiple of num_envs, which is {self.num_envs}.")
        if (self.minibatch_size or 0) > self.train_batch_size:
            raise KeyProblem(("minibatch_size",), f"lower it to train_batch_size, {self.train_batch_size}, or less.")
        return self


class ReplaySettings(AlgorithmSettings):
    hidden: Widths = (256, 256)
    #: The learning rate. It may be a schedule, as in `[[0, 3e-4], [100_000, 0]]`, which runs straight between those
    #: steps.
    lr: LearningRate = 3e-4
    #: The rows of a gradient step.
    train_batch_size: BatchSize = 256
    #: The steps that the replay buffer holds.
    buffer_capacity: Annotated[Count, Field(le=100_000_000)] = 1_000_000
    #: The steps of random actions before training begins.
    warmup_steps: CountOrZero = 10_000
    #: The steps between two rounds of training.
    train_every: Count = 1
    #: The gradient steps of a round.
    gradient_steps: Count = 1
    #: The steps between two updates of the corrector.
    corrector_interval: Count = 1000
    #: The steps from the buffer that join each update of RE, DRC or GDRC. The paper has none, but a critic then forgets
    #: the older steps that it must correct.
    corrector_rehearsal: Annotated[CountOrZero, Field(le=10_000_000)] = 1000
    #: It must be 1, since a sum of rewards cannot be corrected.
    n_step: Count = 1

    @field_validator("n_step")
    @classmethod
    def _one_step(cls, n_step: int) -> int:
        if n_step != 1:
            raise ValueError("n-step returns sum rewards before a corrector can see each one. Set n_step to 1")
        return n_step

    @model_validator(mode="after")
    def _holds_fresh_steps(self) -> "ReplaySettings":
        needed = self.corrector_interval + self.train_every
        if self.buffer_capacity < needed:
            raise KeyProblem(("buffer_capacity",), f"raise it to corrector_interval + train_every, {needed}.")
        return self


class DQNSettings(ReplaySettings):
    """It is Stable-Baselines3's, with a Huber loss and no double Q-learning, and takes Discrete actions."""

    lr: LearningRate = 2.3e-3
    train_batch_size: BatchSize = 64
    warmup_steps: CountOrZero = 1000
    train_every: Count = 256
    gradient_steps: Count = 128
    corrector_interval: Count = 256
    #: The steps between two copies to the target network.
    target_interval: Count = 10
    #: The chance of a random action falls from 1 to this.
    final_epsilon: Share = 0.04
    #: The length of that fall. By default it is 16% of `env_steps`, or 8,000 in an RLlib config.
    exploration_steps: Count | None = None
    #: The largest norm of a step's gradient.
    grad_clip: Positive = 10


class ActorCriticSettings(ReplaySettings):
    #: The critics' learning rate, or a schedule. By default it is `lr`.
    critic_lr: LearningRate | None = None
    #: The rate at which the target networks follow.
    tau: Share = 0.005


class TD3Settings(ActorCriticSettings):
    #: The standard deviation of the noise on actions, in units of half their range.
    exploration_noise: NonNegative = 0.1
    #: The same for the target's actions.
    target_noise: NonNegative = 0.2
    #: The largest size of that noise.
    target_noise_clip: NonNegative = 0.5
    #: The critics' updates for each update of the actor.
    policy_delay: Count = 2


class DDPGSettings(TD3Settings):
    target_noise: NonNegative = 0
    policy_delay: Count = 1


class ADERSettings(TD3Settings):
    """It replaces TD3's minimum of the target critics Q1 and Q2:

        value = (Q1 + Q2) / 2 - eta x |Q1 - Q2| / 2
        eta   = alpha - kappa x sqrt(ln(t) / t),  where t = 2 + steps / eta_steps

    At the defaults, eta starts at -0.94, turns positive near 160,000 steps and passes TD3's 1 near 1.2 million. A
    shorter run must scale `eta_steps` and `eta_hold` down to see both phases.
    """

    #: The value that eta approaches. 1, with a `kappa` of 0, gives exactly TD3.
    alpha: NonNegative = 2
    #: How far below that eta begins.
    kappa: NonNegative = 5
    #: The paper's K.
    eta_steps: Count = 10_000
    #: The paper's M: eta is computed anew once in so many updates. The default is inferred, since the released code
    #: never uses it, and so runs with 1.
    eta_hold: Count = 100_000


class SACSettings(ActorCriticSettings):
    """It has the update of RLlib's SAC, with TD3's critics in place of RLlib's larger ones."""

    #: The first temperature.
    initial_alpha: Positive = 1
    #: What the temperature steers the entropy to. `auto` is minus the number of an action's entries.
    target_entropy: Literal["auto"] | Number = "auto"


def steps_before_training(keys: Mapping[str, Any]) -> int:
    """The smallest budget that reaches a gradient step, from an algorithm's resolved keys."""
    return keys.get("warmup_steps", 0) + math.ceil(keys.get("train_every", 1) / keys.get("gradient_steps", 1))


@dataclass(frozen=True)
class AlgorithmPart(Part):
    """Its class is its RLlib config. A user's subclass of that shares the row."""

    actions: Literal["any", "discrete", "bounded"] = "bounded"
    #: The papers score PPO's stochastic policy, and the other algorithms' deterministic one.
    scored_deterministically: bool = True


ALGORITHMS = {
    "ppo": AlgorithmPart(
        PPOSettings,
        "algorithms.ppo.algorithm:PaperPPOConfig",
        "PPO as in the reward-critic paper, which follows Spinning Up.",
        cost=70,
        actions="any",
        scored_deterministically=False,
        changes=(
            Change(
                "PPO's values no longer run away where a time limit bootstraps",
                lambda setting: setting["algorithm"].get("bootstrap_time_limits", True),
            ),
        ),
        words="proximal policy optimisation (PPO)",
    ),
    "dqn": AlgorithmPart(
        DQNSettings,
        "algorithms.dqn.algorithm:PaperDQNConfig",
        "DQN at the reward-critic paper's CartPole settings.",
        cost=600,
        actions="discrete",
        words="a deep Q-network (DQN)",
    ),
    "ddpg": AlgorithmPart(
        DDPGSettings,
        "algorithms.td3.algorithm:DDPGConfig",
        "DDPG: TD3 with one critic, no delay and no smoothing.",
        cost=9000,
        words="deep deterministic policy gradient (DDPG)",
    ),
    "td3": AlgorithmPart(
        TD3Settings,
        "algorithms.td3.algorithm:TD3Config",
        "TD3: twin critics, delayed policy updates and target smoothing.",
        cost=9500,
        words="twin delayed deep deterministic policy gradient (TD3)",
    ),
    "ader": AlgorithmPart(
        ADERSettings,
        "algorithms.td3.algorithm:ADERConfig",
        "ADER: TD3 whose penalty on the critics' disagreement starts as a bonus.",
        cost=9500,
        words="TD3 adapting between exploration and robustness (ADER)",
    ),
    "sac": AlgorithmPart(
        SACSettings,
        "algorithms.sac.algorithm:ArraySACConfig",
        "SAC: a squashed Gaussian policy, twin critics and a learnt temperature.",
        cost=13_500,
        changes=(Change("SAC's loss no longer holds the policy's log deviation above -5"),),
        words="soft actor-critic (SAC)",
    ),
}
