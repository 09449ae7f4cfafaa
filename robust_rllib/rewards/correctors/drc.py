"""The distributional reward critic, DRC (Chen et al., arXiv 2401.05710, section 4.1)."""

from typing import Any, Literal, Unpack

import numpy as np
import torch
from torch import Tensor

from robust_rllib.rewards.base import Corrector, validated
from robust_rllib.rewards.bins import Bins, require_bins
from robust_rllib.rewards.correctors.critic import Critic, CriticKeywords, Loss, TrialArguments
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
    """The distributional reward critic. It predicts a transition's most likely bin, and shifts its reward into it.

    Args:
        bins: The range of the rewards, and the number of equal bins in it.
        loss: "ordinal" weights the cross-entropy by the distance between the bins, and "plain" does not.
        **critic: The network's keywords. `hidden` has the widths of its layers, `lr` is Adam's learning rate, `steps`
            counts the full-batch steps of an update, and `inputs` says which of state, action and next state it reads.
            It also takes `normalize_inputs`, `wide_bounds`, `seed` and `device`.

    Example:
        >>> import numpy as np
        >>> from robust_rllib import DRC, Bins, Transitions
        >>> states = np.repeat([[-1.0], [1.0]], 5, axis=0)
        >>> batch = Transitions(states, 0 * states, states, [0.5, 0.5, 0.5, 0.5, 1.5, 1.5, 1.5, 1.5, 1.5, 0.5])
        >>> corrector = DRC(Bins(0, 2, 2))
        >>> metrics = corrector.update(batch)
        >>> corrector.correct(batch).tolist()
        [0.5, 0.5, 0.5, 0.5, 0.5, 1.5, 1.5, 1.5, 1.5, 1.5]
    """

    rehearses = True

    def __init__(self, bins: Bins, *, loss: LossName = "ordinal", **critic: Unpack[CriticKeywords]) -> None:
        require_bins(bins)
        self.bins = bins
        keywords = validated("DRC", _Arguments, loss=loss, **critic)
        self._ordinal = keywords.pop("loss") == "ordinal"
        self._critic = Critic(bins.count, **keywords)

    @torch.inference_mode(False)  # the caller may be acting, with gradients off
    def update(self, fresh: Transitions) -> dict[str, float]:
        """Trains the network on `fresh`, and returns its mean cross-entropy after that as the metric `loss`."""
        fresh = self._checked(fresh, self._critic.inputs)
        labels = torch.from_numpy(self.bins.label(fresh.rewards)).to(self._critic.device)
        return {"loss": self._critic.fit(fresh, cross_entropy(labels, self.bins.count, self._ordinal))}

    def correct(self, batch: Transitions) -> np.ndarray:
        """A corrected reward for each row, of shape (rows,). Before the first update they stay as they are."""
        batch = self._checked(batch, self._critic.inputs)
        if not self._critic.trained:
            return batch.rewards
        return self.bins.move(batch.rewards, self._critic.predict(batch).argmax(1))

    def get_state(self) -> dict[str, Any]:
        return {"critic": self._critic.get_state()}

    def set_state(self, state: dict[str, Any]) -> None:
        self._critic.set_state(state["critic"])
