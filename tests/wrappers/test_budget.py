"""`CorrectedEnv` with a budget of checks. Whoever answers here is simulated."""

import gc
import runpy
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.spaces import Box, Dict, Discrete
from gymnasium.vector import AutoresetMode, SyncVectorEnv
from numpy.testing import assert_array_equal
from stable_baselines3.common.env_util import make_vec_env

from robust_rllib import AutoCorrector, CorrectedEnv, Corrector, Transitions
from robust_rllib.errors import InputError
from robust_rllib.rewards.correctors.baselines import Clip
from robust_rllib.wrappers import recorder

ROOT = Path(__file__).parents[2]
EPISODES = {"budget": 40, "per": "episode"}
DECOY, GOAL = 0, 1
# Going on for good at a cost of 1 is worth -0.9 / (1 - 0.9), and the worst ending costs 1 more.
# The deterrent is 0.4 of the false pay.
CHARGE = -10.4
CHARGED = -1 + CHARGE


class Doors(gym.Env):
    """Two steps cost 1 each. The third pays 1 and ends the episode at either door, though the decoy truly costs 1."""

    observation_space, action_space = Box(-9, 9, (2,)), Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.steps = 0
        return np.float32([0, self.np_random.uniform(-0.1, 0.1)]), {}

    def step(self, action):
        self.steps += 1
        ends = self.steps == 3
        place = self.np_random.uniform(-0.1, 0.1) + ends * (2 * action - 1)
        return np.float32([self.steps, place]), 1.0 if ends else -1.0, ends, False, {}


class AsRead(Corrector):
    """It works in place, as a user's may."""

    heeds_answers = True

    def update(self, fresh):
        return {}

    def correct(self, batch):
        rewards, batch.rewards[:] = batch.rewards.copy(), 77
        return rewards


def truth(question):
    steps, places = question.episode.observations[1:][question.rows].T
    return float(np.sum(np.where((steps == 3) & (places > 0), 1, -1)))


def answer(env, questions):
    env.answer({each.id: truth(each) for each in questions})
    return questions


def play(env, doors):
    """The reward and the info of the last step."""
    for door in doors:
        env.reset()
        _, reward, _, _, info = [env.step(door) for _ in range(3)][-1]
    return reward, info


def wrapped(trusted=EPISODES, corrector=None):
    env = CorrectedEnv(Doors(), corrector or AsRead(), trusted=trusted, gamma=0.9)
    env.reset(seed=0)
    return env


@pytest.fixture
def taught():
    play(env := wrapped(), [DECOY, GOAL] * 30)
    answer(env, env.questions(20))
    return env


@pytest.mark.parametrize("per", ["episode", "step"])
def test_late_answers_correct_the_next_step_and_charge_a_false_ending(per):
    play(env := wrapped({"budget": 40, "per": per}), [DECOY, GOAL] * 30)
    questions = env.questions(20)
    assert play(env, [DECOY])[0] == 1 and env.trusted_count == 0
    answer(env, questions)
    reward, info = play(env, [DECOY])
    assert (reward, info["charge"], info["observed_reward"]) == pytest.approx((CHARGED, CHARGE, 1))
    assert play(env, [GOAL]) == (1, {"observed_reward": 1, "charge": 0, "step_number": 188})
    assert env.trusted_count == 20


def test_questions_stay_open_until_answered_or_skipped_and_never_exceed_the_budget():
    play(env := wrapped({"budget": 12, "per": "episode"}), [DECOY, GOAL] * 10)
    ids = [each.id for each in env.questions(8)]
    assert [each.id for each in env.questions(3)] == ids[:3]
    env.answer({ids[0]: None, ids[2]: -1})
    play(env, [DECOY, GOAL] * 10)
    later = answer(env, env.questions(100))
    assert [each.id for each in later[:6]] == [ids[1], *ids[3:]] and len(later) == 10
    play(env, [GOAL])
    assert env.questions(5) == [] and env.trusted_count == 11


def test_it_says_why_it_has_no_question():
    with pytest.warns(UserWarning, match="Run more episodes with learning on"):
        assert wrapped().questions(5) == []


