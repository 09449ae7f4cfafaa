"""The checks that need environments and users' classes, made before anything trains.

They start no Ray. Only a user's algorithm, network or corrector imports RLlib or torch, which takes seconds.
"""

import functools
import itertools
import logging
import math
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.spaces import flatdim

from robust_rllib.environments.actions import action_space_problem, category_counts
from robust_rllib.environments.factory import Outline, WrapperError, outline, why_not_made, wrapper_class
from robust_rllib.environments.observations import image_columns
from robust_rllib.environments.spaces import spaces_of
from robust_rllib.environments.watchdog import watching
from robust_rllib.errors import InputError
from robust_rllib.reporting.text import plain
from robust_rllib.rewards.base import Corrector
from robust_rllib.rewards.building import build_corrector, build_perturbation, fills_missing
from robust_rllib.rewards.correctors.sr import cells_per_dimension
from robust_rllib.rewards.perturbations.combinations import column_problem
from robust_rllib.rewards.perturbations.traces import recorded_errors
from robust_rllib.runner.trial.resolving import resolve
from robust_rllib.runner.trial.resuming import require_savable, why_not_continued
from robust_rllib.spec.algorithms import PERCEPTRON, steps_before_training
from robust_rllib.spec.choice import Choice, Spaces
from robust_rllib.spec.correctors import CORRECTORS, SRSettings, images_problem, is_given
from robust_rllib.spec.experiment import Experiment
from robust_rllib.spec.grid import Cell
from robust_rllib.spec.live_code.names import added_registrations, is_gymnasiums
from robust_rllib.spec.live_code.parcel import Parcel
from robust_rllib.spec.part import import_class
from robust_rllib.spec.perturbations import ConfinedSettings, TraceSettings
from robust_rllib.spec.settings import Custom, KeyProblem, refuse_bare_words
from robust_rllib.spec.trial import EnvironmentSettings, Setting
from robust_rllib.spec.trials_view import as_trials_see
from robust_rllib.spec.user_code import live_parts, user_modules
from robust_rllib.store.plan import import_folders, representatives, why_outdated_alone
from robust_rllib.store.sources import Source, source_of
from robust_rllib.store.store import Store

_LOGGER = logging.getLogger("robust_rllib")


def trying(experiment: Experiment, cells: Iterable[Cell]) -> AbstractContextManager[Parcel]:
    """Whatever builds the user's parts in the driver does so inside this."""
    settings = [cell.setting.to_dict() for cell in cells]
    modules, live = ({name for each in settings for name in names(each)} for names in (user_modules, live_parts))
    return as_trials_see(modules, live, import_folders(experiment))


def _refuse_replaced_tasks(cells: list[Cell]) -> None:
    """Its trials would have the ids of those on the real one, and nothing to tell them apart."""
    replaced = set(filter(is_gymnasiums, added_registrations()))
    for cell in cells:
        if (env := cell.setting.env) in replaced:
            problem = f"{env} is Gymnasium's own, and has been changed here. Register yours under an id of its own."
            raise cell.blame(("env",), problem)


def preflight(experiment: Experiment, store: Store | None = None) -> None:
    """Makes each environment, but neither resets nor steps one. `start_from` is checked against the `store`."""
    for found in (_choices, _latest_spaces, known_spaces, _outlines, _own_algorithms, _checked_networks):
        found.clear()  # the same keys may now stand for other code
    scoring: dict[str, bool] = {}  # by the identity of each setting that has been checked
    sources, cells = _Sources(experiment, store), representatives(experiment)
    with experiment.source.locating(), trying(experiment, cells):
        _refuse_replaced_tasks(cells)
        for cell in cells:
            setting, source = cell.setting, sources.of(cell)
            if setting.is_recommended:
                _choose(cell, source, experiment.document.stall_seconds)
            algorithm = algorithm_settings(cell)
            made = _check_environment(cell, algorithm.type, experiment.document.stall_seconds)
            if source:
                with blaming(cell):
                    source.require_spaces(made)
                    source.require_networks(setting, algorithm)
            check_network(cell, algorithm, made.observation_space)
            if setting.identity not in scoring:
                _check_parts(cell, experiment.seeds)
            deterministic = setting.evaluation.is_deterministic(algorithm.type)
            if scoring.setdefault(setting.identity, deterministic) != deterministic:
                problem = "another cell has the same trials, and scores them otherwise. Give both a value of this key."
                raise cell.blame(("evaluation", "deterministic"), problem)
            _check_words(cell, made)


class _Sources:
    """Reads each once. A cell whose trials are all finished can do without its source."""

    def __init__(self, experiment: Experiment, store: Store | None) -> None:
        self._experiment, self._store = experiment, store
        self._found: dict[str, Source | None] = {}

    @functools.cached_property
    def _finished(self) -> set[str]:
        return self._store.finished_ids() if self._store else set()

    def of(self, cell: Cell) -> Source | None:
        if not (self._store and (prefix := cell.setting.start_from)):
            return None
        ids = {trial.id for trial in cell.trials(self._experiment.seeds)}
        if prefix not in self._found:
            try:
                self._found[prefix] = source_of(cell.setting, self._store)
            except KeyProblem as error:
                if ids <= self._finished:
                    return None
                raise cell.blame(error.path, error.problem) from None
            self._warn_if_outdated(self._found[prefix], self._store)
        if (source := self._found[prefix]) and not ids.isdisjoint(record.id for record in source.record.line):
            raise cell.blame(("start_from",), "a trial would start from itself, in a cycle. Name another trial.")
        return source

    def _warn_if_outdated(self, source: Source | None, store: Store) -> None:
        if source and (reasons := why_outdated_alone(source.record, store, import_folders(self._experiment))):
            _LOGGER.warning(
                "trial %.8s, which start_from names, is outdated, since %s. A trial that starts from it is outdated "
                "too. To avoid that, first run its experiment with --redo outdated.",
                *(source.record.id, plain(reasons[0])),
            )


