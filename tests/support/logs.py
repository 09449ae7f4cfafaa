"""Logs with known rewards and known faults, and the forms in which they are saved."""

import gzip
import io
import lzma
import zipfile

import numpy as np
import pandas as pd
from scipy.signal import lfilter
from streams import rng

COLUMNS = {"reward": "reward", "observations": "obs_*", "actions": "push", "episode": "episode"}
OPTIONS = [word for name, value in COLUMNS.items() for word in (f"--{name}", value)]


def clean_log(rows=8000, length=100, seed=0):
    """The reward is never zero, and depends on both the observation and the action."""
    draw = rng(seed)
    x, y = lfilter([0.6], [1, -0.8], draw.normal(size=(2, rows))).round(4)
    push = draw.uniform(-1, 1, rows).round(4)
    reward = (np.sin(x) + 0.5 * y - 2 * push**2 - 5).round(6)
    return pd.DataFrame({"episode": np.arange(rows) // length, "obs_x": x, "obs_y": y, "push": push, "reward": reward})


def with_faults(log):
    """The log with 2% of each kind of fault, and the name of each row's."""
    true, draws = log.reward.to_numpy(), rng(5).integers(50, size=len(log))
    kinds = np.select([draws == kind for kind in range(4)], ["missing", "dropout", "spike", "flip"], "")
    faulty = [-9999, 0, true - rng(6).uniform(3, 30, len(log)), -true]
    rewards = np.select([draws == kind for kind in range(4)], faulty, true)
    for start in range(333, len(log) - 20, 500):
        rewards[start : start + 11], kinds[start], kinds[start + 1 : start + 11] = true[start], "", "stuck"
    return log.assign(reward=rewards), kinds


def error_of(result, clean):
    return np.abs(result.cleaned.corrected_reward - clean.reward).mean()


def zipped(files, method=zipfile.ZIP_DEFLATED):
    with zipfile.ZipFile(packed := io.BytesIO(), "w") as archive:
        for name, content in files.items():
            archive.writestr(zipfile.ZipInfo(name), content, method)
    return packed.getvalue()


def npz_of(**arrays):
    np.savez_compressed(packed := io.BytesIO(), **arrays)
    return packed.getvalue()


PACKERS = {
    "gz": lambda content: gzip.compress(content, mtime=0),
    "xz": lambda content: lzma.compress(content, preset=0),
    "zip": lambda content: zipped({"../log.csv": content}),
}
