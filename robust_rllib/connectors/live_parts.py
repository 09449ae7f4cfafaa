"""Taking what a notebook or a script defines to an RLlib config's remote runners and learners."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Self

from ray.rllib.algorithms.algorithm_config import AlgorithmConfig

from robust_rllib.connectors.ray_private import is_worker
from robust_rllib.connectors.settings import CONFIG_KEY
from robust_rllib.errors import InputError
from robust_rllib.spec.live_code.names import find, live_names
from robust_rllib.spec.live_code.parcel import Parcel

_LIVE_KEY = f"{CONFIG_KEY}_live_parts"


@dataclass(frozen=True)
class LiveParts:
    """In a worker that unpickles the config, this defines them as they were when it was pickled."""

    names: tuple[str, ...]

    def __deepcopy__(self, memo: Any) -> Self:
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        try:
            return arrive, (self.names, Parcel.of(self.names))
        except InputError:  # RLlib pickles a config even if no other process needs it
            return LiveParts, (self.names,)


def arrive(names: tuple[str, ...], parcel: Parcel) -> LiveParts:
    """RLlib's checkpoints name this function. The user's own process keeps its own definitions."""
    if is_worker():
        parcel.unpack()
    return LiveParts(names)


def _types_in(section: Any) -> Iterator[Any]:
    if isinstance(section, dict):
        yield section.get("type")
    for inner in section.values() if isinstance(section, dict) else section if isinstance(section, list) else ():
        yield from _types_in(inner)


def has_remote_runners(config: AlgorithmConfig) -> bool:
    return bool(config.num_env_runners or config.evaluation_num_env_runners)


def with_live_parts(config: AlgorithmConfig) -> dict[str, Any]:
    """Its `learner_config_dict`, which every RLlib config carries, with any live parts that it names."""
    entries = {key: value for key, value in config.learner_config_dict.items() if key != _LIVE_KEY}
    types = list(_types_in([entries.get(CONFIG_KEY), getattr(config, "network", None)]))
    envs = config.env, (config.evaluation_config or {}).get("env")
    if not (names := sorted({name for env in envs for name in live_names(env, types) if find(name)})):
        return entries
    if has_remote_runners(config) or config.num_learners:
        Parcel.of(names)  # refuses what cannot be sent
    return entries | {_LIVE_KEY: LiveParts(tuple(names))}
