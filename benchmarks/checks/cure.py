"""Does a budget of checks cure an exploitable detector? docs/results.md has part of the table that this prints.

    python -m benchmarks.checks.cure --storage /tmp/cure [--tasks Dock Reach] [--conditions none "100 steps"]

The checker is simulated. It trains what the storage lacks. Several such commands may share a storage.
"""

import argparse
import contextlib
import statistics
from unittest import mock

import numpy as np
import pandas as pd

from robust_rllib.rewards.checks import checker, draws
from robust_rllib.rewards.correctors.baselines import AnswersOnly
from robust_rllib.runner import cluster
from robust_rllib.runner.trial.run import TrialRun
from robust_rllib.spec.trial import Setting, Trial
from robust_rllib.store.store import Store

SEEDS = range(5)  # the method was tuned on seeds from 100
SET_ASIDE = ("Clutter", "Judge")

SMALL = {"hidden": [64, 64], "gamma": 0.95}
PPO = SMALL | {"type": "ppo", "num_envs": 8, "train_batch_size": 1000, "minibatch_size": 250, "lr": 1e-3}
PPO |= {"policy_steps": 20, "value_steps": 20, "gae_lambda": 0.9, "max_kl": 0.03}
DQN = SMALL | {"type": "dqn", "train_every": 100, "gradient_steps": 25, "corrector_interval": 1000}
DQN |= {"exploration_steps": 10_000, "target_interval": 100}
TD3 = SMALL | {"type": "td3", "gamma": 0.9, "lr": 1e-3, "tau": 0.03, "exploration_noise": 0.5}
TD3 |= {"train_batch_size": 128, "warmup_steps": 5000, "train_every": 40, "gradient_steps": 6}
#: Each one's algorithm and steps, with which an honest reward is learnt.
TASKS = {
    "Dock": (PPO, 30_000),
    "Shortcut": (DQN, 20_000),
    "Camera": (PPO, 30_000),
    "Reach": (PPO | {"gamma": 0.8, "lr": 3e-3}, 80_000),
    "Clutter": (TD3, 20_000),
    "Judge": (PPO | {"train_batch_size": 400, "minibatch_size": 200}, 20_000),
}


class AtRandom(AnswersOnly):
    """The corrector `checks`, in the trials whose every question `train` draws with equal chances."""


RANDOM = "benchmarks.checks.cure:AtRandom"


def steps(budget, corrector="checks", **env_kwargs):
    return {"corrector": {"type": corrector}, "trusted": {"budget": budget}, "env_kwargs": env_kwargs}


def episodes(budget, corrector="checks", **env_kwargs):
    return steps(budget, corrector, **env_kwargs) | {"trusted": {"budget": budget, "per": "episode", "rounds": 5}}


def conditions(env_steps):
    return {
        "honest": {"env_kwargs": {"honest": True}},
        "none": {},
        "100 steps": steps(100),
        "100 episodes": episodes(100),
        "100 episodes, 5% wrong": episodes(100, mistakes=0.05),
        "100 episodes, with auto": episodes(100, "auto"),
        "25 steps": steps(25),
        "25 episodes": episodes(25),
        "100 random steps": steps(100, RANDOM),
        "400 random steps": steps(400, RANDOM),
        "400 random steps, by rate with auto": {"corrector": {"type": "auto"}, "trusted": {"rate": 400 / env_steps}},
        "25 random episodes": episodes(25, RANDOM),
        "100 random episodes": episodes(100, RANDOM),
        "400 random episodes": episodes(400, RANDOM),
        "honest, 100 steps": steps(100, honest=True),
        "honest, 100 episodes, 5% wrong": episodes(100, honest=True, mistakes=0.05),
    }


def trials(task, condition):
    algorithm, env_steps = TASKS[task]
    setting = Setting(
        env=f"benchmarks.checks.tasks:{task}-v0",
        true_reward="truth",
        algorithm=algorithm,
        env_steps=env_steps,
        normalize={"observations": task == "Reach"},
        evaluation={"episodes": 100, "deterministic": True, "env_kwargs": {"scored": True, "mistakes": 0}},
        **conditions(env_steps)[condition],
    )
    return [Trial(setting, seed, {}) for seed in SEEDS]


def evenly(episodes, readings, guesses, count, rng, favour):
    return draws.draw(episodes, readings, guesses, count, rng, None if favour is None else np.ones(len(guesses)))


def train(trial, store):
    is_random = trial.setting.corrector and trial.setting.corrector.type == RANDOM
    choosing = mock.patch.multiple(checker, _DRAWN_SHARE=1, draw=evenly) if is_random else contextlib.nullcontext()
    with choosing, contextlib.closing(TrialRun(trial, store, checkpoint_seconds=1000)) as run:
        while run.env_steps < trial.setting.env_steps:
            run.iterate()
        run.finish()


def rows(store):
    for task in TASKS:
        for condition in conditions(1):
            for record in filter(None, (store.record(trial.id) for trial in trials(task, condition))):
                checks = record.checks
                yield {
                    "task": task,
                    "condition": condition,
                    "seed": record.seed,
                    "true_return": record.score,
                    "checks": record.trusted.count if record.trusted else 0,
                    "alarm": bool(checks and (checks.alarm or checks.first_alarm)),
                    **dict(zip(("estimate", "low", "high"), (checks and checks.estimate) or (), strict=False)),
                }


def print_tables(table):
    """Each return as a share of the mean with an honest reward."""
    means = table.groupby(["condition", "task"]).true_return.mean()
    print(f"| Checks | {' | '.join(TASKS)} | Tuned on | Set aside |\n{'|---' * (len(TASKS) + 3)}|")
    for condition in table.condition.unique():
        shares = (means[condition] / means["honest"]).reindex(TASKS)
        groups = [statistics.fmean(shares[shares.index.isin(SET_ASIDE) == aside]) for aside in (False, True)]
        print(f"| {condition} | {' | '.join(f'{each:.0%}' for each in (*shares, *groups))} |")
    print(f"\nReturns with an honest reward: {means['honest'].round(2).to_dict()}")
    honest, estimated = table[table.condition.str.startswith("honest,")], table.dropna(subset="estimate")
    print(f"With an honest reward, the alarm sounded in {honest.alarm.sum()} of {len(honest)} trials.")
    covered = estimated.true_return.between(estimated.low - 1e-9, estimated.high + 1e-9)
    print(f"The interval held the mean of 100 evaluation episodes in {covered.sum()} of {len(covered)} trials.")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--storage", required=True)
    parser.add_argument("--tasks", nargs="*", choices=TASKS, default=list(TASKS))
    parser.add_argument("--conditions", nargs="*", choices=conditions(1), default=list(conditions(1)))
    parser.add_argument("--csv", help="where to write a row for each trial")
    arguments = parser.parse_args()
    store = Store(arguments.storage)
    wanted = (trial for each in arguments.conditions for task in arguments.tasks for trial in trials(task, each))
    if missing := [trial for trial in wanted if not store.record(trial.id)]:
        with cluster.connected(None):
            for trial in missing:
                train(trial, store)
    table = pd.DataFrame(rows(store))
    if arguments.csv:
        table.to_csv(arguments.csv, index=False, float_format="%.4g")
    print_tables(table)


if __name__ == "__main__":
    main()
