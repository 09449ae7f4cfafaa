import numpy as np
import pytest
from numpy.testing import assert_array_equal
from trials import train, trial

from robust_rllib.environments.factory import make_env
from robust_rllib.errors import NonFiniteError
from robust_rllib.policy.evaluation import evaluate
from robust_rllib.policy.policy import Policy
from robust_rllib.runner.cost import CostModel
from robust_rllib.runner.trial.run import TrialRun
from robust_rllib.store.store import Store

pytestmark = pytest.mark.usefixtures("ray_session")


def test_the_record_is_clean_and_its_policy_reproduces_it(tmp_path):
    store = Store(str(tmp_path))
    record = train(trial(perturbation={"type": "toys:AddHundred"}, keep_states=30), store)
    assert store.record(record.id) == record
    assert record.score < 0 < record.observed_return
    assert record.reward_error == pytest.approx(100)
    policy = Policy.from_arrays(store.arrays("policies", record.id))
    scores = evaluate(policy, make_env(trial().setting), episodes=3, deterministic=False, seed=0)
    assert scores.returns[:2] == record.evaluation_returns
    assert store.arrays("states", record.id)["states"].shape == (30, 10)


def test_evaluating_more_often_does_not_change_training(tmp_path):
    store = Store(str(tmp_path))
    plain, watched = train(trial(), store), train(trial(evaluation={"episodes": 2, "every": 800}), store)
    assert plain.evaluation_returns == watched.evaluation_returns
    assert_array_equal(np.isfinite(store.curve(watched.id)["evaluation_return"]), [0, 1, 0, 1, 0])


def test_the_reward_error_covers_the_last_fifth(tmp_path):
    store = Store(str(tmp_path))
    record = train(trial(env_steps=4000, perturbation={"type": "gaussian", "sigma": 1}), store)
    assert record.reward_error == pytest.approx(store.curve(record.id)["reward_error"][-2:].mean())


@pytest.mark.parametrize(("algorithm", "taken"), [("ppo", 1600), ("td3", 1234)])
def test_the_record_has_the_steps_really_taken(tmp_path, algorithm, taken):
    assert train(trial(algorithm, env_steps=1234), Store(str(tmp_path))).env_steps == taken


def test_a_non_finite_loss_is_named(tmp_path):
    with pytest.raises(NonFiniteError, match="loss"):
        train(trial(perturbation={"type": "gaussian", "sigma": 1e30}, normalize=False), Store(str(tmp_path)))


def test_cost_follows_the_throughput_in_the_store(tmp_path):
    store = Store(str(tmp_path))
    assert not CostModel({}, store).measured
    record = train(trial(), store)
    assert CostModel({}, store).seconds(trial(env_steps=20_000).setting) == pytest.approx(10 * record.cpu_seconds)


def test_a_slower_attempt_at_a_finished_trial_changes_nothing(tmp_path):
    store = Store(str(tmp_path))
    slower = TrialRun(trial(), store, checkpoint_seconds=0)
    record = train(trial(), store)
    files = {path: path.read_bytes() for path in tmp_path.rglob("*.*")}
    while slower.env_steps < 2000:
        slower.iterate()
    assert slower.finish() == record
    slower.close()
    assert {path: path.read_bytes() for path in tmp_path.rglob("*.*")} == files
