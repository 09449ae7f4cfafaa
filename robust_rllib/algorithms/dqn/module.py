"""DQN's networks and exploration."""

from typing import Any

from gymnasium.spaces import flatdim
from ray.rllib.core.columns import Columns
from ray.rllib.core.rl_module.apis import InferenceOnlyAPI

from robust_rllib.algorithms.module import QF_PREDS, LazyOutputs, PolicyModule
from robust_rllib.networks.training import target_copy
from robust_rllib.policy.policy import Policy

PAPER_BUDGET = 50_000


def default_exploration_steps(env_steps: int = PAPER_BUDGET) -> int:
    """Epsilon falls over the first 16% of training."""
    return max(1, round(0.16 * env_steps))


class DQNModule(PolicyModule, InferenceOnlyAPI):
    def setup(self) -> None:
        super().setup()
        self.q = self.make_network(flatdim(self.action_space))
        self.target_q = target_copy(self.q)
        self._exploration_steps = self.model_config["exploration_steps"] or default_exploration_steps()

    def get_non_inference_attributes(self) -> list[str]:
        return ["target_q"]

    def _forward_train(self, batch: dict[str, Any], **_: Any) -> LazyOutputs:
        return LazyOutputs(
            {
                "q_values": lambda _: self.q(batch[Columns.OBS]),
                QF_PREDS: lambda out: out["q_values"].gather(1, batch[Columns.ACTIONS][:, None]).squeeze(1),
            }
        )

    def is_annealing(self, env_steps: int) -> bool:
        return env_steps < self._exploration_steps

    def policy(self, env_steps: int | None = None) -> Policy:
        progress = 1 if env_steps is None else min(1, env_steps / self._exploration_steps)
        epsilon = 1 + progress * (self.model_config["final_epsilon"] - 1)
        return self.policy_of(self.q, "greedy", epsilon)
