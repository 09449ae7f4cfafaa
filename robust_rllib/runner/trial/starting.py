"""Taking the networks out of a finished trial, and putting them and its statistics into one that starts from it."""

from dataclasses import replace
from typing import Any

import numpy as np
import torch
from ray.rllib.core import COMPONENT_LEARNER, COMPONENT_LEARNER_GROUP

from robust_rllib.algorithms.algorithm import ArrayAlgorithm
from robust_rllib.algorithms.learner import NORMALISER_STATE, PROGRESS_STATE
from robust_rllib.algorithms.module import TARGET_PREFIX
from robust_rllib.environments.scales import Reservoir, Standard
from robust_rllib.errors import InputError
from robust_rllib.policy.policy import Policy
from robust_rllib.runner.trial.resuming import Arrays
from robust_rllib.store.sources import Source


def _networks(nets: Any) -> Arrays:
    """A target is left out, since it begins as a copy. PPO's is the scored policy, and stands for its actor."""
    state = {name: value for name, value in nets.state_dict().items() if isinstance(value, torch.Tensor)}
    if getattr(nets, "averages", False):
        state |= {name: state[TARGET_PREFIX + name] for name in state if TARGET_PREFIX + name in state}
    return {
        name: np.array((value.float() if value.dtype == torch.bfloat16 else value).numpy(force=True))
        for name, value in state.items()
        if not (name.startswith(TARGET_PREFIX) and name.removeprefix(TARGET_PREFIX) in state)
    }


def networks_of(algorithm: ArrayAlgorithm) -> Arrays:
    return algorithm.on_learner(lambda learner: _networks(learner.nets))


def _of_policy(policy: Policy, nets: Any) -> Arrays:
    """The weights that a policy shows, by their names in the module."""
    actor = "q" if policy.head == "greedy" else "actor"
    names = [name for name, layer in getattr(nets, actor).named_children() if isinstance(layer, torch.nn.Linear)]
    weights = {"log_std": np.log(policy.noise)} if policy.head == "gaussian" else {}
    for name, (weight, bias) in zip(names, policy.layers, strict=False):
        weights |= {f"{actor}.{name}.weight": weight.T, f"{actor}.{name}.bias": bias}
    return weights


def _load(source: Source, nets: Any) -> None:
    own, saved = _networks(nets), source.networks
    saved = own | _of_policy(source.policy, nets) if saved is None else saved
    parameters = own.keys() & dict(nets.named_parameters()).keys()
    for name in sorted(parameters | (own.keys() & saved.keys())):
        if name not in saved or saved[name].shape != own[name].shape or saved[name].dtype.kind not in "biuf":
            raise InputError(
                f"start_from: trial {source.record.id} has other networks, which differ at {name}. Give this trial "
                "the same algorithm and network."
            )
    targets = {TARGET_PREFIX + name: value for name, value in saved.items()}
    nets.load_state_dict({name: torch.tensor(value) for name, value in (targets | saved).items()}, strict=False)


def _statistics(standard: Standard | None, columns: np.ndarray, seen: int) -> dict[str, Any]:
    """The state of a `FeatureScale` whose sample has this mean and deviation, and which new rows displace slowly."""
    if standard is None:
        return {"switch": False, "rows": np.zeros(0), "seen": 0}
    centre, scale = standard.centre[columns].astype(float), standard.scale[columns].astype(float)
    pair, sample = np.stack([centre - scale, centre + scale]), Reservoir()
    while sample.seen == len(sample.rows):  # until it is full
        sample.add(np.tile(pair, (128, 1)))
    rows = np.tile(pair, (len(sample.rows) // 2, 1))
    return {"switch": True, "rows": rows, "seen": max(seen, len(rows))}


def begin_with(source: Source, algorithm: ArrayAlgorithm) -> None:
    """Call it on an algorithm that has just been built. The size of its rewards stays open, as they may be others."""
    policy = source.policy

    def begin(learner: Any) -> dict[str, Any]:
        _load(source, learner.nets)
        state = learner.get_state([PROGRESS_STATE])
        state[NORMALISER_STATE] |= {
            "observations": _statistics(policy.standard, ~learner.nets.image_columns, source.start.env_steps),
            "actions": replace(policy.actions, clips=learner.nets.actions.clips).to_arrays(),
        }
        return state

    algorithm.set_state({COMPONENT_LEARNER_GROUP: {COMPONENT_LEARNER: algorithm.on_learner(begin)}})
    algorithm.env_runner._warmup_steps = 0  # the policy fills the replay buffer, where random actions would have
