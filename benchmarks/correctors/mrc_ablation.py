"""Switches off each of MRC's mechanisms in turn, and prints the case that suffers most.

    python -m benchmarks.correctors.mrc_ablation --paper /tmp/reward-error --tasks /tmp/trust

The folders are the caches of reward_error.py and trust.py. Errors are mean absolute, in standard deviations of the
clean reward, over all of a short stream. Acrobot's is the error on its goal alone, which is worth 1.
"""

import argparse
import dataclasses
import math
from pathlib import Path
from unittest.mock import patch

import numpy as np

from benchmarks.correctors import reward_error, unseen_tasks
from robust_rllib import MRC, Transitions
from robust_rllib.networks.devices import limit_threads
from robust_rllib.rewards.bins import Bins
from robust_rllib.rewards.perturbations.noise import GCM, Gaussian, Uniform, random_confusion_matrix
from robust_rllib.rewards.perturbations.sensor_faults import Dropout
from robust_rllib.spec.seeding import stream

BATCH_ROWS = 4000
GOAL_CASE = "Acrobot, dropouts"
#: The constant that switches each one off, and its value then.
SWITCHES = {
    "The start towards the mode": ("regressor._TOWARDS_MODE", []),
    "The start towards the median": ("regressor._TOWARDS_MEDIAN", []),
    "Distrust of a repeated reading": ("regressor._REPEATED_SHARE", (1, 1)),
    "The start on few inputs": ("regressor._WIDE", math.inf),
    "The margin that a rival fit must win by": ("regressor._MARGIN", 0),
    "A new network's faster steps": ("network._MAX_BOOST", 1),
    "The tree for steps": ("trees._STEP_INLIERS", 0),
    "The tree for discrete transitions": ("trees._MAX_VALUES", 0),
    "The forest for a rare goal": ("trees._PATCH_ROWS", 10**6),
    "A scale that leaves out wild values": ("units._WILD_DISTANCE", 1e30),
    "The limit on rescaling an input": ("units._MAX_STRETCH", 1e30),
    "Doubt about a level with few rows": ("residuals._DOUBT", 0),
    "Leeway for a staircase": ("residuals._FEWEST_STAIRS", math.inf),
    "Taking a normal peak for noise sooner": ("residuals._NORMAL_TAIL", 0),
    "The classifier's extra steps after a search": ("model._CLASSIFIER_EXTRA_STEPS", 0),
    "The classifier's rule for a likely class": ("classifier._LIFT", 1e30),
    "The classifier's rule for rare inliers": ("classifier._INLIER_POWER", 1e30),
    "A noise rate from fewer transitions": ("classifier._SMALLER_SHARES", ()),
}


def cases(paper, tasks):
    """Each one's name, then its observations, actions, next observations, clean rewards and observed ones."""
    rng = stream(0, "ablation")

    def recorded(task, chosen=slice(0, 15, 5)):
        epochs = reward_error.recording(task, paper)[chosen]
        return [np.concatenate(column) for column in zip(*(dataclasses.astuple(e)[:4] for e in epochs), strict=True)]

    for task, name, noise in (
        ("Hopper", "GCM at 0.7", reward_error.gcm(6, 0.7)(reward_error.RANGES["Hopper"], rng)),
        ("HalfCheetah", "slight Gaussian", Gaussian(0.1, rng=rng)),
        ("Reacher", "dropouts at 0.4", Dropout(0.4, rng=rng)),
    ):
        columns = recorded(task)
        yield f"{task}, {name}", *columns, noise.perturb(columns[3])
    *columns, clean = recorded("Walker2d")
    clean = clean + 10 * (columns[2][:, 1] > np.quantile(columns[2][:, 1], 0.995))
    yield "Walker2d, a rare bonus under noise", *columns, clean, Uniform(0.3, -3, 18, rng=rng).perturb(clean)
    for task, stairs_per_unit in (("HalfCheetah", 1), ("Reacher", 4)):
        *columns, clean = recorded(task)
        clean = (stairs_per_unit * clean).round()
        yield f"{task}, rounded, with spikes", *columns, clean, clean + 9 * (rng.random(len(clean)) < 0.1)
    *columns, clean = recorded("Reacher")
    prizes, first_action = 3 * (rng.random(len(clean)) < 0.15), columns[1][:, 0]
    mostly = clean + prizes * (first_action > np.quantile(first_action, 0.15))
    yield "Reacher, a gamble on most actions", *columns, mostly, mostly
    *columns, clean = recorded("HalfCheetah")
    place = columns[1][:, 0] + columns[2][:, 3]
    clean = clean + 10 * (rng.random(len(clean)) < 0.2) * (place > np.quantile(place, 0.95))
    yield "HalfCheetah, a gamble under noise", *columns, clean, Uniform(0.3, -5, 7, rng=rng).perturb(clean)
    columns, hopper = recorded("Hopper", slice(0, 18, 3)), Bins(*reward_error.RANGES["Hopper"], 6)
    misleading = random_confusion_matrix(6, 0.7, np.random.default_rng(3))  # a wrong label is often the likeliest
    yield (
        "Hopper, a misleading matrix",
        *columns,
        GCM(hopper, misleading, rng=np.random.default_rng(3)).perturb(columns[3]),
    )
    for task, noise in (
        ("Ant", "Sign flips"),
        ("CartPole", "Replaced"),
        ("Acrobot", "Dropouts"),
        ("InvertedDoublePendulum", "Replaced"),
        ("CliffWalking", "Replaced"),
        ("Blackjack", "Clean"),
        ("Blackjack", "Confusion"),
        ("Swimmer", "Dropouts"),
    ):
        columns = unseen_tasks.recording(task, tasks)
        observed = unseen_tasks.observe(noise, task, columns, None)
        if task == "Swimmer":
            noise, observed = "dropouts and spikes", observed + 1000 * (rng.random(len(observed)) < 0.05)
        yield f"{task}, {noise.lower()}", *(column[: 3 * BATCH_ROWS] for column in (*columns[:4], observed))


def error(name, observations, actions, following, clean, observed):
    corrector, rewards = MRC(), []
    for start in range(0, len(clean), BATCH_ROWS):
        batch = Transitions(
            *(each[start : start + BATCH_ROWS] for each in (observations, actions, following, observed))
        )
        corrector.update(batch)
        rewards.append(corrector.correct(batch))
    errors = np.abs(np.concatenate(rewards) - clean)
    # A mean over all rows would hide the loss of a goal.
    return errors[clean == clean.max()].mean() if name == GOAL_CASE else errors.mean() / clean.std()


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--paper", type=Path, required=True)
    parser.add_argument("--tasks", type=Path, required=True)
    options = parser.parse_args()
    limit_threads(1)
    data = {name: columns for name, *columns in cases(options.paper, options.tasks)}
    whole = {name: error(name, *columns) for name, columns in data.items()}
    print("| Without | The case that suffers most | Error with | Without |\n|---|---|---|---|")
    for mechanism, (constant, value) in SWITCHES.items():
        with patch(f"robust_rllib.rewards.correctors.mrc.{constant}", value):
            errors = {name: error(name, *columns) for name, columns in data.items()}
        worst = max(errors, key=lambda name: errors[name] - whole[name])
        print(f"| {mechanism} | {worst} | {whole[worst]:.3f} | {errors[worst]:.3f} |", flush=True)


if __name__ == "__main__":
    main()
