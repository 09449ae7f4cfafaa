"""SAC's checkpoints before format 3, which hold the state of RLlib's own SAC module and learner."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from ray.rllib.core import COMPONENT_METRICS_LOGGER, COMPONENT_OPTIMIZER, DEFAULT_MODULE_ID
from ray.rllib.utils.metrics import WEIGHTS_SEQ_NO

#: Each network, and RLlib's names for its members' heads. A head follows the encoder of the same name.
_NETWORKS = {"actor": ["pi"], "critics": ["qf", "qf_twin"], "target_critics": ["target_qf", "target_qf_twin"]}
_OPTIMIZERS = {"actor": ["policy"], "critics": ["qf", "qf_twin"], "temperature": ["alpha"]}
_MOMENTS = ("exp_avg", "exp_avg_sq")


def _flat(members: Sequence[Sequence[np.ndarray]]) -> np.ndarray:
    """Each member's arrays of nn.Linear layers, in the order of `Mlp.weights`."""
    return np.concatenate([array.T.ravel() for alike in zip(*members, strict=True) for array in alike])


def upgraded_model_config(config: dict[str, Any]) -> dict[str, Any]:
    return config if "hidden" in config else {"hidden": config["fcnet_hiddens"], "initial_alpha": 1, "seed": None}


def upgraded_weights(state: dict[str, Any]) -> dict[str, Any]:
    if not any(key.startswith("pi.") for key in state):
        return state

    def arrays(head: str) -> list[np.ndarray]:
        return [state[key] for part in (f"{head}_encoder.", f"{head}.net.") for key in state if key.startswith(part)]

    weights = {f"{name}.weights": _flat([*map(arrays, heads)]) for name, heads in _NETWORKS.items() if arrays(heads[0])}
    return weights | {key: value for key, value in state.items() if "." not in key}


def upgraded_learner_state(state: dict[str, Any], fresh_optimizers: dict[str, Any]) -> dict[str, Any]:
    """`fresh_optimizers` is the state of the learner's own."""
    saved = state.get(COMPONENT_OPTIMIZER, {})
    if f"{DEFAULT_MODULE_ID}_alpha" not in saved:
        return state
    for name, parts in _OPTIMIZERS.items():
        members = [[*saved[f"{DEFAULT_MODULE_ID}_{part}"]["state"]["state"].values()] for part in parts]
        if members[0]:  # else it was still warming up
            moments = {key: _flat([[each[key] for each in member] for member in members]) for key in _MOMENTS}
            fresh_optimizers[f"{DEFAULT_MODULE_ID}_{name}"]["state"]["state"] = {0: members[0][0] | moments}
    kept = {key: value for key, value in state.items() if key not in (COMPONENT_METRICS_LOGGER, WEIGHTS_SEQ_NO)}
    return kept | {COMPONENT_OPTIMIZER: fresh_optimizers}
