"""Replays one recorded PPO run per task through each corrector, and prints the reward errors.

    python -m benchmarks.correctors.reward_error --cache /tmp/reward-error [--table noise harm faults speed ppo]

Each epoch is perturbed, learnt from and then corrected, as in training. The error is the mean of
|corrected - clean| over every epoch, the first included. Recordings and errors are kept in the
cache; `--redo` discards one corrector's after a change to it.
"""

import argparse
import dataclasses
import re
import shutil
import time
from pathlib import Path

import numpy as np

from robust_rllib.networks.devices import limit_threads
from robust_rllib.rewards.bins import Bins
from robust_rllib.rewards.correctors.auto import AutoCorrector
from robust_rllib.rewards.correctors.drc import DRC
from robust_rllib.rewards.correctors.gdrc import GDRC
from robust_rllib.rewards.correctors.mrc import MRC
from robust_rllib.rewards.correctors.re import RE
from robust_rllib.rewards.perturbations.combinations import Chain
from robust_rllib.rewards.perturbations.noise import GCM, Gaussian, Uniform, random_confusion_matrix
from robust_rllib.rewards.perturbations.sensor_faults import Drift, Dropout, HeavyTail, Stuck
from robust_rllib.rewards.transitions import Transitions
from robust_rllib.spec.seeding import stream

RANGES = {"Hopper": (0.5, 6.5), "HalfCheetah": (-5, 7), "Walker2d": (-3, 8), "Reacher": (-12, 0)}
METHODS = ("None", "RE", "DRC", "GDRC", "MRC", "Auto")
SEEDS = (0, 1, 2)
EPOCHS = 20
PPO_EPOCHS = 25
STRIDE = 4  # every fourth epoch is replayed, so that a short replay spans a real change of policy
FAULTS_TASK = "HalfCheetah"
RARE_SHARE, RARE_SIZE = 0.005, 10
#: A rare reward is paid at this observation's highest values: the torso's angle, or the first joint's speed.
RARE_COORDINATE = {"Hopper": 1, "HalfCheetah": 1, "Walker2d": 1, "Reacher": 6}


def gcm(count, rate):
    return lambda span, rng: GCM(Bins(*span, count), random_confusion_matrix(count, rate, rng), rng=rng)


def under_reporting(span, rng):
    """Six bins. A reading is one bin too low 30% of the time, and one too high 5%."""
    matrix = 0.3 * np.eye(6, k=-1) + 0.05 * np.eye(6, k=1)
    return GCM(Bins(*span, 6), matrix + np.diag(1 - matrix.sum(1)), rng=rng)


#: Each builds a perturbation from the task's reward range and a generator.
NOISES = {
    "GCM, 10 bins, 0.5": gcm(10, 0.5),
    "GCM, 6 bins, 0.7": gcm(6, 0.7),
    "Range uniform, 0.4": lambda span, rng: Uniform(0.4, *span, rng=rng),
    "Gaussian, 2.0": lambda span, rng: Gaussian(2, rng=rng),
}
FAULTS = {
    "Asymmetric confusion": under_reporting,
    "Heavy tails, scale 1": lambda span, rng: HeavyTail(1, rng=rng),
    "Dropout, 0.3": lambda span, rng: Dropout(0.3, rng=rng),
    "Stuck, 0.3": lambda span, rng: Stuck(0.3, rng=rng),
    "Drift, 1.0": lambda span, rng: Drift(1, rng=rng),
    "Heavy tails, dropout, stuck": lambda span, rng: Chain(
        [HeavyTail(0.5, rng=rng), Dropout(0.1, rng=rng), Stuck(0.1, rng=rng)]
    ),
}


def record(task):
    from robust_rllib import PaperPPOConfig  # a cached run needs no Ray

    algo = PaperPPOConfig().environment(f"{task}-v5").debugging(seed=0).build_algo()
    epochs = []
    for epoch in range((EPOCHS - 1) * STRIDE + 1):
        algo.train()
        if epoch % STRIDE == 0:
            batch = algo.latest.transitions()
            epochs.append((*dataclasses.astuple(batch)[:4], batch.terminated, batch.truncated))
    algo.stop()
    return [np.stack(column) for column in zip(*epochs, strict=True)]


def recording(task, cache):
    path = cache / f"{task}.npz"
    if not path.exists():
        np.savez(path, *record(task))
    with np.load(path) as columns:
        epochs = zip(*columns.values(), strict=True)
        return [Transitions(*epoch, terminated=ended, truncated=cut) for *epoch, ended, cut in epochs]


def build_corrector(method, perturbation, seed):
    """Each at its defaults. DRC is told the perturbation's bins, and is None if there are none."""
    if method == "DRC":
        return DRC(perturbation.bins, seed=seed) if isinstance(perturbation, GCM) else None
    return {"RE": RE, "GDRC": GDRC, "MRC": MRC, "Auto": AutoCorrector}[method](seed=seed)


def replay(epochs, perturbation, corrector):
    """The corrected rewards less the clean ones, of shape (epochs, rows). No corrector leaves the noise."""
    errors = []
    for clean in epochs:
        observed = dataclasses.replace(clean, rewards=perturbation.perturb(clean.rewards))
        if corrector:
            corrector.update(observed)
        errors.append((corrector.correct(observed) if corrector else observed.rewards) - clean.rewards)
    return np.array(errors)


def cell_error(task, noise, method, seed, cache):
    path = cache / method / (re.sub(r"[^\w.]+", "-", f"{task} {noise} {seed}") + ".npy")
    if not path.exists():
        perturbation = (NOISES | FAULTS)[noise](RANGES[task], stream(seed, "benchmark noise"))
        corrector = None
        if method != "None" and (corrector := build_corrector(method, perturbation, seed)) is None:
            return np.nan
        path.parent.mkdir(exist_ok=True)
        np.save(path, np.abs(replay(recording(task, cache), perturbation, corrector)).mean(1))
    return np.load(path).mean()


