"""A budget of checks in a trial: waiting, the final round, and records that follow the answers."""

import contextlib
import shutil

import lure
import numpy as np
import pytest
from lure import answer_open_questions, truth
from numpy.testing import assert_array_equal
from trials import advance, train, trial

from robust_rllib.environments.factory import make_env
from robust_rllib.errors import InputError
from robust_rllib.reporting.checks import checks_found, final_words
from robust_rllib.runner.trial import budget, final_episodes
from robust_rllib.runner.trial.run import TrialRun
from robust_rllib.store.checks import CheckStore, questions_awaiting
from robust_rllib.store.records import ALARMED, CONTRADICTED, FALSE_ENDING_NOTE, UNANSWERED
from robust_rllib.store.redo import Redo, Scope
from robust_rllib.store.store import Store

pytestmark = pytest.mark.usefixtures("ray_session")
HEEDING = {"type": "checks"}
LEARNING = {"lr": 0.01, "gamma": 0.9}


def lured(algorithm="ppo", corrector=HEEDING, *, trusted=None, training=LEARNING, **keys):
    trusted = {"budget": 40, "per": "episode"} | (trusted or {})
    return trial(algorithm, training, **{"env": "lure:Lure-v0", "corrector": corrector, "trusted": trusted} | keys)


def why_outdated(record):
    return record.why_outdated(record.setting, {})


@pytest.fixture
def store(tmp_path):
    return Store(str(tmp_path / "results"))


@pytest.mark.parametrize(("algorithm", "per"), [("ppo", "episode"), ("dqn", "step")])
def test_a_trial_that_waits_for_a_person_equals_one_that_answers_for_itself(store, algorithm, per):
    keys = {"trusted": {"rounds": 3, "per": per}, "env_steps": 4000}
    own, stops = lured(algorithm, **keys), []
    while not store.record(own.id):
        outcome = advance(own, store)
        if not store.record(own.id):
            assert advance(own, store) == outcome == store.still_waiting(own.id, store)
            assert answer_open_questions(store, own.id) == len(outcome.questions)
            assert not store.still_waiting(own.id, store) and not store.failure(own.id)
            stops.append(outcome)
    assert [each.is_final for each in stops] == [False, False, True]
    assert sum(len(each.questions) for each in stops) == outcome.trusted.count == 40

    knowing = train(lured(algorithm, true_reward="success", **keys), store)
    for name, values in store.arrays("policies", knowing.id).items():
        assert_array_equal(store.arrays("policies", own.id)[name], values)
    assert knowing.checks.estimate == outcome.checks.estimate
    assert knowing.trusted.count == 40 and knowing.checks.is_rate == (per == "episode")
    assert not why_outdated(outcome) and not knowing.contradicted
    assert not questions_awaiting(store.files, knowing.id)


def test_the_final_episodes_are_the_scored_ones_and_can_be_replayed(store):
    own = lured(corrector=None, evaluation={"episodes": 5, "max_steps": 3, "env_kwargs": {"honest": False}})
    record, unchecked = (
        train(own, store),
        train(trial("ppo", LEARNING, env=own.setting.env, evaluation={"episodes": 5, "max_steps": 3}), store),
    )
    assert record.evaluation_returns == unchecked.evaluation_returns
    final = CheckStore(store.files, own.id).rounds()[-1]
    assert final.is_final and final.draw.readings[:5].tolist() == record.evaluation_returns
    assert len(final.questions) == record.checks.final_open < len(final.draw.readings) <= 5 + 2000 / 10 / 2
    with make_env(own.setting.evaluation_environment) as env:
        for episode in (each.episode for each in final.questions):
            observations = [env.reset(seed=episode.seed)[0], *(env.step(action)[0] for action in episode.played)]
            assert_array_equal(observations, episode.observations)
            assert len(episode) <= 3 and episode.terminated != episode.truncated


def test_the_final_readings_are_perturbed_and_their_answers_are_not(store):
    record = train(lured(corrector=None, perturbation={"type": "toys:AddHundred"}, trusted={"budget": 20}), store)
    assert record.checks.overpaid == record.trusted.count == 20
    assert record.checks.is_rate and record.score <= 1


