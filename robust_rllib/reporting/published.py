"""The returns that Chen et al. (arXiv 2401.05710) published, matched to cells by their resolved setting."""

import csv
import functools
import json
import re
from dataclasses import dataclass
from importlib.resources import files

from robust_rllib.reporting.descriptions import resolved_keys
from robust_rllib.spec.experiment import load_experiment
from robust_rllib.spec.experiment_file import bundled_experiments
from robust_rllib.spec.trial import Setting

CREDIT = "Chen et al., arXiv 2401.05710"
#: The bundled experiment that reproduces each of the paper's tables.
_REPRODUCTIONS = {4: "mujoco-clean", 5: "pendulum-gcm", 6: "cartpole-gcm", 8: "mujoco-gcm", 9: "mujoco-continuous"}
_VERSIONS = {"Hopper": "v3", "HalfCheetah": "v3", "Walker2d": "v3", "Reacher": "v2", "Pendulum": "v1", "CartPole": "v1"}
_ALGORITHMS = {"Pendulum": "ddpg", "CartPole": "dqn"}  # and PPO on MuJoCo
#: Keys that change neither training nor the final score's meaning, or that are flagged on their own.
_NOT_COMPARED = ("env", "env_steps", "keep_states", "evaluation.every", "perturbation", "perturbation.type")

#: Environment without its version, algorithm, perturbation, its bins and its level, and corrector.
_Key = tuple[str, str, str, int | None, float | None, str | None]


@dataclass(frozen=True)
class Published:
    """`mean` and `standard_error` keep the paper's digits. Table 4 gives neither errors nor seeds."""

    table: int
    mean: str
    standard_error: str
    seeds: str

    @property
    def text(self) -> str:
        return f"{self.mean} ± {self.standard_error} ({self.seeds})" if self.standard_error else self.mean


@functools.cache
def _rows() -> dict[_Key, Published]:
    lines = files(__package__).joinpath("published_returns.csv").read_text("utf-8").splitlines()
    rows = {}
    for row in csv.DictReader(line for line in lines if not line.startswith("#")):
        algorithm, method = _ALGORITHMS.get(row["env"], "ppo"), row["method"].lower()
        noise = row["perturbation"], int(row["bins"]) if row["bins"] else None, float(row["level"] or 0) or None
        key = (row["env"], algorithm, *noise, None if method == algorithm else method)
        rows[key] = Published(int(row["table"]), row["mean"], row["stderr"], row["seeds"])
    return rows


def _key(setting: Setting) -> _Key | None:
    """None for the variants of RE, DRC and GDRC, which are other methods than the tables'."""
    keys = resolved_keys(setting)
    bins = keys.get("perturbation.bins")
    ablated = (
        keys.get("corrector.loss") not in (None, "ordinal", "squared")
        or keys.get("corrector.bins", bins) != bins
        or keys.get("corrector.window", 20) is None
    )
    noise = keys.get("perturbation.type", "clean")
    level = keys.get("perturbation.rate", keys.get("perturbation.sigma"))
    env = re.sub(r"-v\d+$", "", setting.env)
    key = (env, setting.algorithm.type, "none" if noise == "clean" else noise, bins, level, keys.get("corrector.type"))
    return None if ablated else key


def published_for(setting: Setting) -> Published | None:
    key = _key(setting)
    return _rows().get(key) if key else None


@functools.cache
def _reproductions(table: int) -> dict[_Key | None, Setting]:
    cells = load_experiment(str(bundled_experiments()[_REPRODUCTIONS[table]])).cells
    return {_key(cell.setting): cell.setting for cell in cells}


def departures(setting: Setting, published: Published) -> list[str]:
    """How a setting differs from the paper's, which the bundled reproduction of its table stands for."""
    task, _, version = setting.env.partition("-")
    notes = [] if version == _VERSIONS[task] else [f"{setting.env}, not {_VERSIONS[task]}"]
    reproduction = _reproductions(published.table).get(_key(setting))
    if reproduction is None:
        return [*notes, "other keys not compared"]
    if setting.env_steps != reproduction.env_steps:
        notes.append(f"{setting.env_steps:,} steps, not {reproduction.env_steps:,}")
    theirs = resolved_keys(reproduction)
    for key, value in resolved_keys(setting).items():
        unused = key == "reward_range" and not setting.uses_range
        if value != theirs.get(key) and key not in _NOT_COMPARED and not unused:
            notes.append(f"{key} {json.dumps(value)}, not {json.dumps(theirs[key]) if key in theirs else 'unset'}")
    return notes
