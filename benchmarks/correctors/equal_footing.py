"""Gives DRC and GDRC what MRC has beside its method, one thing after another, and prints each reward error as CSV.

    python -m benchmarks.correctors.equal_footing --cache /tmp/reward-error

The recordings and the measure are those of reward_error.py.
"""

import argparse
import dataclasses
from pathlib import Path

import numpy as np

from benchmarks.correctors.reward_error import NOISES, RANGES, recording, replay
from robust_rllib.networks.devices import limit_threads
from robust_rllib.rewards.correctors.drc import DRC
from robust_rllib.rewards.correctors.gdrc import GDRC
from robust_rllib.rewards.correctors.mrc import MRC
from robust_rllib.rewards.correctors.mrc.memory import Memory
from robust_rllib.rewards.transitions import Rows, Transitions
from robust_rllib.spec.seeding import stream

TASKS = RANGES | {"Pusher": (-3, 0)}
BINNED_NOISES = [name for name in NOISES if name.startswith("GCM")]
SEED = 0


class WithChange:
    """Shows a critic s' - s too, beside the action."""

    def __init__(self, critic):
        self._critic = critic

    @staticmethod
    def _widened(batch):
        change = batch.next_observations - batch.observations
        return dataclasses.replace(batch, actions=np.concatenate([batch.actions, change], 1))

    def update(self, fresh):
        self._critic.update(self._widened(fresh))

    def correct(self, batch):
        return self._critic.correct(self._widened(batch))


class WithMemory:
    """Trains a critic on all that MRC's memory would hold, at each of its steps."""

    def __init__(self, critic):
        self._critic, self._memory, self._rng = critic, None, stream(SEED, "benchmark memory")
        self.correct = critic.correct

    def update(self, fresh):
        features, width = fresh.features(), fresh.observations.shape[1]
        self._memory = self._memory or Memory.empty(features.shape[1])
        self._memory.add(Rows.bare(features, fresh.rewards), self._rng)
        held, rewards, *_ = self._memory.held()
        rehearsed = np.ones(len(rewards), bool)
        rehearsed[self._memory.latest(len(fresh))] = False
        self._critic.update(Transitions(*np.split(held, [width, -width], 1), rewards, rehearsed=rehearsed))


def correctors(bins):
    """Each with its method, and the last thing that it was given."""
    yield "None", "nothing", None
    for method, critic in {"DRC": lambda **keys: DRC(bins, **keys), "GDRC": GDRC}.items():
        standardised = {"seed": SEED, "normalize_inputs": True}
        yield method, "nothing", critic(seed=SEED)
        yield method, "standardised inputs", critic(**standardised)
        yield method, "the change of state", WithChange(critic(**standardised))
        yield method, "a long memory", WithChange(WithMemory(critic(**standardised)))
    yield "MRC", "a long memory", MRC(seed=SEED)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--cache", type=Path, required=True, help="folder for recordings")
    cache = parser.parse_args().cache
    limit_threads(1)
    cache.mkdir(parents=True, exist_ok=True)
    print("task,noise,method,given,reward_error,last_fifth")
    for task, span in TASKS.items():
        epochs = recording(task, cache)
        for noise in BINNED_NOISES:

            def perturbation(noise=noise, span=span):
                return NOISES[noise](span, stream(SEED, "benchmark noise"))

            for method, given, corrector in correctors(perturbation().bins):
                errors = np.abs(replay(epochs, perturbation(), corrector)).mean(1)
                late = errors[-len(errors) // 5 :]
                print(f'{task},"{noise}",{method},{given},{errors.mean()},{late.mean()}', flush=True)


if __name__ == "__main__":
    main()
