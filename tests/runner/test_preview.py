"""The table that a long grid shows once its first seed is done."""

import io

import pytest
from rich.console import Console
from trials import train

from robust_rllib.runner import study
from robust_rllib.spec.experiment import load_experiment
from robust_rllib.store.store import Store
from robust_rllib.tracking.server import Server

STUDY = """\
seeds: 2
base:
  env: CartPole-v1
  env_steps: 40
  evaluation: {episodes: 1}
  algorithm: {type: ppo, train_batch_size: 40, policy_steps: 1, value_steps: 1}
axes: {size: {small: {algorithm: {hidden: [4]}}, large: {}}}
"""


@pytest.mark.parametrize(("long_wait", "previews"), [(0, True), (study.LONG_WAIT, False)])
def test_it_comes_once_between_the_seeds_if_the_wait_is_long(
    ray_session, write, tmp_path, monkeypatch, long_wait, previews
):
    def train_here(_, plan, redo, mirror, progress):
        for trial in sorted(plan.missing, key=lambda trial: trial.seed):
            train(trial, plan.store)
            progress.end(trial, "done")

    monkeypatch.setattr(study, "LONG_WAIT", long_wait)
    monkeypatch.setattr(study.Trainer, "train", train_here)
    store, console = Store(str(tmp_path)), Console(file=io.StringIO(), width=200)
    assert study.RunCommand(store, Server.choose(None, store), None, console).run(load_experiment(write(STUDY)))
    text = console.file.getvalue()
    between = text[text.index("[2/4]") : text.index("[3/4]")]
    assert text.count("So far") == between.count("So far") == previews
    assert between.count("1 of 2") == 2 * previews
