"""What an earlier release stored must open, whole."""

import shutil
from pathlib import Path

import numpy as np
import pytest

from robust_rllib.policy.policy import Policy
from robust_rllib.runner.trial.run import TrialRun
from robust_rllib.spec.experiment import load_experiment
from robust_rllib.store.plan import Plan
from robust_rllib.store.store import Store


@pytest.mark.parametrize("stored", sorted(Path(__file__).parent.glob("format-*")), ids=lambda path: path.name)
def test_finished_trials_open_and_checkpoints_resume(stored, tmp_path, ray_session):
    folder = shutil.copytree(stored, tmp_path / "store")
    store = Store(str(folder))
    plan = Plan(load_experiment(str(folder / "study.yaml")), store)
    assert {member.id for member in store.members("study")} == plan.ids
    assert (len(plan.records), len(plan.missing)) == (2, 2)
    for trial_id in plan.records:
        assert list(store.curve(trial_id)["env_steps"]) == [1000, 2000]
        states = store.arrays("states", trial_id)["states"]
        assert np.abs(Policy.from_arrays(store.arrays("policies", trial_id)).act(states)).max() <= 2
    for trial in plan.missing:
        run = TrialRun(trial, store, checkpoint_seconds=30)
        assert run.env_steps == 1000
        run.iterate()
        record = run.finish()
        assert record.env_steps == 2000
        assert bool(record.normalized) == (stored.name != "format-1")
        run.close()
