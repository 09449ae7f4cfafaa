"""The one place where a setting gets what its keys leave open: the recommended learner, and its source."""

from dataclasses import dataclass

from robust_rllib.environments.factory import outline
from robust_rllib.environments.spaces import spaces_of
from robust_rllib.spec.choice import Choice, Needs, Spaces
from robust_rllib.spec.trial import Setting
from robust_rllib.store.sources import Source


@dataclass(frozen=True)
class Resolved:
    """`setting` always names its algorithm. It says how to train, and the written one gives the trial its id."""

    setting: Setting
    choice: Choice | None
    source: Source | None


def resolve(setting: Setting, source: Source | None = None, spaces: Spaces | None = None) -> Resolved:
    """If it has to choose and is given no `spaces`, it makes the environment, and closes it again."""
    if not setting.is_recommended:
        return Resolved(setting, None, source)
    choice = Needs(
        env_steps=setting.env_steps,
        spaces=spaces or spaces_of(outline(setting.environment())),
        normalize=setting.normalize.model_dump(exclude_defaults=True),
        inherited=source.algorithm_for(setting.env_steps) if source else None,
    ).choose()
    return Resolved(choice.applied_to(setting), choice, source)
