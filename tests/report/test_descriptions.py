"""An experiment in words."""

import string

import pytest

from robust_rllib.reporting.descriptions import legend_of, setup_of
from robust_rllib.reporting.results import Results
from robust_rllib.spec.algorithms import ALGORITHMS
from robust_rllib.spec.correctors import CORRECTORS
from robust_rllib.spec.experiment import load_experiment
from robust_rllib.spec.experiment_file import bundled_experiments
from robust_rllib.spec.perturbations import PERTURBATIONS
from robust_rllib.store.plan import Plan
from robust_rllib.store.store import Store

BASE = "base:\n  env: Pendulum-v1\n  env_steps: 8000\n  algorithm: {type: ppo}\n  reward_range: [-17, 0]\n"


@pytest.fixture
def results(write, tmp_path):
    return lambda text: Results(Plan(load_experiment(str(write(text))), Store(str(tmp_path / "store"))))


@pytest.mark.parametrize(
    ("noise", "words"),
    [
        ("null", "none added"),
        ("{type: clean}", "none added"),
        ("{type: dropout, rate: {grid: [0.07, 0.1, 0.5]}}", "7%, 10% or 50% of rewards read as zero"),
        (
            "{type: gcm, bins: 4, rate: 0.5, fold: true}",
            "50% of rewards move to another of 4 bins over [-17, 0], by a random confusion matrix (fold true)",
        ),
        (
            "{type: chain, steps: [{type: sign_flip, rate: 0.1}, {type: delay, lag: 2}]}",
            "10% of rewards change sign, then rewards come late, with a lag of 2",
        ),
        (
            "{type: confined, env_steps: [4000, null], steps: [{type: gaussian, sigma: 5}]}",
            "normal noise of standard deviation 5 is added, in a region or span only (env_steps [4,000, null])",
        ),
        ('{type: "mine:Hum", hertz: 50, note: "{rate}"}', "mine:Hum (hertz 50; note {rate})"),
    ],
)
def test_the_setup_says_what_noise_was_added(results, noise, words):
    setup = setup_of(results(f"{BASE}  perturbation: {noise}"))
    assert setup == f"PPO on Pendulum-v1 for 8,000 steps. Noise: {words}."


def test_every_built_in_part_has_words_that_name_only_its_own_keys():
    assert all(row.words for table in (ALGORITHMS, CORRECTORS, PERTURBATIONS) for row in table.values())
    for row in PERTURBATIONS.values():
        named = {key for _, key, _, _ in string.Formatter().parse(row.words) if key}
        assert named <= {*row.settings.model_fields, "reward_range"}


def test_each_method_is_spelt_out_once_and_each_label_says_what_it_sets(results):
    axes = """
axes:
  sensor: {good: {perturbation: {type: clean}}, bad: {perturbation: {type: dropout, rate: 0.3}}}
  method:
    A: {}
    B: {corrector: {type: re, steps: 5}}
    C: {corrector: {type: re}, trusted: {rate: 0.01}, algorithm: {lr: 0.01}}
"""
    assert legend_of(results(BASE + axes)) == [
        ("A", "proximal policy optimisation (PPO) with no corrector"),
        ("B", "PPO with reward estimation (RE), a regression to the observed reward; corrector.steps 5"),
        ("C", "PPO with the corrector re, given the true reward on 1% of the steps; algorithm.lr 0.01"),
        ("good", "noise: none added"),
        ("bad", "noise: 30% of rewards read as zero"),
    ]


def test_a_method_with_no_axis_is_spelt_out_too(results):
    assert legend_of(results(BASE)) == [("Method", "proximal policy optimisation (PPO) with no corrector")]


def test_a_grid_of_thousands_fits_a_caption(results):
    setup = setup_of(results(bundled_experiments()["mujoco-gcm"].read_text("utf-8")))
    assert "10%, 30%, 50% or 70% of rewards move to another of 6, 10 or 16 bins" in setup
    assert len(setup) < 300