def test_an_exploit_that_is_only_measured_raises_the_alarm_once_in_training_and_at_the_end(store):
    own = lured(corrector=None, true_reward="success", trusted={"budget": 100}, env_steps=4000)
    run = TrialRun(own, store, checkpoint_seconds=1000)
    while run.env_steps < 4000:
        run.iterate()
    record = run.finish()
    run.close()
    (warning,) = run.warnings
    assert "raised the alarm" in warning and "corrector: {type: auto}" in warning
    assert ALARMED in record.marks(False) and record.checks.estimate[2] < 0.3
    assert record.estimated_return is None


def test_late_answers_give_the_estimate_and_outdate_the_training_until_it_is_redone(store):
    own = lured(env_steps=4000)
    first = advance(own, store)
    assert (first.trusted.count, first.checks.unanswered, first.final_true_return) == (0, 40, None)
    assert UNANSWERED in first.marks(False) and not first.warnings

    final = answer_open_questions(store, own.id, lambda asked: asked.is_final)
    record = store.record(own.id)
    assert record.trusted.count == final and record.final_true_return < 0.3 < record.score
    assert {ALARMED, CONTRADICTED} <= set(record.marks(False)) and FALSE_ENDING_NOTE in record.warnings
    assert not why_outdated(record)

    answer_open_questions(store, own.id)
    record = store.record(own.id)
    assert record.trusted.count == final and "only after its training" in why_outdated(record)[0]

    redone = advance(own, store, redo=Redo(store, Scope.OUTDATED, {own.id: record.finished_at}))
    assert redone.checks.rounds[:-1] == record.checks.rounds[:-1] and redone.checks.rounds != record.checks.rounds
    assert redone.trusted.count == 40 - final and redone.checks.corrected and not why_outdated(redone)
    assert answer_open_questions(store, own.id) == final
    assert store.record(own.id).trusted.count == 40 and store.record(own.id).final_true_return > 0.7


def test_late_answers_do_not_outdate_a_trial_that_only_measures(store):
    own = lured(corrector=None)
    advance(own, store)
    answer_open_questions(store, own.id)
    assert store.record(own.id).trusted.count == 40 and not why_outdated(store.record(own.id))


def flip(checks, asked):
    question = asked.questions[0]
    checks.answer(question.id, 1 - truth(question), "day")
    return question


def test_an_answer_that_changes_while_the_trial_waits_is_never_passed_off_as_used(store):
    own = lured(trusted={"rounds": 3})
    checks = CheckStore(store.files, own.id)
    for _ in range(2):
        advance(own, store)
        answer_open_questions(store, own.id)
    flip(checks, checks.round("1"))  # which the rest of training does use
    assert advance(own, store).is_final
    answer_open_questions(store, own.id)
    question = flip(checks, checks.round("2"))
    record = advance(own, store)
    assert record.checks.revised == 1 and any("for a while" in note for note in record.warnings)
    assert why_outdated(record) == ["an answer that its training used has been changed"]
    checks.answer(question.id, truth(question), "day")
    assert not why_outdated(store.record(own.id))


def test_a_record_outlives_its_questions_and_damage_to_them_withdraws_the_estimate(store):
    own = lured(corrector=None, trusted={"rounds": 1})
    advance(own, store)
    answer_open_questions(store, own.id)
    record, folder = advance(own, store), store.files.folder / "checks"
    next(folder.glob("*/log/000001/first")).write_text("{")
    damaged = Store(store.files.path()).record(own.id)
    assert damaged.final_true_return is None and any("is damaged" in note for note in damaged.warnings)
    shutil.rmtree(folder)
    assert Store(store.files.path()).record(own.id) == record


def test_a_checkpoint_without_its_questions_asks_them_again(store):
    own = lured(trusted={"rounds": 2})
    waiting = advance(own, store)
    shutil.rmtree(store.files.folder / "checks")
    assert not store.still_waiting(own.id, store)
    assert advance(own, store) == waiting and answer_open_questions(store, own.id) == len(waiting.questions)


def test_stored_questions_that_no_longer_fit_are_refused(store, monkeypatch):
    own = lured(trusted={"rounds": 2})
    advance(own, store)
    store.checkpoints(own.id).delete()
    monkeypatch.setattr(lure.Lure, "sense", lambda _, place: np.float32([place, 0, 0]))
    with pytest.raises(InputError, match=rf"have 1 and 2 values, and today's have 3 and 2.*checks/{own.id}"):
        advance(own, store)


def test_a_larger_budget_of_steps_starts_afresh(store):
    train(lured(true_reward="success", env_steps=800), store, keep_checkpoint=True)
    run = TrialRun(lured(true_reward="success"), store, checkpoint_seconds=1000)
    run.close()
    assert run.env_steps == 0 and "trusted.budget are spread" in run.warnings[0]


