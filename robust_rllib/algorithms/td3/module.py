"""TD3's networks."""

from typing import Any

from gymnasium.spaces import flatdim
from ray.rllib.core.columns import Columns
from ray.rllib.core.rl_module.apis import InferenceOnlyAPI
from torch import Tensor, nn

from robust_rllib.algorithms.module import POLICY_ACTIONS, POLICY_Q, QF_PREDS, LazyOutputs, PolicyModule
from robust_rllib.networks.training import frozen, target_copy
from robust_rllib.policy.policy import Policy


class TD3Module(PolicyModule, InferenceOnlyAPI):
    """An actor, the critics as one network with members, and their targets. Actions lie in [-1, 1]."""

    squashed = True

    def setup(self) -> None:
        super().setup()
        self.actor = self.make_network(flatdim(self.action_space))
        self.critics = self.make_network(1, reads_actions=True, members=self.model_config["critic_count"])
        self.target_actor, self.target_critics = target_copy(self.actor), target_copy(self.critics)

    def get_non_inference_attributes(self) -> list[str]:
        return ["critics", "target_actor", "target_critics"]

    def phases(self) -> dict[str, list[nn.Parameter]]:
        return {"critics": [*self.critics.parameters()], "actor": [*self.actor.parameters()]}

    def _forward_train(self, batch: dict[str, Any], **_: Any) -> LazyOutputs:
        observations = batch[Columns.OBS]

        def first_critics_value(out: LazyOutputs) -> Tensor:
            with frozen(self.critics):
                return self.critics(observations, out[POLICY_ACTIONS], member=0).squeeze(-1)

        return LazyOutputs(
            {
                QF_PREDS: lambda _: self.critics(observations, batch[Columns.ACTIONS]).squeeze(-1),
                POLICY_ACTIONS: lambda _: self.actor(observations).tanh(),
                POLICY_Q: first_critics_value,
            }
        )

    def policy(self, env_steps: int | None = None) -> Policy:
        return self.policy_of(self.actor, "tanh", self.model_config["exploration_noise"])