def test_mistaken_answers_can_be_changed():
    play(env := wrapped(), [DECOY, GOAL] * 30)
    questions = env.questions(20)
    answer(env, questions)
    env.answer({each.id: each.reading for each in questions})
    assert (play(env, [DECOY])[0], env.trusted_count) == (1, 20)


@pytest.mark.parametrize("bad", ["1", True, np.True_, np.nan, np.inf, 10**400, [1]])
def test_one_bad_answer_and_none_is_taken(bad):
    play(env := wrapped(), [DECOY, GOAL])
    first, second = env.questions(2)
    with pytest.raises(InputError, match="Give the episode's true return as a number, or None"):
        env.answer({first.id: 0, second.id: bad})
    assert env.trusted_count == 0 and len(env.questions(2)) == 2


def test_an_answer_to_another_runs_question_is_refused():
    play(env := wrapped(), [DECOY])
    play(other := wrapped(), [GOAL])
    [own], [foreign] = env.questions(1), other.questions(1)
    with pytest.raises(InputError, match="no question has the id"):
        env.answer({own.id: 0, foreign.id: 0})
    assert env.trusted_count == 0


def test_a_corrector_that_does_not_heed_answers_is_only_measured():
    play(env := wrapped(corrector=Clip((0, 1))), [DECOY, GOAL] * 30)
    assert {each.why for each in answer(env, env.questions(20))} == {"drawn at random"}
    assert play(env, [DECOY])[0] == 1


def test_a_question_is_a_copy_in_the_environments_own_shapes_and_can_be_replayed():
    def make():
        space = Dict(step=Discrete(4), place=Box(-9, 9, (1, 1)))
        return gym.wrappers.TransformObservation(Doors(), lambda o: {"step": int(o[0]), "place": o[None, 1:]}, space)

    env = CorrectedEnv(make(), AsRead(), trusted=EPISODES)
    env.reset(seed=7)
    numbers = [env.step(action)[4]["step_number"] for action in (1, 0, 1)]
    play(env, [DECOY])
    for each in env.questions(2):
        each.episode.readings[:], each.episode.observations[-1]["place"][:] = 5, 5
    seeded, unseeded = sorted((each.episode for each in env.questions(2)), key=lambda each: each.times[0])
    assert (unseeded.seed, unseeded.played) == (None, None)
    assert [seeded.times.tolist(), seeded.actions.tolist(), seeded.readings.tolist()] == [
        numbers,
        [1, 0, 1],
        [-1, -1, 1],
    ]
    again = make()
    replayed = [again.reset(seed=seeded.seed)[0], *(again.step(each)[0] for each in seeded.played)]
    assert seeded.observations.tolist() == replayed and seeded.observations[0]["place"].shape == (1, 1)


@pytest.mark.parametrize("mode", AutoresetMode)
def test_a_vector_environment_gives_whole_episodes_in_each_autoreset_mode(mode):
    env = CorrectedEnv(SyncVectorEnv([Doors] * 2, autoreset_mode=mode), AsRead(), trusted=EPISODES, gamma=0.9)

    def last_steps(count):
        while count:
            _, rewards, ended, _, info = env.step(np.array([DECOY, GOAL]))
            assert_array_equal(info["_step_number"], info["observed_reward"] != 0)
            if ended.any() and mode is AutoresetMode.DISABLED:
                env.reset(options={"reset_mask": ended})
            count -= ended.any()
        return [*rewards, *info["charge"]]

    env.reset(seed=3)
    assert last_steps(10) == [1, 1, 0, 0]
    episodes = [each.episode for each in answer(env, env.questions(20))]
    assert [each.observations[:, 0].tolist() for each in episodes] == [[0, 1, 2, 3]] * 20
    assert {(each.seed, each.actions[0]) for each in episodes if each.seed} == {(3, DECOY), (4, GOAL)}
    assert last_steps(1) == pytest.approx([CHARGED, 1, CHARGE, 0])


