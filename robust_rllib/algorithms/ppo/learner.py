"""PPO's update (Schulman et al., 2017). A ratio is of an action's new chance to its old one."""

import itertools
import math
from collections.abc import Iterator

import numpy as np
import torch
from ray.rllib.algorithms.algorithm_config import AlgorithmConfig
from ray.rllib.core.columns import Columns
from ray.rllib.utils.metrics import NUM_ENV_STEPS_SAMPLED_LIFETIME
from torch import Tensor
from torch.nn import functional

from robust_rllib.algorithms.learner import ArrayLearner, Tensors
from robust_rllib.algorithms.ppo.module import ENTROPY
from robust_rllib.algorithms.returns import discounted_sums, rewards_to_go
from robust_rllib.connectors.columns import Batch, segment_ends, take
from robust_rllib.networks.training import follow, predict
from robust_rllib.spec.seeding import stream

PREDICTED_ROWS = 2000  # at a time
SCALE_RATE = 0.2  # the weight of the latest batch in the scale of values
LEAST_SCALE = 1e-4  # without rewards, the scale and the targets would shrink each other to nothing


def with_advantages(
    batch: Batch,
    values: np.ndarray,
    next_values: np.ndarray,
    gamma: float,
    gae_lambda: float,
    bootstrap_time_limits: bool = True,
    value_targets: str = "rewards_to_go",
) -> Batch:
    """Adds standardised advantages (Schulman et al., 2016), the values, and their targets.

    The end of the fragment bootstraps from the next state's value, and termination does not.
    """
    rewards, ends = batch[Columns.REWARDS], segment_ends(batch)
    terminal = batch[Columns.TERMINATEDS] | (batch[Columns.TRUNCATEDS] & (not bootstrap_time_limits))
    next_values = next_values * ~terminal
    advantages = discounted_sums(rewards + gamma * next_values - values, ends, gamma * gae_lambda)
    is_lambda = value_targets == "lambda_return"
    return batch | {
        Columns.VF_PREDS: values,
        Columns.ADVANTAGES: (advantages - advantages.mean()) / (advantages.std() or 1),
        Columns.VALUE_TARGETS: values + advantages if is_lambda else rewards_to_go(rewards, next_values, ends, gamma),
    }


def clipped_surrogate(log_ratios: Tensor, advantages: Tensor, clip: float) -> Tensor:
    """The paper's equation 7, negated. Both arguments have shape (rows,)."""
    # The clipped term is the lesser only at the bound that the advantage pushes towards.
    return -(log_ratios.exp() * advantages).clamp(max=advantages + clip * advantages.abs()).mean()


def approximate_kl(log_ratios: Tensor, *, few_rows: bool) -> Tensor:
    """From the old policy. Spinning Up's estimate is too noisy on few rows, so those add a term whose mean is zero."""
    return (log_ratios.expm1() - log_ratios).mean() if few_rows else -log_ratios.mean()


def clip_fraction(log_ratios: Tensor, clip: float) -> Tensor:
    return (log_ratios.expm1().abs() > clip).float().mean()


def _log_ratios(batch: Tensors, fwd_out: Tensors) -> Tensor:
    return fwd_out[Columns.ACTION_LOGP] - batch[Columns.ACTION_LOGP]


