"""A larger budget goes on from a kept checkpoint; the best policy is kept beside the last; all can be saved."""

import json

import pytest
from command import cli
from numpy.testing import assert_array_equal, assert_equal
from trials import train, trial

from robust_rllib.errors import InputError
from robust_rllib.runner.preflight import preflight
from robust_rllib.runner.trial.imports import Imports
from robust_rllib.runner.trial.run import TrialRun
from robust_rllib.spec.experiment import load_experiment
from robust_rllib.store.redo import Redo, Scope
from robust_rllib.store.store import Store

pytestmark = pytest.mark.usefixtures("ray_session")

NOISY = {
    "reward_range": [-12, 2],
    "perturbation": {"type": "gcm", "bins": 4, "rate": 0.3},
    "corrector": {"type": "drc", "steps": 2},
    "evaluation": {"episodes": 2, "every": 700, "keep_best": True},
}
TIMES = {"timestamp", "steps_per_cpu_second", "cpu_seconds", "finished_at"}


@pytest.mark.parametrize(
    ("algorithm", "keys", "smaller", "larger", "kept_at"),
    [
        ("ppo", {}, 1000, 2400, 1200),
        ("ppo", {}, 1000, 1100, 1200),
        ("ader", {}, 1000, 2345, 1000),
        ("sac", {}, 1234, 2000, 1000),
        ("dqn", {"env": "CartPole-v1", "training": {"exploration_steps": 1500, "train_every": 64}}, 2000, 3000, 1024),
    ],
)
def test_a_continued_trial_equals_an_uninterrupted_one(tmp_path, algorithm, keys, smaller, larger, kept_at):
    store, fresh = Store(str(tmp_path / "continued")), Store(str(tmp_path / "fresh"))
    shorter, longer = (trial(algorithm, env_steps=steps, **NOISY | keys) for steps in (smaller, larger))
    first = train(shorter, store, keep_checkpoint=True)
    continued, whole = train(longer, store), train(longer, fresh)
    assert (continued.continued_from, whole.continued_from) == (kept_at, None)
    assert store.curve(longer.id)["timestamp"][0] < first.finished_at
    assert store.record(shorter.id) == first
    assert continued.model_dump(exclude=TIMES) == whole.model_dump(exclude=TIMES) | {"continued_from": kept_at}
    assert_equal(*({k: v for k, v in each.curve(longer.id).items() if k not in TIMES} for each in (store, fresh)))
    for kind in ("policies", "best-policies"):
        assert_equal(store.arrays(kind, longer.id), fresh.arrays(kind, longer.id))


@pytest.mark.parametrize(
    ("keys", "why"),
    [
        ({"algorithm": "dqn", "env": "CartPole-v1"}, "exploration is spread over a share of the budget"),
        ({"keep_states": 5}, "keep_states draws"),
        ({"corrector": {"type": "toys:Zeros"}}, "since the code of "),
    ],
)
def test_a_trial_that_would_differ_starts_afresh_and_says_why(tmp_path, monkeypatch, keys, why):
    store = Store(str(tmp_path))
    train(trial(env_steps=2000, **keys), store, keep_checkpoint=True)
    monkeypatch.setattr(Imports, "fingerprint", lambda *_: "edited")
    run = TrialRun(trial(env_steps=3000, **keys), store, checkpoint_seconds=1000)
    run.close()
    assert run.env_steps == 0
    assert [why in warning for warning in run.warnings] == [True]


def test_neither_a_smaller_budget_nor_redo_all_uses_a_kept_checkpoint(tmp_path):
    store = Store(str(tmp_path))
    train(trial(env_steps=800), store, keep_checkpoint=True)
    assert train(trial(env_steps=400), store).env_steps == 400
    assert train(trial(env_steps=1200), store, redo=Redo(store, Scope.ALL)).continued_from is None


@pytest.mark.slow
def test_the_best_policy_is_kept_and_the_score_stays_the_last_ones(write, tmp_path):
    path = write("""\
keep_checkpoints: true
base:
  env: "toys:Aim-v0"
  env_steps: 1200
  evaluation: {episodes: 3, every: 400, keep_best: true, deterministic: true}
  algorithm: {type: ppo, train_batch_size: 400, gamma: 0, lr: 0.01, max_kl: null, policy_steps: 10}
  perturbation: {type: "toys:Turncoat", after: 200}
""")
    options = [path, "--storage", tmp_path, "--set", "env_steps=2400"]
    assert cli("run", *options[:3]).returncode == 0
    assert "continued from 1,200 steps" in cli("run", *options).stdout
    last, best = (json.loads(cli("evaluate", *options, "--json", *flag).stdout) for flag in ([], ["--best"]))
    store = Store(str(tmp_path))
    record, curve = store.record(last["trial_id"]), store.curve(last["trial_id"])
    assert last["return"] == record.score < record.best.score == pytest.approx(best["return"])
    assert record.best.score == curve["evaluation_return"].max()
    assert record.best.env_steps == curve["env_steps"][curve["evaluation_return"].argmax()] <= 1200
    assert cli("export", *options, "--best", cwd=tmp_path).returncode == 0
    assert (tmp_path / f"{record.id}-best.onnx").exists()


def test_keeping_the_best_changes_no_training_and_needs_evaluations(tmp_path, write):
    store = Store(str(tmp_path))
    plain, kept = (train(trial(evaluation={"every": 400, "episodes": 1, "keep_best": k}), store) for k in (False, True))
    assert plain.id != kept.id
    assert_array_equal(store.curve(plain.id)["evaluation_return"], store.curve(kept.id)["evaluation_return"])
    assert "has no best policy" in cli("export", plain.id, "--best", "--storage", tmp_path).stderr
    with pytest.raises(InputError, match=r"keep_best: .* Set evaluation\.every"):
        load_experiment(write("base: {env: a, env_steps: 1, algorithm: {type: ppo}, evaluation: {keep_best: true}}"))


@pytest.mark.parametrize(
    ("part", "cause"),
    [
        ('corrector: {type: "toys:Holds", what: lambda}', "for its 'held'.*lambda"),
        ('corrector: {type: "toys:Holds", what: lock}', "lock"),
        ('perturbation: {type: chain, steps: [{type: "toys:Holds", what: lambda}]}', "lambda"),
    ],
)
def test_a_part_that_cannot_be_saved_is_refused_before_training(write, part, cause):
    experiment = load_experiment(
        write(f"base:\n  env: CartPole-v1\n  env_steps: 9\n  algorithm: {{type: ppo}}\n  {part}")
    )
    with pytest.raises(InputError, match=f"line 5: .*cannot be saved in a checkpoint.*{cause}.*get_state"):
        preflight(experiment)


def test_state_that_a_first_update_builds_is_checked_then(tmp_path):
    own = trial(corrector={"type": "toys:Holds", "what": "nothing yet"})
    run = TrialRun(own, Store(str(tmp_path)), checkpoint_seconds=1000)
    with pytest.raises(InputError, match=r"cannot be saved in a checkpoint, for its '.*corrector\.held'"):
        run.iterate()
    run.close()
