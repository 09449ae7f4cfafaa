"""Checking a user's algorithm and network. Only those import RLlib or torch, which takes seconds."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import gymnasium as gym

from robust_rllib.environments.observations import image_columns
from robust_rllib.spec.algorithms import PERCEPTRON
from robust_rllib.spec.correctors import images_problem
from robust_rllib.spec.grid import Cell
from robust_rllib.spec.part import import_class
from robust_rllib.spec.settings import Custom, KeyProblem, refuse_bare_words


@contextmanager
def blaming(cell: Cell, *section: str, when: str = "") -> Iterator[None]:
    try:
        yield
    except KeyProblem as error:
        raise cell.blame((*section, *error.path), error.problem) from None
    except Exception as error:  # building a part may run the user's code
        text = f"{when}{error}"
        raise cell.blame((*section, "type"), text if text.endswith((".", "?")) else f"{text}.") from None


def algorithm_settings(cell: Cell) -> Any:
    """For a user's subclass, its own keys beside its parent's, and its parent's name as `type`."""
    section = cell.setting.algorithm
    if not isinstance(section, Custom):
        return section
    from robust_rllib.runner.trial.config import algorithm_config

    with blaming(cell, "algorithm"):
        config, given = algorithm_config(section), section.model_extra or {}
        config.refuse_idle()
        refuse_bare_words({key: given[key] for key in given if key not in config.typed_keys}, config.training)
        return config.settings


_checked_networks: set[tuple[str, str]] = set()


def check_network(cell: Cell, settings: Any, space: gym.Space) -> None:
    network = settings.network
    if network == PERCEPTRON:
        return
    from robust_rllib.networks import building as check

    key = network.model_dump_json(), cell.setting.environment().model_dump_json()
    with blaming(cell, "algorithm", "network", when=f"on {cell.setting.env}, "):
        if isinstance(network, Custom):
            section = cell.keys()["algorithm"].get("network", {})
            refuse_bare_words(section, import_class(network.type, object))
        if key not in _checked_networks:
            check.check_network(network, space)
            _checked_networks.add(key)
    if problem := images_problem(cell.setting.corrector, int(image_columns(space).sum())):
        raise cell.blame(("corrector", "type"), f"on {cell.setting.env}, {problem}.")
