"""The generated files and stores on which waiting.py times the commands."""

import numpy as np

from benchmarks.faulty_logs import write_log
from benchmarks.speed.report_scale import generate
from robust_rllib import Episode, Question
from robust_rllib.rewards.checks.questions import NEW, Round
from robust_rllib.spec.experiment import load_experiment
from robust_rllib.store.checks import CheckStore
from robust_rllib.store.store import Store

TRIVIAL = """\
base:
  env: CartPole-v1
  env_steps: 40
  evaluation: {episodes: 1}
  algorithm: {type: ppo, train_batch_size: 40, policy_steps: 1, value_steps: 1}
"""
ASKING = """\
base:
  env: Pendulum-v1
  env_steps: 100_000
  algorithm: {type: ppo}
  corrector: {type: checks}
  trusted: {budget: 100, per: episode}
"""
QUESTIONS_PER_TRIAL, EPISODE_STEPS = 20, 200


class Inputs:
    """Each is made in `folder` when it is first asked for."""

    def __init__(self, folder):
        self._folder = folder
        folder.mkdir(parents=True, exist_ok=True)

    def _made(self, name, make):
        path, draft = self._folder / name, self._folder / f"unfinished-{name}"
        if not path.exists():
            make(draft)
            draft.rename(path)
        return path

    def trivial(self):
        return self._made("trivial.yaml", lambda path: path.write_text(TRIVIAL))

    def log(self, rows):
        return self._made(f"{rows}.csv", lambda path: write_log(path, rows))

    def results(self, experiment):
        """A store in which every trial of a bundled experiment has finished."""
        return self._made(experiment, lambda path: generate(Store(str(path)), experiment))

    def questions(self, trials):
        """The arguments of `review` for trials that have each asked about random episodes, which are shown as plots."""
        file, rng = self._made("asking.yaml", lambda path: path.write_text(ASKING)), np.random.default_rng(0)

        def question(number):
            steps = np.arange(EPISODE_STEPS)
            observations, actions = rng.random((len(steps) + 1, 3), np.float32), rng.random((len(steps), 1), np.float32)
            return Question(f"1-{number}", Episode(observations, actions, rng.random(len(steps)), steps), None, NEW)

        def ask(path):
            [cell] = load_experiment(str(file)).cells
            for trial in cell.trials(range(trials)):
                asked = Round("1", 10_000, tuple(map(question, range(1, QUESTIONS_PER_TRIAL + 1))), None)
                CheckStore(Store(str(path)).files, trial.id).ask(asked)

        return file, "--seeds", trials, "--storage", self._made(f"questions-{trials}", ask)
