"""A trial that ends far below its own best is pointed out, and noise is not."""

import numpy as np
import pytest

from robust_rllib.reporting.collapses import Fall, collapse_notes, fall_of, may_have_fallen
from robust_rllib.store.records import TrustedUse

STEPS = np.arange(1, 61) * 4000.0
LEARNS = np.concatenate([np.linspace(-62, -12, 21), np.full(39, -12.0)])
FALLS = np.where(STEPS > 192_000, -32, LEARNS)
STUDY = "seeds: 2\nbase: {env: Reacher-v5, env_steps: 240_000, algorithm: {type: ppo}}"


def test_a_fall_by_hand():
    assert fall_of(STEPS, FALLS) == Fall(best=-12, best_step=96_000, end=-32, gain=47.5)
    assert fall_of(STEPS, np.where(STEPS > 192_000, -23, LEARNS)) is None  # under a quarter of the gain
    assert fall_of(STEPS, np.where((STEPS > 150_000) & (STEPS < 200_000), -50, LEARNS)) is None  # it recovered
    assert fall_of(STEPS, np.linspace(-100, -105, 60)) is None
    assert fall_of(STEPS, np.where(STEPS > 100_000, 100, 500)).end == 100  # it began at its best
    assert fall_of(STEPS[:9], np.repeat([0, 9, 0], 3)) is None


@pytest.mark.parametrize("count", [10, 20, 60, 500])
@pytest.mark.parametrize("kind", ["normal", "heavy tails", "rare successes", "rising"])
def test_noise_seldom_passes_for_a_fall(count, kind):
    rng, shape = np.random.default_rng(0), (300, count)
    curves = {
        "normal": rng.normal(size=shape),
        "heavy tails": rng.standard_t(2, shape),
        "rare successes": rng.binomial(5, 0.01, shape) / 5,
        "rising": np.linspace(0, 2, count) + rng.normal(size=shape),
    }[kind]
    assert np.mean([fall_of(np.arange(count), curve) is not None for curve in curves]) <= 0.02


def test_a_fall_shows_through_noise():
    curves = FALLS + np.random.default_rng(0).normal(0, 2, (100, 60))
    assert np.mean([fall_of(STEPS, curve) is not None for curve in curves]) >= 0.95


@pytest.mark.parametrize("name", ["clean_return", "observed_return", "evaluation_return"])
def test_a_record_rules_out_a_fall_only_if_no_return_shows_one(name):
    def rows(returns):
        return [
            {"env_steps": 1},
            *({"env_steps": step, name: value} for step, value in zip(STEPS, returns, strict=True)),
        ]

    assert may_have_fallen(rows(FALLS)) and not may_have_fallen(rows(LEARNS))


def store_with(fill, write, folder, score, **columns):
    """Seed 1 has these columns, and seed 0 learns."""
    plan = fill(folder, write(STUDY), lambda trial: score if trial.seed else -12)
    for trial, own in zip(plan.trials, ({"observed_return": LEARNS}, columns), strict=True):
        rows = zip(STEPS, *own.values(), strict=True)
        plan.store.write_curve(trial.id, [dict(zip(["env_steps", *own], row, strict=True)) for row in rows])
    return plan


def test_the_report_names_the_trial_its_figures_and_a_remedy(fill, write, tmp_path, command):
    plan = store_with(fill, write, tmp_path / "store", -33.7, observed_return=FALLS)
    sentence = (
        f"The trial seed=1 ({plan.trials[1].id[:8]}) ended far below its own best. Its training return was -12.0 "
        "around step 96,000 and -32.0 at the end, and its final policy scores -33.7."
    )
    output = command("report", write(STUDY), "--storage", tmp_path / "store")[1]
    assert sentence in output and "evaluation.keep_best" in output and output.count("ended far below") == 1
    assert sentence in (tmp_path / "store/reports/study/index.html").read_text()


def test_better_evidence_overrules_the_training_return(fill, write, tmp_path):
    assert not collapse_notes(store_with(fill, write, tmp_path / "a", -11, observed_return=FALLS))
    plan = store_with(fill, write, tmp_path / "b", -32, observed_return=LEARNS, evaluation_return=FALLS)
    assert "Its evaluation return was -12.0" in collapse_notes(plan)[0]
    plan = store_with(fill, write, tmp_path / "c", -32, observed_return=FALLS)
    record = plan.records[plan.trials[1].id]
    plan.records[record.id] = record.model_copy(update={"trusted": TrustedUse(count=9, differing=5)})
    assert not collapse_notes(plan)
