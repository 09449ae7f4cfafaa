"""A checkpoint or a saved wrapper rebuilds what a part is made of, and runs nothing else."""

import collections
import functools
import io
import lzma
import os
import pickle
import random
import subprocess
from fractions import Fraction
from pathlib import Path

import gymnasium as gym
import numpy as np
import pandas as pd
import pytest
import torch
from scipy.interpolate import interp1d
from sklearn.ensemble import HistGradientBoostingRegressor, RandomForestRegressor
from sklearn.linear_model import Ridge
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import robust_rllib
from robust_rllib import CorrectedEnv, Corrector, Transitions
from robust_rllib.errors import InputError
from robust_rllib.runner.trial.resuming import require_savable
from robust_rllib.store.checkpoints import write_state
from robust_rllib.store.store import Store
from robust_rllib.store.unpickling import Allowed, Refused, unpickle

X = np.random.default_rng(0).normal(size=(60, 2))


class Call:
    def __init__(self, function, *arguments):
        self.call = function, arguments

    def __reduce__(self):
        return self.call

    def __call__(self):
        """So that it can stand for a function in another."""


def launch(command):
    """Of the user's own module, and no part of a corrector."""
    os.system(command)


def halve(rewards):
    return rewards / 2


class Note:
    def size(self):
        return 3


class Own(Corrector):
    def __init__(self):
        self.functions = [functools.partial(halve), torch.tanh, np.tanh, Note().size]

    def update(self, fresh):
        return {}

    def correct(self, batch):
        return batch.rewards


def again(state, part=Own):
    return unpickle(io.BytesIO(pickle.dumps(state, protocol=5)), Allowed.of([part], part().get_state))


def attacks(marker):
    command = f"touch {marker}"
    return [
        Call(os.system, command),
        Call(subprocess.run, ["touch", marker]),
        Call(eval, f"open({marker!r}, 'w')"),
        Call(open, marker, "w"),
        Call(launch, command),
        Call(functools.partial(os.system, command)),
        Call(np.save, marker, 1),
        Call(np.memmap, marker, "uint8", "w+", 0, 1),
        Call(torch.save, 1, marker),
        Call(torch.storage._load_from_bytes, pickle.dumps(Call(os.system, command), protocol=2)),
        Call(Call(getattr, pd.DataFrame(), "to_csv"), marker),
        Call(getattr, halve, "__globals__"),
        Call(np.ndarray, (1,), np.dtype(object), b"12345678"),
        Call(Store, marker),
        make_pipeline(Ridge(), memory=marker),
    ]


@pytest.mark.parametrize("number", range(len(attacks(""))))
def test_a_hostile_file_is_refused_and_changes_nothing(tmp_path, number):
    env, file = CorrectedEnv(gym.make("Pendulum-v1"), Own()), tmp_path / "saved.zip"
    with file.open("wb") as stream:
        write_state(stream, {"feed": attacks(str(tmp_path / "marker"))[number]})
    with pytest.raises(InputError, match=r"saved\.zip cannot be loaded"):
        env.load(file)
    assert list(tmp_path.iterdir()) == [file]


@pytest.mark.parametrize(
    ("module", "name"),
    [
        ("robust_rllib.policy.encoder", "os.system"),
        ("robust_rllib.rewards.perturbations.traces", "Path"),
        ("robust_rllib.rewards.sensor_faults", "np"),
        ("robust_rllib.rewards.interfaces", "ABC"),
        ("this", "s"),
    ],
)
def test_nothing_is_reached_through_an_allowed_module_or_imported(module, name, capsys):
    with pytest.raises(Refused):
        unpickle(io.BytesIO(f"\x80\x04c{module}\n{name}\n.".encode("latin-1")), Allowed())
    assert not capsys.readouterr().out


def test_what_a_users_part_is_built_with_comes_back():
    half, tanh, numpys, size = again(Own().get_state())["functions"]
    assert (half(4), tanh, numpys, size()) == (2, torch.tanh, np.tanh, 3)


