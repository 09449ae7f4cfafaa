"""Where a trial's training starts: at its own checkpoint, at that of a smaller budget, or afresh."""

from collections.abc import Callable
from typing import Any

from robust_rllib.runner.trial.history import History
from robust_rllib.spec.algorithms import DQNSettings
from robust_rllib.spec.trial import Setting, Trial
from robust_rllib.store.checkpoints import Checkpoints, UnloadableCheckpoint
from robust_rllib.store.origin import Origin
from robust_rllib.store.redo import Redo, Scope

#: The algorithm's state, if it has one to go on from, and the history.
Start = tuple[dict[str, Any] | None, History]
_UNLOADABLE = "today's code cannot load it"


def why_not_continued(setting: Setting, algorithm: Any) -> str | None:
    """What makes a trial differ, from its first step, from one with a smaller budget."""
    if isinstance(algorithm, DQNSettings) and algorithm.exploration_steps is None:
        return "DQN's exploration is spread over a share of the budget, unless algorithm.exploration_steps is set"
    if setting.keep_states:
        return "keep_states draws its states over the whole budget"
    return None


def _load(
    checkpoints: Checkpoints, trial: Trial, today: Origin, warn: Callable[[str], None], below: int | None = None
) -> tuple[Start | None, str | None]:
    """The newest, and why it is outdated."""
    if not (saved := checkpoints.load(warn, below)):
        return None, None
    history = History.from_state(saved, keys := trial.setting.to_dict())
    reasons, history.origin = history.origin.why_outdated(keys, today.code), history.origin.then(today)
    return (saved["algorithm"], history), next(iter(reasons), None)


def _own(trial: Trial, redo: Redo, today: Origin, warn: Callable[[str], None]) -> Start | None:
    checkpoints = redo.place(trial.id).checkpoints(trial.id)
    try:
        start, reason = _load(checkpoints, trial, today, warn)
    except UnloadableCheckpoint:
        if not redo.scope:
            raise
        start, reason = None, _UNLOADABLE
    if reason and redo.scope:
        warn(f"{trial.title} starts afresh. Its checkpoint is outdated, since {reason}.")
        checkpoints.delete()
        return None
    if reason:
        warn(
            f"{trial.title} goes on from its checkpoint, and will be outdated, since {reason}. "
            "With --redo outdated it starts afresh."
        )
    return start


def _continued(trial: Trial, algorithm: Any, redo: Redo, today: Origin, warn: Callable[[str], None]) -> Start | None:
    kept, budget = redo.store.kept(trial), trial.setting.env_steps
    if redo.scope is Scope.ALL or trial.id in redo.replaces or not any(smaller < budget for smaller in kept.steps()):
        return None
    start, reason = None, why_not_continued(trial.setting, algorithm)
    try:
        if not reason:
            start, reason = _load(kept, trial, today, warn, below=budget)
    except UnloadableCheckpoint:
        reason = _UNLOADABLE
    if reason:
        warn(f"{trial.title} starts afresh, and not from the checkpoint kept for a smaller budget, since {reason}.")
        return None
    if start:
        _, history = start
        history.origin, history.continued_from = today, int(history.curve[-1]["env_steps"])
    return start


def start_of(trial: Trial, algorithm: Any, redo: Redo, today: Origin, warn: Callable[[str], None]) -> Start:
    """`algorithm` are that section's settings."""
    return _own(trial, redo, today, warn) or _continued(trial, algorithm, redo, today, warn) or (None, History(today))
