"""DQN's networks and exploration."""

import copy

from gymnasium.spaces import flatdim
from ray.rllib.core.rl_module.apis import InferenceOnlyAPI

from robust_rllib.algorithms.module import PolicyModule
from robust_rllib.nets.mlp import Mlp
from robust_rllib.policy.policy import Policy

PAPER_BUDGET = 50_000


def default_exploration_steps(env_steps: int = PAPER_BUDGET) -> int:
    """Epsilon falls over the first 16% of training."""
    return max(1, round(0.16 * env_steps))


class DQNModule(PolicyModule, InferenceOnlyAPI):
    def setup(self) -> None:
        super().setup()
        sizes = (flatdim(self.observation_space), *self.model_config["hidden"], flatdim(self.action_space))
        self.q = Mlp(sizes, "relu", self.initial_rng)
        self.target_q = copy.deepcopy(self.q)
        self._exploration_steps = self.model_config["exploration_steps"] or default_exploration_steps()

    def get_non_inference_attributes(self) -> list[str]:
        return ["target_q"]

    def policy(self, env_steps: int | None = None) -> Policy:
        progress = 1 if env_steps is None else min(1, env_steps / self._exploration_steps)
        epsilon = 1 + progress * (self.model_config["final_epsilon"] - 1)
        return Policy(self.q.arrays(), "relu", "greedy", epsilon, self.actions, self.standard)
