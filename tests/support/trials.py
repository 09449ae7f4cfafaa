"""Small trials, trained in this process."""

from configs import SMALL

from robust_rllib.environments.factory import make_env
from robust_rllib.runner.trial.run import TrialRun
from robust_rllib.spec.trial import EnvironmentSettings, Setting, Trial


def environment(env, **keys):
    return make_env(EnvironmentSettings(env=env, **keys))


def trial(algorithm="ppo", training=None, **keys):
    defaults = {"env": "Reacher-v5", "env_steps": 2000, "evaluation": {"episodes": 2}}
    section = {"type": algorithm} | SMALL[algorithm] | (training or {})
    return Trial(Setting(**defaults | {"algorithm": section} | keys), 0, {})


def train(trial, store, stop_at=None, **options):
    """Goes on from the store's checkpoint. Returns the record, or else saves a checkpoint at `stop_at`."""
    run = TrialRun(trial, store, checkpoint_seconds=1000, **options)
    try:
        while run.env_steps < (stop_at or trial.setting.env_steps):
            run.iterate()
        return run.checkpoint() if stop_at else run.finish()
    finally:
        run.close()


def advance(trial, store, **options):
    """As an actor does. Returns the record, or else what the trial waits for."""
    run = TrialRun(trial, store, checkpoint_seconds=1000, **options)
    try:
        while not (waiting := run.waiting()) and run.env_steps < trial.setting.env_steps:
            run.iterate()
        return waiting or run.finish()
    finally:
        run.close()
