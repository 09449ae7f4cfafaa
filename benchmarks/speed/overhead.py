"""What `run` adds to a long trial, its memory, and whether two at once slow each other.

python -m benchmarks.speed.overhead EXPERIMENT FOLDER

EXPERIMENT has one cell. Its seed 0 is run alone, then seeds 1 and 2 together. Keep the machine otherwise quiet.
"""

import contextlib
import subprocess
import sys
import time

import numpy as np
import psutil

from robust_rllib.spec.experiment import load_experiment
from robust_rllib.store.store import Store

EARLY_STEPS = 200_000


def watch(experiment, folder, seeds):
    """Runs it. Returns its seconds, and samples of: the time, the driver's CPU-seconds, the largest trial's MB."""
    command = [sys.executable, "-m", "robust_rllib", "run", experiment, f"--storage={folder}", f"--seeds={seeds}"]
    started, samples = time.time(), []
    with psutil.Popen(command, stdout=subprocess.DEVNULL) as driver:
        while driver.poll() is None:
            with contextlib.suppress(psutil.Error):
                actors = [
                    child for child in driver.children(recursive=True) if child.name().startswith("ray::Resource")
                ]
                memory = max((actor.memory_info().rss / 1e6 for actor in actors), default=0)
                samples.append((time.time(), sum(driver.cpu_times()[:2]), memory))
            time.sleep(1)
    if driver.returncode:
        sys.exit("run failed")
    return time.time() - started, np.transpose(samples)


def describe(store, trial, samples):
    """From the end of the first iteration to the end of the last."""
    curve, (times, driver_cpu, memory) = store.curve(trial.id), samples
    start, end = curve["timestamp"][[0, -1]]
    training = np.sum(np.diff(curve["env_steps"]) / curve["steps_per_cpu_second"][1:])
    driver = np.ptp(np.interp([start, end], times, driver_cpu))
    early = np.interp(EARLY_STEPS, curve["env_steps"], curve["timestamp"])
    print(
        f"seed {trial.seed}: {training:.0f} CPU-seconds of training took {end - start:.0f} s "
        f"({(end - start) / training - 1:+.1%}), and the driver used {driver:.1f} CPU-seconds. "
        f"{memory[times <= early].max():.0f} MB by {EARLY_STEPS:,} steps, and at most {memory[times <= end].max():.0f}."
    )


def main(experiment, folder):
    store, loaded = Store(folder), load_experiment(experiment, seeds=3)
    [cell] = loaded.cells
    trials = cell.trials(loaded.seeds)
    if store.started_ids() & {trial.id for trial in trials}:
        sys.exit(f"{folder} already has these trials. Give another folder.")
    alone, samples = watch(experiment, folder, 1)
    describe(store, trials[0], samples)
    together, samples = watch(experiment, folder, 3)
    for trial in trials[1:]:
        describe(store, trial, samples)
    print(f"The command took {alone:.0f} s for one trial and {together:.0f} s for two: {together / alone:.2f} times.")


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    main(*sys.argv[1:])
