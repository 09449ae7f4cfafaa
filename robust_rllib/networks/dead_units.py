"""A backward pass that leaves out the ReLU units which no row of the batch has switched on.

Their gradient is exactly zero. Early in training that holds for two thirds of DQN's second layer, and a third of SAC's.
"""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from robust_rllib.networks.kernels import Operation, is_slow_to_multiply, planned_matmul

_FEWEST_WEIGHTS = 128 * 128  # with fewer, or with a larger live share, gathering costs more than it saves
_LARGEST_LIVE_SHARE = 0.72


def is_worth_skipping(weight: Tensor) -> bool:
    return is_slow_to_multiply(weight) and weight.shape[-2:].numel() >= _FEWEST_WEIGHTS


def planned_layer_backward(
    below: Tensor, weight: Tensor, activated: Tensor, by_values: Tensor, by_weight: Tensor | None, by_below: Tensor
) -> Sequence[Operation]:
    """Calls that fill `by_below` and any `by_weight` from `by_values`, the gradient by the units before their ReLU."""
    if weight.ndim == 3:
        by_weights = [None] * len(weight) if by_weight is None else by_weight
        members = zip(below, weight, activated, by_values, by_weights, by_below, strict=True)
        return [operation for member in members for operation in planned_layer_backward(*member)]

    rows, units = activated.shape
    totals = activated.new_empty(1, units)
    add_up, by_unit = planned_matmul(activated.new_ones(1, rows), activated, totals), totals.numpy()[0]
    whole = [planned_matmul(by_values, weight.T, by_below)]
    whole += [] if by_weight is None else [planned_matmul(below.T, by_values, by_weight)]

    below_t, weights, gradients, into = (each.numpy() for each in (below.T, weight, by_values, by_below))
    places = np.zeros(units, np.int64)
    columns = torch.from_numpy(places)

    def backward() -> None:
        add_up()
        (live,) = by_unit.nonzero()
        if len(live) > _LARGEST_LIVE_SHARE * units:
            for operation in whole:
                operation()
            return
        # One dead unit is kept in front, and its column of zeros stands in for all of theirs.
        kept = np.concatenate(((by_unit == 0).argmax(keepdims=True), live))
        by_kept = gradients.take(kept, 1, mode="clip")
        np.matmul(by_kept, weights.take(kept, 1, mode="clip").T, out=into)
        if by_weight is not None:
            places.fill(0)
            places[live] = np.arange(1, len(kept))
            torch.index_select(torch.from_numpy(below_t @ by_kept), 1, columns, out=by_weight)

    return [backward]
