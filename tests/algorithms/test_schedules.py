import pytest
from configs import assert_restored_copies_continue_exactly, learner_of, small

from robust_rllib.errors import InputError
from robust_rllib.spec.schedules import value_at
from robust_rllib.spec.trial import Setting

FALLING = [[0, 4e-4], [1600, 0]]


def rates(algorithm):
    return [optimizer.param_groups[0]["lr"] for optimizer, _ in learner_of(algorithm).optimised]


def test_a_schedule_by_hand():
    schedule = ((0, 1.0), (100, 3.0), (300, 0.0))
    assert [value_at(schedule, step) for step in (0, 50, 100, 200, 300, 10**9)] == [1, 2, 3, 1.5, 0, 0]
    assert value_at(0.5, 70) == 0.5


def test_ppo_reads_its_schedules_where_each_batch_began_and_stands_still_at_zero(build):
    algorithm = build(small("ppo", "CartPole-v1", lr=FALLING, value_lr=[[0, 1e-3], [800, 0]]))
    for expected in [4e-4, 1e-3], [3e-4, 5e-4], [2e-4, 0], [1e-4, 0]:
        algorithm.train()
        assert rates(algorithm) == pytest.approx(expected)
    before = algorithm.weights_digest()
    algorithm.train()
    assert algorithm.weights_digest() == before


@pytest.mark.parametrize("name", ["dqn", "td3", "sac"])
def test_every_optimiser_of_a_replay_algorithm_follows_lr(build, name):
    algorithm = build(small(name, "CartPole-v1" if name == "dqn" else "Pendulum-v1", lr=FALLING))
    algorithm.train()
    began = 1000 - algorithm.config.train_every
    assert rates(algorithm) == pytest.approx([4e-4 * (1 - began / 1600)] * len(rates(algorithm)))


def test_the_entropy_weight_follows_its_schedule(build):
    def digests(entropy_coeff):
        algorithm = build(small("ppo", "CartPole-v1", entropy_coeff=entropy_coeff))
        return [algorithm.train() and algorithm.weights_digest() for _ in range(2)]

    fixed, scheduled = digests(0.5), digests([[0, 0.5], [400, 0]])
    assert fixed[0] == scheduled[0] != digests(0)[0]
    assert fixed[1] != scheduled[1]


def test_a_schedule_resumes_exactly(build, tmp_path):
    config = small("ppo", "CartPole-v1", lr=FALLING, entropy_coeff=[[0, 0.1], [2000, 0]])
    original = build(config)
    original.train()
    assert_restored_copies_continue_exactly(original, lambda: build(config), tmp_path)


@pytest.mark.parametrize(
    ("lr", "words"),
    [
        ([1e-3, 3e-4], "write {grid: "),
        ([[0, 1e-3]], "two or more"),
        ([[10, 1e-3], [20, 0]], "begin at 0 and rise"),
        ([[0, 1e-3], [20, 0], [20, 1]], "begin at 0 and rise"),
        ([[1e-3, 0], [0, 4000]], "a whole step and then a value"),
        ([[0, 1e-3], [20, -1]], "0 or more"),
        ([[0, float("nan")], [20, 0]], "0 or more"),
        ([[0, 0], [20, 0]], "nothing would be learnt"),
        ([[step, 1] for step in range(1001)], "at most 1,000"),
        (0, "greater than 0"),
        (float("inf"), "finite"),
    ],
)
def test_a_bad_schedule_is_refused(lr, words):
    with pytest.raises((InputError, ValueError), match=words):
        Setting(env="CartPole-v1", env_steps=4000, algorithm={"type": "ppo", "lr": lr})
