"""A user's subclass, named in an experiment file."""

import json

import pytest
from configs import SMALL
from trials import train

from robust_rllib.errors import InputError
from robust_rllib.reporting.caveats import trial_notes
from robust_rllib.runner.preflight import preflight
from robust_rllib.runner.trial.run import TrialRun
from robust_rllib.spec.experiment import load_experiment
from robust_rllib.store.plan import Plan
from robust_rllib.store.store import Store

pytestmark = pytest.mark.usefixtures("ray_session")


@pytest.fixture
def study(write):
    def load(*options, parent="ppo"):
        base = {"env": "Pendulum-v1", "env_steps": 800, "evaluation": {"episodes": 2}, "algorithm": SMALL[parent]}
        methods = ", ".join(f"m{index}: {option}" for index, option in enumerate(options))
        experiment = load_experiment(write(f"seeds: 1\nbase: {json.dumps(base)}\naxes: {{method: {{{methods}}}}}"))
        preflight(experiment)
        return experiment

    return load


def named(name, keys=""):
    return f'{{algorithm: {{type: "subclasses:{name}", {keys}}}}}'


def train_all(experiment, folder):
    store = Store(str(folder))
    return [train(trial, store) for trial in Plan(experiment, store).trials]


@pytest.mark.parametrize(("parent", "name"), [("ppo", "Same"), ("td3", "SameTD3")])
def test_an_empty_subclass_gives_exactly_its_parents_score(study, tmp_path, parent, name):
    experiment = study(f"{{algorithm: {{type: {parent}}}}}", named(name), parent=parent)
    built_in, own = train_all(experiment, tmp_path)
    assert own.id != built_in.id
    assert own.evaluation_returns == built_in.evaluation_returns
    assert own.deterministic == built_in.deterministic == (parent == "td3")
    assert trial_notes(Plan(experiment, Store(str(tmp_path)))) == []


def test_a_subclass_keeps_its_released_id(study):
    assert study(named("Same")).cells[0].trials([0])[0].id == "51c698b7f1e600d1"


@pytest.mark.parametrize("name", ["Scaled", "InRLlibsWay"])
def test_its_own_key_is_swept_and_a_zero_loss_does_not_learn(study, tmp_path, name):
    records = train_all(study(named(name, "scale: {grid: [0, 2]}")), tmp_path)
    still, learning = (Store(str(tmp_path)).curve(record.id) for record in records)
    assert (list(still["scale"]), list(learning["scale"])) == ([0, 0], [2, 2])
    assert list(still["kl"]) == pytest.approx([0, 0], abs=1e-6)
    assert abs(learning["kl"]).min() > 1e-5


def test_a_loss_without_a_gradient_is_reported(study, tmp_path):
    run = TrialRun(study(named("Detached")).cells[0].trials([0])[0], Store(str(tmp_path)), checkpoint_seconds=30)
    run.iterate()
    run.close()
    assert run.curve[0]["steps_without_gradient"] == SMALL["ppo"]["policy_steps"] + SMALL["ppo"]["value_steps"]
    assert ["a loss with no gradient" in each for each in run.warnings] == [True]


def test_a_typed_key_is_parsed_and_a_default_can_be_changed(study, tmp_path):
    (record,) = train_all(study(named("Scaled", "flipped: no")), tmp_path)
    assert list(Store(str(tmp_path)).curve(record.id)["flipped"]) == [0, 0]
    with pytest.raises(InputError, match="multiple of num_envs, which is 2"):
        study(named("Scaled", "train_batch_size: 401"))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ([named("Scaled", "scale: -1")], r"line 3: .*algorithm.scale: -1 is not valid"),
        ([named("Scaled", "scael: 1")], "Did you mean 'scale'"),
        ([named("InRLlibsWay", "flipped: no")], "could be a boolean or text"),
        ([named("ScaledLearner")], "Derive it from one of robust_rllib's PaperPPOConfig, "),
        ([named("Clipping")], "clip_rewards would have no effect"),
        ([named("Same"), named("Same")[:-1] + ", evaluation: {deterministic: true}}"], "scores them otherwise"),
    ],
)
def test_bad_keys_are_refused_before_training(study, options, message):
    with pytest.raises(InputError, match=message):
        study(*options)


def test_a_result_that_was_scored_otherwise_is_outdated(study, tmp_path):
    """A subclass of PPO has one id, whichever of its policies is scored."""
    default, explicit = study(named("Same")), study(named("Same")[:-1] + ", evaluation: {deterministic: true}}")
    for name, trained, other in (("stochastic", default, explicit), ("deterministic", explicit, default)):
        (record,) = train_all(trained, tmp_path / name)
        assert Plan(trained, Store(str(tmp_path / name))).outdated == {}
        (reason,) = Plan(other, Store(str(tmp_path / name))).outdated[record.id]
        assert "not scored on the" in reason
        assert name not in reason
