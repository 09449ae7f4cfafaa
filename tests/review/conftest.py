import json

import pytest
from questions import round_of

from robust_rllib.review.inbox import Inbox
from robust_rllib.spec.experiment import load_experiment
from robust_rllib.store.checks import CheckStore
from robust_rllib.store.store import Store

BASE = {
    "env": "reviewing:Corridor-v0",
    "env_steps": 4000,
    "algorithm": {"type": "ppo"},
    "trusted": {"budget": 50, "per": "episode", "rounds": 2},
}


class Study:
    """An experiment whose trials' questions are put into the store by hand."""

    def __init__(self, folder, base=None, **keys):
        self.path, self.storage = folder / "study.yaml", str(folder / "results")
        self.path.write_text(json.dumps({"seeds": 1, "base": BASE | (base or {})} | keys))
        self.arguments = [self.path, "--storage", self.storage]
        self.experiment, self.store = load_experiment(str(self.path)), Store(self.storage)
        self.trials = [trial for cell in self.experiment.cells for trial in cell.trials(self.experiment.seeds)]

    def inbox(self):
        return Inbox(self.experiment, self.store, self.storage)

    def checks(self, trial=0):
        return CheckStore(self.store.files, (self.trials[trial] if isinstance(trial, int) else trial).id)

    def ask(self, name, trial=0, **options):
        self.checks(trial).ask(asked := round_of(name, **options))
        if asked.is_final:
            self.checks(trial).set_final(name)


@pytest.fixture
def study_of(tmp_path):
    return lambda base=None, **keys: Study(tmp_path, base, **keys)
