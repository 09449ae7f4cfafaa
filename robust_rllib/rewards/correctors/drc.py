"""The distributional reward critic, DRC (Chen et al., arXiv 2401.05710, section 4.1)."""

from typing import Any, Literal

import numpy as np
import torch
from torch import Tensor

from robust_rllib.rewards.base import Corrector, validated
from robust_rllib.rewards.bins import Bins, require_bins
from robust_rllib.rewards.correctors.critic import Critic, Loss, TrialArguments
from robust_rllib.rewards.transitions import Transitions
from robust_rllib.spec.correctors import DRCSettings

LossName = Literal["ordinal", "plain"]


def cross_entropy(labels: Tensor, count: int, ordinal: bool) -> Loss:
    """Equation 1: the mean of each row's cross-entropy, times 1 + |predicted - label| / (count - 1) if `ordinal`."""
    classes = torch.arange(count, device=labels.device, dtype=torch.float32)[:, None]
    one_hot, levels = (classes == labels) / len(labels), labels.float()

    def loss(logits: Tensor) -> Tensor:
        scores = logits.T[None].contiguous().squeeze(0)  # torch reduces slowly over a short last axis
        weights = one_hot
        if ordinal:
            fixed = scores.detach()
            predicted = fixed.sub(fixed.amax(0)).eq_(0).mul_(classes).amax(0)  # several times faster than argmax
            weights = one_hot * predicted.sub_(levels).abs_().div_(count - 1).add_(1)
        return -scores.log_softmax(0).flatten().dot(weights.flatten())

    return loss


class _Arguments(TrialArguments, DRCSettings):
    pass


class DRC(Corrector):
    """Predicts each transition's most likely bin, and shifts the observed reward into it.

    Other keywords go to `Critic`.
    """

    rehearses = True

    def __init__(self, bins: Bins, *, loss: LossName = "ordinal", **critic: Any) -> None:
        require_bins(bins)
        self.bins = bins
        critic = validated("DRC", _Arguments, loss=loss, **critic)
        self._ordinal = critic.pop("loss") == "ordinal"
        self._critic = Critic(bins.count, **critic)

    @torch.inference_mode(False)  # the caller may be acting, with gradients off
    def update(self, fresh: Transitions) -> dict[str, float]:
        fresh = self._checked(fresh, self._critic.inputs)
        labels = torch.from_numpy(self.bins.label(fresh.rewards)).to(self._critic.device)
        return {"loss": self._critic.fit(fresh, cross_entropy(labels, self.bins.count, self._ordinal))}

    def correct(self, batch: Transitions) -> np.ndarray:
        batch = self._checked(batch, self._critic.inputs)
        if not self._critic.trained:
            return batch.rewards
        return self.bins.move(batch.rewards, self._critic.predict(batch).argmax(1))

    def get_state(self) -> dict[str, Any]:
        return {"critic": self._critic.get_state()}

    def set_state(self, state: dict[str, Any]) -> None:
        self._critic.set_state(state["critic"])
