"""A released experiment file keeps its trial ids, so that its stored results are still found."""

import hashlib
import tomllib
from pathlib import Path

import pytest

from robust_rllib.spec.candidates import sample_candidates
from robust_rllib.spec.experiment import load_experiment

RELEASED = tomllib.loads(Path(__file__).with_name("released_experiments.toml").read_text("utf-8"))


@pytest.mark.parametrize("name", RELEASED)
def test_a_released_file_keeps_its_trial_ids(name, write):
    experiment = load_experiment(write(RELEASED[name]["text"]))
    cells, search = experiment.cells, experiment.document.search
    if search:
        cells = [candidate for cell in cells for candidate in sample_candidates(cell, search)]
    ids = sorted(trial.id for cell in cells for trial in cell.trials(experiment.seeds))
    assert hashlib.sha256(" ".join(ids).encode()).hexdigest()[:16] == RELEASED[name]["digest"]