def test_data_that_it_gathers_later_comes_back():
    plain = [collections.deque([1], 3), collections.defaultdict(list, a=[1]), {1}, 1j, range(2), np.float32(2)]
    assert again(plain) == plain
    for array in (X, X.T, X[::2], np.array(["a"]), np.array([{}, None])):
        np.testing.assert_array_equal(again(array), array, strict=True)
    for rng in (np.random.default_rng(1), np.random.RandomState(1), random.Random(1)):
        assert again(rng).random() == rng.random()
    pd.testing.assert_frame_equal(again(frame := pd.DataFrame({"x": X[:, 0], "kind": "a"})), frame)
    pd.testing.assert_series_equal(again(frame["x"]), frame["x"])


def test_a_network_and_its_optimiser_come_back():
    net = torch.nn.Sequential(torch.nn.Linear(2, 3), torch.nn.BatchNorm1d(3), torch.nn.Tanh())
    optimiser, inputs = torch.optim.Adam(net.parameters()), torch.tensor(X, dtype=torch.float32)
    net(inputs).sum().backward()
    optimiser.step()
    loaded, its_optimiser, generator = again([net, optimiser, torch.Generator().manual_seed(3)])
    assert torch.equal(loaded(inputs), net(inputs))
    assert its_optimiser.param_groups[0]["params"][0] is loaded[0].weight
    assert generator.initial_seed() == 3


@pytest.mark.parametrize(
    "model",
    [
        RandomForestRegressor(2),
        HistGradientBoostingRegressor(max_iter=2),
        KNeighborsRegressor(),
        make_pipeline(StandardScaler(), Ridge()),
    ],
    ids=type,
)
def test_a_fitted_estimator_comes_back(model):
    model.fit(X, X[:, 0])
    np.testing.assert_array_equal(again(model).predict(X), model.predict(X))


@pytest.mark.parametrize("name", ["AutoCorrector", "MRC", "GDRC", "RE", "DRC", "SR"])
def test_a_built_in_corrector_inside_a_users_comes_back(name):
    inner = getattr(robust_rllib, name)(*[robust_rllib.Bins(-3, 3, 4)] * (name in ("DRC", "SR")))
    rows = np.random.default_rng(0).normal(size=(1200, 2))
    batch = Transitions(observations=rows, actions=rows, next_observations=rows, rewards=rows[:, 0].clip(-2, 2))
    inner.update(batch)
    np.testing.assert_array_equal(again(inner).correct(batch), inner.correct(batch))


def test_another_packages_class_needs_listing_which_is_said_early():
    class Listing(Own):
        stored_classes = ["fractions", "scipy.interpolate"]

    with pytest.raises(InputError, match=r"for its 'share': it names fractions\.Fraction.*stored_classes"):
        require_savable("this trial", lambda: {"share": Fraction(1, 3)}, Allowed.of([Own], Own().get_state))
    assert again(Fraction(1, 3), Listing) == Fraction(1, 3)
    assert again(interp1d([0, 2], [0, 4]), Listing)(1) == 2


@pytest.mark.parametrize("load", [lambda file: unpickle(file, Allowed()), pickle.load], ids=["store", "RLlib"])
@pytest.mark.parametrize("version", [1, 5])
def test_built_in_correctors_that_a_users_part_held_in_a_release_go_on(version, load):
    """That release pickled each after one update on this batch, beside what it made of the first 50 rows."""
    rows = np.random.default_rng(0).normal(size=(1500, 1))
    rewards = np.where(np.arange(1500) % 7, rows[:, 0].clip(-2, 2), 3)
    batch = Transitions(rows, rows, rows, rewards)
    content = lzma.decompress(Path(__file__).with_name(f"held-in-format-{version}.pickle.xz").read_bytes())
    held = load(io.BytesIO(content))
    assert held.keys() >= {"RE", "DRC", "GDRC", "SR", "MRC"}
    for name, (corrector, corrected) in held.items():
        assert type(corrector) is getattr(robust_rllib, name)
        tolerance = 0.05 if name in ("MRC", "AutoCorrector") else 1e-5  # those have a new revision
        np.testing.assert_allclose(corrector.correct(batch.take(slice(50))), corrected, atol=tolerance, err_msg=name)
        corrector.update(batch)
        assert np.isfinite(corrector.correct(batch)).all()
