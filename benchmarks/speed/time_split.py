"""Where the time of speed.py's rows goes, in microseconds per environment step. The timers add a little."""

import argparse
import collections
import logging
import pkgutil
import tempfile
import time

from benchmarks.speed.rows import ROWS
from benchmarks.speed.speed import ours
from robust_rllib.networks.devices import limit_threads
from robust_rllib.runner.cluster import connected
from robust_rllib.store.store import Store

_LEARNER = "robust_rllib.algorithms.learner:ArrayLearner"
#: Each part's functions. A part's time leaves out that of the parts that it calls.
PARTS = {
    "MuJoCo's physics": ["mujoco:mj_step", "mujoco:mj_rnePostConstraint"],
    "Gymnasium's Python around it": ["gymnasium.wrappers:TimeLimit.step", "gymnasium.wrappers:TimeLimit.reset"],
    "Acting, perturbing and gathering": ["robust_rllib.algorithms.env_runner:ArrayEnvRunner.collect"],
    "The corrector's update": [f"{_LEARNER}.update_corrector"],
    "The networks' forward passes": ["robust_rllib.networks.mlp:Mlp.forward"],
    "Backward passes": [f"{_LEARNER}.compute_gradients"],
    "Optimisers": [f"{_LEARNER}.apply_gradients"],
    "Losses, targets and replay": [f"{_LEARNER}.update"],
    "RLlib's loop and the metrics": ["robust_rllib.runner.trial.run:TrialRun.iterate"],
}


class Timers:
    def __init__(self):
        self.seconds, self._open, self._since = collections.Counter(), [None], time.perf_counter()
        for part, names in PARTS.items():
            for name in names:
                module, _, path = name.partition(":")
                owner, _, attribute = path.rpartition(".")
                self._time(part, pkgutil.resolve_name(f"{module}:{owner}"), attribute)

    def _charge(self):
        before, self._since = self._since, time.perf_counter()
        self.seconds[self._open[-1]] += self._since - before

    def _time(self, part, owner, attribute):
        function = getattr(owner, attribute)

        def timed(*arguments, **keywords):
            self._charge()
            self._open.append(part)
            try:
                return function(*arguments, **keywords)
            finally:
                self._charge()
                self._open.pop()

        setattr(owner, attribute, timed)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", nargs="+", choices=ROWS, default=["PPO", "PPO with GDRC", "TD3", "SAC"])
    parser.add_argument("--env", default="Hopper-v5", help="for all but DQN")
    parser.add_argument("--iterations", type=int, default=3)
    options = parser.parse_args()
    limit_threads(1)
    logging.disable(logging.WARNING)
    columns = []
    with connected(None), tempfile.TemporaryDirectory() as folder:
        timers = Timers()
        for name in options.rows:
            stretch = ours(Store(folder), **{"env": options.env} | ROWS[name])
            stretch()
            timers.seconds.clear()
            steps = sum(stretch() for _ in range(options.iterations))
            columns.append({part: 1e6 * timers.seconds[part] / steps for part in PARTS})
    print(f"| | {' | '.join(options.rows)} |\n|---|" + "---:|" * len(columns))
    for part in PARTS:
        print(f"| {part} |" + "".join(f" {column[part]:,.0f} |" for column in columns))
    print("| In all |" + "".join(f" {sum(column.values()):,.0f} |" for column in columns))


if __name__ == "__main__":
    main()
