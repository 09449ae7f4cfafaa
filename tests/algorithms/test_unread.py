"""A subclass's key or hook that nothing reads or calls."""

import functools
import sys

import pytest

from robust_rllib import PaperDQNConfig, PaperPPOConfig, PPOLearner
from robust_rllib.errors import InputError


def derived(parent=PaperPPOConfig, types=(), **body):
    return type("Mine", (parent,), body | {"__annotations__": dict.fromkeys(types, float), "__module__": __name__})


def with_learner(types=(), keys=(), **methods):
    return derived(types=types, default_learner_class=derived(PPOLearner, **methods), **dict(keys))()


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
        (lambda: with_learner(additional_update_for_module=print), "Only RLlib's own algorithms"),
        (
            lambda: derived(module_class=derived(PaperPPOConfig.module_class, compute_values=compute_values))(),
            "Mine.compute_values would have no effect",
        ),
    ],
)
def test_it_is_refused(make, message):
    with pytest.raises(InputError, match=message):
        make().refuse_idle()


def helper(config):
    return config.kl_coeff


this = sys.modules[__name__]


@pytest.mark.parametrize(
    "reader",
    [
        lambda self: self.config.kl_coeff,
        lambda self: [self.nets.model_config["kl_coeff"] for _ in range(2)],
        lambda self: helper(self.config),
        lambda self: this.helper(self.config),
        (lambda inner: lambda self: inner(self.config))(helper),
        property(helper),
        staticmethod(helper),
        functools.cached_property(helper),
    ],
)
def test_a_key_of_rllibs_name_is_accepted_where_the_users_code_reads_it(reader, caplog):
    config = with_learner(["kl_coeff"], {"kl_coeff": 0.2}, penalty=reader).training(kl_coeff=0.5)
    config.refuse_idle()
    assert (config.settings.kl_coeff, caplog.messages) == (0.5, [])


@pytest.mark.parametrize("types", [[], ["grad_clip"]])
def test_a_setting_that_is_in_effect_can_be_given_another_default(types):
    config = derived(types=types, grad_clip=0.5)()
    config.refuse_idle()
    assert config.grad_clip == 0.5


def test_a_method_may_name_a_variable_that_is_assigned_later():
    config = with_learner(["delta"], {"delta": 1.0}, penalty=lambda self: self.config.delta * later)
    config.training(delta=2.0).refuse_idle()
    later = 3
    assert config.settings.delta == 2


def test_an_attribute_that_may_serve_a_script_is_only_warned_of(caplog):
    in_rllibs_way(remark="first try").refuse_idle()
    assert ["Mine.remark would have no effect" in each for each in caplog.messages] == [True]
