"""The learner that a trial gets when it names no algorithm."""

from typing import Any


def recommend(env_steps: int, *, inputs: int, has_images: bool, actions: str) -> dict[str, Any]:
    """The trial keys `algorithm` and `normalize`, as they would be written in an experiment file.

    Args:
        env_steps: The trial's budget.
        inputs: The number of values in a flattened observation.
        has_images: Whether the observation holds an image.
        actions: "discrete" for any kind of choice, "bounded" for a Box with finite bounds, or else "unbounded".
    """
    algorithm = {"type": "ppo", "hidden": [64, 64], "num_envs": 8, "train_batch_size": 2000, "minibatch_size": 250}
    algorithm |= {"lr": 1e-3, "gae_lambda": 0.95, "max_kl": 0.03}
    return {"algorithm": algorithm, "normalize": {"observations": True}}
