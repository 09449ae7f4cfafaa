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
