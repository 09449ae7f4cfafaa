"""Environment steps per second of a trial on a GPU, as a ratio to the same trial on one core.

With several `--trials`, so many share the GPU, and as many take a core each.
"""

import argparse
import logging
import statistics
import tempfile
import time

import gymnasium as gym
import numpy as np

from benchmarks.speed.rows import NOISE
from robust_rllib.runner.cluster import connected
from robust_rllib.spec.trial import Setting, Trial
from robust_rllib.store.store import Store

# A quarter of the default batch and of its steps, so that a round of a large network is short on a core.
SHORT_ROUNDS = {"train_batch_size": 1000, "policy_steps": 20, "value_steps": 20, "minibatch_size": 250}
SHORTEST_ITERATION = 10  # steps, in place of replay's 1,000


class Static(gym.Env):
    """Random images, which cost next to nothing to draw."""

    def __init__(self, side, discrete):
        self.observation_space = gym.spaces.Box(0, 255, (side, side, 3), np.uint8)
        self.action_space = gym.spaces.Discrete(4) if discrete else gym.spaces.Box(-1, 1, (3,))

    def _image(self):
        return self.np_random.integers(256, size=self.observation_space.shape, dtype=np.uint8)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self._image(), {}

    def step(self, action):
        return self._image(), self.np_random.normal(), False, False, {}


def setting(name, keys=None, side=None, **rewards):
    algorithm = {"type": name} | ({"max_kl": None} if name == "ppo" else {"warmup_steps": 256}) | (keys or {})
    task = {"env": "CartPole-v1" if name == "dqn" else "Hopper-v5"}
    if side:
        algorithm |= {"network": {"type": "cnn"}} | (SHORT_ROUNDS if name == "ppo" else {"buffer_capacity": 5000})
        task = {"env": "Static-v0", "env_kwargs": {"side": side, "discrete": name == "dqn"}}
    return Setting(**task, algorithm=algorithm, env_steps=10**7, **rewards)


ROWS = {
    **{name.upper(): setting(name) for name in ("ppo", "dqn", "td3", "sac")},
    **{
        f"PPO with {name.upper()}": setting("ppo", **NOISE, corrector={"type": name}) for name in ("drc", "gdrc", "mrc")
    },
    **{
        f"{name.upper()}, {width} by {width}": setting(name, {"hidden": [width, width]})
        for name, widths in (("ppo", [128, 256]), ("dqn", [512, 1024]), ("td3", [512, 1024]))
        for width in widths
    },
    "TD3 in bfloat16": setting("td3", {"precision": "bfloat16"}),
    "TD3, 1024 by 1024 in bfloat16": setting("td3", {"hidden": [1024, 1024], "precision": "bfloat16"}),
    **{
        f"{name.upper()}, `cnn` on {side} pixels": setting(name, side=side)
        for side in (16, 64)
        for name in ("ppo", "dqn", "td3")
    },
}


class Trainer:
    def __init__(self, gpus):
        logging.disable(logging.WARNING)
        gym.register("Static-v0", Static, max_episode_steps=100)
        self._gpus, self._run, self._folder = gpus, None, tempfile.TemporaryDirectory()

    def warm_up(self, setting):
        from robust_rllib.runner.trial.run import TrialRun

        if self._run:
            self._run.close()
        self._run = run = TrialRun(Trial(setting, 0, {}), Store(self._folder.name), 10**9, gpus=self._gpus)
        run.algorithm.min_iteration_steps = SHORTEST_ITERATION
        while run.env_steps <= getattr(setting.algorithm, "warmup_steps", 0):
            run.iterate()

    def rate(self, seconds):
        before, started = self._run.env_steps, time.perf_counter()
        while time.perf_counter() - started < seconds:
            self._run.iterate()
        return (self._run.env_steps - before) / (time.perf_counter() - started)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=8, help="at once; at most half of the cores")
    parser.add_argument("--seconds", type=float, default=3, help="of each timing, at least")
    parser.add_argument("--rows", nargs="+", choices=ROWS, default=ROWS)
    options = parser.parse_args()
    count = options.trials
    print(f"| | Steps per second on a core | With the GPU to itself | With {count} on the GPU |\n|---|---:|---:|---:|")
    with connected(None):
        import ray

        on_cores, on_gpu = (
            [ray.remote(num_cpus=1, num_gpus=share)(Trainer).remote(share) for _ in range(count)]
            for share in (0, 1 / (count + 1))
        )
        for name in options.rows:
            ray.get([each.warm_up.remote(ROWS[name]) for each in on_cores + on_gpu])
            together = ray.get([each.rate.remote(options.seconds) for each in on_cores + on_gpu])
            alone = ray.get(on_gpu[0].rate.remote(options.seconds))
            core, shared = statistics.median(together[:count]), statistics.median(together[count:])
            print(f"| {name} | {core:,.1f} | {alone / core:.2f} | {shared / core:.2f} |", flush=True)


if __name__ == "__main__":
    main()
