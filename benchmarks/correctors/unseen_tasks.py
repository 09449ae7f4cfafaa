"""The tasks and noises on which `trust.py` judges the correctors."""

import dataclasses
from dataclasses import dataclass, field

import gymnasium as gym
import numpy as np
import pandas as pd

from robust_rllib.environments.actions import action_features
from robust_rllib.environments.checked_env import CheckedEnv
from robust_rllib.rewards.base import Context, apply
from robust_rllib.rewards.bins import Bins
from robust_rllib.rewards.perturbations.combinations import Chain, Confined
from robust_rllib.rewards.perturbations.noise import GCM, Gaussian, Uniform, random_confusion_matrix
from robust_rllib.rewards.perturbations.sensor_faults import Delay, Detector, Drift, Dropout, SignFlip, Stuck, Trace
from robust_rllib.spec.seeding import stream

ROWS = 24_000
TRAINING_STEPS = 96_000  # of which every fourth batch is kept, so the policy improves along the stream


@dataclass(frozen=True)
class Task:
    env: str
    trained: bool = False
    set_aside: bool = False
    rare_reward: float | None = None  # the sparse one that the task is about
    kwargs: dict = field(default_factory=dict)


#: Those set aside played no part in tuning. One that comes to do so loses the mark, and a new task takes its place.
TASKS = {
    "Taxi": Task("Taxi-v3", rare_reward=20),
    "Blackjack": Task("Blackjack-v1"),
    "CliffWalking": Task("CliffWalking-v1"),
    "FrozenLake": Task("FrozenLake-v1", trained=True, rare_reward=1),
    "CartPole": Task("CartPole-v1", rare_reward=-1, kwargs={"sutton_barto_reward": True}),
    "Pendulum": Task("Pendulum-v1", trained=True),
    "Swimmer": Task("Swimmer-v5"),
    "InvertedDoublePendulum": Task("InvertedDoublePendulum-v5", trained=True),
    "Ant": Task("Ant-v5"),
    "Humanoid": Task("Humanoid-v5"),
    "Acrobot": Task("Acrobot-v1", trained=True, rare_reward=0),
    "InvertedPendulum": Task("InvertedPendulum-v5", trained=True, set_aside=True, rare_reward=0),
    "BipedalWalker": Task("BipedalWalker-v3", set_aside=True, rare_reward=-100),
    "CliffWalkingSlippery": Task("CliffWalkingSlippery-v1", set_aside=True),
    "LunarLander": Task("LunarLander-v3", trained=True, set_aside=True, kwargs={"enable_wind": True}),
    "Pusher": Task("Pusher-v5", trained=True),
    "MountainCarContinuous": Task("MountainCarContinuous-v0", set_aside=True),
    "HumanoidStandup": Task("HumanoidStandup-v5", set_aside=True),
}


def play_randomly(task):
    env = CheckedEnv(gym.make(task.env, **task.kwargs))
    env.action_space.seed(0)
    observation, rows = env.reset(seed=0)[0], []
    for _ in range(ROWS):
        action = env.action_space.sample()
        following, reward, terminated, truncated, _ = env.step(action)
        rows.append((observation, action, following, reward, terminated or truncated, terminated))
        observation = env.reset()[0] if terminated or truncated else following
    observations, actions, *rest = map(np.array, zip(*rows, strict=True))
    return observations, action_features(env.action_space, actions), *rest


def train(task):
    from robust_rllib import PaperPPOConfig  # a cached run needs no Ray

    config = PaperPPOConfig().environment(task.env, env_config=task.kwargs).training(train_batch_size=2000)
    algo, kept = config.debugging(seed=0).build_algo(), []
    for batch in range(TRAINING_STEPS // 2000):
        algo.train()
        if batch % 4 == 3:
            ends = algo.latest.batch["terminateds"] | algo.latest.batch["truncateds"]
            kept.append((*dataclasses.astuple(algo.latest.transitions())[:4], ends, algo.latest.batch["terminateds"]))
    algo.stop()
    return [np.concatenate(column) for column in zip(*kept, strict=True)]


def recording(name, cache, tasks=TASKS):
    """Observations, actions, next observations, clean rewards, episode ends, and those that are terminations."""
    path, task = cache / f"{name}.npz", tasks[name]
    if not path.exists():
        np.savez(path, *(train if task.trained else play_randomly)(task))
    with np.load(path) as columns:
        return list(columns.values())


def recorded_errors(path, column):
    """Raw readings less the corrected ones, in standard deviations of the corrected."""
    table = pd.read_csv(path)
    table = table[table[f"{column}_cor"] != -9999].dropna(subset=[column, f"{column}_cor"])
    return ((table[column] - table[f"{column}_cor"]) / table[f"{column}_cor"].std()).to_numpy()


def false_bonuses(observations, spread, rng):
    """Half the time, in the upper quarter of the observation that varies most."""
    column = int(observations.std(0).argmax())
    values = observations[:, column]
    above = values[values > np.quantile(values, 0.75)]
    region = {column: (float(above.min() if len(above) else values.max()), None)}
    return Confined([Detector(0.5, 0, 3 * spread, np.inf, rng=rng)], region, {}, None)


#: The noises that depend on neither state nor time.
PLAIN = ("Gaussian", "Replaced", "Confusion", "Sign flips", "Dropouts")
RIVER = {"River pH": "ph", "River stage": "stage", "River temperature": "temp"}
NOISES = ("Clean", *PLAIN, "Stuck", "Drift", "Delay", "False bonuses", *RIVER)


def observe(noise, name, columns, river):
    """Each task has its own random numbers, and starts at its own row of a recorded trace."""
    observations, actions, following, clean, ends, _ = columns
    rng, spread, span = stream(0, f"benchmark {name} {noise}"), clean.std(), (clean.min(), clean.max())
    perturbation = {
        "Clean": lambda: Chain([]),
        "Gaussian": lambda: Gaussian(spread, rng=rng),
        "Replaced": lambda: Uniform(0.4, *span, rng=rng),
        "Confusion": lambda: GCM(Bins(*span, 6), random_confusion_matrix(6, 0.3, rng), rng=rng),
        "Sign flips": lambda: SignFlip(0.2, rng=rng),
        "Dropouts": lambda: Dropout(0.2, rng=rng),
        "Stuck": lambda: Stuck(0.3, rng=rng),
        "Drift": lambda: Drift(spread, rng=rng),
        "Delay": lambda: Delay(2),
        "False bonuses": lambda: false_bonuses(observations, spread, rng),
    }.get(noise, lambda: Trace(recorded_errors(river, RIVER[noise]), spread, rng.integers(ROWS)))()
    context = Context(
        observations, actions, following, ends, np.zeros_like(ends), np.arange(len(clean)), np.roll(ends, 1)
    )
    return apply(perturbation, clean.astype(float), context)
