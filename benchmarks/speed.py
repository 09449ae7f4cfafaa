"""Environment steps per CPU-second on one core, as a ratio to Stable-Baselines3 in the same run.

Every contender is built and warmed up first. They then take turns at short stretches of training,
so that a slow minute of the machine falls on all alike. Keep the other cores quiet.
"""

import argparse
import logging
import statistics
import tempfile
import time

import gymnasium as gym
from peers import sb3_dqn, sb3_ppo, sb3_td3

from robust_rllib.nets.kernels import limit_threads
from robust_rllib.runner.cluster.connection import connected
from robust_rllib.spec.trial import Setting, Trial
from robust_rllib.store.store import Store

NOISE = {"reward_range": [0.5, 6.5], "perturbation": {"type": "gcm", "bins": 10, "rate": 0.5}}
# Without the KL stop, PPO takes all 80 policy steps, as Stable-Baselines3 does.
PPO = {"type": "ppo", "max_kl": None}


def ours(store, env, algorithm, iterations=1, **rewards):
    """A trial as `run` trains it: RLlib's Algorithm, the connectors, the learner and the metrics."""
    from robust_rllib.runner.trial.run import TrialRun

    setting = Setting(env=env, algorithm=algorithm, env_steps=50_000 if "CartPole" in env else 10**7, **rewards)
    run = TrialRun(Trial(setting, 0, {}), store, checkpoint_seconds=10**9)

    def stretch():
        before = run.env_steps
        for _ in range(iterations):
            run.iterate()
        return run.env_steps - before

    return stretch


def peer(agent, steps):
    def stretch():
        before = agent.num_timesteps
        agent.learn(steps, reset_num_timesteps=False)
        return agent.num_timesteps - before

    return stretch


def stock_rllib_ppo(env):
    from ray.rllib.algorithms.ppo import PPOConfig

    config = PPOConfig().environment(env).env_runners(num_env_runners=0, num_envs_per_env_runner=16)
    config.training(train_batch_size_per_learner=4000, minibatch_size=4000, num_epochs=80, use_kl_loss=False)
    config.training(shuffle_batch_per_epoch=False, lambda_=0.97)
    config.rl_module(model_config={"fcnet_hiddens": [64, 32], "vf_share_layers": False, "free_log_std": True})
    algorithm = config.build_algo()
    return lambda: algorithm.train()["env_runners"]["num_env_steps_sampled"]


def bare_environment(env_id):
    env = gym.make(env_id)
    env.reset(seed=0)
    actions = [env.action_space.sample() for _ in range(4000)]

    def stretch():
        for action in actions:
            if any(env.step(action)[2:4]):
                env.reset()
        return len(actions)

    return stretch


def contenders(group, store, env):
    """The peer comes first."""
    if group == "ppo":
        rows = {"SB3 PPO": peer(sb3_ppo(env), 4000), "PPO": ours(store, env, PPO)}
        for name in ("drc", "gdrc", "mrc"):
            rows[f"PPO with {name.upper()}"] = ours(store, env, PPO, **NOISE, corrector={"type": name})
        return rows | {"Stock RLlib PPO": stock_rllib_ppo(env), "The environment alone": bare_environment(env)}
    if group == "td3":
        rows = {"SB3 TD3": peer(sb3_td3(env, warmup_steps=1000), 1000)}
        return rows | {name.upper(): ours(store, env, {"type": name, "warmup_steps": 1000}) for name in ("td3", "ader")}
    return {"SB3 DQN": peer(sb3_dqn("CartPole-v1"), 2048), "DQN": ours(store, "CartPole-v1", {"type": "dqn"}, 2)}


def race(rows, repeats):
    rates = {name: [] for name in rows}
    for _ in range(1 + repeats):
        for name, stretch in rows.items():
            started = time.process_time()
            rates[name].append(stretch() / (time.process_time() - started))
    return {name: measured[1:] for name, measured in rates.items()}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--groups", nargs="+", choices=["ppo", "td3", "dqn"], default=["ppo", "td3", "dqn"])
    parser.add_argument("--env", default="Hopper-v5", help="for PPO and TD3")
    parser.add_argument("--repeats", type=int, default=5)
    arguments = parser.parse_args()
    limit_threads(1)
    logging.disable(logging.WARNING)
    print("| | Steps per CPU-second | Ratio to SB3 | Lowest and highest ratio |\n|---|---:|---:|---:|")
    with connected(None), tempfile.TemporaryDirectory() as folder:
        for group in arguments.groups:
            rates = race(contenders(group, Store(folder), arguments.env), arguments.repeats)
            peer_rates = next(iter(rates.values()))
            for name, measured in rates.items():
                ratios = [own / other for own, other in zip(measured, peer_rates, strict=True)]
                medians = f"{statistics.median(measured):,.0f} | {statistics.median(ratios):.2f}"
                print(f"| {name} | {medians} | {min(ratios):.2f} to {max(ratios):.2f} |", flush=True)


if __name__ == "__main__":
    main()
