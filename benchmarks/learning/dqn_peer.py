"""How steady DQN's greedy policy is late in training on clean CartPole: ours and Stable-Baselines3's."""

import argparse
import statistics
import tempfile

from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.evaluation import evaluate_policy

from benchmarks.speed.peers import sb3_dqn
from robust_rllib.runner.cluster import connected
from robust_rllib.spec.trial import Setting, Trial
from robust_rllib.store.store import Store

ENV, STEPS, FIRST, EVERY, EPISODES = "CartPole-v1", 50_000, 40_000, 1024, 3


def ours(seed):
    from robust_rllib.runner.trial.run import TrialRun

    evaluation = {"episodes": EPISODES, "every": EVERY}
    setting = Setting(env=ENV, algorithm={"type": "dqn"}, env_steps=STEPS, evaluation=evaluation)
    with tempfile.TemporaryDirectory() as folder:
        run = TrialRun(Trial(setting, seed, {}), Store(folder), checkpoint_seconds=10**9)
        while run.env_steps < STEPS:
            run.iterate()
    return [row["evaluation_return"] for row in run.curve if FIRST < row["env_steps"] < STEPS]


class LateScores(BaseCallback):
    def __init__(self, seed):
        super().__init__()
        self.env, self.scores = make_vec_env(ENV, seed=10_000 + seed), []

    def _on_step(self):
        return True

    def _on_rollout_start(self):
        if self.num_timesteps > FIRST and self.num_timesteps % EVERY == 0:
            self.scores.append(evaluate_policy(self.model, self.env, EPISODES)[0])


def peer(seed):
    late = LateScores(seed)
    sb3_dqn(ENV, seed).learn(STEPS, late)
    return late.scores


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("seeds", type=int, nargs="+")
    seeds = parser.parse_args().seeds
    with connected(None):
        for train in (ours, peer):
            for seed in seeds:
                scores = train(seed)
                shown = " ".join(f"{score:.0f}" for score in scores)
                print(f"{train.__name__}, seed {seed}: mean {statistics.fmean(scores):.0f} of {shown}", flush=True)
