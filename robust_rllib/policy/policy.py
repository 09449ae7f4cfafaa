"""The one implementation of acting, used in training, evaluation and export."""

import math
from dataclasses import dataclass
from typing import Literal

import numpy as np

from robust_rllib.environments.actions import ActionMap
from robust_rllib.errors import NonFiniteError, require_finite
from robust_rllib.scales import Standard

#: How the network's outputs become a choice:
#: gaussian: the mean; `noise` is the standard deviation (PPO).
#: softmax: logits (PPO).
#: greedy: Q-values; `noise` is the chance of a random action (DQN).
#: tanh: squashed to [-1, 1]; `noise` is the standard deviation added after that (TD3).
#: tanh_gaussian: a mean and a log standard deviation; the sample is squashed (SAC).
Head = Literal["gaussian", "softmax", "greedy", "tanh", "tanh_gaussian"]

SQUASHED_HEADS = ("tanh", "tanh_gaussian")
LOG_STD_LIMITS = (-20, 2)


@dataclass(frozen=True)
class Policy:
    """All that takes a flat observation to an action, both in the environment's units.

    A choice is what a learner trains on: an index from 0, a vector in [-1, 1], or a raw Gaussian sample.
    """

    layers: list[tuple[np.ndarray, np.ndarray]]  # weights of shape (inputs, outputs), and biases
    activation: Literal["tanh", "relu"]
    head: Head
    noise: np.ndarray | float
    actions: ActionMap
    standard: Standard | None = None  # of the observations

    def outputs(self, observations: np.ndarray) -> np.ndarray:
        values = self.standard(observations) if self.standard else np.asarray(observations, np.float32)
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
        outputs = self.outputs(observations)
        match self.head:
            case "softmax":
                return (outputs if rng is None else outputs + rng.gumbel(size=outputs.shape)).argmax(1)
            case "greedy":
                best = outputs.argmax(1)
                if rng is None:
                    return best
                explores = rng.random(len(best)) < self.noise
                return np.where(explores, self.actions.choose_randomly(len(best), rng), best)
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
        return arrays | units_to_arrays(self.actions, self.standard)

    @classmethod
    def from_arrays(cls, arrays: dict[str, np.ndarray]) -> "Policy":
        depths = range(sum(name.startswith("weight_") for name in arrays))
        layers = [(arrays[f"weight_{depth}"], arrays[f"bias_{depth}"]) for depth in depths]
        activation, head = arrays["activation"].item(), arrays["head"].item()
        return cls(layers, activation, head, arrays["noise"], *units_from_arrays(arrays, head in SQUASHED_HEADS))


def units_to_arrays(actions: ActionMap, standard: Standard | None) -> dict[str, np.ndarray]:
    statistics = {"observation_centre": standard.centre, "observation_scale": standard.scale} if standard else {}
    return actions.to_arrays() | statistics


def units_from_arrays(arrays: dict[str, np.ndarray], squashed: bool) -> tuple[ActionMap, Standard | None]:
    standardised = "observation_centre" in arrays
    standard = Standard(arrays["observation_centre"], arrays["observation_scale"]) if standardised else None
    return ActionMap.from_arrays(arrays, squashed), standard


def _jitter(values: np.ndarray, std: np.ndarray | float, rng: np.random.Generator | None) -> np.ndarray:
    if rng is None:
        return values
    return values + np.float32(std) * rng.standard_normal(values.shape, np.float32)
