"""What a yes or no does to pay that a failure can honestly earn. Whoever answers here is simulated."""

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.spaces import Box, Discrete

from robust_rllib import AutoCorrector, CorrectedEnv
from robust_rllib.errors import InputError

IDLE, KEY, DOOR, DECOY = range(4)


class Keys(gym.Env):
    """Of three steps, the second picks up a key unless it idles. The third opens the door, or a decoy that pays too."""

    observation_space, action_space = Box(-9, 9, (2,)), Discrete(4)

    def __init__(self, key=0.3, door=1.0, cost=0.0, spread=0.0, ends=True):
        self.key, self.door, self.cost, self.spread, self.ends = key, door, cost, spread, ends

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.steps = 0
        return np.float32([0, 0]), {}

    def step(self, action):
        self.steps += 1
        last = self.steps == 3
        side = last * {DOOR: 1, DECOY: -1}.get(action, 0)
        pay = self.key * (self.steps == 2 and action != IDLE) + self.door * abs(side)
        pay *= 1 + self.np_random.uniform(-self.spread, self.spread)
        place, ends = side + self.np_random.uniform(-0.1, 0.1), bool(side and self.ends)
        return np.float32([self.steps, place]), pay - self.cost, ends, last and not ends, {}


def wrapped(per="episode", **task):
    env = CorrectedEnv(Keys(**task), AutoCorrector(), trusted={"budget": 200, "per": per}, gamma=0.9)
    env.reset(seed=0)
    return env


def play(env, plans):
    """The last episode's rewards, without charges."""
    for plan in plans:
        env.reset()
        steps = [env.step(plan) for _ in range(3)]
    return [reward - info["charge"] for _, reward, _, _, info in steps]


def verdicts(questions):
    return {each.id: float((each.episode.observations[1:, 1][each.rows] > 0.5).any()) for each in questions}


def rulings(follow_ups):
    """Only the key, on the second step, can be earned without a success."""
    return {each.id: float(each.step == 1) for each in follow_ups}


def review(env, count=30, final=False):
    """Returns the follow-ups."""
    follow_ups = env.answer(verdicts(env.questions(count, final=final))) or []
    assert not env.answer(rulings(follow_ups))
    return follow_ups


@pytest.mark.parametrize("per", ["episode", "step"])
@pytest.mark.parametrize(
    ("task", "key", "door"),
    [
        ({}, 0.3, 1),
        ({"key": 1.0}, 1, 1),
        ({"key": 5.0}, 5, 1),
        ({"key": 0.9, "ends": False}, 0.9, 1),
        ({"key": 3.0, "door": 10.0, "cost": 1.0}, 2, 9),
    ],
)
def test_a_no_takes_back_a_false_success_and_leaves_the_subgoal(per, task, key, door):
    play(env := wrapped(per, **task), [IDLE, KEY, DOOR, DECOY] * 20)
    follow_ups, usual = review(env, 40), -task.get("cost", 0)
    assert play(env, [KEY]) == pytest.approx([usual, key, usual])
    assert play(env, [DOOR]) == pytest.approx([usual, key, door], abs=0.05 * door)
    assert play(env, [DECOY]) == pytest.approx([usual, key, usual], abs=0.05 * door)
    assert len(follow_ups) == 2 and env.trusted_count == 40


@pytest.mark.parametrize("per", ["episode", "step"])
@pytest.mark.parametrize(("plan", "task"), [(KEY, {"key": 1.0}), (DECOY, {"key": 0.0, "ends": False})])
def test_before_any_success_only_the_follow_up_tells_a_subgoal_from_an_exploit(per, plan, task):
    play(env := wrapped(per, **task), [IDLE, plan] * 20)
    follow_ups = review(env)
    assert play(env, [plan]) == ([0, 1, 0] if plan == KEY else [0, 0, 0])
    assert len(follow_ups) == 1


def test_a_subgoal_does_not_pass_for_the_success_that_is_yet_to_be_seen():
    play(env := wrapped(), [KEY, DECOY] * 20)
    review(env)
    assert [play(env, [plan]) for plan in (DECOY, DOOR)] == [[0, 0.3, 0], [0, 0.3, 1]]


def test_pay_that_varies_is_asked_about_as_a_range_and_only_once():
    play(env := wrapped(spread=0.1, ends=False), [KEY, DOOR, DECOY] * 20)
    key, door = sorted((each.pay for each in review(env)), key=lambda each: each.low)
    assert [key.low, key.high, door.low, door.high] == pytest.approx([0.255, 0.345, 0.85, 1.15], abs=0.02)
    play(env, [KEY, DOOR, DECOY] * 20)
    assert not review(env)
    decoy, door = (np.mean([play(env, [plan]) for _ in range(30)], 0) for plan in (DECOY, DOOR))
    assert decoy[:2] == pytest.approx([0, 0.3], abs=0.02) and decoy[2] < door[2] / 2


def test_a_level_that_turns_up_later_keeps_its_pay_and_is_then_asked_about():
    play(env := wrapped(key=0.0), [DOOR, DECOY] * 20)
    review(env)
    env.unwrapped.key = 0.3
    assert play(env, [DECOY] * 20) == pytest.approx([0, 0.3, 0], abs=0.01)
    assert [str(each.pay) for each in review(env)] == ["0.3 for a step that does not end the episode"]


