"""A local Minari dataset as a table with a row for each step."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from gymnasium import spaces

from robust_rllib.audit.logs.log import Log, of_table, require_size
from robust_rllib.environments.observations import fields_of
from robust_rllib.errors import InputError

#: Whether an episode ended or was cut short may decide its last reward, so that is among the inputs.
ROLES: dict[str, Any] = {
    "reward": "reward",
    "observations": ["observation*"],
    "actions": ["action*", "terminated"],
    "next_observations": ["next_observation*"],
    "episode": "episode",
}


def _columns(name: str, space: spaces.Space, values: Any) -> Iterator[tuple[str, np.ndarray]]:
    if (fields := fields_of(space)) is not None:
        for key, field in fields.items():
            yield from _columns(f"{name}.{key}", field, values[key])
    elif not space.shape:
        yield name, np.asarray(values).reshape(-1)
    else:
        for index, column in enumerate(np.reshape(values, (len(values), -1)).T):
            yield f"{name}_{index}", column


def _episodes(dataset: Any, name: str) -> Iterator[dict[str, np.ndarray]]:
    for episode in dataset:
        observed = dict(_columns("observation", dataset.observation_space, episode.observations))
        require_size(name, dataset.total_steps, 2 * len(observed))
        yield {
            "episode": np.full(len(episode.rewards), episode.id),
            **{key: column[:-1] for key, column in observed.items()},
            **dict(_columns("action", dataset.action_space, episode.actions)),
            **{f"next_{key}": column[1:] for key, column in observed.items()},
            "reward": episode.rewards,
            "terminated": episode.terminations,
            "truncated": episode.truncations,
        }


def read_minari(folder: Path) -> Log:
    data = next((each for each in (folder / "data", folder) if (each / "metadata.json").is_file()), None)
    if data is None:
        raise InputError(f"{folder} is a folder, and no Minari dataset: it has no data/metadata.json. Give a file.")
    try:
        import minari

        episodes = list(_episodes(minari.MinariDataset(data.resolve()), folder.name))
    except ImportError as error:
        raise InputError(f"reading Minari needs an extra ({error}). Run `pip install '.[minari]'`.") from None
    except InputError:
        raise
    except Exception as error:  # Minari asserts, and passes on what HDF5 and JSON raise
        raise InputError(f"Minari cannot read {folder} ({error!r:.200}). Check that it is whole.") from None
    if not episodes:
        raise InputError(f"{folder} has no episodes. Give a dataset that has.")
    columns = {key: np.concatenate([episode[key] for episode in episodes]) for key in episodes[0]}
    return of_table(folder.resolve().name, pa.table(columns))
