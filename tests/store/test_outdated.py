"""Which stored results are outdated."""

import json
from pathlib import Path

import pytest

from robust_rllib.spec.trial import Setting
from robust_rllib.spec.user_code import UserCode
from robust_rllib.store import upgrade
from robust_rllib.store.outdated import Origin
from robust_rllib.store.records import Record

RELEASED = json.loads((Path(__file__).parent / "format-1/records/19d8e6aeb6fdd18b.json").read_text())
GDRC = {"corrector": {"type": "gdrc"}}


def keys(**given):
    return Setting(**{"env": "Pendulum-v1", "env_steps": 20_000, "algorithm": {"type": "ppo"}} | given).to_dict()


def released(figures=None, **given):
    return Record(**upgrade.record(RELEASED | {"setting": keys(**given), "env_steps": 20_000} | (figures or {}), 1))


@pytest.mark.parametrize(
    ("given", "reason"),
    [
        ({}, "PPO's values"),
        ({"algorithm": {"type": "ppo", "bootstrap_time_limits": False}}, None),
        (GDRC | {"algorithm": {"type": "ppo", "bootstrap_time_limits": False}}, None),
        (GDRC | {"algorithm": {"type": "ddpg"}}, "GDRC's range"),
        (GDRC | {"algorithm": {"type": "ddpg", "corrector_rehearsal": 0}}, None),
        ({"algorithm": {"type": "td3"}, "corrector": {"type": "mrc"}}, "MRC now leaves"),
        ({"algorithm": {"type": "sac"}}, "SAC's loss"),
        ({"env": "HumanoidStandup-v5"}, "raw units"),
        ({"perturbation": {"type": "chain", "steps": [{"type": "gaussian", "sigma": 500}]}}, "raw units"),
        ({"env": "plant:Plant-v0"}, "did not note the code of plant"),
        ({"algorithm": {"type": "mine:Config"}}, "did not note the code of mine"),
    ],
)
def test_a_released_result_is_outdated_only_by_a_change_that_affects_it(given, reason):
    found = " ".join(released(**given).why_outdated(keys(**given), {}))
    assert reason in found if reason else not found
    assert not Origin.today(keys(**given)).why_outdated(keys(**given), {})


@pytest.mark.parametrize(
    ("wrapper", "given", "outdated"),
    [
        ("MaxAndSkipObservation", {"true_reward": "true"}, True),
        ("gymnasium.wrappers:ClipReward", {"trusted": {"info": "checked", "random": True}}, True),
        ("mine:Skip", {"true_reward": "true"}, True),
        ("MaxAndSkipObservation", {"perturbation": {"type": "clean"}, "trusted": {"rate": 0.1}}, False),
        ("FlattenObservation", {"true_reward": "true"}, False),
        ("gymnasium.wrappers:TimeLimit", {"true_reward": "true"}, False),
    ],
)
def test_only_a_true_reward_that_a_wrapper_may_have_left_behind_is_outdated(wrapper, given, outdated):
    setting = keys(wrappers=[{"type": wrapper}], **given)
    assert bool(Origin(revisions={"environment": 2}).why_outdated(setting, {})) == outdated


def test_a_released_result_shows_that_it_never_trained_or_met_no_noise():
    noise = {"perturbation": {"type": "dropout", "rate": 0.1}}
    assert released(algorithm={"type": "td3", "warmup_steps": 20_000}).marks(False) == ["never trained"]
    assert released(algorithm={"type": "td3", "warmup_steps": 19_999}, **noise).marks(False) == []
    assert released({"observed_error": 0}, **noise).marks(False) == ["unperturbed"]
    assert released({"observed_error": 0}, perturbation={"type": "clean"}).marks(False) == []


def test_a_trial_that_spans_an_edit_stays_outdated_even_if_that_is_undone():
    before, after = {"plant": "1"}, {"plant": "2"}
    origin = Origin(watched=True).having_used(before)
    assert origin.having_used(before) == origin == origin.having_used({})
    for code in (before, after):
        assert origin.having_used(after).having_used(before).why_outdated(keys(), code) == [
            "the code of plant changed partway through its training"
        ]


def test_format_5s_fingerprint_of_one_file_still_holds_and_any_other_is_not_called_a_change(tmp_path):
    (tmp_path / "alone.py").write_text('"""A plant."""\nPAY = 1\n')
    origin = Origin(code={"alone": "90c575dd7a9cc555"})  # as that release took it
    assert not origin.why_outdated(keys(), UserCode([str(tmp_path)]).fingerprints(["alone"]))
    assert "has changed, or spans several files" in origin.why_outdated(keys(), {"alone": "other"})[0]
    assert not origin.changes({"alone": "other"})  # so its checkpoint is not discarded


@pytest.mark.parametrize("revisions", [{"algorithm.ppo": 99}, {"corrector.unheard": 1}])
def test_a_later_releases_result_does_not_pass_for_this_ones(revisions):
    assert "a later robust-rllib" in Origin(revisions=revisions).why_outdated(keys(), {})[0]
