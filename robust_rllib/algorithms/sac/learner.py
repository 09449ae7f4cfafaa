"""RLlib's SAC update, on batches from the array replay buffer."""

from types import SimpleNamespace
from typing import Any

import numpy as np
import torch
from ray.rllib.algorithms.sac.torch.sac_torch_learner import SACTorchLearner
from ray.rllib.core import DEFAULT_MODULE_ID
from ray.rllib.core.columns import Columns
from ray.rllib.policy.sample_batch import SampleBatch

from robust_rllib.algorithms.off_policy import ReplayLearner
from robust_rllib.connectors.columns import Batch
from robust_rllib.seeding import draw_seed

_METRICS = {"qf_loss": "q_loss", "policy_loss": "policy_loss", "qf_mean": "q_mean", "alpha_value": "temperature"}


class SACLearner(ReplayLearner, SACTorchLearner):
    reward_powers = ReplayLearner.reward_powers | {"temperature": 1}

    def configure_optimizers_for_module(self, module_id: str, config: Any = None) -> None:
        lr = self.settings.lr
        rates = SimpleNamespace(twin_q=True, actor_lr=lr, alpha_lr=lr, critic_lr=self.settings.critic_lr or lr)
        super().configure_optimizers_for_module(module_id, rates)

    def train_on(self, sampled: Batch, minibatches: list[slice]) -> None:
        ones = np.ones_like(sampled[Columns.REWARDS])
        columns = {name: self.tensor(column) for name, column in (sampled | {"n_step": ones, "weights": ones}).items()}
        # RLlib's SAC draws on torch's global generator, which nothing else may disturb.
        with torch.random.fork_rng([] if self.device.type == "cpu" else [self.device]):
            torch.manual_seed(draw_seed(self.rng))
            for rows in minibatches:
                batch = SampleBatch({name: column[rows] for name, column in columns.items()})
                SACTorchLearner.update(self, batch=batch, _no_metrics_reduce=True)
                self.updates += 1

    def measure(self, corrected: Batch) -> dict[str, Any]:
        if not self.updates:
            return {}
        logged = self.metrics.compile()[DEFAULT_MODULE_ID]
        return {ours: logged[theirs] for theirs, ours in _METRICS.items()}

    def get_progress(self) -> dict[str, Any]:
        """RLlib leaves the temperature out of its checkpoints."""
        return super().get_progress() | {"log_alpha": self.curr_log_alpha[DEFAULT_MODULE_ID].item()}

    def set_progress(self, progress: dict[str, Any]) -> None:
        super().set_progress(progress)
        self.curr_log_alpha[DEFAULT_MODULE_ID].data.fill_(progress["log_alpha"])
