import itertools
import pickle
import re

import numpy as np
import pytest
from configs import SMALL, assert_restored_copies_continue_exactly, learner_of, small
from numpy.testing import assert_array_equal
from ray import tune

from robust_rllib import ADERConfig, PaperDQNConfig
from robust_rllib.errors import InputError
from robust_rllib.spec.correctors import CORRECTORS
from robust_rllib.spec.metrics import METRICS

PLUS_100 = {"perturbation": {"type": "toys:AddHundred"}}


def noisy(corrector):
    noise = {"type": "gcm", "bins": 4, "rate": 0.3}
    if corrector == "checks":  # which correct a bias, and leave noise alone
        noise = {"type": "chain", "steps": [noise, PLUS_100["perturbation"]]}
    quick = {"steps": 2} if corrector in ("re", "drc", "gdrc") else {}
    quick |= {"state_cells": 4, "warmup_steps": 100} if corrector == "sr" else {}
    quick |= {"quantiles": [0.3, 0.7]} if corrector == "clip" else {}
    trusted = {"rate": 0.05} if corrector in ("auto", "trusted_only") else None
    trusted = {"budget": 400} if corrector == "checks" else trusted
    return {
        "trusted": trusted,
        "reward_range": [-16, 4],
        "perturbation": noise,
        "corrector": {"type": corrector} | quick,
    }


def env_for(name):
    return "CartPole-v1" if name == "dqn" else "Pendulum-v1"


@pytest.mark.parametrize("terminates", [True, False])
def test_each_step_is_perturbed_once_and_only_observed_rewards_reach_the_corrector(build, terminates):
    rewards = PLUS_100 | {"corrector": {"type": "toys:Spy"}}
    algorithm = build(small("ppo", "toys:Count-v0", env_config={"terminates": terminates}, rewards=rewards))
    for _ in range(3):  # fragments of 100 steps cut the episodes of 7
        metrics = algorithm.train()["metrics"]
        returns = [metrics[f"{kind}_return"] for kind in ("clean", "observed", "corrected")]
        assert returns == [28, 728, 28]
        assert (metrics["observed_error"], metrics["reward_error"], metrics["episode_length"]) == (100, 0, 7)
    shown = learner_of(algorithm).corrector.shown
    assert [len(fresh) for fresh in shown] == [400] * 3
    for fresh in shown:
        assert_array_equal(fresh.rewards, fresh.next_observations[:, 0] + 100)
        assert np.abs(fresh.actions).max() == 1 < np.abs(algorithm.latest.batch["actions"]).max()


def test_without_a_perturbation_nothing_claims_to_be_clean(build):
    metrics = build(small("ppo", "toys:Count-v0", rewards={"corrector": {"type": "toys:Spy"}})).train()["metrics"]
    assert (metrics["changed_share"], metrics["estimated_noise"]) == (1, 100)
    assert not [name for name in metrics if "clean" in name or "error" in name or "accuracy" in name]


def test_rllibs_evaluation_is_clean_and_leaves_training_alone(build):
    config = small("ader", "toys:Count-v0", rewards=PLUS_100)
    plain, evaluated = build(config), build(config.copy().evaluation(evaluation_interval=1, evaluation_duration=2))
    for _ in range(2):
        result = evaluated.train()
        assert result["metrics"] == plain.train()["metrics"]
    assert result["env_runners"]["episode_return_mean"] == 728
    assert result["evaluation"]["env_runners"]["episode_return_mean"] == 28


def test_neighbouring_seeds_share_no_stream(build):
    seen = []
    for seed in (0, 1):
        algorithm = build(
            small("ppo", "toys:Aim-v0", seed=seed, rewards={"perturbation": {"type": "gaussian", "sigma": 1}})
        )
        batch, clean = algorithm.env_runner.collect(50, 0)
        exploration = batch["actions"] - algorithm.policy().outputs(batch["obs"])
        columns = [batch["obs"][:, 0], batch["rewards"] - clean, exploration[:, 0]]
        seen += [stream for column in columns for stream in column.reshape(4, 50)]
    assert max(abs(np.corrcoef(one, other)[0, 1]) for one, other in itertools.combinations(seen, 2)) < 0.6


