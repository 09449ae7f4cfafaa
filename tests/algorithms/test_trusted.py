"""Trusted rewards, missing readings and a perturbation's context, in training."""

import json
import sys

import numpy as np
import pytest
from configs import assert_restored_copies_continue_exactly, learner_of, small
from numpy.testing import assert_array_equal
from ray.rllib.algorithms.ppo import PPOConfig
from trials import train, trial
from typer.testing import CliRunner

from robust_rllib import with_rewards
from robust_rllib.algorithms.metrics import LearnerReport, RewardMetrics
from robust_rllib.cli.app import app
from robust_rllib.errors import InputError, NonFiniteError
from robust_rllib.runner.trial.run import TrialRun
from robust_rllib.spec.settings import parse
from robust_rllib.spec.trial import RewardSettings, Setting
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
    while algorithm.reward_metrics.env_steps < 2000:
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
    while original.reward_metrics.env_steps < 1200:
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
    assert record.marks(outdated=False) == ["partly estimated"] and record.evaluation_missing_share == pytest.approx(
        1 / 7
    )


def test_evaluations_with_too_much_missing_are_marked_and_keep_no_best_policy(tmp_path, ray_session, monkeypatch):
    keys = {"env_kwargs": {"gaps": True, "length": 4}, "evaluation": {"episodes": 1, "every": 200, "keep_best": True}}
    store, gappy = Store(str(tmp_path)), trial(env="sensors:Checked-v0", env_steps=800, **keys, **AUTO)
    run = TrialRun(gappy, store, checkpoint_seconds=1000)
    while run.env_steps < 800:
        run.iterate()
    assert run.history.best is None and run.curve[-1]["evaluation_missing_share"] == 1 / 4
    record = run.finish()
    run.close()
    assert record.marks(outdated=False) == ["partly estimated", "too much missing"]
    assert record.missing_in_earlier_evaluations

    monkeypatch.setattr(sys, "path", list(sys.path))
    printed = CliRunner().invoke(app, ["evaluate", record.id, "--storage", str(tmp_path), "--json", "--trust"]).stdout
    assert json.loads(printed).items() >= {"marks": ["partly estimated"], "missing_share": 1 / 4}.items()


def test_labels_on_last_steps_give_no_estimate_even_across_a_resume(tmp_path, ray_session):
    keys = {"env_kwargs": {"length": 3}, "trusted": {"info": "checked", "random": True}}
    store, labelled = Store(str(tmp_path)), trial(env="sensors:Checked-v0", env_steps=800, **keys)
    train(labelled, store, stop_at=800)
    record = train(labelled, store)
    assert record.trusted.estimate is None and "estimated_return" not in store.curve(labelled.id)
    assert record.trusted_uneven == "100% of them fell on episodes' last steps, where 33% would by chance"
    assert record.contradicted and any("no random sample of steps" in note for note in record.warnings)


@pytest.mark.parametrize(("until", "uneven"), [(10_000, ""), (9000, "0% of them fell on the later half")])
def test_labels_that_stop_within_the_last_fifth_give_no_estimate(until, uneven):
    reward_metrics = RewardMetrics(RewardSettings(trusted={"info": "checked", "random": True}), False, 0, 1)
    draw, rewards, steps = np.random.default_rng(0), np.ones(1000), np.arange(1000) % 10
    batch = {
        "rewards": rewards,
        "t": steps,
        "environment": 0 * steps,
        "terminateds": steps == 9,
        "truncateds": steps < 0,
    }
    for _ in range(10):
        reward_metrics.record(rewards)
        trusted = np.where(draw.random(1000) < 0.1 * (reward_metrics.env_steps <= until), 0, np.nan)
        reward_metrics.measure(batch | {"trusted": trusted}, rewards, LearnerReport({}, rewards, guessed=rewards))
    assert reward_metrics.unevenness(8000).partition(" of the last")[0] == uneven
    assert (reward_metrics.estimated_return(8000) is None) == bool(uneven)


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
        ({"trusted": 0.01}, r"such as \{budget: 100\}"),
        ({"trusted": {"rate": 0.1, "info": "x"}}, "exactly one of budget, rate and info"),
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
