"""Reward estimation, RE (Romoff et al., 2018)."""

from functools import partial
from typing import Any, Literal, Unpack

import numpy as np
import torch
from torch.nn.functional import huber_loss, l1_loss, mse_loss

from robust_rllib.environments.scales import Reservoir, RewardScale, moments
from robust_rllib.networks.devices import as_tensor
from robust_rllib.rewards.base import Corrector, validated
from robust_rllib.rewards.correctors.critic import Critic, CriticKeywords, TrialArguments
from robust_rllib.rewards.transitions import Transitions
from robust_rllib.spec.correctors import RESettings
from robust_rllib.spec.trial import Switch, SwitchKey


class _Arguments(TrialArguments, RESettings):
    normalize_rewards: SwitchKey = "auto"


class RE(Corrector):
    """Reward estimation. It replaces each reward by a regression's estimate for its transition.

    Args:
        blend_epochs: The estimate's share grows linearly from 0 to 1 over that many updates.
        loss: "squared" estimates the mean, "median" the median, and "huber" a compromise between them.
        delta: The error, in the reward's unit, beyond which the Huber loss is linear.
        normalize_rewards: Whether to standardise the rewards for the network, which reaches only outputs of a moderate
            size. "auto" does so if they are in raw units.
        **critic: The network's keywords. `hidden` has the widths of its layers, `lr` is Adam's learning rate, `steps`
            counts the full-batch steps of an update, and `inputs` says which of state, action and next state it reads.
            It also takes `normalize_inputs`, `wide_bounds`, `seed` and `device`.

    Example:
        >>> import numpy as np
        >>> from robust_rllib import RE, Transitions
        >>> states = np.ones((4, 1))
        >>> batch = Transitions(states, 0 * states, states, [0.0, 1.0, 1.0, 2.0])
        >>> corrector = RE(steps=200)
        >>> metrics = corrector.update(batch)
        >>> corrector.correct(batch).round(1).tolist()
        [1.0, 1.0, 1.0, 1.0]
    """

    rehearses = True

    def __init__(
        self,
        *,
        blend_epochs: int = 0,
        loss: Literal["squared", "huber", "median"] = "squared",
        delta: float = 1,
        normalize_rewards: Switch = "auto",
        **critic: Unpack[CriticKeywords],
    ) -> None:
        own = {"blend_epochs": blend_epochs, "loss": loss, "delta": delta, "normalize_rewards": normalize_rewards}
        keywords = validated("RE", _Arguments, **own, **critic)
        self._blend_epochs, self._loss, self._delta, normalize_rewards = map(keywords.pop, own)
        self._critic = Critic(1, **keywords)
        self._epochs = 0
        self._scale, self._sample = RewardScale(normalize_rewards), Reservoir()
        self._centre, self._unit = 0.0, 1.0

    def _measure(self, rewards: np.ndarray) -> None:
        self._scale.judge(rewards)
        self._scale.update(rewards)
        if self._scale.size:
            self._sample.add(np.asarray(rewards, np.float64))
            mean, deviation = moments(self._sample.rows)
            self._centre, self._unit = float(mean), float(deviation) or self._scale.size  # sparse rewards show none

    @torch.inference_mode(False)  # the caller may be acting, with gradients off
    def update(self, fresh: Transitions) -> dict[str, float]:
        """Trains the network on `fresh`, and returns its mean loss after that as the metric `loss`."""
        fresh = self._checked(fresh, self._critic.inputs)
        self._epochs += 1
        self._measure(fresh.rewards)
        targets = as_tensor((fresh.rewards[:, None] - self._centre) / self._unit, self._critic.device)
        if self._loss == "median":
            return {"loss": self._critic.fit(fresh, partial(l1_loss, target=targets)) * self._unit}
        loss = partial(huber_loss, delta=self._delta / self._unit) if self._loss == "huber" else mse_loss
        return {"loss": self._critic.fit(fresh, partial(loss, target=targets)) * self._unit**2}

    def correct(self, batch: Transitions) -> np.ndarray:
        """A corrected reward for each row, of shape (rows,). Before the first update they stay as they are."""
        batch = self._checked(batch, self._critic.inputs)
        if not self._critic.trained:
            return batch.rewards
        share = min(1, self._epochs / self._blend_epochs) if self._blend_epochs else 1
        estimates = self._critic.predict(batch)[:, 0]
        if self._scale.size:
            estimates = estimates.astype(np.float64) * self._unit + self._centre
        return share * estimates + (1 - share) * batch.rewards

    def get_state(self) -> dict[str, Any]:
        return {
            "critic": self._critic.get_state(),
            "epochs": self._epochs,
            "scale": self._scale.get_state(),
            "sample": (self._sample.rows.copy(), self._sample.seen),
            "units": (self._centre, self._unit),
        }

    def set_state(self, state: dict[str, Any]) -> None:
        self._critic.set_state(state["critic"])
        self._epochs = state["epochs"]
        self._scale.set_state(state.get("scale"))
        self._sample = Reservoir(*state.get("sample", ()))
        self._centre, self._unit = state.get("units", (0.0, 1.0))
