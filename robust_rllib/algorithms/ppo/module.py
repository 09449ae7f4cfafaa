"""PPO's networks."""

import numpy as np
import torch
from gymnasium.spaces import Discrete, flatdim

from robust_rllib.algorithms.module import PolicyModule
from robust_rllib.nets.mlp import Mlp
from robust_rllib.policy.policy import Policy


class PPOModule(PolicyModule):
    """Separate tanh networks for the policy and the value, and a log standard deviation per action."""

    def setup(self) -> None:
        super().setup()
        body = (flatdim(self.observation_space), *self.model_config["hidden"])
        outputs = flatdim(self.action_space)
        self.discrete = isinstance(self.action_space, Discrete)
        self.actor = Mlp((*body, outputs), "tanh", self.initial_rng)
        self.value = Mlp((*body, 1), "tanh", self.initial_rng)
        log_std = torch.full((outputs,), float(self.model_config["initial_log_std"]))
        self.log_std = torch.nn.Parameter(log_std, requires_grad=False)

    def policy(self, env_steps: int | None = None) -> Policy:
        return Policy(
            self.actor.arrays(),
            "tanh",
            "softmax" if self.discrete else "gaussian",
            np.exp(self.log_std.cpu().numpy()),
            self.actions,
            self.standard,
        )
