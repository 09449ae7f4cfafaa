"""The one implementation of acting, used in training, evaluation and export."""

import math
from dataclasses import dataclass, replace
from typing import Literal

import gymnasium as gym
import numpy as np

from robust_rllib.environments.actions import ActionMap
from robust_rllib.environments.observations import allowed_in
from robust_rllib.environments.scales import Standard
from robust_rllib.errors import NonFiniteError, require_finite
from robust_rllib.policy.encoder import Encoder, StoredEncoder, require_self_contained
from robust_rllib.policy.layout import layout_of, space_of

#: How the network's outputs become a choice:
#: gaussian: the mean; `noise` is the standard deviation (PPO).
#: softmax: logits, for each entry of an action in turn (PPO).
#: greedy: Q-values; `noise` is the chance of a random action (DQN).
#: tanh: squashed to [-1, 1]; `noise` is the standard deviation added after that (TD3).
#: tanh_gaussian: a mean and a log standard deviation; the sample is squashed (SAC).
Head = Literal["gaussian", "softmax", "greedy", "tanh", "tanh_gaussian"]

SQUASHED_HEADS = ("tanh", "tanh_gaussian")
#: They tell a policy of PPO's, or of any subclass, which is scored on its samples.
SAMPLED_HEADS = ("gaussian", "softmax")
LOG_STD_LIMITS = (-20, 2)


@dataclass(frozen=True)
class Policy:
    """All that takes a flat observation to an action, both in the environment's units.

    A choice is what a learner trains on: indices from 0, a vector in [-1, 1], or a raw Gaussian sample.
    """

    layers: list[tuple[np.ndarray, np.ndarray]]  # weights of shape (inputs, outputs), and biases
    activation: Literal["tanh", "relu"]
    head: Head
    noise: np.ndarray | float
    actions: ActionMap
    standard: Standard | None = None  # of the observations
    mask: slice | None = None  # the columns of an observation that say which actions are allowed
    encoder: Encoder | None = None  # comes before `layers`
    observations: gym.Space | None = None  # before they are flattened; format 5 did not store it

    @property
    def inputs(self) -> int:
        return self.encoder.inputs if self.encoder else len(self.layers[0][0])

    def outputs(self, observations: np.ndarray) -> np.ndarray:
        values = self.standard(observations) if self.standard else np.asarray(observations, np.float32)
        if self.encoder:
            values = self.encoder.encode(values)
        for weight, bias in self.layers[:-1]:
            values = values @ weight + bias
            values = np.tanh(values) if self.activation == "tanh" else np.maximum(values, 0)
        weight, bias = self.layers[-1]
        outputs = values @ weight + bias
        if not math.isfinite(outputs.sum()):  # it must not reach the environment as an action
            require_finite("observation from the environment", observations)
            raise NonFiniteError("non-finite output from the policy's network (NaN or infinity)")
        return outputs

    def choose(self, observations: np.ndarray, rng: np.random.Generator | None = None) -> np.ndarray:
        """A choice per row: sampled with `rng`, or else the deterministic one."""
        outputs, allowed = self.outputs(observations), allowed_in(observations, self.mask)
        match self.head:
            case "softmax":
                return self.actions.best(outputs if rng is None else outputs + rng.gumbel(size=outputs.shape), allowed)
            case "greedy":
                best = self.actions.best(outputs, allowed)
                if rng is None or (draws := rng.random(len(best))).min() >= self.noise:
                    return best
                return np.where(draws < self.noise, self.actions.choose_randomly(len(best), rng, allowed), best)
            case "gaussian":
                return _jitter(outputs, self.noise, rng)
            case "tanh":
                return _jitter(np.tanh(outputs), self.noise, rng).clip(-1, 1)
            case "tanh_gaussian":
                mean, log_std = np.split(outputs, 2, 1)
                return np.tanh(_jitter(mean, np.exp(log_std.clip(*LOG_STD_LIMITS)), rng))

    def act(self, observations: np.ndarray, rng: np.random.Generator | None = None) -> np.ndarray:
        return self.actions(self.choose(observations, rng))

    def to_arrays(self) -> dict[str, np.ndarray]:
        arrays = {name: np.array(getattr(self, name)) for name in ("activation", "head", "noise")}
        for depth, (weight, bias) in enumerate(self.layers):
            arrays |= {f"weight_{depth}": weight, f"bias_{depth}": bias}
        if self.mask:
            arrays["mask"] = np.array([self.mask.start, self.mask.stop])
        if self.encoder:
            arrays["encoder"] = np.frombuffer(self.encoder.to_onnx(), np.uint8)
        if self.observations is not None and (layout := layout_of(self.observations)):
            arrays["layout"] = np.array(layout)
        return arrays | units_to_arrays(self.actions, self.standard)

    @classmethod
    def from_arrays(cls, arrays: dict[str, np.ndarray]) -> "Policy":
        depths = range(sum(name.startswith("weight_") for name in arrays))
        layers = [(arrays[f"weight_{depth}"], arrays[f"bias_{depth}"]) for depth in depths]
        activation, head = arrays["activation"].item(), arrays["head"].item()
        actions, standard = units_from_arrays(arrays)
        mask = slice(*arrays["mask"].tolist()) if "mask" in arrays else None
        encoder = StoredEncoder(arrays["encoder"].tobytes()) if "encoder" in arrays else None
        policy = cls(layers, activation, head, arrays["noise"], actions, standard, mask, encoder)
        if "layout" not in arrays:
            return policy
        return replace(policy, observations=space_of(arrays["layout"].item(), policy.inputs))


def units_to_arrays(actions: ActionMap, standard: Standard | None) -> dict[str, np.ndarray]:
    statistics = vars(standard) if standard else {}
    return actions.to_arrays() | {
        f"observation_{name}": np.asarray(statistics[name], np.float32) for name in statistics
    }


def units_from_arrays(arrays: dict[str, np.ndarray]) -> tuple[ActionMap, Standard | None]:
    statistics = {name.removeprefix("observation_"): arrays[name] for name in arrays if name.startswith("observation_")}
    standard = Standard(**statistics) if statistics else None
    return ActionMap.from_arrays(arrays), standard


def _jitter(values: np.ndarray, std: np.ndarray | float, rng: np.random.Generator | None) -> np.ndarray:
    if rng is None:
        return values
    return values + np.float32(std) * rng.standard_normal(values.shape, np.float32)


def checked_policy(arrays: dict[str, np.ndarray]) -> Policy:
    """A stored policy, which someone else may have written. It raises whatever acting with these arrays would."""
    if "encoder" in arrays:
        require_self_contained(arrays["encoder"].tobytes())
    policy = Policy.from_arrays(arrays)
    if policy.activation not in ("tanh", "relu"):
        raise ValueError("its activation is unknown")
    for rng in (None, np.random.default_rng(0)):
        if policy.act(np.ones((2, policy.inputs), np.float32), rng).shape != (2, *(policy.actions.space.shape or ())):
            raise ValueError("its actions have the wrong shape")
    return policy
