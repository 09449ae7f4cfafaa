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

    gamma: Share = 0.99
    network: NetworkSection = PERCEPTRON
    precision: Literal["float32", "bfloat16"] = "float32"
    hidden: Widths

    @model_validator(mode="after")
    def _has_something_to_round(self) -> "AlgorithmSettings":
        if self.precision != "float32" and self.network == PERCEPTRON and len(self.hidden) < 2:
            problem = "it applies between hidden layers, so it would have no effect. Remove it, or add a layer."
            raise KeyProblem(("precision",), problem)
        return self


class PPOSettings(AlgorithmSettings):
    hidden: Widths = (64, 32)
    train_batch_size: BatchSize = 4000
    num_envs: Annotated[Count, Field(le=1024)] = 4
    gae_lambda: Share = 0.97
    clip_param: Positive = 0.2
    lr: LearningRate = 3e-4
    policy_steps: Count = 80
    max_kl: Positive | None = 0.015
    value_lr: LearningRate = 1e-3
    value_steps: Count = 80
    initial_log_std: Number = -0.5
    clip_actions: bool = True
    bootstrap_time_limits: bool = True
    entropy_coeff: LossWeight = 0
    minibatch_size: BatchSize | None = None
    value_targets: Literal["rewards_to_go", "lambda_return"] = "rewards_to_go"
    normalize_values: bool = False
    zero_output_layers: bool = False
    grad_clip: Positive | None = None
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
    lr: LearningRate = 3e-4
    train_batch_size: BatchSize = 256
    buffer_capacity: Annotated[Count, Field(le=100_000_000)] = 1_000_000
    warmup_steps: CountOrZero = 10_000
    train_every: Count = 1
    gradient_steps: Count = 1
    corrector_interval: Count = 1000
    corrector_rehearsal: Annotated[CountOrZero, Field(le=10_000_000)] = 1000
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
    lr: LearningRate = 2.3e-3
    train_batch_size: BatchSize = 64
    warmup_steps: CountOrZero = 1000
    train_every: Count = 256
    gradient_steps: Count = 128
    corrector_interval: Count = 256
    target_interval: Count = 10
    final_epsilon: Share = 0.04
    exploration_steps: Count | None = None
    grad_clip: Positive = 10


class ActorCriticSettings(ReplaySettings):
    critic_lr: LearningRate | None = None
    tau: Share = 0.005


class TD3Settings(ActorCriticSettings):
    exploration_noise: NonNegative = 0.1
    target_noise: NonNegative = 0.2
    target_noise_clip: NonNegative = 0.5
    policy_delay: Count = 2


class DDPGSettings(TD3Settings):
    target_noise: NonNegative = 0
    policy_delay: Count = 1


class ADERSettings(TD3Settings):
    alpha: NonNegative = 2
    kappa: NonNegative = 5
    eta_steps: Count = 10_000
    eta_hold: Count = 100_000


class SACSettings(ActorCriticSettings):
    initial_alpha: Positive = 1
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