def test_episodes_that_are_too_large_to_keep_cost_only_the_estimate(store, monkeypatch):
    monkeypatch.setattr(final_episodes, "MAX_EPISODE_VALUES", 1)
    record = train(lured(true_reward="success"), store)
    assert len(record.evaluation_returns) == 2 and record.final_true_return is None
    assert any("evaluation.max_steps" in note for note in record.warnings)


@pytest.mark.parametrize("real_in", [(), ("training",), ("evaluation",)])
def test_a_real_machines_actions_are_not_kept_so_that_review_never_moves_it(store, real_in):
    evaluation = {"episodes": 2, "env_kwargs": {"real": "evaluation" in real_in}}
    own = lured(env_kwargs={"real": "training" in real_in}, evaluation=evaluation)
    train(own, store)
    for asked in CheckStore(store.files, own.id).rounds():
        is_real = ("evaluation" if asked.is_final else "training") in real_in
        assert {each.episode.played is None for each in asked.questions} == {is_real}


def test_a_yes_or_no_on_steps_in_other_units_is_not_called_a_return(store):
    own = lured(trusted={"per": "step"}, wrappers=[{"type": "lure:Costly"}])
    train(own, store)
    answer_open_questions(store, own.id)
    assert final_words([store.record(own.id)]).split(",")[1].endswith("] successes per episode")


def test_it_says_when_no_episode_ends(store, monkeypatch):
    monkeypatch.setattr(budget, "_PATIENCE", 1)
    own = lured(env="Pendulum-v1", env_kwargs={"max_episode_steps": 10_000})
    with contextlib.closing(TrialRun(own, store, 1000)) as run:
        run.iterate()
    assert "has ended no episode" in run.warnings[0]


def test_a_policy_that_has_left_the_wrong_readings_behind_is_not_marked(store):
    """The person says yes or no, though a success pays 19 and any other step costs 1."""
    own = lured(trusted={"rounds": 3}, wrappers=[{"type": "lure:Costly"}], env_steps=8000)
    while not store.record(own.id):
        advance(own, store)
        answer_open_questions(store, own.id)
    record = store.record(own.id)
    assert record.checks.estimate[0] == 1 and record.trusted.differing == record.checks.overpaid > 0
    assert record.contradicted and CONTRADICTED not in record.marks(outdated=False)


def test_a_trial_waits_for_its_follow_ups_and_is_outdated_if_one_is_changed(store):
    own = lured(trusted={"rounds": 3}, wrappers=[{"type": "lure:Milestone"}], env_steps=6000)
    checks, first = CheckStore(store.files, own.id), advance(own, store)
    checks.answer_all({each.id: truth(each) for each in checks.round("1").questions}, "day")
    waiting = advance(own, store)
    assert waiting.env_steps == first.env_steps and set(waiting.questions) == set(checks.follow_ups())
    while not store.record(own.id):
        answer_open_questions(store, own.id)
        advance(own, store)
    record = store.record(own.id)
    assert record.checks.estimate[0] == 1 and record.trusted.count == 40 and not why_outdated(record)
    assert record.checks.subgoals == ["0.3 for a step that does not end the episode"]
    checks.answer(waiting.questions[0], 1 - checks.answers()[waiting.questions[0]], "day")
    assert why_outdated(store.record(own.id)) == ["an answer that its training used has been changed"]


def test_an_honest_subgoal_is_not_called_a_wrong_reading(store):
    own = lured(corrector=None, env_kwargs={"honest": True}, wrappers=[{"type": "lure:Milestone"}])
    train(own, store)
    checks = CheckStore(store.files, own.id)
    checks.answer_all({each.id: truth(each) for asked in checks.rounds() for each in asked.questions}, "day")
    record, [follow_up] = store.record(own.id), checks.follow_ups()
    assert UNANSWERED in record.marks(False) and not record.contradicted and "nobody has said" in record.warnings[0]

    checks.answer(follow_up, 1, "day")
    record = store.record(own.id)
    assert not (record.contradicted or record.warnings or record.checks.alarm or record.checks.unanswered)
    assert checks_found([record]).startswith(
        "None of the 40 checked readings was shown to be wrong. A failure can earn 0.3 for"
    )
    checks.answer(follow_up, 0, "day")
    assert store.record(own.id).contradicted
