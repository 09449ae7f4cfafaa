"""Prints the CPU-microseconds that one environment step takes through PerturbedEnv and CorrectedEnv.

    python -m benchmarks.correctors.step_cost [--table faults tasks correctors copies learning]

Actions are random. A corrector learns from 4,000 steps, and the next 2,000 are timed with learning off. The table
`learning` times the first 20,000 steps with learning on. Each figure includes the bare environment's own time.
"""

import argparse
import time

import gymnasium as gym

from robust_rllib import DRC, GDRC, MRC, RE, AutoCorrector, Bins, CorrectedEnv, PerturbedEnv
from robust_rllib.networks.devices import limit_threads
from robust_rllib.rewards.correctors.baselines import AnswersOnly, Clip

LEARNT, TIMED, TIMED_LEARNING, REPEATS = 4000, 2000, 20_000, 3
RANGES = {"Pendulum-v1": (-30, 10), "CartPole-v1": (-5, 7), "Taxi-v3": (-10, 20), "Reacher-v5": (-12, 4)}
FAULTS = {
    "range uniform": {"type": "range_uniform", "rate": 0.05},
    "none": {"type": "dropout", "rate": 0},
    "dropouts": {"type": "dropout", "rate": 0.2},
    "missing": {"type": "missing", "rate": 0.2},
    "stuck": {"type": "stuck", "rate": 0.2},
    "sign flips": {"type": "sign_flip", "rate": 0.2},
    "heavy tails": {"type": "heavy_tail", "scale": 1},
    "gaussian": {"type": "gaussian", "sigma": 2},
    "confusion": {"type": "gcm", "bins": 10, "rate": 0.5},
}
CORRECTORS = {
    "auto": AutoCorrector,
    "mrc": MRC,
    "re": RE,
    "drc": lambda: DRC(Bins(-30, 10, 10)),
    "gdrc": GDRC,
    "clip": Clip,
    "checks": AnswersOnly,
}


def microseconds(env, steps):
    env.reset(seed=0)
    env.action_space.seed(0)
    copies = getattr(env, "num_envs", 0)  # a vector environment resets itself
    actions = [env.action_space.sample() for _ in range(steps // (copies or 1))]
    start = time.process_time()
    for action in actions:
        _, _, terminated, truncated, _ = env.step(action)
        if not copies and (terminated or truncated):
            env.reset()
    return (time.process_time() - start) / steps * 1e6


def row(task="Pendulum-v1", fault="range uniform", corrector="auto", copies=1, learns=False):
    def make(perturbed):
        def one():
            env = gym.make(task)
            return PerturbedEnv(env, FAULTS[fault], reward_range=RANGES[task]) if perturbed else env

        return one() if copies == 1 else gym.vector.SyncVectorEnv([one] * copies)

    trusted = {"budget": 100} if corrector == "checks" else None
    env = CorrectedEnv(make(True), CORRECTORS[corrector](), trusted=trusted)
    learning = microseconds(env, TIMED_LEARNING if learns else LEARNT)
    env.learn = False
    times = [min(microseconds(each, TIMED) for _ in range(REPEATS)) for each in (make(False), make(True), env)]
    figures = [f"{each:.0f}" for each in (*times[:2], learning if learns else times[2])]
    return [task, fault, corrector, str(copies), "on" if learns else "off", *figures]


TABLES = {
    "faults": [{"fault": fault} for fault in FAULTS],
    "tasks": [{"task": task} for task in list(RANGES)[1:]],
    "correctors": [{"corrector": corrector} for corrector in list(CORRECTORS)[1:]],
    "copies": [{"copies": 8}],
    "learning": [{"learns": True}, {"learns": True, "copies": 8}],
}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--table", nargs="+", choices=TABLES, default=list(TABLES))
    options = parser.parse_args()
    limit_threads(1)
    print("| Task | Fault | Corrector | Copies | Learning | Bare | Perturbed | Perturbed and corrected |")
    print("|---" * 8 + "|")
    for table in options.table:
        for keywords in TABLES[table]:
            print(f"| {' | '.join(row(**keywords))} |", flush=True)


if __name__ == "__main__":
    main()
