"""The `check` command: what a few steps show about each environment, and what `normalize` will do. Starts no Ray."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace

import numpy as np
from gymnasium.spaces import Box

from robust_rllib.environments.actions import ActionMap, action_features
from robust_rllib.environments.observations import (
    MASK_KEY,
    RowSpace,
    columns_of,
    fields_of,
    has_wide_bounds,
    image_columns,
    mask_columns,
)
from robust_rllib.environments.probe import Probe, ProbeRequest, probe_apart
from robust_rllib.environments.scales import (
    INPUTS,
    MIN_REWARDS,
    MIN_ROWS,
    OBSERVATIONS,
    REWARDS,
    Decisions,
    RewardScale,
    why_raw,
)
from robust_rllib.errors import suggest
from robust_rllib.reporting.results import name_of
from robust_rllib.reporting.text import counted
from robust_rllib.rewards.base import Context, apply
from robust_rllib.rewards.building import build_perturbation, fills_missing
from robust_rllib.rewards.transitions import Transitions
from robust_rllib.runner.preflight import algorithm_settings, choice_for, resolved, trying
from robust_rllib.spec.algorithms import PERCEPTRON, PPOSettings
from robust_rllib.spec.correctors import CriticSettings
from robust_rllib.spec.experiment import Experiment
from robust_rllib.spec.grid import Cell
from robust_rllib.spec.live_code.parcel import Parcel
from robust_rllib.spec.trial import UNLIMITED_EPISODE_STEPS, Setting, Switch
from robust_rllib.spec.user_code import UserCode
from robust_rllib.store.normalize_decisions import NormalizeDecisions
from robust_rllib.store.plan import Plan, import_folders, representatives
from robust_rllib.store.redo import Scope
from robust_rllib.store.store import Store

_AS_THEY_ARE = "left as they are"
_NOISE_STREAMS, _NOISY_STEPS = 4, 1000
_UNDECIDED = "these steps show too little, so the first trial to see more will decide for all its seeds"
#: Gets what the check would decide for a cell, and returns what its trials will do.
Settle = Callable[[Cell, Decisions], Decisions]


@dataclass(frozen=True)
class Finding:
    text: str
    routine: bool = False  # `run` does not repeat it
    fault: bool = False


def cells_to_train(experiment: Experiment, store: Store, redo: Scope | None = None) -> list[Cell]:
    """An environment whose trials are all finished, or wait for answers, is not stepped again."""
    cells = representatives(experiment)
    if experiment.document.search or redo is Scope.ALL:
        return cells
    finished = store.finished_ids().difference(Plan(experiment, store).outdated if redo else ())
    if any(cell.setting.asks_a_person for cell in cells):
        finished |= Plan(experiment, store).waiting.keys()
    return [cell for cell in cells if any(trial.id not in finished for trial in cell.trials(experiment.seeds))]


def settled_in(store: Store, experiment: Experiment, *, trains: bool, redo: Scope | None = None) -> Settle:
    """Seeds that have decided overrule the check. If it `trains`, the check's decisions are left for the trials."""
    today = UserCode(import_folders(experiment)).fingerprints

    def settle(cell: Cell, checked: Decisions) -> Decisions:
        decisions = NormalizeDecisions(store.files, cell.setting)
        if trains:
            with store.files.must_be_writable():
                decisions.note_check(checked)
        return checked | decisions.standing(today, without=experiment.seeds if redo is Scope.ALL else ())

    return settle


def check_environments(
    experiment: Experiment,
    cells: Iterable[Cell],
    on_slow: Callable[[str], None],
    on_this_machine: bool = True,
    settle: Settle = lambda cell, checked: checked,
) -> dict[str, list[Finding]]:
    """The findings by environment. What every trial would fail on is an InputError. Call `preflight` first."""
    with trying(experiment, cells := list(cells)) as live:
        probes = _probes(cells, live, experiment.document.stall_seconds, on_slow, on_this_machine)
        return _findings(experiment, cells, probes, settle)


def _probes(
    cells: list[Cell], live: Parcel, stall_seconds: float, on_slow: Callable[[str], None], on_this_machine: bool
) -> dict[str, Probe]:
    """By `EnvironmentSettings.key`."""
    requests: dict[str, ProbeRequest] = {}
    for cell in cells:
        for settings, count in ((cell.setting.environment(), _count(cell)), (cell.setting.evaluation_environment, 1)):
            known = requests.get(settings.key, ProbeRequest(settings, several=False, missing=True))
            missing = known.missing and _may_miss(cell.setting)
            keys = known.trusted_keys | _trusted_keys(cell.setting)
            requests[settings.key] = ProbeRequest(settings, known.several or count > 1, on_this_machine, missing, keys)
    found = list(probe_apart(list(requests.values()), stall_seconds, on_slow, live))
    return dict(zip(requests, found, strict=True))


def _findings(
    experiment: Experiment, cells: list[Cell], probes: dict[str, Probe], settle: Settle
) -> dict[str, list[Finding]]:
    findings: dict[str, list[Finding]] = {}
    with experiment.source.locating():
        for cell in cells:
            training, scoring = cell.setting.environment(), cell.setting.evaluation_environment
            for path, settings in ((("env",), training), (("evaluation", "env_kwargs"), scoring)):
                if refusal := probes[settings.key].refusal:
                    if "algorithm." in refusal and (choice := choice_for(cell.setting)):
                        refusal += f". Paste the recommended learner to edit it: {' and '.join(choice.lines)}"
                    raise cell.blame(path, f"'{settings.env}': {refusal}")
                findings.setdefault(name_of(settings), []).extend(_health(probes[settings.key]))
            findings[name_of(training)] += _units(cell, probes[training.key], settle)
            if probes[scoring.key].may_be_endless and not cell.setting.evaluation.max_steps:
                findings[name_of(scoring)].append(_endless())
    return {name: list(dict.fromkeys(found)) for name, found in findings.items()}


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


