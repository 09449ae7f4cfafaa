from dataclasses import replace

import numpy as np
import pytest
from streams import rng

from robust_rllib.rewards.checks.alarm import alarm
from robust_rllib.rewards.checks.draws import draw
from robust_rllib.rewards.checks.questions import DRAWN, NEW, Episode, Question, Round


def asked(*played, count=4, favours=True):
    """Rounds about episodes, and their answers. Each of `played` has readings by episode and step, and returns."""
    rounds, answers = [], {}
    for name, (readings, true) in enumerate(played, 1):
        readings = np.reshape(readings, (len(true), -1)) * 1.0
        sums, blank = readings.sum(1), np.zeros((readings.shape[1] + 1, 0))
        drawn = draw(np.arange(len(sums)), sums, sums, count, rng(name), (sums - sums.min()) if favours else None)
        episodes = [Episode(blank, blank[1:], each, np.arange(len(each))) for each in readings[drawn.picked]]
        questions = [Question(f"{name}-{number}", each, None, DRAWN) for number, each in enumerate(episodes)]
        answers |= {each.id: float(true[unit]) for each, unit in zip(questions, drawn.picked, strict=True)}
        rounds.append(Round(str(name), 0, tuple(questions), drawn))
    return rounds, answers


def share(count):
    return 1.0 * (np.arange(50) < count)


def test_an_exploit_from_the_first_round_sounds_it():
    assert alarm(*asked((share(50), share(0)))) == (
        "The readings are high, at 1 per episode, but 4 of the 4 well-paid episodes that were last checked at random "
        "had not earned their pay. The policy may be exploiting the reward."
    )


def test_it_tells_of_a_rise_and_falls_silent_once_the_policy_earns_its_pay():
    played = [(share(5), share(5)), (share(45), share(0))]
    assert alarm(*asked(*played)).startswith("The readings rose from 0.1 to 0.9 per episode, but 4 of the 4")
    assert alarm(*asked(*played, (share(45), share(45)))) is None


def test_two_false_claims_are_too_few_until_the_next_round_repeats_them():
    exploit = share(50), share(0)
    assert alarm(*asked(exploit, count=2)) is None
    assert "4 of the 4" in alarm(*asked(exploit, exploit, count=2))


def test_only_answered_questions_that_were_drawn_count():
    (first, second), answers = asked((share(50), share(0)), (share(50), share(50)))
    assert alarm([first, second], {each.id: 0.0 for each in first.questions}) == alarm([first], answers) is not None
    assert alarm([first], dict.fromkeys(answers)) is None
    chosen = replace(first, questions=tuple(replace(each, why=NEW) for each in first.questions))
    assert alarm([chosen], answers) is None


def test_a_false_bonus_shows_through_a_cost_per_step():
    readings = np.tile([-0.1, -0.1, 0.9], (50, 1))
    assert "4 of the 4" in alarm(*asked((readings, np.full(50, -0.3))))
    assert alarm(*asked((readings, readings.sum(1)))) is None


def test_a_true_return_of_zero_is_no_false_claim_where_the_reading_says_so():
    costly, even = np.full((50, 3), -1), np.tile([-1, -1, 2], (50, 1))
    assert alarm(*asked((costly, costly.sum(1)), (even, even.sum(1)))) is None


@pytest.mark.parametrize(("gain", "scale", "sounds"), [(0, 1, True), (0, 100, True), (3, 1, False), (3, 100, False)])
def test_continuous_answers_must_follow_the_readings_whatever_their_bias_and_units(gain, scale, sounds):
    true, noise = rng().normal(5, 1, (2, 50)), rng(1).normal(10, 0.5, (2, 50))
    played = [(scale * (true[late] + noise[late] + 3 * late), true[late] + gain * late) for late in (0, 1)]
    found = alarm(*asked(*played, count=12, favours=False))
    assert ("the checks did not follow. The last 12 episodes" in found) if sounds else found is None


def test_an_honest_reward_with_one_answer_in_twenty_wrong_rarely_sounds_it():
    chance, sounded = rng(), []
    for _ in range(60):
        rounds, answers = asked(*((each := 1.0 * (chance.random(50) < rate), each) for rate in np.linspace(0.1, 1, 9)))
        answers = {name: 1 - true if chance.random() < 0.05 else true for name, true in answers.items()}
        sounded.append(any(alarm(rounds[:count], answers) for count in range(1, 10)))
    assert np.mean(sounded) <= 0.05
