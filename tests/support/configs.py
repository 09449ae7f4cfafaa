"""Small, quick versions of each algorithm."""

import pickle

from robust_rllib import with_rewards
from robust_rllib.algorithms import CONFIGS

REPLAY = {"hidden": [16, 16], "train_batch_size": 32, "warmup_steps": 500, "corrector_interval": 250}
SMALL = {
    "ppo": {"hidden": [16], "train_batch_size": 400, "policy_steps": 10, "value_steps": 10},
    "dqn": REPLAY | {"train_every": 100, "gradient_steps": 10},
    "sac": REPLAY | {"train_every": 100, "gradient_steps": 1},
} | {name: REPLAY | {"train_every": 50, "gradient_steps": 5} for name in ("ddpg", "td3", "ader")}


def small(name, env, *, seed=0, env_config=None, rewards=None, **training):
    config = CONFIGS[name]().environment(env, env_config=env_config or {})
    config.training(**SMALL[name] | training).debugging(seed=seed)
    return with_rewards(config, **rewards) if rewards else config


def assert_restored_copies_continue_exactly(original, build_another, folder):
    original.save_to_path(folder)
    state = pickle.dumps(original.get_state())
    expected = [original.train()["metrics"] for _ in range(2)]

    from_files, from_state = build_another(), build_another()
    from_files.restore_from_path(folder)
    from_state.set_state(pickle.loads(state))
    for restored in (from_files, from_state):
        continued = [restored.train()["metrics"] for _ in range(2)]
        assert continued == expected, (continued, expected)


def learner_of(algorithm):
    return algorithm.learner_group._learner
