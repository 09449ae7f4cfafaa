"""The learner that a trial gets when it names no algorithm.

Its PPO differs from the paper's for these reasons:

- It learns from 1,000 steps at a time, in a few small steps, so that an update costs about as much as a cheap
  simulator.
- It normalises the values, so that no task needs a learning rate of its own.
- Its output layers begin at zero. Under a sparse reward the policy then stays uniform until the first reward comes.
- It stores an average of its recent policies, since one update can spoil a policy that had solved its task.
"""

from typing import Any

#: Up to this budget, steps are scarcer than time, and replay gets more from each.
FEW_STEPS = 25_000
#: A perceptron reads an observation of up to so many values as well as convolutions do, and far sooner.
SMALL_IMAGE = 1024

_PPO = {
    "type": "ppo",
    "hidden": [64, 64],
    "train_batch_size": 1000,
    "num_envs": 10,
    "gae_lambda": 0.95,
    "clip_param": 0.25,
    "lr": [[0, 2e-3], [50_000, 1e-3], [250_000, 5e-4], [1_000_000, 2e-4]],
    "policy_steps": 24,
    "max_kl": 0.04,
    "value_lr": 3e-3,
    "value_steps": 24,
    "initial_log_std": -0.4,
    "minibatch_size": 250,
    "value_targets": "lambda_return",
    "normalize_values": True,
    "zero_output_layers": True,
    "grad_clip": 0.5,
}
_SAC = {
    "type": "sac",
    "gamma": 0.98,
    "hidden": [64, 64],
    "lr": 2e-3,
    "train_batch_size": 128,
    "train_every": 20,
    "gradient_steps": 10,
    "tau": 0.02,
    "initial_alpha": 0.2,
}


def recommend(
    env_steps: int, *, inputs: int, has_images: bool, actions: str, networks_of: str | None = None
) -> dict[str, Any]:
    """The trial keys `algorithm` and `normalize`, as they would be written in an experiment file.

    Args:
        env_steps: The trial's budget.
        inputs: The number of values in a flattened observation.
        has_images: Whether the observation holds an image.
        actions: "discrete" for any kind of choice, "bounded" for a Box with finite bounds, or else "unbounded".
        networks_of: The type of the algorithm whose networks the trial starts from. It outweighs the budget.
    """
    # The averaged policy trails the one that explores by a twentieth of the budget, or by seven batches at most.
    ppo = _PPO | {"policy_tau": round(min(1, max(0.15, 20_000 / env_steps)), 2)}
    if has_images and inputs > SMALL_IMAGE:
        algorithm = ppo | {"network": {"type": "cnn"}}
    elif actions == "bounded" and (networks_of == "sac" if networks_of else env_steps <= FEW_STEPS):
        algorithm = _SAC | {"warmup_steps": min(1000, env_steps // 10)}
    else:
        algorithm = ppo
    return {"algorithm": algorithm, "normalize": {"observations": True}}
