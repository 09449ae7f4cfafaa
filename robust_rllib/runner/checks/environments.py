"""The `check` command: what a few steps show about each environment, and what `normalize` will do. Starts no Ray."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np
from gymnasium.spaces import Box

from robust_rllib.environments.actions import ActionMap
from robust_rllib.environments.layout import MASK_KEY, image_columns, mask_columns
from robust_rllib.environments.observations import RowSpace, columns_of, fields_of, has_wide_bounds
from robust_rllib.environments.probe import Probe, Request, probe_apart
from robust_rllib.errors import suggest
from robust_rllib.parts import build_perturbation, fills_missing
from robust_rllib.report.results import name_of
from robust_rllib.report.text import counted
from robust_rllib.rewards.context import Context
from robust_rllib.rewards.interfaces import apply
from robust_rllib.runner.checks.algorithms import algorithm_settings
from robust_rllib.scales import MIN_REWARDS, RewardScale, Switch, why_raw
from robust_rllib.spec.algorithms import PPOSettings
from robust_rllib.spec.environment import EnvironmentSettings
from robust_rllib.spec.experiment import Experiment
from robust_rllib.spec.grid import Cell
from robust_rllib.spec.networks import PERCEPTRON
from robust_rllib.spec.trial import UNLIMITED_EPISODE_STEPS, Setting
from robust_rllib.store.plan import Plan, representatives
from robust_rllib.store.redo import Scope
from robust_rllib.store.store import Store

_AS_THEY_ARE = "left as they are"


@dataclass(frozen=True)
class Finding:
    text: str
    routine: bool = False  # `run` does not repeat it
    fault: bool = False


def cells_to_train(experiment: Experiment, store: Store, redo: Scope | None = None) -> list[Cell]:
    """An environment whose trials are all finished is not stepped again."""
    cells = representatives(experiment)
    if experiment.document.search or redo is Scope.ALL:
        return cells
    finished = store.finished_ids().difference(Plan(experiment, store).outdated if redo else ())
    return [cell for cell in cells if any(trial.id not in finished for trial in cell.trials(experiment.seeds))]


def check_environments(
    experiment: Experiment, cells: Iterable[Cell], on_slow: Callable[[str], None], on_this_machine: bool = True
) -> dict[str, list[Finding]]:
    """The findings by environment. What every trial would fail on is an InputError. Call `preflight` first."""
    cells = list(cells)
    requests: dict[str, Request] = {}
    for cell in cells:
        for settings, count in ((cell.setting.environment(), _count(cell)), (cell.setting.evaluation_environment, 1)):
            known = requests.get(_key(settings), Request(settings, several=False, missing=True))
            missing = known.missing and _may_miss(cell.setting)
            keys = known.trusted_keys | _trusted_keys(cell.setting)
            requests[_key(settings)] = Request(settings, known.several or count > 1, on_this_machine, missing, keys)
    found = list(probe_apart(list(requests.values()), experiment.document.stall_seconds, on_slow))
    probes = dict(zip(requests, found, strict=True))

    findings: dict[str, list[Finding]] = {}
    with experiment.source.locating():
        for cell in cells:
            training, scoring = cell.setting.environment(), cell.setting.evaluation_environment
            for path, settings in ((("env",), training), (("evaluation", "env_kwargs"), scoring)):
                if refusal := probes[_key(settings)].refusal:
                    raise cell.blame(path, f"'{settings.env}': {refusal}")
                findings.setdefault(name_of(settings), []).extend(_health(probes[_key(settings)]))
            if probes[_key(training)].rewards:
                findings[name_of(training)] += _forecast(cell, probes[_key(training)])
            if probes[_key(scoring)].may_be_endless and not cell.setting.evaluation.max_steps:
                findings[name_of(scoring)].append(_endless())
    return {name: list(dict.fromkeys(found)) for name, found in findings.items()}


def _key(settings: EnvironmentSettings) -> str:
    return settings.model_dump_json()


def _may_miss(setting: Setting) -> bool:
    """Without `true_reward`, a perturbation takes the environment's reward to be the true one."""
    return fills_missing(setting) and bool(setting.true_reward or not setting.perturbation)


def _trusted_keys(setting: Setting) -> set[str]:
    return {setting.trusted.info} if setting.trusted and setting.trusted.info else set()


def _count(cell: Cell) -> int:
    algorithm = algorithm_settings(cell)
    return algorithm.num_envs if isinstance(algorithm, PPOSettings) else 1


def _health(probe: Probe) -> list[Finding]:
    if probe.fault:
        return [Finding(f"Problem: {probe.fault}", fault=True)]
    findings = [Finding(f"It took {counted(len(probe.rewards), 'random step')} without a fault.", routine=True)]
    if not probe.repeats:
        remedy = "Its reset should call super().reset(seed=seed), and draw from self.np_random alone."
        findings.append(Finding(f"One seed gave two first observations, so trials may not repeat. {remedy}"))
    return findings