#: What `preflight` has chosen, by each setting's identity, and the spaces that it last saw for each `env`.
_choices: dict[str, Choice] = {}
_latest_spaces: dict[str, Spaces] = {}
#: The spaces of the environments that it has chosen for, by `EnvironmentSettings.key`.
known_spaces: dict[str, Spaces] = {}


def _choose(cell: Cell, source: Source | None, stall_seconds: float) -> None:
    setting = cell.setting
    made = _outline(cell, ("env",), setting.environment(), stall_seconds)
    if problem := action_space_problem(made.action_space, "ppo"):  # which takes any that another algorithm does
        raise cell.blame(("env",), f"on {setting.env}, {problem}.")
    spaces = known_spaces[setting.key] = _latest_spaces[setting.env] = spaces_of(made)
    with blaming(cell):
        if source:
            source.require_spaces(made)
        choice = resolve(setting, source, spaces).choice
    assert choice
    _choices[setting.identity] = choice


def choice_for(setting: Setting) -> Choice | None:
    """None if it names its algorithm. Call `preflight` first.

    No environment is made, since trials may be running. So for a candidate that a search has drawn since, this is a
    guess, which serves to estimate its cost.
    """
    if not setting.is_recommended:
        return None
    return _choices.get(setting.identity) or resolve(setting, spaces=_latest_spaces.get(setting.env)).choice


def resolved(setting: Setting) -> Setting:
    return choice.applied_to(setting) if (choice := choice_for(setting)) else setting


def _set_by_budget(choice: Choice | None) -> str:
    """The chosen keys that a far larger budget would change."""
    if not choice:
        return ""
    return " and ".join(choice.differences(choice.needs.model_copy(update={"env_steps": 10**12}).choose()))


def doubts(experiment: Experiment) -> list[str]:
    """What can be run, but is unlikely to be what was meant. Call `preflight` first."""
    found = []
    for cell in representatives(experiment):
        setting, algorithm = cell.setting, algorithm_settings(cell)
        if setting.env_steps < (needed := steps_before_training(algorithm.parameters())):
            name = resolved(setting).algorithm.type
            found.append(
                f"{name} will never train in {setting.env_steps:,} steps, since its first update is "
                f"at step {needed:,}. Raise env_steps, or lower algorithm.warmup_steps."
            )
        if experiment.document.keep_checkpoints and (reason := why_not_continued(setting, algorithm)):
            found.append(f"a larger budget will start afresh in spite of keep_checkpoints, since {reason}.")
        elif experiment.document.keep_checkpoints and (keys := _set_by_budget(choice_for(setting))):
            found.append(
                f"a larger budget may start afresh in spite of keep_checkpoints, since the recommended learner's "
                f"{keys} would then differ. To keep this learner, paste the lines that `robust-rllib plan` prints."
            )
        if setting.asks_a_person and not _heeds_answers(experiment, cell):
            found.append(
                "a person's checks will only measure the true return, and will not correct the rewards. To have them "
                "do both, set `corrector: {type: auto}`."
            )
    return list(dict.fromkeys(found))


def _heeds_answers(experiment: Experiment, cell: Cell) -> bool:
    if isinstance(part := cell.setting.corrector, Custom):
        with trying(experiment, [cell]):
            return import_class(part.type, Corrector).heeds_answers
    return bool(part and CORRECTORS[part.type].heeds_answers)


_outlines: dict[str, Outline] = {}


def _outline(cell: Cell, path: tuple[str, ...], settings: EnvironmentSettings, stall_seconds: float) -> Outline:
    key = settings.key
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


#: As `preflight` found them, by their section.
_own_algorithms: dict[str, Any] = {}


def algorithm_settings(cell: Cell) -> Any:
    """For a user's subclass, its own keys beside its parent's, and its parent's name as `type`."""
    section = resolved(cell.setting).algorithm
    if not isinstance(section, Custom):
        return section
    if (key := repr(section.model_dump())) not in _own_algorithms:
        _own_algorithms[key] = _own_algorithm(cell, section)
    return _own_algorithms[key]


def _own_algorithm(cell: Cell, section: Custom) -> Any:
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

    key = network.model_dump_json(), cell.setting.key
    with blaming(cell, "algorithm", "network", when=f"on {cell.setting.env}, "):
        if isinstance(network, Custom):
            section = cell.keys()["algorithm"].get("network", {})
            refuse_bare_words(section, import_class(network.type, object))
        if key not in _checked_networks:
            building.check_network(network, space)
            _checked_networks.add(key)
    if problem := images_problem(cell.setting.corrector, int(image_columns(space).sum())):
        raise cell.blame(("corrector", "type"), f"on {cell.setting.env}, {problem}.")
