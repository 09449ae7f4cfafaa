"""`precision: bfloat16`. A processor without it gives the same numbers, so these run anywhere."""

import logging

import pytest
import tasks  # noqa: F401 (it registers Spot)
import torch
from configs import SMALL, assert_restored_copies_continue_exactly, learner_of, small
from ray.rllib.core.rl_module.rl_module import RLModuleSpec
from trials import trial

from robust_rllib.algorithms import algorithm as algorithm_module
from robust_rllib.algorithms.dqn.module import DQNModule
from robust_rllib.errors import InputError
from robust_rllib.runner.trial.run import TrialRun
from robust_rllib.spec.experiment import load_experiment
from robust_rllib.store.store import Store

ROUNDED = {"precision": "bfloat16", "hidden": [16, 16]}


@pytest.mark.parametrize(
    ("name", "env", "keys"),
    [
        *((name, "CartPole-v1" if name == "dqn" else "Pendulum-v1", {}) for name in SMALL),
        ("dqn", "Spot-v0", {"network": {"type": "cnn", "channels": [4]}}),
    ],
)
def test_it_takes_effect_and_stays_near_float32(build, name, env, keys):
    rounded, exact = (
        build(small(name, env, **ROUNDED | keys | {"precision": each})) for each in ("bfloat16", "float32")
    )
    loss = "value_loss" if name == "ppo" else "q_loss"
    found, expected = (each.train()["metrics"][loss] for each in (rounded, exact))
    assert found != expected and found == pytest.approx(expected, rel=0.05)
    assert {each.dtype for each in learner_of(rounded).nets.parameters()} == {torch.float32}


def test_it_resumes_exactly(build, tmp_path):
    config = small("td3", "Pendulum-v1", **ROUNDED)
    original = build(config)
    original.train()
    assert_restored_copies_continue_exactly(original, lambda: build(config), tmp_path)


@pytest.mark.parametrize(
    ("has", "precision", "warns"), [(False, "bfloat16", 1), (True, "bfloat16", 0), (False, "float32", 0)]
)
def test_a_device_without_it_warns(ray_session, monkeypatch, caplog, tmp_path, has, precision, warns):
    monkeypatch.setattr(algorithm_module, "has_bfloat16", lambda _: has)
    with caplog.at_level(logging.WARNING, "robust_rllib"):
        run = TrialRun(trial("td3", {"precision": precision}), Store(str(tmp_path)), 1000)
    run.close()
    assert ["emulates bfloat16" in warning for warning in run.warnings] == [True] * warns
    assert caplog.text.count("emulates bfloat16") == warns


def test_only_bfloat16_makes_another_trial():
    assert trial("td3").id == trial("td3", {"precision": "float32"}).id != trial("td3", ROUNDED).id


def test_it_is_refused_with_one_hidden_layer(write):
    study = "base: {env: Pendulum-v1, env_steps: 9, algorithm: {type: td3, hidden: [8], precision: bfloat16}}"
    with pytest.raises(InputError, match=r"precision.*would have no effect"):
        load_experiment(write(study))


class OwnNetworks(DQNModule):
    def make_network(self, outputs, **_):
        return torch.nn.Linear(4, outputs)


def test_it_is_refused_where_a_module_builds_its_own_networks(build):
    config = small("dqn", "CartPole-v1", **ROUNDED).rl_module(rl_module_spec=RLModuleSpec(OwnNetworks))
    with pytest.raises(InputError, match="precision would have no effect, since OwnNetworks"):
        build(config)
