"""Logs in which a tenth of the rewards are corrupted, in equal parts by five kinds of fault."""

import numpy as np
import pyarrow.csv
from scipy.signal import lfilter

RUN_ROWS = 20
#: Those of `audit`, for a log that `write_log` wrote.
OPTIONS = ["--reward", "reward", "--observations", "obs_*", "--actions", "action_*", "--episode", "episode"]


def with_mixed_faults(clean, rng, share=0.1):
    """Markers of -9999, dropouts, spikes of 1 to 10 standard deviations, sign flips, and stuck runs."""
    rewards, draws, each = clean.astype(float), rng.random(len(clean)), share / 5
    marked, dropped, spiked, flipped = (draws // each == kind for kind in range(4))
    rewards[marked], rewards[dropped], rewards[flipped] = -9999, 0, -clean[flipped]
    rewards[spiked] += rng.choice([-1, 1], spiked.sum()) * rng.uniform(1, 10, spiked.sum()) * clean.std()
    for start in rng.integers(len(clean) - RUN_ROWS - 1, size=round(each * len(clean) / RUN_ROWS)):
        rewards[start : start + RUN_ROWS + 1] = clean[start]
    return rewards


def write_log(path, rows):
    """24 observations, 4 actions, the episode and the reward, all at full precision."""
    rng = np.random.default_rng(0)
    states = lfilter([0.3], [1, -0.95], rng.normal(size=(24, rows)))
    actions = rng.uniform(-1, 1, (4, rows))
    clean = np.sin(states[0]) + states[1] * states[2] / 2 - np.abs(states[3]) - 0.3 * np.sum(actions**2, 0)
    columns = {f"obs_{at}": each for at, each in enumerate(states)}
    columns |= {f"action_{at}": each for at, each in enumerate(actions)}
    columns |= {"episode": np.arange(rows) // 500, "reward": with_mixed_faults(clean, rng)}
    pyarrow.csv.write_csv(pyarrow.table(columns), path)
