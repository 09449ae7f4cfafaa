"""Scores `auto` and `audit` by the decisions that their rewards lead to.

    python -m benchmarks.correctors.regret --cache /tmp/regret [--methods auto audit mrc] [--cases]

A log has 16,000 steps of a task with luck in its reward. Each episode follows one of six policies, which differ in
their mean action. The policy that looks best is the one with the highest mean return in the rewards handed on.
Regret is the true return lost by choosing it, as a share of the gap between the best policy and the worst.
"""

import argparse
import dataclasses
import functools
import json
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.correctors.trust import corrected_online, print_table
from benchmarks.learning.luck_tasks import STEPS, TASKS, Episodes
from robust_rllib import MRC, AutoCorrector, Transitions, audit_log
from robust_rllib.networks.devices import limit_threads
from robust_rllib.spec.seeding import stream

ROWS, DRAWS = 16_000, 5
POLICIES = np.linspace(0.05, 0.95, 6)
#: Each takes the clean rewards, their standard deviation and a generator.
FAULTS = {
    "none": lambda clean, spread, rng: clean,
    "spikes": lambda clean, spread, rng: clean + (rng.random(ROWS) < 0.04) * rng.uniform(20, 200, ROWS) * spread,
    "dropouts": lambda clean, spread, rng: clean * (rng.random(ROWS) > 0.1),
    "Gaussian": lambda clean, spread, rng: rng.normal(clean, spread),
    "replaced": lambda clean, spread, rng: np.where(rng.random(ROWS) < 0.2, rng.uniform(-3, 3, ROWS) * spread, clean),
}


def play(task, count, rng):
    """Clean transitions, episode after episode, and each row's policy."""
    policies, episodes, steps = rng.integers(len(POLICIES), size=count), Episodes(TASKS[task], count, rng), []
    for _ in range(STEPS):
        state, action = episodes.state, np.clip(rng.normal(POLICIES[policies], 0.1), 0, 1)
        rewards, terminated, truncated = episodes.step(action)
        steps.append((state.T, action[:, None], episodes.state.T, rewards, terminated, truncated, policies))
    *columns, terminated, truncated, policies = (np.stack(column, 1) for column in zip(*steps, strict=True))
    alive = np.cumsum(terminated, 1) - terminated == 0
    flags = {"terminated": terminated[alive], "truncated": truncated[alive]}
    return Transitions(*(column[alive] for column in columns), **flags), policies[alive]


def returns(rewards, log, policies):
    return np.bincount(policies, rewards) / np.bincount(policies, log.ends)


@functools.cache
def regrets(task):
    """Of each policy, from 120,000 episodes."""
    log, policies = play(task, 120_000, stream(0, f"true returns {task}"))
    true = returns(log.rewards, log, policies)
    return (true.max() - true) / np.ptp(true)


def drawn(task, fault, draw):
    """A log with its fault, its clean rewards, and each row's policy."""
    rng = stream(draw, f"luck {task}")
    log, policies = play(task, ROWS // 4, rng)
    log = log.take(slice(ROWS))
    return (
        dataclasses.replace(log, rewards=FAULTS[fault](log.rewards, log.rewards.std(), rng)),
        log.rewards,
        policies[:ROWS],
    )


def audited(log, seed):
    frame = pd.DataFrame(log.observations).add_prefix("obs_")
    frame = frame.assign(action=log.actions[:, 0], reward=log.rewards, episode=np.cumsum(log.ends) - log.ends)
    audit = audit_log(frame, reward="reward", observations="obs_*", actions="action", episode="episode", seed=seed)
    return audit.cleaned.corrected_reward.to_numpy()


METHODS = {
    "auto": lambda log, seed: corrected_online(AutoCorrector(seed), log),
    "audit": audited,
    "mrc": lambda log, seed: corrected_online(MRC(seed=seed), log),
}


def measure(method, task, fault, draw):
    log, clean, policies = drawn(task, fault, draw)
    corrected, figures = METHODS[method](log, draw), {}
    for name, rewards in (("clean", clean), ("before", log.rewards), ("after", corrected)):
        choice = int(returns(rewards, log, policies).argmax())
        figures |= {f"choice_{name}": choice, f"regret_{name}": regrets(task)[choice]}
        figures[f"error_{name}"] = np.abs(rewards - clean).mean() / clean.std()
    return figures | {"changed": np.mean(corrected != log.rewards)}


def cases(options):
    for method in options.methods:
        for task in options.tasks:
            for fault in options.faults:
                for draw in range(options.draws):
                    path = options.cache / method / f"{task} {fault} {draw}.json"
                    if not path.exists():
                        path.parent.mkdir(parents=True, exist_ok=True)
                        path.write_text(json.dumps(measure(method, task, fault, draw)))
                    yield {"method": method, "task": task, "fault": fault} | json.loads(path.read_text())


def summary(table):
    moved, worse = table.choice_after != table.choice_before, table.regret_after > table.regret_before
    # A log is a sample, so its clean rewards can mislead too, and a fault can point to the best policy by chance.
    harmed = worse & (table.regret_after > table.regret_clean)
    means = table[["regret_clean", "regret_before", "regret_after", "error_before", "error_after"]].mean()
    return [f"{moved.sum()} of {len(table)}", str(worse.sum()), str(harmed.sum()), *means]


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--cache", type=Path, required=True, help="folder for results")
    parser.add_argument("--tasks", nargs="+", choices=TASKS, default=TASKS)
    parser.add_argument("--faults", nargs="+", choices=FAULTS, default=FAULTS)
    parser.add_argument("--methods", nargs="+", choices=METHODS, default=["auto", "audit"])
    parser.add_argument("--draws", type=int, default=DRAWS)
    parser.add_argument("--cases", action="store_true", help="also print every task")
    options = parser.parse_args()
    limit_threads(1)
    table = pd.DataFrame(cases(options))
    table["tasks"] = ["set aside" if TASKS[task].set_aside else "tuned on" for task in table.task]
    figures = ["Choice moved", "For the worse", "And worse than clean"]
    figures += ["Regret, clean", "As read", "Corrected", "Error as read", "Corrected"]
    for keys in [["method", "fault", "tasks"]] + [["method", "fault", "task"]] * options.cases:
        rows = [[*names, *summary(each)] for names, each in table.groupby(keys, sort=False)]
        print_table([*map(str.capitalize, keys), *figures], rows)


if __name__ == "__main__":
    main()
