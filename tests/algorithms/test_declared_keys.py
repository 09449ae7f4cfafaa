"""Which keys and methods of a subclass are accepted, warned of and refused."""

import pytest
from ray.rllib.callbacks.callbacks import RLlibCallback

from robust_rllib import PaperDQNConfig, PaperPPOConfig, PPOLearner
from robust_rllib.errors import InputError


def derived(parent=PaperPPOConfig, types=(), **body):
    return type("Mine", (parent,), body | {"__annotations__": dict.fromkeys(types, float), "__module__": __name__})


def with_learner(types=(), keys=(), **methods):
    return derived(types=types, default_learner_class=derived(PPOLearner, **methods), **dict(keys))()


def loss(self, **arguments):
    return PPOLearner.compute_loss_for_module(self, **arguments)


def with_hook(methods=(), **keys):
    return with_learner(list(keys), keys, compute_loss_for_module=loss, **dict(methods))


def in_rllibs_way(**keys):
    config = derived()()
    vars(config).update(keys)
    return config


def compute_values(self, batch):
    return super(type(self), self).compute_values(batch)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: derived(types=["lambda_"], lambda_=0.1)(), "Mine.lambda_ would have no effect"),
        (lambda: derived(lambda_=0.1)(), "Mine.lambda_ would have no effect"),
        (lambda: in_rllibs_way(lambda_=0.1), "Mine.lambda_ would have no effect"),
        (lambda: derived(PaperDQNConfig, double_q=True)(), "Only RLlib's own algorithms"),
        (lambda: derived(types=["clip_rewards"], clip_rewards=0.1)(), "clip_rewards would have no effect"),
        (lambda: derived(clip_rewards=0.1)(), "clip_rewards would have no effect"),
        (lambda: derived(types=["entropy_coef"], entropy_coef=1.0)(), "Did you mean 'entropy_coeff'"),
        (lambda: derived(types=["delta"], delta=1.0)().training(delta=2.0), "Read config.delta in a learner"),
        (lambda: derived(default_learner_cls=PPOLearner)(), "Did you mean 'default_learner_class'"),
        (lambda: derived(compute_loss_for_module=print)(), "It is a hook of the learner"),
        (lambda: with_learner(compute_loss_for_modul=print), "Did you mean 'compute_loss_for_module'"),
        (lambda: with_learner(["delta"], {"delta": 1.0}).training(delta=2.0), "Read config.delta in a learner"),
        (lambda: derived(training=loss, kl_coeff=0.1)(), "Only RLlib's own algorithms"),
        (lambda: with_hook(lambda_=0.1), "RLlib's name for 'gae_lambda'"),
        (lambda: with_hook(entropy_coef=0.1), "Did you mean 'entropy_coeff'"),
        (lambda: with_hook(gama=0.1), "Did you mean 'gamma'"),
        (lambda: with_hook({"apply_gradient": loss}), "Did you mean 'apply_gradients'"),
        (
            lambda: derived(module_class=derived(PaperPPOConfig.module_class, compute_values=compute_values))(),
            "Mine.compute_values would have no effect",
        ),
    ],
)
def test_it_is_refused(make, message):
    with pytest.raises(InputError, match=message):
        make().refuse_unsupported()


class OnResult(RLlibCallback):
    def on_train_result(self, **_):
        pass


@pytest.mark.parametrize(
    "make",
    [
        lambda: with_hook(delta=1.0),
        lambda: derived(types=["delta"], delta=1.0, module_class=derived(PaperPPOConfig.module_class, setup=loss))(),
        lambda: derived(types=["delta"], delta=1.0, model_config=property(lambda _: {}))(),
        lambda: derived(types=["delta"], delta=1.0)().callbacks(OnResult),
        lambda: derived(types=["delta"], delta=1.0)().callbacks(on_train_result=lambda **_: None),
    ],
)
def test_a_key_is_accepted_beside_any_hook_that_could_read_it(make, caplog):
    config = make().training(delta=2.0)
    config.refuse_unsupported()
    assert (config.settings.delta, caplog.messages) == (2, [])


@pytest.mark.parametrize(
    ("make", "name"),
    [
        (lambda: with_hook(kl_coeff=0.2), "kl_coeff"),
        (lambda: with_hook(entropy_coeff_end=0.2), "entropy_coeff_end"),
        (lambda: with_hook({"compute_kl_loss": loss}), "compute_kl_loss"),
    ],
)
def test_a_doubtful_name_that_a_hook_may_use_gets_a_warning(make, name, caplog):
    make().refuse_unsupported()
    assert [f'own_names = ["{name}"]' in each for each in caplog.messages] == [True]


def test_a_name_that_a_config_or_its_parent_lists_is_not_doubted(caplog):
    parent = derived(types=["lambda_"], lambda_=0.1, own_names=["lambda_"])
    config = derived(parent, ["vf_loss_coeff"], vf_loss_coeff=1.0, own_names=["vf_loss_coeff"])().training(lambda_=0.5)
    config.refuse_unsupported()
    assert (config.settings.lambda_, caplog.messages) == (0.5, [])


@pytest.mark.parametrize("types", [[], ["grad_clip"]])
def test_a_setting_that_is_in_effect_can_be_given_another_default(types):
    config = derived(types=types, grad_clip=0.5)()
    config.refuse_unsupported()
    assert config.grad_clip == 0.5


def test_an_attribute_that_may_serve_a_script_is_only_warned_of(caplog):
    in_rllibs_way(remark="first try").refuse_unsupported()
    assert ["Mine.remark would have no effect" in each for each in caplog.messages] == [True]
