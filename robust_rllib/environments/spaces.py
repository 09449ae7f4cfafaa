"""What the recommended learner is chosen by in an environment."""

from gymnasium.spaces import flatdim

from robust_rllib.environments.actions import action_space_problem, category_counts
from robust_rllib.environments.factory import Outline
from robust_rllib.environments.observations import image_columns
from robust_rllib.spec.choice import Spaces


def spaces_of(made: Outline) -> Spaces:
    is_bounded = not action_space_problem(made.action_space, "sac")
    return Spaces(
        inputs=flatdim(made.observation_space),
        has_images=bool(image_columns(made.observation_space).any()),
        actions="discrete" if category_counts(made.action_space) else "bounded" if is_bounded else "unbounded",
        alone=made.alone,
    )