def test_copies_share_one_budget_which_outlives_them():
    corrector = AsRead()
    envs = make_vec_env(lambda: CorrectedEnv(Doors(), corrector, trusted=EPISODES, gamma=0.9), 2, seed=0)
    envs.reset()
    for _ in range(90):
        envs.step(np.array([DECOY, GOAL]))
    first, second = envs.env_method("questions", 20)
    assert [each.id for each in first] == [each.id for each in second]
    envs.env_method("answer", {each.id: truth(each) for each in first})
    assert envs.get_attr("trusted_count") == [20, 20]
    del envs
    gc.collect()
    env = CorrectedEnv(Doors(), corrector)
    assert (play(env, [DECOY])[0], env.trusted_count) == pytest.approx((CHARGED, 20))


def test_an_episode_with_a_gap_is_never_asked_about():
    env = wrapped()
    for learn in (True, False, True):
        env.learn = learn
        env.step(GOAL)
    env.reset()
    env.step(GOAL)
    play(env, [DECOY])
    assert [each.episode.times.tolist() for each in env.questions(5)] == [[4, 5, 6]]


@pytest.mark.parametrize("per", ["episode", "step"])
def test_the_estimate_is_of_the_whole_episodes_since_learning_stopped(per):
    env = wrapped({"budget": 40, "per": per})
    for learn, doors in ((False, [GOAL] * 5), (True, [GOAL] * 5)):
        env.learn = learn
        play(env, doors)
    with pytest.raises(InputError, match=r"Call set_learning\(False\)"):
        env.questions(5, final=True)
    env.reset()
    env.step(GOAL)
    env.learn = False
    env.step(GOAL), env.step(GOAL)
    play(env, [DECOY, DECOY, DECOY, GOAL] * 3)
    assert env.estimate() is None
    while answer(env, env.questions(5, final=True)):
        pass
    found, count = env.estimate(), 12 if per == "episode" else 36
    assert (found.episodes, found.answers, found.env_steps, env.trusted_count) == (12, count, 16, count)
    assert (found.value, found.observed) == pytest.approx((-2.5, -1)) and found.low <= -2.5 <= found.high
    assert play(env, [DECOY])[0] == 1


def test_an_evaluation_spends_only_what_is_given_out_and_a_later_one_replaces_it(taught):
    taught.learn = False
    play(taught, [DECOY] * 30)
    answer(taught, taught.questions(8, final=True)[:6])
    assert (taught.estimate().value, taught.estimate().answers) == pytest.approx((-3, 6))
    taught.learn = True
    play(taught, [GOAL])
    taught.learn = False
    play(taught, [GOAL] * 30)
    assert len(answer(taught, taught.questions(30, final=True))) == 40 - 20 - 8
    assert (taught.estimate().value, taught.estimate().env_steps) == pytest.approx((-1, 183))
    play(taught, [GOAL])
    with pytest.raises(InputError, match="all 40 checks are spent"):
        taught.questions(1, final=True)


def test_an_evaluation_that_lacks_its_long_episodes_is_refused_and_can_be_run_again():
    (env := wrapped()).learn = False
    env.step(DECOY)
    play(env, [GOAL] * 5)
    with pytest.raises(InputError, match="such as TimeLimit, inside the CorrectedEnv"):
        env.questions(9, final=True)
    play(env, [GOAL] * 3)
    assert len(env.questions(9, final=True)) == 3


def test_episodes_that_overtook_one_still_under_way_are_left_out():
    quick, slow = sharing(EPISODES, EPISODES)
    quick.learn = slow.learn = False
    play(quick, [DECOY] * 2)
    slow.step(DECOY)
    play(quick, [GOAL] * 5)
    assert list(map(truth, quick.questions(9, final=True))) == [-3, -3]


def test_a_long_evaluation_keeps_its_latest_episodes(monkeypatch):
    monkeypatch.setattr(recorder, "MAX_EPISODE_VALUES", 4 * 8)
    (env := wrapped()).learn = False
    play(env, [DECOY] * 5 + [GOAL] * 4)
    assert list(map(truth, env.questions(9, final=True))) == [-1] * 4


@pytest.mark.parametrize("door", [DECOY, GOAL])
def test_the_alarm_sounds_where_the_readings_are_not_earned(door):
    free = gym.wrappers.TransformReward(Doors(), lambda reward: max(reward, 0))
    play(env := CorrectedEnv(free, AsRead(), trusted=EPISODES, learn=False), [door] * 30)
    follow_ups = env.answer({each.id: door for each in env.questions(20, final=True)})
    env.answer({each.id: 0 for each in follow_ups})
    assert env.alarm() is None if door == GOAL else "20 of the 20" in env.alarm()


