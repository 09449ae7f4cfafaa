"""A local Minari dataset as a table with a row for each step. Nothing that it names is imported or opened."""

import json
import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from gymnasium import spaces

from robust_rllib.audit.logs.log import Log, of_table, reading, require_size
from robust_rllib.environments.observations import fields_of
from robust_rllib.errors import InputError
from robust_rllib.reporting.text import plain

#: Whether an episode ended or was cut short may decide its last reward, so that is among the inputs.
ROLES: dict[str, Any] = {
    "reward": "reward",
    "observations": ["observation*"],
    "actions": ["action*", "terminated"],
    "next_observations": ["next_observation*"],
    "episode": "episode",
}
_SMALLEST_IMAGE = 32  # pixels a side


def _columns(name: str, space: spaces.Space, values: Any) -> Iterator[tuple[str, np.ndarray]]:
    if (fields := fields_of(space)) is not None:
        for key, field in fields.items():
            yield from _columns(f"{name}.{key}", field, values[key])
    elif not space.shape:
        yield name, np.asarray(values).reshape(-1)
    else:
        for index, column in enumerate(np.reshape(values, (len(values), -1)).T):
            yield f"{name}_{index}", column


def _width(space: spaces.Space, name: str) -> int:
    if (fields := fields_of(space)) is not None:
        return sum(_width(field, name) for field in fields.values())
    shape = space.shape or ()
    # Minari hands these to Pillow, which starts other programs for some kinds of file.
    if space.dtype == np.uint8 and len(shape) > 1 and min(shape[:2]) >= _SMALLEST_IMAGE:
        raise InputError(f"{name} holds images, which the audit does not read. Give a table of features instead.")
    return math.prod(shape)


def _check_hdf5(path: Path, name: str) -> None:
    import h5py

    links: dict[str, object] = {}
    values = size = 0
    with h5py.File(path) as file:
        file.visititems_links(links.__setitem__)
        for key, link in links.items():
            entry = file[key] if isinstance(link, h5py.HardLink) else None
            if entry is None or (isinstance(entry, h5py.Dataset) and (entry.external or entry.is_virtual)):
                raise InputError(f"{key!r} in {name} refers to data elsewhere. Give a dataset that holds its own.")
            if isinstance(entry, h5py.Dataset):
                values, size = values + entry.size * ("/infos/" not in key), size + entry.nbytes
    require_size(name, values=values, size=size)


def _storage(folder: Path, data: Path) -> Any:
    try:
        from minari.dataset.minari_storage import MinariStorage
    except ImportError as error:
        raise InputError(f"reading Minari needs an extra ({error}). Run `pip install '.[minari]'`.") from None
    name = folder.name
    for file in folder.rglob("*"):
        if file.is_symlink() or not (file.is_file() or file.is_dir()):
            raise InputError(f"{plain(file)} is a link or a device. If you trust it, audit a copy made by `cp -rL`.")
    described = json.loads((data / "metadata.json").read_bytes())
    if "observation_space" not in described or "action_space" not in described:  # Minari would make its env_spec
        raise InputError(
            f"{name} does not state its spaces, and finding them would run code that it names. If you trust it, add "
            "observation_space and action_space to its metadata.json, as minari.serialization writes them."
        )
    if described["data_format"] == "hdf5":
        _check_hdf5(data / "main_data.hdf5", name)
    return MinariStorage.read(data)


def _episodes(storage: Any, name: str) -> Iterator[dict[str, np.ndarray]]:
    width, rows = 2 * _width(storage.observation_space, name) + _width(storage.action_space, name), 0
    require_size(name, storage.total_steps, width)
    for episode in storage.get_episodes(range(storage.total_episodes)):
        require_size(name, rows := rows + len(episode["rewards"]), width)
        observed = dict(_columns("observation", storage.observation_space, episode["observations"]))
        yield {
            "episode": np.full(len(episode["rewards"]), episode["id"]),
            **{key: column[:-1] for key, column in observed.items()},
            **dict(_columns("action", storage.action_space, episode["actions"])),
            **{f"next_{key}": column[1:] for key, column in observed.items()},
            "reward": episode["rewards"],
            "terminated": episode["terminations"],
            "truncated": episode["truncations"],
        }
    if rows != storage.total_steps:
        raise InputError(f"{name} should have {storage.total_steps:,} steps, and has {rows:,}. Give a whole copy.")


def read_minari(folder: Path) -> Log:
    data = next((each for each in (folder / "data", folder) if (each / "metadata.json").is_file()), None)
    if data is None:
        raise InputError(f"{folder} is a folder, and no Minari dataset: it has no data/metadata.json. Give a file.")
    folder = folder.resolve()
    with reading(folder, "a Minari dataset"):
        episodes = list(_episodes(_storage(folder, data.resolve()), folder.name))
        if not episodes:
            raise InputError(f"{folder} has no episodes. Give a dataset that has.")
        columns = {key: np.concatenate([episode[key] for episode in episodes]) for key in episodes[0]}
        return of_table(folder.name, pa.table(columns))
