"""From a policy's choices to actions that are legal in the environment, and which algorithms can make them."""

import itertools
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import gymnasium as gym
import numpy as np
from gymnasium.spaces import Box, Discrete, MultiBinary, MultiDiscrete, flatdim

from robust_rllib.errors import ContractError
from robust_rllib.spec.algorithms import ALGORITHMS
from robust_rllib.spec.trial import Switch

NO_BOUND = 1e15  # a bound beyond this stands for infinity, as the largest float32 often does
WELL_SCALED_HALF_WIDTHS = (0.25, 4)  # of bounds that PPO's first samples, 0 ± 0.6, explore well
_MAX_OFF_CENTRE = 0.25  # of the half width
_STORED_AS = {Discrete: ("n", "start"), MultiDiscrete: ("nvec", "start"), MultiBinary: ("n",), Box: ("low", "high")}


def _bounded(space: Box) -> np.ndarray:
    """Which entries have two real bounds."""
    limit = min(NO_BOUND, float(np.finfo(space.low.dtype).max)) if _holds_floats(space) else NO_BOUND
    real = (space.low.astype(float) > -limit) & (space.high.astype(float) < limit)
    return real & space.bounded_below & space.bounded_above


def _holds_floats(space: gym.Space) -> bool:
    return np.dtype(space.dtype).kind == "f"


def _arithmetic(space: gym.Space) -> type[np.floating]:
    """A type that holds the bounds exactly, so that a clipped action is still legal once it is cast."""
    return np.float32 if space.dtype in (np.float16, np.float32) else np.float64


def _centre_and_stretch(space: Box, margin: float) -> tuple[np.ndarray, np.ndarray]:
    """Takes [-1, 1] to the bounds. An entry that lacks one is only moved into its range."""
    bounded, dtype = _bounded(space), _arithmetic(space)
    low, high = (np.where(bounded, bound, 0).astype(dtype) for bound in (space.low, space.high))
    nearest_to_zero = np.clip(0, space.low.astype(dtype), space.high.astype(dtype))
    return (
        np.where(bounded, (high + low) / 2, nearest_to_zero).astype(dtype),
        np.where(bounded, (high - low) / 2 + margin, 1).astype(dtype),
    )


def category_counts(space: gym.Space) -> tuple[int, ...]:
    """How many values each entry of an action may take. Empty if actions are continuous."""
    if isinstance(space, MultiDiscrete):
        return tuple(space.nvec.ravel().tolist())
    if isinstance(space, MultiBinary):
        return (2,) * flatdim(space)
    return (int(space.n),) if isinstance(space, Discrete) else ()


def is_well_scaled(space: Box) -> bool:
    centre, stretch = _centre_and_stretch(space, 0)
    narrowest, widest = WELL_SCALED_HALF_WIDTHS
    suits = (narrowest <= stretch) & (stretch <= widest) & (np.abs(centre) <= _MAX_OFF_CENTRE * stretch)
    return bool(np.all(suits | (stretch == 0)))


