"""Environments with a native vector entry point."""

import numpy as np
import pytest
from configs import small
from numpy.testing import assert_array_equal
from plants import Fleet
from toys import Watcher
from trials import train, trial

from robust_rllib import CorrectedEnv
from robust_rllib.environments.factory import make_env
from robust_rllib.environments.probe import ProbeRequest, probe
from robust_rllib.errors import ContractError, InputError
from robust_rllib.runner.preflight import preflight
from robust_rllib.spec.experiment import load_experiment
from robust_rllib.spec.trial import EnvironmentSettings
from robust_rllib.store.store import Store

pytestmark = pytest.mark.usefixtures("ray_session")
MODES = ["NextStep", "SameStep", "Disabled"]
NATIVE = {"gym_env_vectorize_mode": "vector_entry_point"}


@pytest.mark.parametrize("mode", MODES)
def test_every_row_is_a_real_step_however_it_resets(build, mode):
    config = small("ppo", "tasks:Metered-v0", env_config={"mode": mode}).environment(true_reward="truth")
    algorithm = build(config.env_runners(**NATIVE))
    for _ in range(2):
        metrics, batch = algorithm.train()["metrics"], algorithm.latest.batch
        assert 400 <= len(batch["obs"]) < 404
        for column in (batch["obs"][:, 0], batch["new_obs"][:, 0] - 1, batch["rewards"] - 101):
            assert_array_equal(column, batch["t"])
        assert set(batch["t"][batch["terminateds"]]) == {1, 2, 3, 4}
        assert metrics["observed_error"] == 100
        assert metrics["observed_return"] - metrics["clean_return"] == pytest.approx(100 * metrics["episode_length"])
    instances = algorithm.env_runner.env.unwrapped.envs
    algorithm.stop()
    assert [each.closes for each in instances] == [1] * 4


@pytest.mark.parametrize(("mode", "name"), [*zip(MODES, ["td3", "ppo", "sac"], strict=True)])
def test_a_trial_needs_no_other_entry_point_and_says_that_it_resumes_inexactly(tmp_path, mode, name):
    keys = {"env": "tasks:Metered-v0", "env_kwargs": {"mode": mode}, "true_reward": "truth", "vectorized": True}
    one, store = trial(name, **keys, evaluation={"episodes": 20}), Store(str(tmp_path))
    train(one, store, stop_at=800)
    record = train(one, store)
    assert set(record.evaluation_returns) == {3, 6, 10, 15}
    assert ["cannot be replayed" in each.cause for each in record.inexact_resumes] == [True]


def test_it_learns_on_gymnasiums_own_vector_cartpole(tmp_path):
    training = {"num_envs": 50, "train_batch_size": 2000, "lr": 1e-2, "value_lr": 1e-2}
    keys = {"env": "CartPole-v1", "vectorized": True, "wrappers": [{"type": "ClipReward", "max_reward": 0.5}]}
    record = train(trial("ppo", training, **keys, env_steps=30_000, evaluation={"episodes": 10}), Store(str(tmp_path)))
    assert 50 < record.score <= 250


def test_one_that_overrides_close_is_not_closed_again_when_it_is_collected():
    with make_env(EnvironmentSettings(env="CartPole-v1", vectorized=True)) as env:
        native = env.unwrapped.vector.unwrapped
        assert not native.closed
    assert native.closed


def test_rllibs_evaluation_scores_the_true_reward(build):
    config = small("ppo", "tasks:Metered-v0").environment(true_reward="truth").env_runners(**NATIVE)
    result = build(config.evaluation(evaluation_interval=1, evaluation_duration=8)).train()
    assert 3 <= result["evaluation"]["env_runners"]["episode_return_mean"] <= 15
    assert np.isfinite(result["metrics"]["clean_return"])


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ("env: Pendulum-v1, vectorized: true", "Set `vectorized`"),
        ("env: 'tasks:Metered-v0'", "Set `vectorized`"),
        ("env: 'tasks:Metered-v0', vectorized: true, env_kwargs: {mode: null}", "does not say when it resets"),
        ("env: CartPole-v1, vectorized: true, wrappers: [{type: TimeLimit}]", "no vector wrapper 'TimeLimit'"),
        ("env: CartPole-v1, vectorized: true, wrappers: [{type: NormalizeReward}]", "keeps its statistics"),
    ],
)
def test_what_cannot_be_stepped_as_one_is_refused(write, keys, message):
    with pytest.raises(InputError, match=message):
        preflight(load_experiment(write(f"base: {{env_steps: 1000, algorithm: {{type: ppo}}, {keys}}}")))


@pytest.mark.parametrize("mode", MODES[:2])
@pytest.mark.parametrize(("name", "key", "score"), [("ppo", "own", 6), ("td3", "number", 1.5), ("td3", "array", 1.5)])
def test_an_info_may_hold_one_value_for_all_instances(tmp_path, mode, name, key, score):
    keys = {"env": "plants:Fleet-v0", "env_kwargs": {"mode": mode}, "true_reward": key, "vectorized": True}
    found = probe(ProbeRequest(EnvironmentSettings(**keys), several=name == "ppo"), 1000)
    assert (found.refusal, found.fault) == (None, None)
    assert train(trial(name, **keys, env_steps=400), Store(str(tmp_path))).score == score


def test_rllibs_evaluation_takes_such_an_info_too(build):
    config = small("ppo", "plants:Fleet-v0").environment(true_reward="own").env_runners(**NATIVE)
    result = build(config.evaluation(evaluation_interval=1, evaluation_duration=4)).train()
    assert result["evaluation"]["env_runners"]["episode_return_mean"] == 3 * (2 + 3 + 4 + 5) / 4


def trusted_in_a_fleet(count, key, mode="NextStep"):
    env = CorrectedEnv(Fleet(count, mode), Watcher(), trusted=key, update_every=3 * count)
    env.reset()
    for _ in range(3):
        env.step(np.zeros((count, 1)))
    return env.corrector.shown[0].trusted


@pytest.mark.parametrize("mode", MODES[:2])
def test_a_corrected_env_reads_what_is_unambiguous(mode):
    assert_array_equal(trusted_in_a_fleet(2, "own", mode), [2, 2, 2, 3, 3, 3])
    assert_array_equal(trusted_in_a_fleet(1, "array", mode), [0.5] * 3)
    assert [trusted_in_a_fleet(2, key, mode) for key in ("unchecked", "nothing")] == [None, None]


@pytest.mark.parametrize("key", ["number", "array", "row"])
def test_one_true_or_trusted_reward_for_several_instances_is_refused(build, key):
    unclear = f"info..{key}.. is .* instances, so it is unclear .* an entry for each"
    with pytest.raises(ContractError, match=unclear):
        trusted_in_a_fleet(2, key)
    with pytest.raises(ContractError, match=unclear):
        build(small("ppo", "plants:Fleet-v0").environment(true_reward=key).env_runners(**NATIVE)).train()
    fleet = {"env": "plants:Fleet-v0", "vectorized": True}
    true = ProbeRequest(EnvironmentSettings(**fleet, true_reward=key), several=True)
    trusted = ProbeRequest(EnvironmentSettings(**fleet), several=True, trusted_keys=frozenset([key]))
    assert all("unclear" in probe(request, 1000).refusal for request in (true, trusted))
