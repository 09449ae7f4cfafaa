"""Algorithms as users derive them."""

from __future__ import annotations

from typing import Annotated

from pydantic import Field

from robust_rllib import PaperPPOConfig, PPOLearner, TD3Config


class Same(PaperPPOConfig):
    pass


class SameTD3(TD3Config):
    pass


class ScaledLearner(PPOLearner):
    def compute_loss_for_module(self, *, module_id, config, batch, fwd_out):
        self.metrics.log_dict({"scale": config.scale, "flipped": float(config.flipped)}, key=module_id, window=1)
        loss = super().compute_loss_for_module(module_id=module_id, config=config, batch=batch, fwd_out=fwd_out)
        return loss * config.scale


class Mixin:
    pass


class Scaled(Mixin, PaperPPOConfig):
    default_learner_class = ScaledLearner
    scale: Annotated[float, Field(ge=0)] = 1.0
    flipped: bool = False
    num_envs = 2


class InRLlibsWay(PaperPPOConfig):
    def __init__(self, algo_class=None):
        super().__init__(algo_class)
        self.scale, self.flipped = 1.0, False

    def training(self, *, scale=None, **others):
        if scale is not None:
            self.scale = scale
        return super().training(**others)

    def get_default_learner_class(self):
        return ScaledLearner


class Clipping(PaperPPOConfig):
    def __init__(self, algo_class=None):
        super().__init__(algo_class)
        self.environment(clip_rewards=True)


class DetachedLearner(PPOLearner):
    def compute_loss_for_module(self, **arguments):
        return super().compute_loss_for_module(**arguments).detach()


class Detached(PaperPPOConfig):
    default_learner_class = DetachedLearner
