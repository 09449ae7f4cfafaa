"""Where a trial's training starts: at its own checkpoint, at that of a smaller budget, or afresh."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from robust_rllib.runner.trial.history import History
from robust_rllib.spec.algorithms import DQNSettings
from robust_rllib.spec.trial import Setting, Trial
from robust_rllib.store.checkpoints import Checkpoints, UnloadableCheckpoint
from robust_rllib.store.redo import Redo, Scope
from robust_rllib.store.unpickling import Allowed

_UNLOADABLE = "today's code cannot load it"


@dataclass(frozen=True)
class Saved:
    """A checkpoint."""

    algorithm: dict[str, Any]
    history: History
    where: str


def why_not_continued(setting: Setting, algorithm: Any) -> str | None:
    """What makes a trial differ, from its first step, from one with a smaller budget."""
    if isinstance(algorithm, DQNSettings) and algorithm.exploration_steps is None:
        return "DQN's exploration is spread over a share of the budget, unless algorithm.exploration_steps is set"
    if setting.keep_states:
        return "keep_states draws its states over the whole budget"
    return None


@dataclass(frozen=True)
class Start:
    trial: Trial
    redo: Redo
    allowed: Allowed
    #: Today's fingerprints of what has these names.
    fingerprints: Callable[[Iterable[str]], Mapping[str, str]]
    warn: Callable[[str], None]

    def saved(self, algorithm: Any) -> Saved | None:
        """None where it starts afresh. `algorithm` are that section's settings."""
        return self._own() or self._continued(algorithm)

    def _load(self, checkpoints: Checkpoints, below: int | None = None) -> Saved | None:
        if (state := checkpoints.load(self.warn, below, self.allowed)) is None:
            return None
        try:
            return Saved(state["algorithm"], History.from_state(state, self.trial.setting.to_dict()), checkpoints.path)
        except (AttributeError, KeyError, TypeError, ValueError) as error:
            raise UnloadableCheckpoint(checkpoints.path, error) from error

    def _own(self) -> Saved | None:
        """An earlier release's checkpoint resumes though a built-in part has changed, as all stored work must."""
        checkpoints = self.redo.place(self.trial.id).checkpoints(self.trial.id)
        try:
            if not (saved := self._load(checkpoints)):
                return None
        except UnloadableCheckpoint:
            if not self.redo.scope:
                raise
            return self._discard(checkpoints, _UNLOADABLE)
        origin = saved.history.origin
        code = self.fingerprints(origin.code)
        if changes := origin.changes(code):
            return self._discard(checkpoints, changes[0])
        if reasons := origin.why_outdated(self.trial.setting.to_dict(), code):
            if self.redo.scope:
                return self._discard(checkpoints, reasons[0])
            self.warn(
                f"{self.trial.title} goes on from an earlier release's checkpoint, and will be outdated, since "
                f"{reasons[0]}. With --redo outdated it starts afresh."
            )
        return saved

    def _discard(self, checkpoints: Checkpoints, reason: str) -> Saved | None:
        self.warn(f"{self.trial.title} starts afresh. Its checkpoint is outdated, since {reason}.")
        checkpoints.delete()
        return None

    def _why_withdrawn(self, budget: int) -> list[str]:
        """The result at that budget may be outdated for a reason that its checkpoint cannot show."""
        store, trial_id = self.redo.store, self.trial.at_budget(budget).id
        if not (record := store.whole_record(trial_id)):
            return []
        return record.why_outdated(
            record.setting, self.fingerprints(record.origin.code), store.withdrawn().get(trial_id)
        )

    def _continued(self, algorithm: Any) -> Saved | None:
        trial, redo = self.trial, self.redo
        kept, budget = redo.store.kept(trial), trial.setting.env_steps
        if redo.scope is Scope.ALL or trial.id in redo.replaces or not any(each < budget for each in kept.steps()):
            return None
        saved, reason = None, why_not_continued(trial.setting, algorithm)
        try:
            saved = None if reason else self._load(kept, below=budget)
        except UnloadableCheckpoint:
            reason = _UNLOADABLE
        if saved:
            smaller = max(each for each in kept.steps() if each < budget)  # any that was damaged is gone by now
            origin = saved.history.origin
            reasons = origin.why_outdated(trial.setting.to_dict(), self.fingerprints(origin.code))
            reason = next(iter(reasons or self._why_withdrawn(smaller)), None)
        if reason:
            self.warn(
                f"{trial.title} starts afresh, and not from the checkpoint kept for a smaller budget, since {reason}."
            )
            return None
        if saved:
            saved.history.continued_from = int(saved.history.curve[-1]["env_steps"])
        return saved