def test_nothing_changes_until_the_follow_up_is_answered_and_it_says_so(tmp_path):
    play(env := wrapped(key=0.0), [DECOY] * 40)
    [asked] = env.answer(verdicts(env.questions(20)))
    assert (asked.why, asked.step, str(asked.pay)) == ("follow-up", 2, "1 for a step that ends the episode")
    assert asked.id not in {each.id for each in env.questions(5)}
    with pytest.warns(UserWarning, match=rf"answer\({{'{asked.id}': 0}}\)"):
        assert play(env, [DECOY] * 300) == [0, 0, 1]
    with pytest.warns(UserWarning, match="neither taken back"):
        assert env.alarm() is None
    with pytest.raises(InputError, match="Give 1 for yes or 0 for no"):
        env.answer({asked.id: 0.3})

    env.save(tmp_path / "saved.zip")
    (env := wrapped(key=0.0)).load(tmp_path / "saved.zip")
    assert [each.id for each in env.answer({})] == [asked.id]
    for ruling, kept in ((None, 1), (0, 0), (1, 1)):
        assert env.answer({asked.id: ruling}) == []
        assert play(env, [DECOY]) == [0, 0, kept] and bool(env.alarm()) == (ruling == 0)


@pytest.mark.parametrize("at_once", [True, False])
def test_a_typed_return_does_not_turn_the_noes_against_the_subgoal(at_once):
    play(env := wrapped(), [KEY, DOOR, DECOY] * 20)
    given = verdicts(env.questions(30))
    typed = {key: 1.3 for key in given if given[key]}
    follow_ups = env.answer(given | typed if at_once else given)
    env.answer(rulings(follow_ups) | typed)
    assert play(env, [DECOY]) == pytest.approx([0, 0.3, 0], abs=0.02)
    assert play(env, [DOOR]) == pytest.approx([0, 0.3, 1], abs=0.02)


def test_typed_returns_correct_a_false_subgoal():
    play(env := wrapped(), [KEY, DOOR] * 20)
    follow_ups = env.answer({key: 1.3 * value for key, value in verdicts(env.questions(30)).items()})
    env.answer({each.id: 0 for each in follow_ups})
    assert sum(play(env, [KEY])) < 0.2


def test_a_success_that_pays_what_the_subgoal_does_changes_nothing():
    play(env := wrapped(key=1.0, ends=False), [IDLE, KEY, DOOR] * 20)
    [asked] = env.answer(verdicts(env.questions(30)))
    env.answer({asked.id: 1})
    assert [play(env, [plan]) for plan in (IDLE, KEY, DOOR)] == [[0, 0, 0], [0, 1, 0], [0, 1, 1]]


def test_each_of_many_subgoals_is_told_from_the_success():
    env, keys = wrapped(ends=False), (0.2, 0.4, 0.6, 0.8)
    for env.unwrapped.key in keys:
        play(env, [KEY, DOOR, DECOY] * 5)
    assert len(review(env, 60)) == 5
    for env.unwrapped.key in keys:
        assert play(env, [DECOY]) == pytest.approx([0, env.unwrapped.key, 0])


@pytest.mark.parametrize("per", ["episode", "step"])
@pytest.mark.parametrize(
    "shaping", [lambda rng: rng.uniform(0, 0.1), lambda rng: rng.exponential(0.1) * rng.integers(2)]
)
def test_shaping_pay_survives_beside_a_false_success(per, shaping):
    rng, shaped = np.random.default_rng(0), []

    def shape(reward):
        shaped.append(reward + shaping(rng))
        return shaped[-1]

    task = gym.wrappers.TransformReward(Keys(key=0.0, door=5.0), shape)
    env = CorrectedEnv(task, AutoCorrector(), trusted={"budget": 60, "per": per}, gamma=0.9)
    env.reset(seed=0)
    play(env, [IDLE, DOOR, DECOY] * 20)
    env.answer({each.id: float(each.pay.low < 2) for each in env.answer(verdicts(env.questions(60)))})
    for plan in [IDLE, DECOY] * 10:
        assert play(env, [plan])[: 2 + (plan == IDLE)] == pytest.approx(shaped[-3:][: 2 + (plan == IDLE)])
    assert play(env, [DECOY])[2] < 2.5 < play(env, [DOOR])[2]


def test_only_a_zero_raises_a_follow_up():
    play(env := wrapped(), [DOOR, IDLE] * 20)
    assert not review(env)
    play(env, [KEY, DECOY] * 20)
    assert not env.answer({each.id: 0.3 for each in env.questions(10)})


@pytest.mark.parametrize("key", [0.3, 1.0, 50.0])
@pytest.mark.parametrize("plan", [KEY, DECOY])
def test_a_policy_that_learns_a_subgoal_sounds_no_alarm_and_one_that_exploits_does(key, plan):
    play(env := wrapped(key=key), [IDLE] * 60)
    review(env)
    env.learn = False
    play(env, [plan] * 60)
    review(env, final=True)
    assert ("30 of the 30 well-paid" in env.alarm()) if plan == DECOY else env.alarm() is None
    assert env.estimate().value == 0 and env.estimate().high < 0.15


def test_a_detector_that_fires_on_every_step_is_still_corrected():
    class Always(Keys):
        def step(self, action):
            self.steps = 2
            return super().step(action)

    env = CorrectedEnv(Always(), AutoCorrector(), trusted={"budget": 20, "per": "episode"})

    def pull(plan):
        env.reset()
        _, reward, _, _, info = env.step(plan)
        return reward - info["charge"]

    env.reset(seed=0)
    assert {pull(plan) for plan in [DOOR, DECOY] * 20} == {1}
    review(env, 20)
    assert (pull(DOOR), pull(DECOY)) == (1, 0)
