"""Stores of made-up trials, written directly through Store."""

import functools

import numpy as np
import pytest
from command import in_this_process

from robust_rllib.spec.experiment import load_experiment
from robust_rllib.store.plan import Plan
from robust_rllib.store.records import Record
from robust_rllib.store.store import Store

ITERATIONS = 20


def made_up_curve(trial, score):
    """The columns that training would record for this setting."""
    setting, rng = trial.setting, np.random.default_rng(int(trial.id, 16))
    progress = np.arange(1, ITERATIONS + 1) / ITERATIONS
    columns = {
        "env_steps": progress * setting.env_steps,
        "timestamp": 1e9 + progress,
        "observed_return": score * progress,
        "fall_rate": 1 - progress * rng.random(),
    }
    if setting.algorithm.type in ("ader", "td3"):
        columns["eta"] = getattr(setting.algorithm, "alpha", 1) - getattr(setting.algorithm, "kappa", 0) * (
            1 - progress
        )
    if setting.perturbation:
        columns |= {"clean_return": score * progress, "observed_return": -progress, "reward_error": 2 - progress}
    for label in range(bins := getattr(setting.perturbation, "bins", 0)):
        columns |= {f"bin_frequency_{label}": 1 / bins + 0 * progress, f"bin_accuracy_{label}": progress * rng.random()}
    if setting.corrector:
        columns["critic_loss"] = 2 - progress * rng.random()
    for count in getattr(setting.corrector, "candidates", ()):
        columns |= {f"critic_votes_{count}": progress ** abs(count - 6), f"critic_loss_{count}": 2 - progress / count}
        columns |= {"critic_range_low": -progress, "critic_range_high": progress}
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


@pytest.fixture(scope="session")
def fill():
    """Finishes trials with the return that `score(trial)` gives; None leaves one unfinished. Returns the plan."""

    def fill_store(storage, experiment, score, curves=True, **options):
        store, loaded = Store(str(storage)), load_experiment(str(experiment), **options)
        trials = Plan(loaded, store).trials
        store.enrol(loaded.name, trials)
        for trial in trials:
            if (value := score(trial)) is None:
                continue
            if curves:
                store.write_curve(trial.id, made_up_curve(trial, value))
            if count := trial.setting.keep_states:
                states = np.random.default_rng(trial.seed).normal(size=(count, 3)) * [value, 1, 2]
                store.write_arrays("states", trial.id, {"states": states})
            error = 0.25 if trial.setting.perturbation else None
            store.finish(
                Record(
                    id=trial.id,
                    seed=trial.seed,
                    setting=trial.setting.to_dict(),
                    env_steps=trial.setting.env_steps,
                    cpu_seconds=3.0,
                    deterministic=trial.setting.deterministic_evaluation is not False,
                    evaluation_returns=[value - 1, value + 1],
                    reward_error=error,
                    observed_error=error,
                    observed_return=-value,
                    corrected_return=value,
                    finished_at=1e9,
                    versions={"python": "3.11.0"},
                )
            )
        return Plan(loaded, store)

    return fill_store


@pytest.fixture
def command(capsys):
    return functools.partial(in_this_process, capsys)
