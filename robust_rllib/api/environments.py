"""Making the environment of a stored trial. A record can name any code, and anyone can have written it."""

import contextlib
import json
import re
from collections.abc import Iterator
from pathlib import Path

import gymnasium as gym

from robust_rllib.environments.checked_env import CheckedEnv
from robust_rllib.environments.factory import make_env, outline
from robust_rllib.errors import InputError
from robust_rllib.policy.policy import Policy
from robust_rllib.reporting.text import plain
from robust_rllib.spec.experiment import load_experiment
from robust_rllib.spec.experiment_file import bundled_experiments
from robust_rllib.spec.secrets import has_mask, masked
from robust_rllib.spec.trial import EnvironmentSettings, Setting
from robust_rllib.spec.yaml_loader import MAX_BYTES
from robust_rllib.store.plan import candidates_of
from robust_rllib.store.store import Store

#: A module, a path, a variable of the environment, or the one wrapper of Gymnasium's that writes files.
_REACHES_OUT = re.compile(r"[:/\\]|^(xml_file|from_env|RecordVideo)$")


def _is_harmless(value: object) -> bool:
    """Whether these keys can only make one of Gymnasium's own tasks."""
    if isinstance(value, dict):
        return all(map(_is_harmless, value.items()))
    if isinstance(value, list | tuple):
        return all(map(_is_harmless, value))
    return not (isinstance(value, str) and _REACHES_OUT.search(value))


def _shown(settings: EnvironmentSettings) -> dict[str, object]:
    return masked(settings.model_dump(mode="json", exclude_defaults=True))


def _own_environments(env: str, store: Store) -> Iterator[EnvironmentSettings]:
    """Those of the bundled experiments, and of the experiment files in the working folder that are not the store's."""
    folder = store.files.folder
    here = (
        path for path in sorted(Path.cwd().glob("*.y*ml")) if not (folder and path.resolve().is_relative_to(folder))
    )
    for path in (*here, *bundled_experiments().values()):
        with contextlib.suppress(InputError, OSError):  # it need not be an experiment
            if path.is_file() and path.stat().st_size <= MAX_BYTES and env.encode() in path.read_bytes():
                experiment = load_experiment(str(path))
                for cell in experiment.cells:
                    candidates = candidates_of(experiment, cell, store)
                    yield from (each.setting.evaluation_environment for each in candidates)


def safe_environment(stored: Setting, store: Store, on_trust: bool) -> EnvironmentSettings:
    """The one that the trial was scored in. Where the user's own file has it, that has its secrets too."""
    wanted = stored.evaluation_environment
    keys = _shown(wanted)
    if _is_harmless(keys) and not has_mask(keys):
        return wanted
    if own := next((each for each in _own_environments(wanted.env, store) if _shown(each) == keys), None):
        return own
    if on_trust or _is_harmless(keys):
        return wanted
    raise InputError(
        f"this trial's record asks for an environment that no experiment file in this folder has: "
        f"{plain(json.dumps(keys)):.2000}. Making it may run code, and anyone can have written a record. Give the "
        "trial's experiment file in place of its id, or add --trust if that environment is what you expect."
    )


def make_for(policy: Policy, settings: EnvironmentSettings) -> CheckedEnv:
    try:
        env = make_env(settings)
    except InputError as error:
        raise InputError(f"'{settings.env}': {error}") from None
    except Exception as error:  # making an environment runs the user's code
        raise InputError(
            f"the environment '{settings.env}' cannot be made ({type(error).__name__}: {error}). "
            "Check its env_kwargs, install what it needs, or run this from the folder that holds its module."
        ) from None
    if env.observation_space.shape != (policy.inputs,) or env.action_space != policy.actions.space:
        env.close()
        raise InputError(
            f"'{settings.env}' has other observations or actions than in training. Use that version and those keys."
        )
    return env


def harmless_space(stored: Setting) -> gym.Space | None:
    """Its observations, if it is one of Gymnasium's own tasks, which can be made without a risk."""
    if _is_harmless(keys := _shown(stored.environment())) and not has_mask(keys):
        with contextlib.suppress(gym.error.Error, ImportError):  # it need not be installed here
            return outline(stored.environment()).observation_space
    return None
