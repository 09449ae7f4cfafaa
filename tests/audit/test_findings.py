import gymnasium as gym
import numpy as np
import pandas as pd
import pytest
import torch
from logs import COLUMNS, clean_log, error_of, with_faults
from sklearn.metrics import average_precision_score
from streams import rng

from robust_rllib import audit_log
from robust_rllib.errors import InputError

pytestmark = pytest.mark.slow

CLEAN = clean_log()


def audit(rewards, **options):
    return audit_log(CLEAN.assign(reward=rewards), **COLUMNS | options)


def found(result):
    return {kind: each["rows"] for kind, each in result.summary["faults"].items() if each["rows"]}


def test_a_clean_log_is_called_clean_and_nothing_is_changed():
    log, threads = CLEAN.set_axis(np.arange(len(CLEAN))[::-1]).assign(remark="=1"), torch.get_num_threads()
    before, result = log.copy(), audit_log(log, **COLUMNS)
    assert (result.summary["verdict"], found(result), result.summary["suspect_rows"]) == ("clean", {}, 0)
    assert str(result).startswith("No fault was found.")
    pd.testing.assert_frame_equal(log, before)
    expected = before.assign(corrected_reward=before.reward)
    pd.testing.assert_frame_equal(result.cleaned.drop(columns="suspicion"), expected, check_exact=True)
    assert torch.get_num_threads() == threads


def test_each_kind_of_fault_is_named_ranked_and_corrected():
    log, kinds = with_faults(CLEAN)
    result = audit_log(log, **COLUMNS)
    assert result.summary["verdict"] == "faulty"
    planted = {kind: np.sum(kinds == kind) for kind in ("missing", "dropout", "stuck", "spike", "flip", "odd")}
    assert {"odd": 0} | found(result) == pytest.approx(planted, abs=16)
    assert average_precision_score(kinds != "", result.cleaned.suspicion) > 0.98
    assert np.abs(result.cleaned.corrected_reward - CLEAN.reward)[kinds != ""].mean() < 0.3
    assert np.mean((result.cleaned.corrected_reward == CLEAN.reward)[kinds == ""]) > 0.998


def test_plain_noise_is_measured_and_removed():
    result = audit(CLEAN.reward + rng().normal(0, 0.5, len(CLEAN)))
    assert (set(found(result)), result.summary["scatter"]) == ({"noise"}, pytest.approx(0.5, rel=0.1))
    assert error_of(result, CLEAN) < 0.1


def test_drift_is_found_where_it_is_and_left_in():
    drifted = CLEAN.index >= 6500
    result = audit(CLEAN.reward + drifted)
    assert (result.summary["verdict"], result.summary["changed_rows"]) == ("drifting", 0)
    assert np.mean((result.cleaned.suspicion > 0.5) == drifted) > 0.98


def test_rare_spikes_and_a_surge_are_suspect_but_left_alone():
    added = 30.0 * (CLEAN.index % 1000 == 77)
    added[2010:2090] = np.linspace(20, 30, 80)
    result = audit(CLEAN.reward + added)
    assert (result.summary["verdict"], result.summary["changed_rows"]) == ("doubtful", 0)
    assert np.mean((result.cleaned.suspicion > 0.5)[added > 0]) > 0.8


@pytest.mark.parametrize(
    "rewards",
    [rng().normal(size=8000), rng().random(8000) < 0.1, (rng().random(8000) < 0.05) * rng(2).exponential(size=8000)],
    ids=["normal", "clicks", "sales"],
)
def test_a_reward_that_the_inputs_do_not_explain_is_left_alone(rewards):
    result = audit(rewards)
    assert (result.summary["verdict"], result.summary["suspect_rows"]) == ("unexplained", 0)
    assert np.array_equal(result.cleaned.corrected_reward, rewards)


@pytest.mark.parametrize("rows", [1000, 8000])
def test_a_score_in_whole_points_is_not_taken_for_a_stuck_sensor(rows):
    assert audit_log(CLEAN[:rows].assign(reward=CLEAN.reward.round()), **COLUMNS).summary["changed_rows"] == 0