def _endless() -> Finding:
    return Finding(
        f"It sets no time limit, and no episode ended. Evaluation will cut one at {UNLIMITED_EPISODE_STEPS:,} steps, "
        "unless you set evaluation.max_steps."
    )


def _unseen(key: str, probe: Probe) -> Finding:
    remedy = suggest(key, probe.info_keys) if probe.info_keys else "Check its name, unless checks are that rare."
    return Finding(f"No step gave info['{key}'], which trusted names. {remedy}")


def _forecast(cell: Cell, probe: Probe) -> list[Finding]:
    """A trial settles `auto` by the same rules, on its own first steps."""
    try:
        observed = apply(build_perturbation(cell.setting, 0), np.array(probe.rewards), _context(probe))
    except Exception as error:  # the user's code, which then fails its own trials only
        return [Finding(f"Problem: the perturbation raised an error ({type(error).__name__}: {error}).", fault=True)]
    unseen = [_unseen(key, probe) for key in _trusted_keys(cell.setting) - probe.info_keys]
    choices = {  # each with whether `run` should say it too
        "Observations": _observations(cell, probe),
        "Actions": _actions(cell, probe),
        "Rewards": _rewards(cell.setting, observed[~np.isnan(observed)]),
    }
    return unseen + [Finding(f"{name}: {choice}.", routine=not notable) for name, (notable, choice) in choices.items()]


def _observations(cell: Cell, probe: Probe) -> tuple[bool, str]:
    assert probe.observation_space
    images, space = image_columns(probe.observation_space), RowSpace(probe.observation_space)
    features = ~images if algorithm_settings(cell).network != PERCEPTRON else np.ones_like(images)
    if not features.any():
        return False, "images, which the network scales by their bounds"
    rows, wide_bounds = np.array(probe.observations)[:, features], has_wide_bounds(columns_of(space, features))
    notable, choice = _features(cell.setting.normalize.observations, rows, wide_bounds)
    if not features.all():
        return notable, f"the network scales the images by their bounds. The rest is {choice}"
    if images.any():
        return True, f"{choice}. The perceptron reads an image as a flat row: consider `network: {{type: cnn}}`"
    return notable, choice


def _features(switch: Switch, rows: np.ndarray, wide_bounds: bool) -> tuple[bool, str]:
    cause = why_raw(rows, wide_bounds)
    if switch is True:
        return True, "normalised, as asked"
    if switch is False:
        return False, f"{_AS_THEY_ARE}, as asked" + (f", though {cause}" if cause else "")
    if cause:
        return True, f"normalised, since {cause}"
    if doubt := why_raw(rows, wide_bounds=True):
        return True, f"{_AS_THEY_ARE}, though {doubt}. If learning is poor, set `normalize: true`"
    return False, _AS_THEY_ARE


def _actions(cell: Cell, probe: Probe) -> tuple[bool, str]:
    space, switch = probe.action_space, cell.setting.normalize.actions
    assert space and probe.observation_space
    if mask_columns(probe.observation_space, space):
        return False, f"only those that {MASK_KEY} allows"
    if not isinstance(space, Box):
        return False, "discrete, so there is nothing to scale"
    if MASK_KEY in (fields_of(probe.observation_space) or {}):
        return True, f"continuous, so {MASK_KEY} restricts none of them, and is only one more feature"
    if not isinstance(algorithm_settings(cell), PPOSettings):
        return False, "this algorithm always scales them to their bounds"
    if switch is False:
        return False, f"{_AS_THEY_ARE}, as asked"
    if ActionMap.of(space, switch).stretch is None:
        return False, _AS_THEY_ARE + (", since they are unbounded or already in [-1, 1]" if switch is True else "")
    return True, f"normalised, so that PPO's samples spread over {space!s:.120}"


def _context(probe: Probe) -> Context:
    before, actions, terminated, truncated = map(np.array, zip(*probe.steps, strict=True))
    starts = np.append(True, (terminated | truncated)[:-1])
    return Context(before, actions, np.array(probe.observations), terminated, truncated, np.arange(len(before)), starts)


def _rewards(setting: Setting, observed: np.ndarray) -> tuple[bool, str]:
    if setting.normalize.rewards is False:
        return False, f"{_AS_THEY_ARE}, as asked"
    scale = RewardScale(setting.normalize.rewards)
    scale.judge(observed)
    scale.update(observed)
    if scale.switch is False:
        return False, _AS_THEY_ARE
    if scale.size is None:
        return False, f"training will judge their size, once {MIN_REWARDS} of them are not zero"
    return True, f"normalised for the networks, since they are about {float(f'{scale.size:.1g}'):g} in size"
