"""PPO with a Huber loss for the value, and a key of its own. huber_ppo.yaml runs it in a grid."""

from torch.nn.functional import huber_loss

from robust_rllib import PaperPPOConfig, PPOLearner


class HuberLearner(PPOLearner):
    def compute_loss_for_module(self, *, module_id, config, batch, fwd_out):
        if self.phase == "value":
            return huber_loss(fwd_out["vf_preds"], batch["value_targets"], delta=config.huber_delta)
        return super().compute_loss_for_module(module_id=module_id, config=config, batch=batch, fwd_out=fwd_out)


class HuberPPOConfig(PaperPPOConfig):
    default_learner_class = HuberLearner
    huber_delta: float = 1.0