@pytest.mark.parametrize("corrector", CORRECTORS)
@pytest.mark.parametrize("name", SMALL)
@pytest.mark.slow
def test_every_corrector_works_with_every_algorithm(build, name, corrector):
    algorithm = build(small(name, env_for(name), rewards=noisy(corrector)))
    steps = 2000 if corrector in ("mrc", "auto", "checks") else 400  # they wait for 1,000, or for an episode
    while algorithm.reward_metrics.env_steps < steps:
        metrics = algorithm.train()["metrics"]
    assert np.isfinite(list(metrics.values())).all()
    assert metrics["reward_error"] != metrics["observed_error"] > 0
    described = {re.sub("_[KN]$", "", each) for group in METRICS.values() for each in group}
    assert {re.sub(r"_\d+$", "", each) for each in metrics} <= described


@pytest.mark.parametrize("name", SMALL)
def test_a_restored_algorithm_continues_exactly(build, name, tmp_path):
    """So it has its weights, optimisers, buffer, corrector, eta, episodes and random streams."""
    training = {"eta_hold": 30, "eta_steps": 100} if name == "ader" else {}
    config = small(name, "CartPole-v1" if name == "dqn" else "Hopper-v5", rewards=noisy("gdrc"), **training)
    original = build(config)
    original.train()
    assert_restored_copies_continue_exactly(original, lambda: build(config), tmp_path)


@pytest.mark.slow
def test_remote_runners_have_their_own_noise_get_new_weights_and_restore(build):
    rewards = {"perturbation": {"type": "gaussian", "sigma": 1}}
    algorithm = build(small("ader", "toys:Count-v0", rewards=rewards, train_every=250).env_runners(num_env_runners=2))
    algorithm.train()
    state = pickle.dumps(algorithm.get_state())
    expected = algorithm.train()["metrics"]
    batch = algorithm.latest.batch
    noise = (batch["rewards"] - batch["new_obs"][:, 0]).reshape(2, 500)
    assert abs(np.corrcoef(noise)[0, 1]) < 0.2
    for layers in algorithm.env_runner_group.foreach_env_runner(
        lambda runner: runner.module.policy().layers, local_env_runner=False
    ):
        assert_array_equal(layers[0][0], algorithm.policy().layers[0][0])
    algorithm.set_state(pickle.loads(state))
    assert algorithm.train()["metrics"] == expected


@pytest.mark.slow
def test_tune_knows_ader_by_name(ray_session, tmp_path):
    space = small("ader", "Pendulum-v1").training(alpha=tune.grid_search([7]), kappa=0)
    run_config = tune.RunConfig(stop={"num_env_steps_sampled_lifetime": 2000}, storage_path=str(tmp_path), verbose=0)
    [result] = tune.Tuner("ADER", param_space=space, run_config=run_config).fit()
    assert result.error is None
    assert (result.metrics["training_iteration"], result.metrics["metrics"]["eta"]) == (2, 7)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: ADERConfig().environment("CartPole-v1"), "needs continuous actions"),
        (lambda: ADERConfig().environment("toys:Aim-v0", env_config={"bounds": (0, np.inf)}), "unbounded"),
        (lambda: PaperDQNConfig().environment("Pendulum-v1"), "needs discrete actions"),
        (lambda: ADERConfig().training(kapa=1), "Did you mean 'kappa'"),
        (lambda: ADERConfig().update_from_dict({"alpah": 1}), "Did you mean 'alpha'"),
        (lambda: ADERConfig().training(n_step=3), "Set n_step to 1"),
        (lambda: ADERConfig().learners(num_learners=2), "several learners"),
        (lambda: ADERConfig().env_runners(env_to_module_connector=lambda *_: []), "Gymnasium wrapper"),
        (lambda: ADERConfig().rl_module(model_config={"fcnet_hiddens": [8]}), "hidden="),
    ],
)
def test_bad_configs_are_refused_before_training(build, make, message):
    with pytest.raises(InputError, match=message):
        build(make())