class PPOLearner(ArrayLearner):
    """The learner of `PaperPPOConfig`. RLlib builds it from the config. Derive from it for a loss of your own.

    RLlib's hooks on losses, gradients, optimisers and state all run, here and in the other learners. The built-in
    losses read `fwd_out`, `value_targets` and `advantages`, so editing a batch's `rewards` or `obs` changes nothing.
    `self.metrics.log_value(name, number)` adds a metric to the curve, and `self.scheduled(value)` reads a schedule.

    Attributes:
        phase: "policy" for up to `policy_steps` steps on each batch, and then "value" for `value_steps`.

    Example:
        >>> from robust_rllib import PaperPPOConfig, PPOLearner
        >>> class AbsoluteError(PPOLearner):
        ...     def compute_loss_for_module(self, *, batch, fwd_out, **others):
        ...         if self.phase == "value":
        ...             return (fwd_out["vf_preds"] - batch["value_targets"]).abs().mean()
        ...         return super().compute_loss_for_module(batch=batch, fwd_out=fwd_out, **others)
        >>> config = PaperPPOConfig().environment("CartPole-v1").learners(learner_class=AbsoluteError)
    """

    reward_powers = {"value_loss": 2}

    def configure_optimizers_for_module(self, module_id: str, config: AlgorithmConfig | None = None) -> None:
        """Registers an Adam each as "policy" and "value"."""
        phases = self.module[module_id].phases()
        self.add_optimizer("policy", phases["policy"], self.settings.lr)
        self.add_optimizer("value", phases["value"], self.settings.value_lr)

    def learn(self, fresh: Batch) -> None:
        settings = self.settings
        self.update_corrector(fresh)
        self.update_normaliser(fresh)
        steps = self.in_network_units(self.correction.correct(fresh))
        values, next_values = self._value_of(steps[Columns.OBS]), self._value_of(steps[Columns.NEXT_OBS])
        steps = with_advantages(
            steps,
            values,
            next_values,
            settings.gamma,
            settings.gae_lambda,
            settings.bootstrap_time_limits,
            settings.value_targets,
        )

        batch = self.tensors(steps)
        with self.gradient_based_update():
            batch[Columns.ACTION_LOGP] = self._log_probs(batch)
            minibatches = self._minibatches(batch)
            self._improve_policy(minibatches)
            self._place_values(steps)
            for minibatch in itertools.islice(minibatches, settings.value_steps):
                self.gradient_step(minibatch, self.forward("value", minibatch))

        fitted, targets = self.tensor(self._value_of(steps[Columns.OBS])), steps[Columns.VALUE_TARGETS]
        self.iteration_metrics["value_loss"] = functional.mse_loss(fitted, batch[Columns.VALUE_TARGETS])
        if variance := targets.var():
            self.iteration_metrics["explained_variance"] = 1 - np.var(targets - values) / variance

    def _place_values(self, steps: Batch) -> None:
        """Moves the values' level to their targets' mean, and with `normalize_values` their scale towards theirs.

        Past a time limit, values are many times an episode's return. Left to reach that level by gradient steps, the
        network saturates its tanh units, and then is wildly wrong about unusual states. Where an episode ends in one,
        the error feeds its own targets, and the policy learns to go there.
        """
        settings, nets, targets = self.settings, self.nets, steps[Columns.VALUE_TARGETS]
        bootstraps = settings.bootstrap_time_limits and (steps[Columns.TRUNCATEDS] & ~steps[Columns.TERMINATEDS]).any()
        if not (bootstraps or settings.normalize_values):
            return
        mean_output = (float(steps[Columns.VF_PREDS].mean()) - nets.value_level) / nets.value_scale
        if settings.normalize_values and (spread := float(targets.std())):
            nets.value_scale += SCALE_RATE * (max(spread, LEAST_SCALE) - nets.value_scale)
        nets.value_level.copy_(float(targets.mean()) - nets.value_scale * mean_output)

    def _improve_policy(self, minibatches: Iterator[Tensors]) -> None:
        settings, taken = self.settings, 0
        for batch in itertools.islice(minibatches, settings.policy_steps):
            fwd_out = self.forward("policy", batch)
            with torch.no_grad():
                log_ratios = _log_ratios(batch, fwd_out)
                kl = float(approximate_kl(log_ratios, few_rows=settings.minibatch_size is not None))
            if settings.max_kl is not None and kl > settings.max_kl:
                break
            self.gradient_step(batch, fwd_out)
            taken += 1
        if self.nets.averages:
            follow(self.nets.target_actor, self.nets.actor, settings.policy_tau)
        self.iteration_metrics |= {
            "policy_loss": clipped_surrogate(log_ratios, batch[Columns.ADVANTAGES], settings.clip_param),
            "kl": kl,
            "policy_steps": taken,
            "entropy": fwd_out[ENTROPY].detach().mean(),
            "clip_fraction": clip_fraction(log_ratios, settings.clip_param),
        }

    def compute_loss_for_module(
        self, *, module_id: str, config: AlgorithmConfig, batch: Tensors, fwd_out: Tensors
    ) -> Tensor:
        """The loss of one gradient step. Override it to change what is learnt.

        Args:
            module_id: RLlib's name for the only module.
            config: The algorithm's config, with any keys that your subclass declares.
            batch: `obs` and `new_obs` of shape (rows, inputs); `actions`; and, of shape (rows,), `rewards`,
                `terminateds`, `advantages`, `value_targets`, and the `action_logp` and `vf_preds` from before the
                update. Rewards are corrected, and all is in the networks' units.
            fwd_out: `action_dist_inputs`, the means or logits, of shape (rows, outputs); and `action_logp`, `entropy`
                and `vf_preds` of shape (rows,).

        Returns:
            A tensor that holds one number.
        """
        if self.phase == "value":
            loss = functional.mse_loss(fwd_out[Columns.VF_PREDS], batch[Columns.VALUE_TARGETS])
            return loss / self.nets.value_scale**2
        loss = clipped_surrogate(_log_ratios(batch, fwd_out), batch[Columns.ADVANTAGES], config.clip_param)
        weight = self.scheduled(config.entropy_coeff)
        return loss - weight * fwd_out[ENTROPY].mean() if weight else loss

    def _value_of(self, observations: np.ndarray) -> np.ndarray:
        outputs = predict(self.nets.value, self.tensor(observations), chunk=PREDICTED_ROWS)
        return self.nets.as_values(outputs).cpu().numpy()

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
