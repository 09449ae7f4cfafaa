"""TD3's networks."""

import copy

from gymnasium.spaces import flatdim
from ray.rllib.core.rl_module.apis import InferenceOnlyAPI

from robust_rllib.algorithms.module import PolicyModule
from robust_rllib.nets.mlp import Mlp
from robust_rllib.policy.policy import Policy


class TD3Module(PolicyModule, InferenceOnlyAPI):
    """An actor, the critics as one batched network, and their targets. Actions lie in [-1, 1]."""

    squashed = True

    def setup(self) -> None:
        super().setup()
        states, actions = flatdim(self.observation_space), flatdim(self.action_space)
        hidden, members = self.model_config["hidden"], self.model_config["critic_count"]
        self.actor = Mlp((states, *hidden, actions), "relu", self.initial_rng)
        self.critics = Mlp((states + actions, *hidden, 1), "relu", self.initial_rng, members)
        self.target_actor = copy.deepcopy(self.actor)
        self.target_critics = copy.deepcopy(self.critics)

    def get_non_inference_attributes(self) -> list[str]:
        return ["critics", "target_actor", "target_critics"]

    def policy(self, env_steps: int | None = None) -> Policy:
        noise = self.model_config["exploration_noise"]
        return Policy(self.actor.arrays(), "relu", "tanh", noise, self.actions, self.standard)
