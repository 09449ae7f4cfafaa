"""The general distributional reward critic, GDRC (Chen et al., arXiv 2401.05710, algorithm 1)."""

from collections import deque
from collections.abc import Sequence
from typing import Any, Literal, Unpack

import numpy as np

from robust_rllib.rewards.base import Corrector, validated
from robust_rllib.rewards.bins import Bins
from robust_rllib.rewards.correctors.critic import CriticKeywords, TrialArguments
from robust_rllib.rewards.correctors.drc import DRC
from robust_rllib.rewards.transitions import Transitions
from robust_rllib.spec.correctors import GDRCSettings


def vote(losses: Sequence[float]) -> int:
    """The index before the first whose loss increment exceeds the previous increment, or else the last."""
    increments = np.diff(losses, prepend=0)
    steeper = np.flatnonzero(increments[1:] > increments[:-1])
    return int(steeper[0]) if len(steeper) else len(losses) - 1


class _Arguments(TrialArguments, GDRCSettings):
    pass


class GDRC(Corrector):
    """The general distributional reward critic, which is told neither the rewards' range nor a number of bins.

    It trains one `DRC` for each candidate number of bins, over a range that it estimates, and a discounted vote picks
    the one that corrects. Rehearsed rows beyond the range still train the critics, labelled with the nearest bin. The
    critics then predict that bin for such rows, which leaves their rewards as they are.

    Args:
        candidates: The numbers of bins to try.
        window: The range covers the new rewards of so many of the latest updates, or of all if None.
        vote_decay: The factor by which earlier votes fade at each update.
        loss: "ordinal" weights the cross-entropy by the distance between the bins, and "plain" does not.
        **critic: Each network's keywords. `hidden` has the widths of its layers, `lr` is Adam's learning rate, `steps`
            counts the full-batch steps of an update, and `inputs` says which of state, action and next state it reads.
            It also takes `normalize_inputs`, `wide_bounds`, `seed` and `device`.

    Example:
        >>> import numpy as np
        >>> from robust_rllib import GDRC, Transitions
        >>> states = np.linspace(-1, 1, 200)[:, None]
        >>> batch = Transitions(states, 0 * states, states, states[:, 0])
        >>> corrector = GDRC(candidates=[2, 4], steps=5)
        >>> round(corrector.update(batch)["range_high"], 2)
        0.98
        >>> corrector.correct(batch).shape
        (200,)
    """

    rehearses = True

    def __init__(
        self,
        *,
        candidates: Sequence[int] = (2, 4, 6, 8, 10, 12, 14, 16, 18),
        window: int | None = 20,
        vote_decay: float = 0.9,
        loss: Literal["ordinal", "plain"] = "ordinal",
        **critic: Unpack[CriticKeywords],
    ) -> None:
        own = {"candidates": candidates, "window": window, "vote_decay": vote_decay}
        drc = validated("GDRC", _Arguments, **own, loss=loss, **critic)
        self._candidates, window, self._vote_decay = map(drc.pop, own)
        self._members = [DRC(Bins(0, 1, count), **drc) for count in self._candidates]
        self._inputs = drc.get("inputs", "sas")
        self._recent: deque[np.ndarray] = deque(maxlen=window)
        self._votes = np.zeros(len(self._candidates))
        self._set_range(0, 0)

    def _set_range(self, low: float, high: float) -> None:
        self._range = (float(low), float(high))
        self._has_width = low < high
        if self._has_width:
            for member in self._members:
                member.bins = Bins(*self._range, member.bins.count)

    def update(self, fresh: Transitions) -> dict[str, float]:
        fresh = self._checked(fresh, self._inputs)
        if len(new := fresh.new_rewards()):
            self._recent.append(new)
            self._set_range(*np.percentile(np.concatenate(self._recent), [1, 99]))
        metrics = {"range_low": self._range[0], "range_high": self._range[1]}
        if not self._has_width:
            return metrics
        losses = [member.update(fresh)["loss"] for member in self._members]
        self._votes *= self._vote_decay
        self._votes[vote(losses)] += 1
        for count, loss, votes in zip(self._candidates, losses, self._votes.tolist(), strict=True):
            metrics |= {f"loss_{count}": loss, f"votes_{count}": votes}
        chosen = int(self._votes.argmax())
        return metrics | {"loss": losses[chosen], "bins": self._candidates[chosen]}

    def correct(self, batch: Transitions) -> np.ndarray:
        batch = self._checked(batch, self._inputs)
        return self._members[self._votes.argmax()].correct(batch) if self._has_width else batch.rewards

    def get_state(self) -> dict[str, Any]:
        return {
            "members": [member.get_state() for member in self._members],
            "recent": list(self._recent),
            "votes": self._votes.copy(),
            "range": self._range,
        }

    def set_state(self, state: dict[str, Any]) -> None:
        for member, saved in zip(self._members, state["members"], strict=True):
            member.set_state(saved)
        self._recent = deque(state["recent"], self._recent.maxlen)
        self._votes = state["votes"].copy()
        self._set_range(*state["range"])
