import pytest

from robust_rllib.spec.recommended import recommend


@pytest.mark.parametrize(
    ("env_steps", "inputs", "has_images", "actions", "algorithm", "network"),
    [
        (25_000, 3, False, "bounded", "sac", None),
        (25_001, 3, False, "bounded", "ppo", None),
        (5000, 3, False, "unbounded", "ppo", None),
        (5000, 4, False, "discrete", "ppo", None),
        (10**6, 1024, True, "discrete", "ppo", None),
        (10**6, 5000, False, "discrete", "ppo", None),
        (5000, 1025, True, "bounded", "ppo", {"type": "cnn"}),
    ],
)
def test_the_rule(env_steps, inputs, has_images, actions, algorithm, network):
    chosen = recommend(env_steps, inputs=inputs, has_images=has_images, actions=actions)["algorithm"]
    assert (chosen["type"], chosen.get("network")) == (algorithm, network)


@pytest.mark.parametrize(("env_steps", "tau"), [(1, 1), (20_000, 1), (50_000, 0.4), (10**9, 0.15)])
def test_a_short_training_is_averaged_over_few_batches(env_steps, tau):
    assert recommend(env_steps, inputs=4, has_images=False, actions="discrete")["algorithm"]["policy_tau"] == tau
