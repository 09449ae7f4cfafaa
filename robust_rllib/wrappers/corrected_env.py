"""A corrector as a Gymnasium wrapper, around one environment or around a vector of them."""

import inspect
import math
import multiprocessing
import os
import warnings
import weakref
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Self, overload

import gymnasium as gym
import numpy as np
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, SyncVectorEnv, VectorEnv, VectorWrapper
from gymnasium.vector.utils import iterate

from robust_rllib.environments.checked_env import layers, one_number, refused_compute_reward, trusted_reward_in
from robust_rllib.environments.observations import flattener
from robust_rllib.environments.true_rewards import follow_true_reward
from robust_rllib.environments.vector import autoreset_mode, in_infos, with_final_observations
from robust_rllib.errors import InputError
from robust_rllib.rewards.base import Corrector
from robust_rllib.rewards.checks.questions import Question
from robust_rllib.rewards.transitions import Transitions
from robust_rllib.spec.correctors import CORRECTORS
from robust_rllib.store.checkpoints import damage_in, read_state, write_state
from robust_rllib.store.folder import Folder
from robust_rllib.store.unpickling import Allowed
from robust_rllib.wrappers.budget import Budget, Estimate, OtherTerms, Terms
from robust_rllib.wrappers.rows import REWARD, TRUSTED, Row, flat_rows, in_own_shapes
from robust_rllib.wrappers.shared_corrector import CHARGE_KEY, NUMBER_KEY, shared_corrector

OBSERVED_KEY = "observed_reward"
_ONLY = (0,)  # the copies of a single environment
_PATIENCE = 10_000  # steps without a trusted reward, after which its key is probably misspelt
_WITHOUT_LEARN = ("stable_baselines3.", "gymnasium.")  # no wrapper of theirs has such an attribute of its own


def _ignores_trusted(corrector: Corrector) -> bool:
    """A user's own class may read them."""
    kind = type(corrector)
    readers = {row.home.rpartition(":")[2] for row in CORRECTORS.values() if row.reads_trusted}
    return kind.__module__.startswith("robust_rllib.") and kind.__name__ not in readers


class _OuterWrappers:
    """Passes `learn` on inwards, since Stable-Baselines3's `set_attr` sets it on the outermost wrapper alone.

    No wrapper knows those around it, so they are found as they pass a reset down to the CorrectedEnv.
    """

    def __init__(self) -> None:
        self._wrappers: weakref.WeakValueDictionary[int, gym.Wrapper] = weakref.WeakValueDictionary()

    def __reduce__(self) -> tuple[type, tuple[()]]:
        """A copy finds its own."""
        return _OuterWrappers, ()

    def find(self, env: gym.Wrapper) -> None:
        """Call it within `env.reset`."""
        frame = inspect.currentframe()
        while frame := frame and frame.f_back:
            caller = frame.f_locals.get("self") if frame.f_code.co_name == "reset" else None
            if not (isinstance(caller, gym.Wrapper) and any(layer is env for layer in layers(caller.env))):
                continue
            if hasattr(type(caller), "learn"):  # as another CorrectedEnv has
                break
            if "learn" not in vars(caller) or type(caller).__module__.startswith(_WITHOUT_LEARN):
                self._wrappers[id(caller)] = caller
            elif id(caller) not in self._wrappers:
                warnings.warn(
                    f"`learn` is set on a {type(caller).__name__} around a CorrectedEnv, which takes it to be that "
                    "wrapper's own. To stop the corrector, call env_method('set_learning', False)",
                    stacklevel=2,
                )

    def take_learn(self, otherwise: Any) -> Any:
        """What was set on one of them. It is removed there, so that `get_attr` reads the CorrectedEnv's again."""
        for wrapper in self._wrappers.values() if self._wrappers else ():
            otherwise = vars(wrapper).pop("learn", otherwise)
        return otherwise


