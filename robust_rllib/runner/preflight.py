"""The checks that need environments and users' classes, made before anything trains.

They start no Ray. Only a user's algorithm, network or corrector imports RLlib or torch, which takes seconds.
"""

import itertools
import math
import sys
import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.spaces import flatdim

from robust_rllib.environments.actions import action_space_problem, category_counts
from robust_rllib.environments.factory import Outline, WrapperError, outline, why_not_made, wrapper_class
from robust_rllib.environments.observations import image_columns
from robust_rllib.environments.watchdog import watching
from robust_rllib.errors import InputError
from robust_rllib.rewards.base import Corrector
from robust_rllib.rewards.building import build_corrector, build_perturbation, fills_missing
from robust_rllib.rewards.correctors.sr import cells_per_dimension
from robust_rllib.rewards.perturbations.combinations import column_problem
from robust_rllib.rewards.perturbations.traces import recorded_errors
from robust_rllib.runner.trial.resuming import require_savable, why_not_continued
from robust_rllib.spec.algorithms import PERCEPTRON, steps_before_training
from robust_rllib.spec.correctors import CORRECTORS, SRSettings, images_problem, is_given
from robust_rllib.spec.experiment import Experiment
from robust_rllib.spec.grid import Cell
from robust_rllib.spec.part import import_class
from robust_rllib.spec.perturbations import ConfinedSettings, TraceSettings
from robust_rllib.spec.settings import Custom, KeyProblem, refuse_bare_words
from robust_rllib.spec.trial import EnvironmentSettings, Setting
from robust_rllib.store.plan import import_folders, representatives


def preflight(experiment: Experiment) -> None:
    """Makes each environment, but neither resets nor steps one."""
    sys.path += [folder for folder in import_folders(experiment) if folder not in sys.path]
    scoring: dict[str, bool] = {}  # by the identity of each setting that has been checked
    with experiment.source.locating():
        for cell in representatives(experiment):
            setting, algorithm = cell.setting, algorithm_settings(cell)
            made = _check_environment(cell, algorithm.type, experiment.document.stall_seconds)
            check_network(cell, algorithm, made.observation_space)
            if setting.identity not in scoring:
                _check_parts(cell, experiment.seeds)
            deterministic = setting.evaluation.is_deterministic(algorithm.type)
            if scoring.setdefault(setting.identity, deterministic) != deterministic:
                problem = "another cell has the same trials, and scores them otherwise. Give both a value of this key."
                raise cell.blame(("evaluation", "deterministic"), problem)
            _check_words(cell, made)


def doubts(experiment: Experiment) -> list[str]:
    """What can be run, but is unlikely to be what was meant. Call `preflight` first."""
    found = []
    for cell in representatives(experiment):
        setting, algorithm = cell.setting, algorithm_settings(cell)
        if setting.env_steps < (needed := steps_before_training(algorithm.parameters())):
            found.append(
                f"{setting.algorithm.type} will never train in {setting.env_steps:,} steps, since its first update is "
                f"at step {needed:,}. Raise env_steps, or lower algorithm.warmup_steps."
            )
        if experiment.document.keep_checkpoints and (reason := why_not_continued(setting, algorithm)):
            found.append(f"a larger budget will start afresh in spite of keep_checkpoints, since {reason}.")
        if setting.asks_a_person and not _heeds_answers(setting):
            found.append(
                "a person's checks will only measure the true return, and will not correct the rewards. To have them "
                "do both, set `corrector: {type: auto}`."
            )
    return list(dict.fromkeys(found))


def _heeds_answers(setting: Setting) -> bool:
    if isinstance(part := setting.corrector, Custom):
        return import_class(part.type, Corrector).heeds_answers
    return bool(part and CORRECTORS[part.type].heeds_answers)


_outlines: dict[str, Outline] = {}


def _outline(cell: Cell, path: tuple[str, ...], settings: EnvironmentSettings, stall_seconds: float) -> Outline:
    key = settings.model_dump_json()
    try:
        if key not in _outlines:
            with warnings.catch_warnings(action="ignore"), watching(stall_seconds):
                _outlines[key] = outline(settings)
    except Exception as error:  # making an environment runs the user's code
        path = ("wrappers",) if isinstance(error, WrapperError) else path
        raise cell.blame(path, f"'{settings.env}': {why_not_made(settings.env, error)}") from None
    return _outlines[key]