def print_row(*cells):
    texts = [cell if isinstance(cell, str) else "-" if np.isnan(cell) else f"{cell:.3f}" for cell in cells]
    print(f"| {' | '.join(texts)} |", flush=True)


def print_header(*names):
    print()
    print_row(*names)
    print("|---" * len(names) + "|")


def noise_table(cache, methods):
    print_header("Task", "Noise", *methods)
    binned = []
    for task in RANGES:
        for noise in NOISES:
            row = [np.mean([cell_error(task, noise, name, seed, cache) for seed in SEEDS]) for name in methods]
            print_row(task, noise, *row)
            if noise.startswith("GCM"):
                binned.append(row)
    print_row("All", "GCM, mean", *np.mean(binned, 0))


def faults_table(cache, methods):
    print_header("Fault", *methods)
    for fault in FAULTS:
        print_row(fault, *(cell_error(FAULTS_TASK, fault, name, SEEDS[0], cache) for name in methods))


def with_rewards(epochs, rewards):
    return [dataclasses.replace(epoch, rewards=row) for epoch, row in zip(epochs, rewards, strict=True)]


def harm_checks(task, cache):
    """MRC's result on each check, by name."""
    epochs = recording(task, cache)
    clean = np.array([epoch.rewards for epoch in epochs], float)
    coordinate = np.array([epoch.next_observations[:, RARE_COORDINATE[task]] for epoch in epochs])
    rare = coordinate > np.quantile(coordinate, 1 - RARE_SHARE)

    def errors(rewards, rate=0.0, scale=1.0):
        noise = Uniform(rate, *np.multiply(RANGES[task], scale), rng=stream(0, "benchmark noise"))
        return replay(with_rewards(epochs, rewards * scale), noise, MRC()) / scale

    def kept(size, rate):
        return f"{1 + errors(clean + size * rare, rate)[rare].mean() / size:.1%}"

    return {
        "Clean: error / spread": f"{np.abs(errors(clean)).mean() / clean.std():.2%}",
        "Bonus kept, clean": kept(RARE_SIZE, 0),
        "Penalty kept, clean": kept(-RARE_SIZE, 0),
        "Bonus kept, range uniform 0.3": kept(RARE_SIZE, 0.3),
        "Penalty kept, range uniform 0.3": kept(-RARE_SIZE, 0.3),
        "Constant reward: error": np.abs(errors(np.ones_like(clean))).mean(),
    } | {
        f"Range uniform 0.4, rewards x {scale:g}: error / {scale:g}": np.abs(errors(clean, 0.4, scale)).mean()
        for scale in (0.001, 1000)
    }


def harm_table(cache, methods):
    results = [harm_checks(task, cache) for task in RANGES]
    print_header("MRC", *RANGES)
    for check in results[0]:
        print_row(check, *(result[check] for result in results))


def speed_table(cache, methods):
    print_header("Corrector", "CPU-seconds per Hopper epoch", "Milliseconds to correct 256 rows")
    epochs = recording("Hopper", cache)
    sample = epochs[-1].take(slice(256))
    for method in (name for name in methods if name != "None"):
        perturbation = gcm(10, 0.5)(RANGES["Hopper"], stream(0, "benchmark noise"))
        corrector = build_corrector(method, perturbation, 0)
        start = time.process_time()
        replay(epochs, perturbation, corrector)
        replayed = time.process_time()
        for _ in range(1000):
            corrector.correct(sample)
        print_row(method, (replayed - start) / len(epochs), time.process_time() - replayed)


def ppo_table(cache, methods):
    """The three train side by side, an iteration each in turn, so that a change in the machine's pace meets all."""
    from robust_rllib import PaperPPOConfig, with_rewards

    auto = {"corrector": {"type": "auto"}}
    print_header("Task", "With auto", "With auto and 1% trusted")
    for task, span in RANGES.items():
        config = PaperPPOConfig().environment(f"{task}-v5").debugging(seed=0)
        noise = {"perturbation": {"type": "gcm", "bins": 10, "rate": 0.5}, "reward_range": span}
        # Plain PPO has clean rewards, so that its policy, and so its work, is like that of the others.
        sections = ({}, noise | auto, noise | auto | {"trusted": {"rate": 0.01}})
        algos, seconds = [with_rewards(config, **each).build_algo() for each in sections], np.zeros(3)
        for _ in range(PPO_EPOCHS):
            for index, algo in enumerate(algos):
                start = time.process_time()
                algo.train()
                seconds[index] += time.process_time() - start
        for algo in algos:
            algo.stop()
        print_row(task, *seconds[0] / seconds[1:])


TABLES = {"ppo": ppo_table, "noise": noise_table, "harm": harm_table, "faults": faults_table, "speed": speed_table}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--cache", type=Path, required=True, help="folder for recordings and results")
    parser.add_argument("--table", nargs="+", choices=TABLES, default=["noise", "harm"])
    parser.add_argument("--methods", nargs="+", choices=METHODS, default=METHODS)
    parser.add_argument("--redo", nargs="+", choices=METHODS, default=[], help="discard their cached errors")
    options = parser.parse_args()
    limit_threads(1)
    options.cache.mkdir(parents=True, exist_ok=True)
    for method in options.redo:
        shutil.rmtree(options.cache / method, ignore_errors=True)
    for table in options.table:
        TABLES[table](options.cache, options.methods)


if __name__ == "__main__":
    main()
