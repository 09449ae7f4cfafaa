"""PPO's update."""

import itertools
import math
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from ray.rllib.connectors.connector_pipeline_v2 import ConnectorPipelineV2
from ray.rllib.core.columns import Columns
from ray.rllib.utils.metrics import NUM_ENV_STEPS_SAMPLED_LIFETIME
from torch import Tensor

from robust_rllib.algorithms.gradient_steps import Tensors
from robust_rllib.algorithms.learner import ArrayLearner
from robust_rllib.algorithms.ppo import losses
from robust_rllib.algorithms.ppo.advantages import EstimateAdvantages
from robust_rllib.algorithms.ppo.module import ENTROPY
from robust_rllib.connectors.columns import Batch, take
from robust_rllib.networks.targets import predict
from robust_rllib.spec.seeding import stream

PREDICTED_ROWS = 2000  # at a time


def _log_ratios(batch: Tensors, fwd_out: Tensors) -> Tensor:
    return fwd_out[Columns.ACTION_LOGP] - batch[Columns.ACTION_LOGP]


class PPOLearner(ArrayLearner):
    """Updates the corrector, corrects, normalises and estimates advantages. Its phases are "policy", then "value"."""

    reward_powers = {"value_loss": 2}

    def build(self) -> None:
        super().build()
        settings = self.settings
        advantages = EstimateAdvantages(
            self._value_of, settings.gamma, settings.gae_lambda, settings.bootstrap_time_limits
        )
        self._prepare = ConnectorPipelineV2(connectors=[self.correct_rewards, self.normalise_batch, advantages])

    def configure_optimizers_for_module(self, module_id: str, config: Any = None) -> None:
        phases = self.module[module_id].phases()
        self.add_optimizer("policy", phases["policy"], self.settings.lr)
        self.add_optimizer("value", phases["value"], self.settings.value_lr)

    def compute_loss_for_module(self, *, module_id: str, config: Any, batch: Tensors, fwd_out: Tensors) -> Tensor:
        if self.phase == "value":
            return losses.value_loss(fwd_out[Columns.VF_PREDS], batch[Columns.VALUE_TARGETS])
        loss = losses.clipped_surrogate(_log_ratios(batch, fwd_out), batch[Columns.ADVANTAGES], config.clip_param)
        return loss - config.entropy_coeff * fwd_out[ENTROPY].mean() if config.entropy_coeff else loss

    def _value_of(self, observations: np.ndarray) -> np.ndarray:
        return predict(self.nets.value, self.tensor(observations), chunk=PREDICTED_ROWS)[:, 0].cpu().numpy()

    def learn(self, fresh: Batch) -> None:
        self.iteration_metrics |= self.update_corrector(fresh)
        self.update_normaliser(fresh)
        prepared = self._prepare(rl_module=self.module, batch=self.with_masks(fresh), episodes=[])
        batch = self.tensors(prepared)
        with self.gradient_based_update():
            batch[Columns.ACTION_LOGP] = self._log_probs(batch)
            minibatches = self._minibatches(batch)
            self._improve_policy(minibatches)
            for minibatch in itertools.islice(minibatches, self.settings.value_steps):
                self.descend(minibatch, self.forward("value", minibatch))
        values, targets = self.tensor(self._value_of(prepared[Columns.OBS])), prepared[Columns.VALUE_TARGETS]
        self.iteration_metrics["value_loss"] = losses.value_loss(values, batch[Columns.VALUE_TARGETS])
        if variance := targets.var():
            self.iteration_metrics["explained_variance"] = 1 - np.var(targets - prepared[Columns.VF_PREDS]) / variance

    @torch.no_grad()
    def _log_probs(self, batch: dict[str, Tensor]) -> Tensor:
        parts = (take(batch, rows) for rows in self._parts(torch.arange(len(batch[Columns.OBS]))))
        return torch.cat([self.forward("policy", part)[Columns.ACTION_LOGP] for part in parts])

    def _parts(self, rows: Tensor) -> tuple[Tensor, ...]:
        """As even as can be, so that none is a sliver."""
        return rows.tensor_split(math.ceil(len(rows) / (self.settings.minibatch_size or len(rows))))

    def _minibatches(self, batch: dict[str, Tensor]) -> Iterator[Tensors]:
        """Without end: the whole batch, or pass after pass over it in a new order."""
        if self.settings.minibatch_size is None:
            yield from itertools.repeat(batch)
        rng = stream(self.config.seed, "minibatches", self.timesteps.get(NUM_ENV_STEPS_SAMPLED_LIFETIME, 0))
        while True:
            for rows in self._parts(torch.from_numpy(rng.permutation(len(batch[Columns.OBS])))):
                yield take(batch, rows)

    def _improve_policy(self, minibatches: Iterator[Tensors]) -> None:
        settings, taken = self.settings, 0
        for batch in itertools.islice(minibatches, settings.policy_steps):
            fwd_out = self.forward("policy", batch)
            with torch.no_grad():
                log_ratios = _log_ratios(batch, fwd_out)
                kl = float(losses.approximate_kl(log_ratios, few_rows=settings.minibatch_size is not None))
            if settings.max_kl is not None and kl > settings.max_kl:
                break
            self.descend(batch, fwd_out)
            taken += 1
        self.iteration_metrics |= {
            "policy_loss": losses.clipped_surrogate(log_ratios, batch[Columns.ADVANTAGES], settings.clip_param),
            "kl": kl,
            "policy_steps": taken,
            "entropy": fwd_out[ENTROPY].detach().mean(),
            "clip_fraction": losses.clip_fraction(log_ratios, settings.clip_param),
        }
