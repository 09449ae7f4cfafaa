"""Trusted rewards, missing readings and a perturbation's context, in training."""

import numpy as np
import pytest
from configs import assert_restored_copies_continue_exactly, learner_of, small
from numpy.testing import assert_array_equal
from ray.rllib.algorithms.ppo import PPOConfig
from trials import train, trial

from robust_rllib import with_rewards
from robust_rllib.errors import InputError, NonFiniteError
from robust_rllib.spec.settings import parse
from robust_rllib.spec.trial import Setting
from robust_rllib.store.store import Store

SPY, AUTO = {"corrector": {"type": "toys:Spy"}}, {"corrector": {"type": "auto"}}
PLUS_100 = {"perturbation": {"type": "toys:AddHundred"}}


def shown(algorithm, column):
    return np.concatenate([getattr(each, column) for each in learner_of(algorithm).corrector.shown])


@pytest.mark.parametrize("name", ["ppo", "td3"])
def test_a_rate_shows_that_share_of_true_rewards_to_the_corrector_alone(build, name):
    algorithm = build(small(name, "toys:Count-v0", rewards=PLUS_100 | SPY | {"trusted": {"rate": 0.1}}))
    learner, columns = learner_of(algorithm), set()
    tensors = learner.tensors
    learner.tensors = lambda batch: (columns.update(batch), tensors(batch))[1]
    while algorithm.ledger.env_steps < 2000:
        metrics = algorithm.train()["metrics"]
    trusted = shown(algorithm, "trusted")
    known = ~np.isnan(trusted)
    assert_array_equal(trusted[known], shown(algorithm, "rewards")[known] - 100)
    assert metrics["trusted_rewards"] == known.sum() == pytest.approx(200, abs=40)
    assert_array_equal(shown(algorithm, "times"), np.arange(2000))
    assert "rewards" in columns and "trusted" not in columns


def test_without_the_key_a_corrector_is_shown_no_true_reward(build):
    algorithm = build(small("ppo", "toys:Count-v0", rewards=PLUS_100 | SPY))
    algorithm.train()
    assert learner_of(algorithm).corrector.shown[0].trusted is None


@pytest.mark.parametrize("vectorized", [False, True])
def test_checks_that_the_environment_gives_correct_its_bias(tmp_path, ray_session, vectorized):
    keys = {"env": "sensors:Checked-v0", "vectorized": vectorized, "trusted": {"info": "checked"}}
    record = train(trial(**keys, **AUTO, true_reward="true"), Store(str(tmp_path)))
    assert record.trusted.count == record.trusted.differing == pytest.approx(record.env_steps / 7, abs=4)
    assert (record.observed_error, record.trusted.estimate) == (100, None)
    assert record.reward_error < 0.01
    assert record.marks(outdated=False) == [f"{record.trusted.count} trusted rewards"]


def test_a_key_that_no_step_gives_is_warned_of(tmp_path, ray_session):
    record = train(
        trial(env="sensors:Checked-v0", env_steps=400, trusted={"info": "chekced"}, **AUTO), Store(str(tmp_path))
    )
    assert "got no trusted reward" in record.warnings[0]


@pytest.mark.parametrize("name", ["ppo", "dqn"])
def test_the_estimate_is_not_flattered_by_a_corrector_that_repeats_its_trusted_rewards(tmp_path, ray_session, name):
    """It learns each by heart, and is otherwise 100 too high."""
    keys = {"env": "toys:Count-v0", "env_kwargs": {"discrete": True}, "trusted": {"rate": 0.1}}
    record = train(trial(name, **keys, **PLUS_100, corrector={"type": "sensors:Parrot"}), Store(str(tmp_path)))
    value, low, high = record.trusted.estimate
    assert record.corrected_return > 500
    assert low < value == pytest.approx(28) and high > 28


@pytest.mark.parametrize("name", ["ppo", "td3"])
def test_auto_with_trusted_rewards_and_a_delay_resumes_exactly(build, name, tmp_path):
    steps = [{"type": "delay", "lag": 2}, {"type": "drift", "sigma": 5}, {"type": "missing", "rate": 0.1}]
    rewards = AUTO | {"perturbation": {"type": "chain", "steps": steps}, "trusted": {"rate": 0.05}}
    config = small(name, "Pendulum-v1", rewards=rewards)
    original = build(config)
    while original.ledger.env_steps < 1200:
        original.train()
    assert_restored_copies_continue_exactly(original, lambda: build(config), tmp_path)