@dataclass(frozen=True)
class ActionMap:
    """A choice is an index from 0, a row of them, or a vector, which is stretched, moved, rounded, clipped and cast."""

    space: gym.Space
    clips: bool = True
    centre: np.ndarray | None = None
    stretch: np.ndarray | None = None
    rounds: bool = False

    @classmethod
    def of(cls, space: gym.Space, scales: Switch, clips: bool = True) -> "ActionMap":
        if not isinstance(space, Box):
            return cls(space)
        rounds = not _holds_floats(space)
        if scales is False or (scales == "auto" and is_well_scaled(space)):
            return cls(space, clips, rounds=rounds)
        # Half a step beyond each bound gives the outer integers as wide a share as the others.
        centre, stretch = _centre_and_stretch(space, 0.5 if rounds else 0)
        if not centre.any() and (stretch == 1).all():
            return cls(space, clips, rounds=rounds)
        return cls(space, clips, centre, stretch, rounds)

    @classmethod
    def of_format_1(cls, space: gym.Space, squashed: bool, clips: bool) -> "ActionMap":
        """What a policy in format 1 was trained with: only squashed choices were scaled, and integers were cut."""
        if not (squashed and isinstance(space, Box)):
            return cls(space, clips)
        low, high = space.low.astype(_arithmetic(space)), space.high.astype(_arithmetic(space))
        return cls(space, clips, np.asarray((high + low) / 2), np.asarray((high - low) / 2))

    @cached_property
    def counts(self) -> tuple[int, ...]:
        return category_counts(self.space)

    @cached_property
    def entries(self) -> list[slice]:
        """Where each entry's values lie in a row of scores, or in a mask."""
        return [slice(*ends) for ends in itertools.pairwise(itertools.accumulate(self.counts, initial=0))]

    @cached_property
    def arithmetic(self) -> type[np.floating]:
        return _arithmetic(self.space)

    @cached_property
    def limits(self) -> tuple[np.ndarray, np.ndarray] | None:
        """Without clipping, an integer is still kept from wrapping around."""
        space = self.space
        assert isinstance(space, Box)
        if _holds_floats(space):
            return (space.low.astype(self.arithmetic), space.high.astype(self.arithmetic)) if self.clips else None
        low, high = space.low, space.high
        if not self.clips and space.dtype != bool:
            low, high = np.array(np.iinfo(space.dtype).min), np.array(np.iinfo(space.dtype).max)  # type: ignore[type-var]
        inwards = np.nextafter(high.astype(float), 0)  # the largest int64 rounds up as a float
        return low.astype(float), np.where(high.astype(float) > 2**53, inwards, high)

    def __call__(self, choices: np.ndarray) -> np.ndarray:
        """What the environment executes, for each row of choices."""
        space = self.space
        if isinstance(space, Discrete):
            return (choices + int(space.start)).astype(space.dtype)
        actions = choices.reshape(len(choices), *(space.shape or ()))
        if self.counts:
            return (actions + getattr(space, "start", 0)).astype(space.dtype)
        if self.stretch is not None:
            actions = actions * self.stretch + self.centre
        if self.rounds:
            actions = np.rint(actions)
        if self.limits:
            actions = np.minimum(np.maximum(actions, self.limits[0]), self.limits[1])
        return actions.astype(space.dtype)

    def best(self, scores: np.ndarray, allowed: np.ndarray | None = None) -> np.ndarray:
        """The choices that score highest among the allowed ones, for each entry."""
        if allowed is not None:
            if not all(allowed[:, entry].any(1).all() for entry in self.entries):
                raise ContractError("action_mask allows no action. Allow at least one, until the episode ends")
            scores = np.where(allowed, scores, -np.inf)
        if isinstance(self.space, Discrete):
            return scores.argmax(1)
        return np.stack([scores[:, entry].argmax(1) for entry in self.entries], 1)

    def choose_randomly(self, count: int, rng: np.random.Generator, allowed: np.ndarray | None = None) -> np.ndarray:
        if isinstance(self.space, Discrete) and allowed is None:
            return rng.integers(int(self.space.n), size=count)
        if self.counts:
            return self.best(rng.random((count, sum(self.counts))), allowed)
        return rng.uniform(-1, 1, (count, flatdim(self.space))).astype(np.float32)

    def to_arrays(self) -> dict[str, np.ndarray]:
        names = next(names for kind, names in _STORED_AS.items() if isinstance(self.space, kind))
        values = {name: getattr(self.space, name) for name in names} | {"rounds": self.rounds}
        if self.stretch is not None:
            values |= {"centre": self.centre, "stretch": self.stretch}
        return {f"action_{name}": np.array(values[name]) for name in values} | {"clip_actions": np.array(self.clips)}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray]) -> "ActionMap":
        if "action_n" in arrays and "action_start" not in arrays:
            return cls(MultiBinary(arrays["action_n"].tolist()))
        if "action_n" in arrays:
            count = arrays["action_n"]
            return cls(Discrete(int(count), start=int(arrays["action_start"]), dtype=count.dtype.type))
        if "action_nvec" in arrays:
            counts = arrays["action_nvec"]
            return cls(MultiDiscrete(counts, counts.dtype.type, start=arrays["action_start"]))
        low, high, clips = arrays["action_low"], arrays["action_high"], bool(arrays["clip_actions"])
        space = Box(low, high, dtype=low.dtype.type)
        centre, stretch = arrays.get("action_centre"), arrays.get("action_stretch")
        return cls(space, clips, centre, stretch, bool(arrays["action_rounds"]))


def action_features(space: gym.Space, executed: np.ndarray) -> np.ndarray:
    """A batch of the environment's actions as rows of numbers; Discrete and MultiDiscrete ones are one-hot."""
    if isinstance(space, Discrete | MultiDiscrete):
        indices = (executed - space.start).reshape(len(executed), -1)
        flags = [indices[:, [entry]] == np.arange(count) for entry, count in enumerate(category_counts(space))]
        return np.concatenate(flags, 1, dtype=np.float32)
    return executed.reshape(len(executed), -1)


def _taking(*kinds: str) -> str:
    return " or ".join(name for kind in kinds for name, row in ALGORITHMS.items() if row.actions == kind)


def action_space_problem(space: gym.Space, algorithm: str) -> str | None:
    """Why an algorithm, by its name in experiment files, cannot act in a space, with the remedy."""
    takes = ALGORITHMS[algorithm].actions
    if not isinstance(space, tuple(_STORED_AS)):
        kinds = "a Box, Discrete, MultiDiscrete or MultiBinary"
        return f"{algorithm} cannot act in {space}. Wrap the environment so that actions are {kinds}"
    if takes == "any" or (takes == "discrete" and isinstance(space, Discrete)):
        return None
    if isinstance(space, MultiDiscrete | MultiBinary):
        return f"{algorithm} cannot act in {space}. Use {_taking('any')}"
    if takes == "discrete":
        return f"{algorithm} needs discrete actions, and these are continuous. Use {_taking('bounded', 'any')}"
    if not isinstance(space, Box):
        return f"{algorithm} needs continuous actions, and these are discrete. Use {_taking('discrete', 'any')}"
    if not _bounded(space).all():
        return (
            f"{algorithm} needs bounded actions, and those in {space!s:.200} are unbounded, or have bounds so large "
            f"that they stand for infinity. Give the Box the range that actions really have, or use {_taking('any')}"
        )
    return None
