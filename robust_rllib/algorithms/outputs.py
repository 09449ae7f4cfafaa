"""What `forward_train` returns."""

from collections.abc import Callable, Iterator, MutableMapping

import torch
from torch import Tensor

#: The critics' values of the batch's actions; the actions that the policy would take instead; and their value.
QF_PREDS, POLICY_ACTIONS, POLICY_Q = "qf_preds", "policy_actions", "policy_q"

Maker = Callable[["Outputs"], Tensor]


class Outputs(MutableMapping[str, Tensor]):
    """Each is computed when it is first read, so a step pays only for the networks that its loss uses."""

    def __init__(self, makers: dict[str, Maker]) -> None:
        self._entries: dict[str, Maker | Tensor] = dict(makers)
        self._tracks = torch.is_grad_enabled()

    def __getitem__(self, name: str) -> Tensor:
        if name not in self._entries:
            raise KeyError(f"{name}: this module's outputs are {', '.join(self._entries)}")
        entry = self._entries[name]
        if callable(entry):
            if torch.is_grad_enabled() != self._tracks:  # the first reader may be a metric, under no_grad
                with torch.set_grad_enabled(self._tracks):
                    return self[name]
            entry = self._entries[name] = entry(self)
        return entry

    def __setitem__(self, name: str, value: Tensor) -> None:
        self._entries[name] = value

    def __delitem__(self, name: str) -> None:
        del self._entries[name]

    def __contains__(self, name: object) -> bool:
        return name in self._entries

    def __iter__(self) -> Iterator[str]:
        return iter(self._entries)

    def __len__(self) -> int:
        return len(self._entries)
