"""RLlib's hooks and settings either take effect or are refused."""

import itertools

import numpy as np
import pytest
import torch
from configs import SMALL, learner_of, small
from ray import tune
from ray.rllib.algorithms.ppo.torch.ppo_torch_learner import PPOTorchLearner
from ray.rllib.callbacks.callbacks import RLlibCallback
from ray.rllib.connectors.common import NumpyToTensor
from ray.rllib.core.rl_module.rl_module import RLModuleSpec
from subclasses import Scaled

from robust_rllib import PaperPPOConfig, PPOLearner, TD3Learner
from robust_rllib.errors import InputError, NonFiniteError


def config_with(name, **methods):
    config = small(name, "CartPole-v1" if name == "dqn" else "Pendulum-v1")
    return config.learners(learner_class=type("Mine", (config.learner_class,), methods))


def owner(parameter_name):
    return parameter_name.partition(".")[0]


def moved_by_training(algorithm):
    """The module's networks and own parameters that an iteration changes."""
    nets = learner_of(algorithm).nets
    before = {name: weights.detach().clone() for name, weights in nets.named_parameters()}
    algorithm.train()
    return {owner(name) for name, weights in nets.named_parameters() if not torch.equal(weights, before[name])}


@pytest.mark.parametrize("name", SMALL)
def test_the_loss_hook_is_what_trains(build, name):
    def times(factor):
        def loss(self, **arguments):
            return factor * super(type(self), self).compute_loss_for_module(**arguments)

        return build(config_with(name, compute_loss_for_module=loss))

    trained = times(1)
    trainable = {owner(key) for key, weights in learner_of(trained).nets.named_parameters() if weights.requires_grad}
    assert moved_by_training(trained) >= trainable
    assert moved_by_training(times(0)) == set()
    assert moved_by_training(build(config_with(name, compute_loss_for_module=lambda self, **_: 0.0))) == set()


@pytest.mark.parametrize(
    ("name", "output", "moved"),
    [
        ("ppo", "vf_preds", {"value"}),
        ("ppo", "entropy", {"log_std"}),
        ("td3", "policy_q", {"actor", "target_actor"}),
        ("sac", "policy_q", {"actor"}),
    ],
)
def test_a_loss_that_ignores_the_phase_moves_only_its_own_network(build, name, output, moved):
    def loss(self, *, fwd_out, **_):
        with torch.no_grad():  # as a metric would, before the loss reads it
            fwd_out[output].mean()
        return fwd_out[output].mean()

    assert moved_by_training(build(config_with(name, compute_loss_for_module=loss))) == moved


@pytest.mark.parametrize("name", SMALL)
@pytest.mark.parametrize(
    "methods",
    [
        {"compute_losses": lambda self, **_: {"default_policy": torch.zeros(())}},
        {"compute_gradients": lambda self, losses: {}},
        {"postprocess_gradients_for_module": lambda self, **_: {}},
        {"apply_gradients": lambda self, gradients: None},
    ],
    ids=lambda methods: next(iter(methods)),
)
def test_each_hook_on_the_way_to_a_step_can_stop_it(build, name, methods):
    assert moved_by_training(build(config_with(name, **methods))) == set()


def test_an_optimiser_of_ones_own_follows_its_schedule(build):
    calls = []

    class Mine(TD3Learner):
        def configure_optimizers_for_module(self, module_id, config=None):
            parameters = self.get_parameters(self.module[module_id])
            schedule = [[0, 1e-2], [2000, 0]]
            optimizer = torch.optim.SGD(parameters)
            self.register_optimizer(optimizer=optimizer, params=parameters, lr_or_lr_schedule=schedule)

        def before_gradient_based_update(self, *, timesteps):
            calls.append(timesteps["num_env_steps_sampled_lifetime"])

    algorithm = build(small("td3", "Pendulum-v1").learners(learner_class=Mine))
    assert moved_by_training(algorithm) >= {"actor", "critics"}
    assert calls == list(range(550, 1001, 50))
    assert learner_of(algorithm).get_optimizer().param_groups[0]["lr"] == pytest.approx(5e-3)


class WithExtra(PaperPPOConfig.module_class):
    def setup(self):
        super().setup()
        self.extra = torch.nn.Parameter(torch.zeros(1))

    def _forward_train(self, batch, **keywords):
        out = super()._forward_train(batch, **keywords)
        out["miss"] = (self.extra - 1).square().sum()
        return out