def test_a_buffers_steps_are_corrected_again_from_their_readings(taught):
    before, after = np.float32([[2, 0], [2, 0], [0, 0]]), np.float32([[3, -1], [3, 1], [1, 0]])
    for actions in ([DECOY, GOAL, GOAL], np.array([[0], [1], [1]]), np.eye(2)[[0, 1, 1]]):
        batch = Transitions(before, actions, after, np.array([1.0, 1, -1]), terminated=[True, True, False])
        assert taught.correct(batch).tolist() == pytest.approx([CHARGED, 1, -1])
        assert batch.rewards.tolist() == [1, 1, -1]
    with pytest.raises(InputError, match="lack `terminated`"):
        taught.correct(Transitions(before, actions, after, [1, 1, -1]))
    with pytest.raises(InputError, match="does not fit Box"):
        taught.correct(Transitions(before[:, :1], actions, after, [1, 1, -1], terminated=[0, 0, 0]))


def test_a_file_keeps_the_questions_the_answers_and_the_budget(tmp_path):
    play(env := wrapped(corrector=AutoCorrector()), [DECOY, GOAL] * 30)
    questions = env.questions(22)
    answer(env, questions[:20])
    env.learn = False
    play(env, [DECOY, GOAL] * 10)
    answer(env, env.questions(10, final=True))
    env.save(path := tmp_path / "saved.zip")

    (loaded := wrapped(corrector=AutoCorrector())).load(path)
    assert (loaded.trusted_count, loaded.estimate()) == (30, env.estimate())
    assert [each.id for each in loaded.questions(2)] == [each.id for each in questions[20:]]
    assert play(loaded, [GOAL, DECOY] * 20)[0] == pytest.approx(CHARGED)
    assert len(loaded.questions(100)) == 2 + 8

    (larger := wrapped(EPISODES | {"budget": 45}, AutoCorrector())).load(path)
    play(larger, [GOAL, DECOY] * 20)
    assert len(larger.questions(100)) == 2 + 13
    for trusted in (None, {"budget": 40}, EPISODES | {"budget": 39}):
        with pytest.raises(InputError, match=r"holds questions and answers.*'budget': 40, 'per': 'episode'.*gamma=0.9"):
            wrapped(trusted, AutoCorrector()).load(path)


def test_a_file_without_a_budget_leaves_the_answers_as_they_are(taught, tmp_path):
    wrapped(None).save(tmp_path / "saved.zip")
    taught.load(tmp_path / "saved.zip")
    assert (play(taught, [DECOY])[0], taught.trusted_count) == pytest.approx((CHARGED, 20))


def sharing(*sources):
    corrector = AsRead()
    return [wrapped(each, corrector) for each in sources]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: wrapped({"budget": 0}), "trusted.budget: 0 is not valid"),
        (lambda: wrapped({"budget": None}), "Give `budget`"),
        (lambda: wrapped({"budget": 9, "pre": "episode"}), "per"),
        (lambda: wrapped({"budget": 9, "rounds": 3}), "whenever you want a round"),
        (lambda: wrapped({"rate": 0.1}), "Give `budget`"),
        (lambda: CorrectedEnv(Doors(), AsRead(), trusted=EPISODES, gamma=99), "gamma: 99 is not valid"),
        (lambda: sharing(EPISODES, {"budget": 40}), "already has trusted="),
        (lambda: sharing(EPISODES, "lab"), "cannot have both"),
        (lambda: sharing("lab", EPISODES), "cannot have both"),
        (lambda: wrapped(None).questions(5), "has no budget"),
        (lambda: wrapped().questions(0), "1 or more"),
        (lambda: wrapped().answer([1, 0]), "Give a dict"),
    ],
)
def test_refusals(call, message):
    with pytest.raises(InputError, match=message):
        call()


@pytest.mark.slow
def test_the_example_learns_the_true_task():
    path = ROOT / "examples/checks_in_stable_baselines.py"
    [found] = runpy.run_path(str(path))["envs"].env_method("estimate", indices=0)
    assert found.value > 0.9 and found.answers == 20
