"""What speed.py and time_split.py time."""

NOISE = {"reward_range": [0.5, 6.5], "perturbation": {"type": "gcm", "bins": 10, "rate": 0.5}}
# Without the KL stop, PPO takes all 80 policy steps, as the peers do.
PPO = {"type": "ppo", "max_kl": None}
WARMUP_STEPS = 1000


def _actor_critic(name, **keys):
    return {"algorithm": {"type": name, "warmup_steps": WARMUP_STEPS} | keys}


#: By group and then by name, the keys of a setting. Those without an `env` train on --env.
GROUPS = {
    "ppo": {
        "PPO": {"algorithm": PPO},
        **{
            f"PPO with {name.upper()}": {"algorithm": PPO, "corrector": {"type": name}} | NOISE
            for name in ("drc", "gdrc", "mrc")
        },
    },
    "td3": {
        "TD3": _actor_critic("td3"),
        "TD3, 20 updates after 20 steps": _actor_critic("td3", train_every=20, gradient_steps=20),
        "ADER": _actor_critic("ader"),
    },
    "sac": {"SAC": _actor_critic("sac")},
    "dqn": {"DQN": {"algorithm": {"type": "dqn"}, "env": "CartPole-v1"}},
    "bfloat16": {f"{name.upper()} in bfloat16": _actor_critic(name, precision="bfloat16") for name in ("td3", "ader")},
}
ROWS = {name: keys for rows in GROUPS.values() for name, keys in rows.items()}