@pytest.mark.parametrize("later", [0, 1])
def test_a_reward_of_one_observation_alone_is_not_called_shifted(later):
    log = CLEAN.assign(reward=np.roll(np.sin(2 * CLEAN.obs_x) + CLEAN.obs_y, -later), episode=CLEAN.index // 8)
    assert audit_log(log, **COLUMNS).summary["shift"] == 0


def test_episodes_of_one_step_with_a_wild_input_and_objects_of_any_type():
    log, kinds = with_faults(CLEAN[:1000])
    log = log.assign(episode=log.index, obs_x=log.obs_x.mask(log.index == 5, 1e25), any=[1, "a", None, (1, 2)] * 250)
    assert found(audit_log(log, **COLUMNS))["missing"] == np.sum(kinds == "missing")


def test_a_sensor_that_is_dead_for_most_of_the_log_is_pointed_out():
    assert "62.5% of the readings are exactly 3.3" in str(audit(CLEAN.reward.mask(CLEAN.index >= 3000, 3.3)))


def test_crashes_that_nothing_predicts_do_not_hide_the_other_faults():
    true = CLEAN.reward.mask((CLEAN.index % 100 == 99) & (rng().random(len(CLEAN)) < 0.5), -1000)
    result = audit(true.mask(dropped := CLEAN.index % 20 == 3, 0))
    assert np.abs(result.cleaned.corrected_reward - true)[dropped].mean() < 0.3
    assert np.array_equal(result.cleaned.corrected_reward[99::100], true[99::100])


def test_a_bonus_of_either_sign_is_not_taken_for_flips():
    bonus = rng().uniform(-12, 12, len(CLEAN)) * (rng(2).random(len(CLEAN)) < 0.1)
    assert "flip" not in found(audit(CLEAN.reward + bonus))


def test_sales_that_depend_on_the_price_are_not_dropouts():
    sold = rng().random(len(CLEAN)) < 1 / (1 + np.exp(3.5 * CLEAN.push))
    result = audit((2 + CLEAN.push) * sold)
    assert result.summary["changed_rows"] == 0 and result.summary["verdict"] != "faulty"


def test_no_huge_spike_is_left_in_a_short_log():
    spikes = rng(2).uniform(100, 1000, 3000) * (rng().random(3000) < 0.05)
    result = audit_log(CLEAN[:3000].assign(reward=CLEAN.reward[:3000] + spikes, episode=0), **COLUMNS)
    assert result.cleaned.corrected_reward[:-1].max() < 0


@pytest.mark.parametrize("fault", ["dropout", "spike"])
def test_a_fault_on_a_third_of_the_rows(fault):
    read = 0 if fault == "dropout" else rng(2).uniform(-12, 0, len(CLEAN))
    result = audit(rewards := CLEAN.reward.mask(rng().random(len(CLEAN)) < 1 / 3, read))
    assert error_of(result, CLEAN) < np.abs(rewards - CLEAN.reward).mean() / 8
    assert set(found(result)) - {"odd"} == {fault}


def test_a_constant_reward_is_clean():
    assert audit(1.0).summary["verdict"] == "clean"


def test_a_penalty_that_looks_like_a_marker_is_kept_where_episodes_end():
    result = audit(CLEAN.reward.mask(CLEAN.index % 100 == 99, -9999))
    (note,) = result.summary["notes"]
    assert result.summary["changed_rows"] == 0 and "80 episodes is far from" in note and "is -9999, in" in note


@pytest.mark.parametrize(
    ("rewards", "shift"),
    [
        (np.roll(CLEAN.reward, 1), 1),
        (np.roll(CLEAN.reward, -1), -1),
        (np.roll(CLEAN.reward, 2), 2),
        (CLEAN.groupby("episode").reward.shift(), 1),
    ],
    ids=["late", "early", "two late", "late in each episode"],
)
def test_shifted_rewards_are_put_back(rewards, shift):
    result = audit(rewards)
    assert (result.summary["verdict"], result.summary["shift"]) == ("shifted", shift)
    assert np.mean(result.cleaned.corrected_reward == CLEAN.reward) >= 0.99
    assert error_of(result, CLEAN) < 0.005


def test_interleaved_episodes_give_each_row_its_own_next_observation():
    log = CLEAN.assign(reward=CLEAN.groupby("episode").obs_x.shift(-1).fillna(0) * 3 + CLEAN.push)
    log = log.assign(reward=log.reward + 20 * (rng().random(len(log)) < 0.03))
    mixed = log.iloc[np.argsort(log.index % 100 + log.episode // 8 * 100, kind="stable")]
    result = audit_log(mixed, **COLUMNS)
    assert result.summary["explained"] > 0.95  # the wrong next observations explain 0.65
    pd.testing.assert_frame_equal(result.cleaned.sort_index(), audit_log(log, **COLUMNS).cleaned)


def test_text_is_categories_and_a_row_that_lacks_an_input_is_not_judged():
    tariff = rng().choice(["night", "day", "peak"], len(CLEAN))
    true = CLEAN.reward * pd.Series(tariff).map({"night": 1, "day": 3, "peak": 2})
    gaps = CLEAN.index % 400 == 7
    log = CLEAN.assign(obs_tariff=tariff, push=CLEAN.push.mask(gaps), reward=true.mask(CLEAN.index % 20 == 1))
    result = audit_log(log, **COLUMNS)
    assert result.summary["notes"] == [
        "The audit read 'obs_tariff' as categories.",
        "The audit did not judge 20 rows in which an input is missing.",
    ]
    assert np.abs(result.cleaned.corrected_reward - true)[log.reward.isna()].mean() < 0.3
    assert np.array_equal(result.cleaned.corrected_reward[gaps], true[gaps])


def test_a_mujoco_log_with_vectors_in_its_cells():
    env, rows = gym.make("Reacher-v5"), []
    env.action_space.seed(0)
    for episode in range(160):
        state = env.reset(seed=episode)[0]
        for _ in range(50):
            following, reward, *_ = env.step(action := env.action_space.sample())
            rows.append({"s": state, "a": action, "s2": following, "reward": reward})
            state = following
    log, kinds = with_faults(pd.DataFrame(rows))
    result = audit_log(log, reward="reward", observations="s", actions="a", next_observations="s2")
    assert average_precision_score(kinds != "", result.cleaned.suspicion) > 0.95


def test_what_is_left_for_want_of_evidence_is_still_suspect():
    marked, dead, blind = CLEAN.obs_x > 2.8, CLEAN.index.isin(range(3010, 3050)), CLEAN.index == 7
    log = CLEAN.assign(
        reward=CLEAN.reward.mask(marked, -999).mask(dead, 0).mask(blind, 50), push=CLEAN.push.mask(blind)
    )
    result = audit_log(log, **COLUMNS)
    assert marked.sum() > 5 and (result.cleaned.corrected_reward == log.reward)[marked | blind].all()
    assert (result.cleaned.suspicion > 0.5)[(marked & (CLEAN.index % 100 != 99)) | dead | blind].all()


@pytest.mark.parametrize("size", [1e-40, 1e-300])
def test_rewards_that_nearly_underflow(size):
    log = CLEAN[:500].assign(reward=lambda log: (size * log.reward).mask(log.index % 10 == 3, 1.0))
    assert audit_log(log, **COLUMNS).cleaned.corrected_reward.between(-0.1, 1).all()


def test_a_reward_that_is_a_multiple_of_its_only_input_is_audited_and_not_called_clean():
    values = np.random.default_rng(0).random(600)
    audit = audit_log(pd.DataFrame({"obs": values, "reward": 2 * values}), reward="reward", observations="obs")
    assert audit.summary["verdict"] == "doubtful" and "a multiple of the only input, 'obs'" in str(audit)
    with pytest.raises(InputError, match="repeats the reward"):
        audit_log(pd.DataFrame({"obs": values, "reward": values}), reward="reward", observations="obs")


def few_rows(inputs):
    states = np.random.default_rng(3).normal(size=(600, inputs))
    return pd.DataFrame(states).add_prefix("obs_"), states[:, 0] + np.sin(2 * states[:, 1]) + states[:, 1] * states[
        :, 2
    ]


@pytest.mark.parametrize(("inputs", "noise"), [(16, 0), (3, 0.5)])
def test_a_network_that_learns_few_rows_by_heart_makes_no_spikes_of_the_others(inputs, noise):
    log, clean = few_rows(inputs)
    log["reward"] = clean + noise * np.random.default_rng(4).normal(size=len(log))
    summary = audit_log(log, reward="reward", observations="obs_*").summary
    assert summary["faults"]["spike"]["rows"] == 0 and summary["suspect_rows"] < 10


def test_real_spikes_are_still_removed_from_few_rows():
    (log, clean), rng = few_rows(8), np.random.default_rng(4)
    log["reward"] = np.where(rng.random(len(log)) < 0.25, rng.uniform(-15, 15, len(log)), clean)
    corrected = audit_log(log, reward="reward", observations="obs_*").cleaned.corrected_reward
    assert np.abs(corrected - clean).mean() < 0.75 * np.abs(log.reward - clean).mean()
    assert (corrected != log.reward)[log.reward == clean].mean() < 0.05