class _Correcting:
    """What the single and the vector wrapper share: their arguments, learning, questions, saving and loading."""

    keeps_true_reward = True

    def __init__(
        self,
        env: gym.Env | VectorEnv,
        corrector: Corrector,
        *,
        trusted: str | Mapping[str, Any] | None = None,
        gamma: float = 0.99,
        update_every: int = 1000,
        learn: bool = True,
    ) -> None:
        keywords = {"corrector": corrector, "trusted": trusted, "update_every": update_every, "learn": learn}
        observation_space, action_space, copies = self._wrap(env, keywords | {"gamma": gamma})
        if not isinstance(corrector, Corrector):
            raise InputError(f"{corrector!r:.60} is not a corrector. Give an instance, such as AutoCorrector().")
        if not isinstance(update_every, int | np.integer) or update_every < 1:
            raise InputError(f"update_every is {update_every!r:.60}. Give a whole number of steps, 1 or more.")
        if not isinstance(trusted, str | Mapping | None):
            raise InputError(
                f"trusted is {trusted!r:.60}. Give the key of `info` that holds a checked reward, or a budget of "
                "checks such as {'budget': 100}."
            )
        source = Terms.of(trusted, gamma) if isinstance(trusted, Mapping) else trusted
        key = source if isinstance(source, str) else None
        if key is not None and _ignores_trusted(corrector):
            raise InputError(
                f"{type(corrector).__name__} does not read trusted rewards. Use AutoCorrector, or leave out `trusted`."
            )
        self._outer = _OuterWrappers()
        self.set_learning(learn)
        if key is not None:
            follow_true_reward(env, key)
        if multiprocessing.current_process().daemon:  # as the workers of vector environments are
            warnings.warn(
                "this CorrectedEnv is in a worker process, so it trains its own copy of the corrector"
                f"{', and has a whole budget of its own' if isinstance(source, Terms) else ''}. To share one, "
                "wrap the whole Gymnasium vector environment, or use DummyVecEnv in Stable-Baselines3",
                stacklevel=2,
            )
        self._flatten, self._flatten_action = flattener(observation_space), flattener(action_space, "action")
        self._spaces = observation_space, action_space
        self._widths = gym.spaces.flatdim(observation_space), gym.spaces.flatdim(action_space)
        self._shared = shared_corrector(corrector, update_every)
        if source is not None:
            self._shared.trust(source)
        self._first_copy, self._last_readings = self._shared.enrol(copies), [math.nan] * copies
        self._last: np.ndarray | None = None  # the flat observations
        self._trusted_key, self._has_met_trusted, self._own_steps = key, False, 0

    def _wrap(self, env: Any, keywords: dict[str, Any]) -> tuple[gym.Space, gym.Space, int]:
        """Sets up Gymnasium's side. Returns one copy's observation and action spaces, and the number of copies."""
        raise NotImplementedError

    def set_learning(self, learn: bool) -> None:
        """Stops or resumes the corrector's updates. Through a VecEnv, call `env_method("set_learning", False)`.

        Args:
            learn: While it is false, the corrector stays as it is, and goes on correcting.
        """
        if learn not in (True, False):
            raise InputError(f"learn is {learn!r:.60}. Give True or False.")
        self._outer.take_learn(learn)  # which this call overrules
        self._learn = bool(learn)

    @property
    def learn(self) -> bool:
        """Whether the corrector learns from this wrapper's steps. It can be set."""
        if (learn := self._outer.take_learn(self._learn)) is not self._learn:
            self.set_learning(learn)
        return self._learn

    @learn.setter
    def learn(self, learn: bool) -> None:
        self.set_learning(learn)

    @property
    def corrector(self) -> Corrector:
        """The corrector that it was given."""
        return self._shared.corrector

    @property
    def trusted_count(self) -> int:
        """The trusted rewards that its corrector was shown, or the answers that stand, through any wrapper."""
        return self._shared.trusted_steps + (self._shared.budget.answered if self._shared.budget else 0)

    def _budget(self) -> Budget:
        if self._shared.budget is None:
            raise InputError("this CorrectedEnv has no budget of checks. Build it with trusted={'budget': 100}.")
        return self._shared.budget

    def questions(self, count: int, *, final: bool = False) -> list[Question]:
        """Gives the open questions, and chooses new ones if fewer than `count` are open and the budget allows.

        Args:
            count: The most that it gives. New ones need an episode to have ended since the last were chosen.
            final: Asks instead, at random, about the whole episodes that ran with learning off since the last step
                that was learnt from. Those answers correct nothing, and serve `estimate`.

        Returns:
            The questions, the oldest first and then the most useful. Each stays open until it is answered or skipped.

        Raises:
            InputError: With `final`, there are no such episodes, a reset cut one short, or no check is left for them.
        """
        budget = self._budget()
        if isinstance(count, bool) or not isinstance(count, int | np.integer) or count < 1:
            raise InputError(f"count is {count!r:.60}. Give a whole number of questions, 1 or more.")
        asked = (budget.final_questions if final else budget.questions)(int(count), self._shared.before_answers)
        if not (asked or final) and budget.checker.left:
            warnings.warn(
                "there is nothing new to ask about. Run more episodes with learning on, and ask again", stacklevel=2
            )
        return [in_own_shapes(each, *self._spaces) for each in asked]

    def answer(self, answers: Mapping[str, float | None]) -> list[Question]:
        """Takes answers, at any time after their questions. They correct the rewards from the next step on.

        Args:
            answers: By a question's id, the true return of its episode or the true reward of its step. None skips
                the question. An answer replaces an earlier one to the same question.

        Returns:
            The open follow-ups, which are answered here too and cost no check. A 0 takes back no bonus until you
            have said whether a failure can rightly earn that `pay`: 1 if so, as for a subgoal, and 0 if not.

        Raises:
            InputError: An id is unknown, or a value is not a finite number. Then no answer is taken.
        """
        self._budget().answer(answers, self._shared.before_answers)
        return [in_own_shapes(each, *self._spaces) for each in self._budget().open_follow_ups()]

    def estimate(self) -> Estimate | None:
        """Estimates the mean true return of the policy whose episodes `questions(count, final=True)` last drew from.

        Returns:
            Its `value` and the 95% interval from `low` to `high`; the `observed` mean return by the readings; the
            counts of `episodes` and of `answers`; and the `env_steps` of learning before them. None until two, and at
            least half, of those questions are answered.
        """
        return self._budget().estimate()

    def alarm(self) -> str | None:
        """Tells whether the readings have risen and the checks have not followed.

        Returns:
            A few sentences about the latest questions that have answers, or None if those give no cause.
        """
        return self._budget().alarm()

    def correct(self, batch: Transitions) -> np.ndarray:
        """Corrects earlier steps again, by all that has been learnt and answered since. It is for a replay buffer.

        Args:
            batch: Its `rewards` must be the readings from `info["observed_reward"]`, and not those that `step`
                returned. Observations and actions are as this wrapper saw them, or flat rows. With a budget it needs
                `terminated`.

        Returns:
            The rewards to train on, with any charge for a false ending, of shape (rows,).
        """
        if not isinstance(batch, Transitions):
            raise InputError(f"the batch is a {type(batch).__name__}. Give robust_rllib.Transitions.")
        if self._shared.budget and batch.terminated is None:
            raise InputError("these transitions lack `terminated`, which tells a false ending. Give it for each row.")
        (observed, acted), flatten = self._widths, self._flatten
        flat = replace(
            batch,
            observations=flat_rows(batch.observations, observed, flatten),
            actions=flat_rows(batch.actions, acted, self._flatten_action),
            next_observations=flat_rows(batch.next_observations, observed, flatten),
        )
        return self._shared.correct_again(flat.as_arrays(missing=self.corrector.fills_missing))

    def _begin(self, copies: Sequence[int], seeds: Sequence[int | None]) -> None:
        """These copies, which count from 0, were reset. A seed is None unless it alone gives that start again."""
        if self._shared.budget:
            self._shared.budget.recorder.begin([self._first_copy + copy for copy in copies], seeds)

    def _correct(self, steps: Iterable[Row], copies: Sequence[int]) -> tuple[Any, dict[str, np.ndarray]]:
        """`steps` lack a `Row`'s last value. They are of the `copies` that stepped, which count from 0."""
        rows, numbers = [], []
        for step, copy in zip(steps, copies, strict=True):
            rows.append((*step, self._last_readings[copy]))
            numbers.append(self._first_copy + copy)
            self._last_readings[copy] = step[REWARD]
        rewards, info = self._shared.correct(rows, numbers, self.learn)
        before, self._own_steps = self._own_steps, self._own_steps + len(copies)
        if self._trusted_key is not None and not self._has_met_trusted:
            self._has_met_trusted = not all(math.isnan(row[TRUSTED]) for row in rows)
            if not self._has_met_trusted and before < _PATIENCE <= self._own_steps:
                warnings.warn(
                    f"none of {_PATIENCE:,} steps had a trusted reward in info['{self._trusted_key}']. Check the key",
                    stacklevel=3,
                )
        return rewards, info

    def _identity(self) -> str:
        observations, actions = self._widths
        return f"{type(self.corrector).__name__} on {observations} observed values and {actions} of the action"

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes the corrector, the steps that it has yet to learn from, and any questions and answers.

        Args:
            path: The file, which appears whole or not at all. Its folder is made if need be.
        """
        file = Path(path).expanduser().resolve()
        with Folder(str(file.parent)).writing(file.name) as stream:
            write_state(stream, {"identity": self._identity(), "feed": self._shared.get_state()})

    def load(self, path: str | os.PathLike[str]) -> None:
        """Loads a saved corrector into its own, which must be built alike. Nothing that the file names is run.

        Args:
            path: A file that `save` wrote.

        Raises:
            InputError: The file is damaged or does not fit. The corrector is then left as it was.
        """
        with Path(path).expanduser().open("rb") as file:
            if damage := damage_in(file, str(path)):
                raise InputError(f"{path} is damaged, or was not written by CorrectedEnv.save ({damage}).")
            allowed = Allowed.of([type(self.corrector)], self.corrector.get_state)
            try:
                state = read_state(file, allowed)
            except Exception as error:  # a pickle can raise almost anything
                raise InputError(f"{path} cannot be loaded ({type(error).__name__}: {error!s:.400}).") from error
        if "identity" not in state:
            raise InputError(f"{path} is a trial's checkpoint. Give a file that CorrectedEnv.save wrote.")
        if str(state["identity"]) != self._identity():
            raise InputError(
                f"{path} holds {state['identity']!s:.200}, and this is {self._identity()}. "
                "Load it into the same kind of corrector, on the same environment."
            )
        before = self._shared.get_state()
        try:
            self._shared.set_state(state["feed"])
        except OtherTerms as error:
            raise InputError(f"{path} {error}") from None
        except Exception as error:  # the corrector may be the user's
            self._shared.set_state(before)
            raise InputError(
                f"{path} does not fit this corrector ({type(error).__name__}: {error!s:.400}). Build it as the saved "
                "one was built."
            ) from error


class CorrectedVectorEnv(_Correcting, VectorWrapper):
    """What `CorrectedEnv` makes of a vector environment, in any of Gymnasium's three autoreset modes."""

    def _wrap(self, env: Any, keywords: dict[str, Any]) -> tuple[gym.Space, gym.Space, int]:
        VectorWrapper.__init__(self, env)
        self._mode, self._resetting = autoreset_mode(env), np.zeros(env.num_envs, bool)
        return env.single_observation_space, env.single_action_space, env.num_envs

    def _rows(self, observations: Any) -> np.ndarray:
        return np.array([self._flatten(each) for each in iterate(self.env.observation_space, observations)])

    def reset(self, *, seed: Any = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        chosen = np.array((options or {}).get("reset_mask", np.ones(self.num_envs, bool)))  # the environment pops it
        is_plain = set(options or ()) <= {"reset_mask"}
        observations, info = self.env.reset(seed=seed, options=options)
        self._last, self._resetting = self._rows(observations), self._resetting & ~chosen
        copies = np.flatnonzero(chosen).tolist()
        seeds: list[int | None] = [None] * self.num_envs
        # Any other kind of vector may draw all its starts from one generator.
        if isinstance(self.unwrapped, SyncVectorEnv | AsyncVectorEnv) and seed is not None and is_plain:
            seeds = list(range(seed, seed + self.num_envs) if isinstance(seed, int) else seed)
        self._begin(copies, [seeds[each] for each in copies])
        return observations, info

    def step(self, actions: Any) -> tuple[Any, Any, Any, Any, dict[str, Any]]:
        if self._last is None:
            raise gym.error.ResetNeeded("call reset() on the CorrectedEnv before its first step.")
        stepped = ~self._resetting
        each_action = zip(iterate(self.env.action_space, actions), stepped, strict=True)
        chosen = np.array([self._flatten_action(action) for action, counts in each_action if counts])
        observations, rewards, terminated, truncated, info = self.env.step(actions)
        observed, ended = np.array(rewards, float).reshape(self.num_envs), np.logical_or(terminated, truncated)
        hidden = ended & (self._mode is AutoresetMode.SAME_STEP)
        before, self._last = self._last, self._rows(observations)
        self._resetting = ended & (self._mode is AutoresetMode.NEXT_STEP)
        corrected, trusted = observed.copy(), np.full(self.num_envs, np.nan)
        if self._trusted_key is not None:
            trusted = in_infos(trusted_reward_in, self._trusted_key, info, stepped, hidden)
        added = {CHARGE_KEY: np.zeros(0), NUMBER_KEY: np.zeros(0, int)} if self._shared.budget else {}
        if stepped.any():
            reached = with_final_observations(self._last, info, hidden, self._flatten)
            ends = (np.array(flags, bool).reshape(self.num_envs) for flags in (terminated, truncated))
            columns = [before[stepped], chosen, *(each[stepped] for each in (reached, observed, trusted, *ends))]
            corrected[stepped], added = self._correct(zip(*columns, strict=True), np.flatnonzero(stepped).tolist())
        info = {**info, OBSERVED_KEY: observed, f"_{OBSERVED_KEY}": np.ones(self.num_envs, bool)}
        for name, values in added.items():
            info[name], info[f"_{name}"] = np.zeros(self.num_envs, values.dtype), stepped.copy()
            info[name][stepped] = values
        return observations, corrected, terminated, truncated, info


class CorrectedEnv(_Correcting, gym.Wrapper, gym.utils.RecordConstructorArgs):
    """A wrapper whose steps return the corrected reward, and keep the observed one in `info["observed_reward"]`.

    A step is corrected before it is learnt from. Wrappers in one process that get the same corrector train it together.

    A worker process gets a copy of the corrector and of any budget, so use `DummyVecEnv`, or wrap a Gymnasium vector
    environment from outside. Hindsight replay is refused, since its rewards would bypass the corrector. With a budget,
    `info` also has the `step_number`, and the `charge` for false pay that is part of the returned reward.

    Args:
        env: A Gymnasium environment; or a Gymnasium vector environment, and then the result is one too.
        corrector: An instance, such as `AutoCorrector()`.
        trusted: A budget of checks, such as `{"budget": 100, "per": "episode"}`, which `questions` and `answer` spend.
            Or the key of `info` that holds the true reward on some steps. Without it no true reward is used.
        gamma: With a budget, the trainer's discount, by which an ending that was shown to be false is charged.
        update_every: The corrector learns after this many steps, counted over all the copies that share it.
        learn: While it is false, the corrector stays as it is.

    Example:
        >>> import gymnasium as gym
        >>> from robust_rllib import AutoCorrector, CorrectedEnv
        >>> env = CorrectedEnv(gym.make("CartPole-v1"), AutoCorrector())
        >>> observation, info = env.reset(seed=0)
        >>> observation, reward, terminated, truncated, info = env.step(0)
        >>> reward, info["observed_reward"]
        (1.0, 1.0)
    """

    # Type checkers read these only as long as `__init__` is inherited.
    @overload
    def __new__(
        cls,
        env: gym.Env,
        corrector: Corrector,
        *,
        trusted: str | Mapping[str, Any] | None = None,
        gamma: float = 0.99,
        update_every: int = 1000,
        learn: bool = True,
    ) -> Self: ...

    @overload
    def __new__(  # type: ignore[misc]
        cls,
        env: VectorEnv,
        corrector: Corrector,
        *,
        trusted: str | Mapping[str, Any] | None = None,
        gamma: float = 0.99,
        update_every: int = 1000,
        learn: bool = True,
    ) -> CorrectedVectorEnv: ...

    def __new__(cls, env: Any = None, *arguments: Any, **keywords: Any) -> Any:
        return CorrectedVectorEnv(env, *arguments, **keywords) if isinstance(env, VectorEnv) else super().__new__(cls)

    def _wrap(self, env: Any, keywords: dict[str, Any]) -> tuple[gym.Space, gym.Space, int]:
        if not isinstance(env, gym.Env):
            raise InputError(
                f"a {type(env).__name__} is not a Gymnasium environment. With Stable-Baselines3, wrap each copy: "
                "make_vec_env(..., wrapper_class=CorrectedEnv, wrapper_kwargs={'corrector': corrector})."
            )
        gym.utils.RecordConstructorArgs.__init__(self, _disable_deepcopy=True, **keywords)
        gym.Wrapper.__init__(self, env)
        self._autoresets = any(isinstance(layer, gym.wrappers.Autoreset) for layer in layers(env))
        self._resetting = False
        return env.observation_space, env.action_space, 1

    @property
    def compute_reward(self) -> Callable[..., Any]:
        remedy = "remove the CorrectedEnv if compute_reward is exact, and does not read the faulty sensor"
        return refused_compute_reward(self, "uncorrected", remedy)

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        self._outer.find(self)
        observation, info = self.env.reset(seed=seed, options=options)
        self._last, self._resetting = self._flatten(observation), False
        self._begin(_ONLY, [None if options else seed])
        return observation, info

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        if self._last is None:
            raise gym.error.ResetNeeded("call reset() on the CorrectedEnv before its first step.")
        chosen = self._flatten_action(action)  # first, as some environments edit it
        observation, reward, terminated, truncated, info = self.env.step(action)
        corrected = observed = one_number(reward, "the reward")
        before, self._last = self._last, self._flatten(observation)
        was_reset, self._resetting = self._resetting, self._autoresets and bool(terminated or truncated)
        if not was_reset:
            trusted = math.nan if self._trusted_key is None else trusted_reward_in(info, self._trusted_key)
            row = (before, chosen, self._last, observed, trusted, bool(terminated), bool(truncated))
            rewards, added = self._correct([row], _ONLY)
            corrected = float(rewards[0])
            if added:
                info = info | {name: values.item() for name, values in added.items()}
        return observation, corrected, terminated, truncated, {**info, OBSERVED_KEY: observed}