@pytest.mark.parametrize("name", ["ppo", "sac"])
def test_an_environments_missing_readings_are_filled_and_declared(tmp_path, ray_session, name):
    store, gappy = Store(str(tmp_path)), trial(name, env="sensors:Checked-v0", env_kwargs={"gaps": True}, **AUTO)
    record = train(gappy, store)
    assert store.curve(gappy.id)["missing_share"][-1] == pytest.approx(1 / 7, abs=0.01)
    assert record.observed_return == 728 - 102
    assert record.corrected_return == pytest.approx(728, abs=5)
    assert record.score == pytest.approx((728 - 102) * 7 / 6)
    assert "missing rewards in evaluation" in record.warnings[0]


def test_without_a_corrector_that_fills_them_they_fail_with_the_remedy(build):
    algorithm = build(
        small("ppo", "sensors:Checked-v0", env_config={"gaps": True}, rewards={"corrector": {"type": "re"}})
    )
    with pytest.raises(NonFiniteError, match="auto and mrc"):
        algorithm.train()


def stock_ppo():
    config = PPOConfig().environment("toys:Count-v0").rl_module(model_config={"fcnet_hiddens": [8]})
    config.env_runners(num_env_runners=0, num_envs_per_env_runner=2, rollout_fragment_length=25)
    return config.training(train_batch_size_per_learner=50, minibatch_size=50, num_epochs=1)


@pytest.mark.parametrize("config", [lambda: small("ppo", "toys:Count-v0", train_batch_size=50, num_envs=2), stock_ppo])
def test_a_perturbation_sees_each_transition_its_ends_and_the_step_count(build, config):
    algorithm = build(with_rewards(config(), perturbation={"type": "sensors:Witness"}))
    for _ in range(2):
        algorithm.train()
    for index, witness in algorithm.env_runner.perturb_rewards.perturbations.items():
        seen = {
            name: np.concatenate([vars(each)[name] for each in witness.contexts]) for name in vars(witness.contexts[0])
        }
        steps = np.arange(len(seen["starts"]))
        assert len(steps) >= 45
        assert_array_equal(seen["observations"][:, 0], steps % 7)
        assert_array_equal(seen["next_observations"], seen["observations"] + 1)
        assert_array_equal([seen["starts"], seen["terminated"]], [steps % 7 == 0, steps % 7 == 6])
        assert_array_equal(seen["env_steps"], 2 * steps + index)
        assert seen["actions"].shape == (len(steps), 1) and np.abs(seen["actions"]).max() <= 1


def test_auto_fills_readings_in_rllibs_own_ppo_which_refuses_trusted_rewards(build):
    rewards = AUTO | {"perturbation": {"type": "missing", "rate": 0.2}}
    result = build(with_rewards(stock_ppo(), **rewards)).train()
    assert np.isfinite(result["learners"]["default_policy"]["total_loss"])
    with pytest.raises(InputError, match="Use PaperPPOConfig"):
        with_rewards(stock_ppo(), **rewards, trusted={"rate": 0.1})


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"trusted": 0.01}, r"such as \{rate: 0.01\}"),
        ({"trusted": {"rate": 0.1, "info": "x"}}, "exactly one of rate and info"),
        ({"trusted": {"rate": 0}}, "greater than 0"),
        ({"trusted": {"rate": 0.1}}, "true rewards, which are unknown"),
        ({"trusted": {"info": "x"}, "corrector": {"type": "mrc"}}, "nothing would use these"),
        ({"corrector": {"type": "trusted_only"}}, "needs trusted rewards"),
        ({"perturbation": {"type": "missing", "rate": 0.1}}, "only auto and mrc fill"),
        ({"corrector": {"type": "re", "delta": 2}}, "belongs to the Huber loss"),
    ],
)
def test_a_setting_that_could_not_take_effect_is_refused(keys, message):
    with pytest.raises(InputError, match=message):
        parse(Setting, {"env": "Pendulum-v1", "env_steps": 1, "algorithm": {"type": "ppo"}} | keys)


def test_trusted_rewards_that_contradict_the_clean_one_are_warned_of(tmp_path, ray_session):
    keys = {"perturbation": {"type": "clean"}, "trusted": {"info": "checked"}}
    record = train(trial(env="sensors:Checked-v0", env_steps=400, **keys, **AUTO), Store(str(tmp_path)))
    assert "differ from the reward by which its return and errors are measured" in record.warnings[0]