def _units(cell: Cell, probe: Probe, settle: Settle) -> list[Finding]:
    """A check that decides nothing is settled too, so that an earlier one's decisions do not outlast it."""
    if not probe.rewards:
        settle(cell, {})
        return []
    try:
        observed = _observed(cell.setting, np.array(probe.rewards), context := _context(probe))
    except Exception as error:  # the user's code, which then fails its own trials only
        settle(cell, {})
        return [Finding(f"Problem: the perturbation raised an error ({type(error).__name__}: {error}).", fault=True)]
    assert probe.observation_space
    images = image_columns(probe.observation_space)
    features = ~images if algorithm_settings(cell).network != PERCEPTRON else np.ones_like(images)
    switches = resolved(cell.setting).normalize
    decided = settle(cell, _decide(cell, probe, context, features, observed) if len(context.starts) >= MIN_ROWS else {})
    choices = {  # each with whether `run` should say it too
        "Observations": _observations(switches.observations, decided.get(OBSERVATIONS), probe, features),
        "Actions": _actions(cell, probe),
        "Rewards": _rewards(switches.rewards, decided.get(REWARDS), observed),
    }
    if source := cell.setting.start_from:
        choices |= dict.fromkeys(("Observations", "Actions"), (False, f"as in trial {source}, which it starts from"))
    if isinstance(cell.setting.corrector, CriticSettings) and features.all() and switches.observations == "auto":
        choices["The corrector's inputs"] = _choice("auto", decided.get(INPUTS))
    unseen = [_unseen(key, probe) for key in _trusted_keys(cell.setting) - probe.info_keys]
    return unseen + [Finding(f"{name}: {choice}.", routine=not notable) for name, (notable, choice) in choices.items()]


def _observed(setting: Setting, rewards: np.ndarray, steps: Context) -> np.ndarray:
    """The readings of a trial's first batch, if that had these steps again and again. A drift takes time to grow."""
    passes = []
    for environment in range(_NOISE_STREAMS):
        noise = build_perturbation(setting, 0, environment)
        for before in range(0, _NOISY_STEPS, len(rewards)):
            passes.append(apply(noise, rewards.copy(), replace(steps, env_steps=steps.env_steps + before)))
    if np.count_nonzero(np.abs(passes[0]) > 0) < MIN_REWARDS:  # repeating a reward makes it no more typical
        del passes[1:]
    observed = np.concatenate(passes)
    return observed[~np.isnan(observed)]


def _why_raw(probe: Probe, features: np.ndarray, wide_bounds: bool = False) -> str | None:
    assert probe.observation_space
    wide_bounds = wide_bounds or has_wide_bounds(columns_of(RowSpace(probe.observation_space), features))
    return why_raw(np.array(probe.observations)[:, features], wide_bounds)


def _decide(cell: Cell, probe: Probe, steps: Context, features: np.ndarray, observed: np.ndarray) -> Decisions:
    """By the rules that a learner would apply to its own steps. It leaves out rewards if too few are not zero."""
    assert probe.observation_space and probe.action_space
    decisions = {OBSERVATIONS: _why_raw(probe, features) is not None} if features.any() else {}
    if isinstance(critic := cell.setting.corrector, CriticSettings):
        space = probe.action_space
        actions = action_features(space, steps.actions.reshape(len(steps.actions), *(space.shape or ())))
        shown = Transitions(steps.observations, actions, steps.next_observations, np.array(probe.rewards))
        wide_bounds = has_wide_bounds(RowSpace(probe.observation_space), space)
        decisions[INPUTS] = why_raw(shown.features(critic.inputs), wide_bounds) is not None
    scale = RewardScale("auto")
    scale.judge(observed)
    return decisions | ({REWARDS: scale.switch} if isinstance(scale.switch, bool) else {})


def _choice(switch: Switch, decided: bool | None) -> tuple[bool, str]:
    """Whether `run` should say it too, and what is done."""
    if switch != "auto":
        return bool(switch), "normalised" if switch else f"{_AS_THEY_ARE}, as asked"
    return bool(decided), {True: "normalised", False: _AS_THEY_ARE, None: _UNDECIDED}[decided]


def _observations(switch: Switch, decided: bool | None, probe: Probe, features: np.ndarray) -> tuple[bool, str]:
    assert probe.observation_space
    if not features.any():
        return False, "images, which the network scales by their bounds"
    (notable, choice), cause = _choice(switch, decided), _why_raw(probe, features)
    if switch == "auto" and decided:
        choice += f", since {cause}" if cause else ", as in the seeds that have begun"
    elif switch == "auto" and decided is False and (doubt := _why_raw(probe, features, wide_bounds=True)):
        notable, choice = True, f"{choice}, though {doubt}. If learning is poor, set `normalize: true`"
    elif switch is False and cause:
        choice += f", though {cause}"
    if not features.all():
        return notable, f"the network scales the images by their bounds. The rest: {choice}"
    if image_columns(probe.observation_space).any():
        return True, f"{choice}. The perceptron reads an image as a flat row: consider `network: {{type: cnn}}`"
    return notable, choice


def _actions(cell: Cell, probe: Probe) -> tuple[bool, str]:
    space, switch = probe.action_space, resolved(cell.setting).normalize.actions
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


def _rewards(switch: Switch, decided: bool | None, observed: np.ndarray) -> tuple[bool, str]:
    scale = RewardScale(decided is True if switch == "auto" else switch)
    scale.update(observed)
    if scale.size is None:
        return _choice(switch, decided)
    return True, f"normalised for the networks, since they are about {float(f'{scale.size:.1g}'):g} in size"