def _check_environment(cell: Cell, algorithm: str, stall_seconds: float) -> Outline:
    setting, scoring_path = cell.setting, ("evaluation", "env_kwargs")
    made = _outline(cell, ("env",), setting.environment(), stall_seconds)
    scoring = _outline(cell, scoring_path, setting.evaluation_environment, stall_seconds)
    features = flatdim(made.observation_space)
    if (flatdim(scoring.observation_space), scoring.action_space) != (features, made.action_space):
        raise cell.blame(scoring_path, "these change the observations or actions, so the policy would not fit.")
    actions = made.action_space
    if problem := action_space_problem(actions, algorithm):
        raise cell.blame(("algorithm", "type"), f"on {setting.env}, {problem}.")
    widths = {"observations": features, "actions": math.prod(actions.shape or ())}
    for part, name in itertools.product(setting.parts, widths):
        if isinstance(part, ConfinedSettings) and (column := max(getattr(part, name), default=0)) >= widths[name]:
            raise cell.blame(("perturbation",), f"on {setting.env}, {column_problem(name, column, widths[name])}")
    if isinstance(sr := setting.corrector, SRSettings):
        action_cells = math.prod(category_counts(actions) or [sr.action_cells] * flatdim(actions))
        with blaming(cell, "corrector", when=f"on {setting.env}, "):
            cells_per_dimension(sr.state_cells, features, action_cells)
    return made


def _check_words(cell: Cell, made: Outline) -> None:
    """The keys of built-in parts have types, and need no such check."""
    setting = cell.setting
    given: list[tuple[tuple[str, ...], Mapping[str, Any], Callable[..., Any]]] = [
        (("env_kwargs",), setting.env_kwargs, made.constructor),
        (("evaluation", "env_kwargs"), setting.evaluation.env_kwargs, made.constructor),
    ]
    for index, wrapper in enumerate(setting.wrappers):
        given.append(
            (("wrappers", str(index)), wrapper.model_extra or {}, wrapper_class(wrapper.type, setting.vectorized))
        )
    for part in setting.parts:
        if isinstance(part, Custom):
            section = "corrector" if part is setting.corrector else "perturbation"
            given.append(((section,), part.model_extra or {}, import_class(part.type, object)))
    for path, keywords, receiver in given:
        try:
            refuse_bare_words(keywords, receiver)
        except KeyProblem as error:
            raise cell.blame((*path, *error.path), error.problem) from None


def _check_gaps(setting: Setting) -> None:
    for part in setting.parts:
        blank = isinstance(part, TraceSettings) and np.isnan(recorded_errors(part)).any()
        if (blank or part.type == "missing") and not fills_missing(setting):
            raise InputError(
                f"{part.type} gives NaN on some steps. Use the corrector auto or mrc, which fill it; or set "
                "fills_missing on your own."
            )


def _check_parts(cell: Cell, seeds: tuple[int, ...]) -> None:
    setting = cell.setting
    with blaming(cell, "perturbation"):
        require_savable("the perturbation", build_perturbation(setting, seeds[0]).get_state)
        _check_gaps(setting)
    # The other correctors need no check, and import torch.
    if isinstance(setting.corrector, Custom):
        with blaming(cell, "corrector"):
            corrector = build_corrector(setting, seeds[0])
            assert corrector
            require_savable(setting.corrector.type, corrector.get_state)
    if is_given(setting.corrector, "matrix"):
        for seed in seeds:  # each has its own matrix
            with blaming(cell, "corrector", when=f"at seed {seed}, "):
                build_corrector(setting, seed)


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
        config.refuse_unsupported()
        refuse_bare_words({key: given[key] for key in given if key not in config.typed_keys}, config.training)
        return config.settings


_checked_networks: set[tuple[str, str]] = set()


def check_network(cell: Cell, settings: Any, space: gym.Space) -> None:
    network = settings.network
    if network == PERCEPTRON:
        return
    from robust_rllib.networks import building

    key = network.model_dump_json(), cell.setting.environment().model_dump_json()
    with blaming(cell, "algorithm", "network", when=f"on {cell.setting.env}, "):
        if isinstance(network, Custom):
            section = cell.keys()["algorithm"].get("network", {})
            refuse_bare_words(section, import_class(network.type, object))
        if key not in _checked_networks:
            building.check_network(network, space)
            _checked_networks.add(key)
    if problem := images_problem(cell.setting.corrector, int(image_columns(space).sum())):
        raise cell.blame(("corrector", "type"), f"on {cell.setting.env}, {problem}.")
