"""Checking a stored policy, which someone else may have written."""

from typing import Any

import numpy as np

from robust_rllib.policy.policy import Policy


def _refuse_reaching_out(message: Any) -> None:
    """In an ONNX graph, a tensor can lie in any file. No stored encoder's does."""
    if getattr(message, "external_data", None):
        raise ValueError("its encoder reads another file")
    for field, value in message.ListFields():
        if field.message_type:
            for inner in [value] if hasattr(value, "ListFields") else value:
                _refuse_reaching_out(inner)


def checked_policy(arrays: dict[str, np.ndarray]) -> Policy:
    """It raises whatever acting with these arrays would."""
    if "encoder" in arrays:
        import onnx  # it takes a second

        _refuse_reaching_out(onnx.load_from_string(arrays["encoder"].tobytes()))
    policy = Policy.from_arrays(arrays)
    if policy.activation not in ("tanh", "relu"):
        raise ValueError("its activation is unknown")
    for rng in (None, np.random.default_rng(0)):
        if policy.act(np.ones((2, policy.inputs), np.float32), rng).shape != (2, *(policy.actions.space.shape or ())):
            raise ValueError("its actions have the wrong shape")
    return policy