def test_a_module_may_add_parameters_and_outputs(build):
    class Mine(PPOLearner):
        def configure_optimizers_for_module(self, module_id, config=None):
            super().configure_optimizers_for_module(module_id, config)
            extra = [self.module[module_id].extra]
            self.register_optimizer(optimizer_name="extra", optimizer=torch.optim.SGD(extra, 0.25), params=extra)

        def compute_loss_for_module(self, *, fwd_out, **others):
            return super().compute_loss_for_module(fwd_out=fwd_out, **others) + fwd_out["miss"]

    algorithm = build(ppo().rl_module(rl_module_spec=RLModuleSpec(WithExtra)).learners(learner_class=Mine))
    algorithm.train()
    assert learner_of(algorithm).nets.extra.item() == pytest.approx(1, abs=1e-3)


def test_a_logged_metric_is_the_mean_of_its_own_iteration(build):
    calls = itertools.count(1)

    def loss(self, **arguments):
        result = PPOLearner.compute_loss_for_module(self, **arguments)
        if self.phase == "value" and (call := next(calls)) <= 6:
            self.metrics.log_value("own_loss", result * 0 + call)
        return result

    algorithm = build(config_with("ppo", compute_loss_for_module=loss).training(value_steps=3))
    assert [algorithm.train()["metrics"].get("own_loss") for _ in range(3)] == [2, 5, None]


@pytest.mark.slow
def test_tune_keeps_a_subclass_and_searches_its_key(ray_session, tmp_path):
    space = Scaled().environment("Pendulum-v1").training(**SMALL["ppo"], scale=tune.grid_search([3]))
    run_config = tune.RunConfig(stop={"training_iteration": 1}, storage_path=str(tmp_path), verbose=0)
    [result] = tune.Tuner("PaperPPO", param_space=space, run_config=run_config).fit()
    assert result.metrics["metrics"]["scale"] == 3


@pytest.mark.parametrize(
    ("loss", "error", "message"),
    [
        (lambda self, *, fwd_out, **_: fwd_out["vf_preds"], InputError, "a loss must be one number"),
        (lambda self, *, fwd_out, **_: fwd_out["vf_preds"].mean() * np.nan, NonFiniteError, "value loss"),
        (lambda self, *, fwd_out, **_: fwd_out["vf_preds"].mean() + np.nan, NonFiniteError, "loss in the phase"),
        (lambda self, *, fwd_out, **_: fwd_out["values"], KeyError, "outputs are action_dist_inputs, vf_preds"),
    ],
)
def test_a_bad_loss_is_named(build, loss, error, message):
    with pytest.raises(error, match=message):
        build(config_with("ppo", compute_loss_for_module=loss)).train()


def ppo():
    return small("ppo", "Pendulum-v1")


class OnEpisode(RLlibCallback):
    def on_episode_end(self, **_):
        pass


class OwnActing(PaperPPOConfig.module_class):
    def _forward_exploration(self, batch, **_):
        return {}


def add_connector(self):
    PPOLearner.build(self)
    self._learner_connector.prepend(NumpyToTensor())


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: ppo().environment(clip_rewards=1.0), "clip_rewards would have no effect"),
        (lambda: ppo().environment(normalize_actions=True), r"environment\(normalize="),
        (lambda: ppo().env_runners(rollout_fragment_length=10), "Use train_batch_size"),
        (lambda: ppo().env_runners(explore=False), "evaluation_config"),
        (lambda: ppo().framework(torch_compile_learner=True), "torch_compile_learner"),
        (lambda: ppo().update_from_dict({"num_epochs": 3}), "num_epochs"),
        (lambda: ppo().update_from_dict({"model": {"fcnet_hiddens": [8]}}), "hidden="),
        (lambda: ppo().offline_data(output="episodes"), "output"),
        (lambda: ppo().learners(learner_connector=lambda *_: []), "learner_connector"),
        (lambda: ppo().callbacks(OnEpisode), "OnEpisode.on_episode_end"),
        (lambda: ppo().callbacks(on_sample_end=print), "on_sample_end"),
        (lambda: ppo().learners(learner_class=PPOTorchLearner), "Derive it from PPOLearner"),
        (lambda: ppo().rl_module(rl_module_spec=RLModuleSpec(OwnActing)), "OwnActing._forward_exploration"),
        (lambda: ppo().rl_module(rl_module_spec=RLModuleSpec(model_config={"hidden": [8]})), "rl_module_spec"),
        (lambda: ppo().rl_module(rl_module_spec=RLModuleSpec(WithExtra)), "no optimiser .* parameter extra"),
        (lambda: config_with("ppo", _update=print), "Mine._update"),
        (lambda: config_with("ppo", build=add_connector), "adds a learner connector"),
    ],
)
def test_what_would_have_no_effect_is_refused(build, make, message):
    with pytest.raises(InputError, match=message):
        build(make())


def test_callbacks_on_results_run(build):
    seen = []

    class OnResult(RLlibCallback):
        def on_train_result(self, *, result, **_):
            seen.append(result["training_iteration"])

    build(ppo().callbacks(OnResult)).train()
    assert seen == [1]
