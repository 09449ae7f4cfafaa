"""What a checkpoint holds beside the algorithm, and which checkpoint a trial goes on from."""

import io
import pickle
import random
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from pydantic import ConfigDict, TypeAdapter, with_config

from robust_rllib.errors import InputError
from robust_rllib.spec.algorithms import DQNSettings
from robust_rllib.spec.trial import Setting, Trial
from robust_rllib.store.checkpoints import Checkpoints, UnloadableCheckpoint
from robust_rllib.store.outdated import Origin
from robust_rllib.store.redo import Redo, Scope
from robust_rllib.store.unpickling import Allowed, Refused, unpickle

Arrays = dict[str, np.ndarray]
_UNLOADABLE = "today's code cannot load it"
_MAX_DEPTH = 12


@with_config(ConfigDict(arbitrary_types_allowed=True))
@dataclass
class History:
    origin: Origin
    curve: list[dict[str, float]] = field(default_factory=list)
    states: list[np.ndarray] = field(default_factory=list)
    cpu_seconds: float = 0
    #: The step and the cause of each evaluation that failed during training.
    failed_evaluations: list[dict[str, Any]] = field(default_factory=list)
    perturbed: bool = False
    #: The score, the step and the policy of the best evaluation during training.
    best: tuple[float, int, Arrays] | None = None
    continued_from: int | None = None
    #: The global generators of torch, NumPy and Python, from which a user's part may draw, as dropout does.
    generators: tuple[Any, Any, Any] | None = None
    #: With a budget of checks: the step at which the alarm first sounded, the answers that the last iteration had,
    #: and the ids of any that changed after an iteration had had them.
    first_alarm: int | None = None
    answers: dict[str, float | None] = field(default_factory=dict)
    revised_answers: list[str] = field(default_factory=list)

    def note_generators(self) -> None:
        import torch  # `plan` imports this module, and does without torch

        self.generators = torch.get_rng_state().numpy(), np.random.get_state(), random.getstate()

    def restore_generators(self) -> None:
        import torch

        if self.generators:
            torchs, numpys, pythons = self.generators
            torch.set_rng_state(torch.tensor(torchs))
            np.random.set_state(numpys)
            random.setstate(pythons)

    def get_state(self, origin: Origin) -> dict[str, Any]:
        """`origin` is its own, with what the trial has used since it started or resumed."""
        return vars(self) | {"origin": origin.model_dump()}

    @classmethod
    def from_state(cls, saved: dict[str, Any]) -> "History":
        """Refuses one that is not of this form, since someone else may have written it."""
        return _CHECKED.validate_python({name: saved[name] for name in cls.__dataclass_fields__ if name in saved})


_CHECKED = TypeAdapter(History)


@dataclass(frozen=True)
class Checkpoint:
    algorithm: dict[str, Any]
    history: History
    where: str


def why_not_continued(setting: Setting, algorithm: Any) -> str | None:
    """What makes a trial differ, from its first step, from one with a smaller budget."""
    if isinstance(algorithm, DQNSettings) and algorithm.exploration_steps is None and not setting.start_from:
        return "DQN's exploration is spread over a share of the budget, unless algorithm.exploration_steps is set"
    if setting.keep_states:
        return "keep_states draws its states over the whole budget"
    if setting.trusted and setting.trusted.budget:
        return "the checks of trusted.budget are spread over all of env_steps"
    return None


@dataclass(frozen=True)
class CheckpointChoice:
    """Where a trial's training starts: at its own checkpoint, at that of a smaller budget, or afresh."""

    trial: Trial
    #: What it would have if it started afresh.
    origin: Origin
    redo: Redo
    allowed: Allowed
    #: Today's fingerprints of what has these names.
    fingerprints: Callable[[Iterable[str]], Mapping[str, str]]
    warn: Callable[[str], None]

    def choose(self, algorithm: Any) -> Checkpoint | None:
        """None where it starts afresh. `algorithm` are that section's settings."""
        return self._own() or self._continued(algorithm)

    def _load(self, checkpoints: Checkpoints, below: int | None = None) -> Checkpoint | None:
        if (state := checkpoints.load(self.warn, below, self.allowed, self.trial.setting.to_dict())) is None:
            return None
        with UnloadableCheckpoint.on_error(checkpoints.path):
            return Checkpoint(state["algorithm"], History.from_state(state), checkpoints.path)

    def _own(self) -> Checkpoint | None:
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
        if changes := origin.changes(code) + origin.why_unlike(self.origin):
            return self._discard(checkpoints, changes[0])
        if reasons := origin.why_outdated(self.trial.setting.to_dict(), code):
            if self.redo.scope:
                return self._discard(checkpoints, reasons[0])
            self.warn(
                f"{self.trial.title} goes on from an earlier release's checkpoint, and will be outdated, since "
                f"{reasons[0]}. With --redo outdated it starts afresh."
            )
        return saved

    def _discard(self, checkpoints: Checkpoints, reason: str) -> Checkpoint | None:
        self.warn(f"{self.trial.title} starts afresh. Its checkpoint is outdated, since {reason}.")
        checkpoints.delete()
        return None

    def _why_withdrawn(self, budget: int) -> list[str]:
        """The result at that budget may be outdated for a reason that its checkpoint cannot show."""
        store, trial_id = self.redo.store, self.trial.at_budget(budget).id
        if not (record := store.whole_record(trial_id)):
            return []
        return record.why_outdated(
            record.setting, self.fingerprints(record.code_names), store.withdrawn().get(trial_id)
        )

    def _continued(self, algorithm: Any) -> Checkpoint | None:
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
            reasons += origin.why_unlike(self.origin)
            reason = next(iter(reasons or self._why_withdrawn(smaller)), None)
        if reason:
            self.warn(
                f"{trial.title} starts afresh, and not from the checkpoint kept for a smaller budget, since {reason}."
            )
            return None
        if saved:
            saved.history.origin = saved.history.origin.model_copy(update={"choice": self.origin.choice})
            saved.history.continued_from = int(saved.history.curve[-1]["env_steps"])
        return saved


def _problem(value: Any, allowed: Allowed | None) -> Exception | None:
    try:
        content = pickle.dumps(value, protocol=5)
        _ = unpickle(io.BytesIO(content), allowed) if allowed else pickle.loads(content)
    except Exception as error:  # pickling runs the user's code
        return error
    return None


def _path_to_fault(value: Any, allowed: Allowed | None, depth: int = 0) -> list[str]:
    if isinstance(value, dict) and depth < _MAX_DEPTH:
        for key, inner in value.items():
            if _problem(inner, allowed):
                return [str(key), *_path_to_fault(inner, allowed, depth + 1)]
    return []


def require_savable(owner: str, get_state: Callable[[], Any], allowed: Allowed | None = None) -> None:
    """Finds out early that something cannot go into a checkpoint.

    Leave out `allowed` for a part that has just been built, since all that it then holds is.
    """
    problem: Exception | None
    try:
        state = get_state()
    except Exception as error:  # the user's code, or copying their attributes
        state, problem = None, error
    else:
        problem = _problem(state, allowed)
    if problem:
        where = f", for its '{'.'.join(path)}'" if (path := _path_to_fault(state, allowed)) else ""
        if isinstance(problem, Refused):
            raise InputError(f"{owner} could not be loaded from a checkpoint{where}: {problem}.")
        raise InputError(
            f"{owner} cannot be saved in a checkpoint{where} ({type(problem).__name__}: {problem}). Use a module's own "
            "function in place of a lambda, or define get_state and set_state to leave out what cannot be pickled."
        )
