"""A short trial run of an environment under random actions, in a process of its own."""

import contextlib
import os
import subprocess
import sys
import time
import warnings
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from multiprocessing.connection import Connection, Pipe
from typing import Any

import gymnasium as gym
import numpy as np

from robust_rllib.environments.checked_env import CheckedEnv, trusted_reward_in
from robust_rllib.environments.factory import make_env, make_wrapped, why_not_made
from robust_rllib.environments.observations import random_policy, source_of
from robust_rllib.environments.true_rewards import follow_true_reward
from robust_rllib.environments.vector import CheckedVectorEnv
from robust_rllib.environments.watchdog import StallError, watching
from robust_rllib.errors import ContractError, NonFiniteError, require_finite
from robust_rllib.spec.live_code.parcel import Parcel
from robust_rllib.spec.seeding import draw_seed, stream
from robust_rllib.spec.trial import EnvironmentSettings

STEPS = 200
SECONDS = 5  # a slow environment takes fewer steps
PATIENCE_SECONDS = 20  # before the user is told what is taking so long


@dataclass(frozen=True)
class ProbeRequest:
    settings: EnvironmentSettings
    several: bool  # whether trials will have more than one instance at a time
    on_this_machine: bool = True  # whether they run here; a simulator may be within reach of other nodes only
    missing: bool = False  # whether a reward may be NaN
    trusted_keys: frozenset[str] = frozenset()  # of `info`


@dataclass
class Probe:
    """A `refusal` is certain to meet every trial. A `fault` happened once, and may be rare."""

    action_space: gym.Space | None = None
    observation_space: gym.Space | None = None
    observations: list[np.ndarray] = field(default_factory=list)
    rewards: list[float] = field(default_factory=list)
    #: Each step's first observation, action, terminated and truncated.
    steps: list[tuple[Any, ...]] = field(default_factory=list)
    info_keys: set[str] = field(default_factory=set)
    may_be_endless: bool = False
    repeats: bool = True  # whether one seed gave one first observation
    refusal: str | None = None
    fault: str | None = None


def _play(env: CheckedEnv, found: Probe, request: ProbeRequest) -> None:
    rng = stream(0, "probe")
    seed, deadline = draw_seed(rng), time.monotonic() + SECONDS
    for key in request.trusted_keys:
        follow_true_reward(env.env, key)
    first, _ = env.reset(seed=seed)
    require_finite("observation", first)
    found.action_space, found.may_be_endless = env.action_space, env.time_limit is None
    found.observation_space = source_of(env.observation_space)
    observation, act = first, random_policy(env.observation_space, env.action_space, rng)
    for _ in range(STEPS):
        action = act(observation[None])[0]
        before, (observation, reward, terminated, truncated, info) = observation, env.step(action)
        found.info_keys |= set(info or {})
        for key in request.trusted_keys:
            trusted_reward_in(info or {}, key)
        require_finite("observation", observation)
        read = [] if request.missing and np.isnan(reward) else [reward]
        require_finite("reward", [*read, env.clean_reward] if request.settings.true_reward else read)
        found.steps.append((before, np.ravel(action), terminated, truncated))
        found.observations.append(observation)
        found.rewards.append(reward)
        if time.monotonic() > deadline:
            break
        if terminated or truncated:
            found.may_be_endless = False
            observation, _ = env.reset(seed=draw_seed(rng))
    found.repeats = np.array_equal(first, env.reset(seed=seed)[0])


def _make(settings: EnvironmentSettings) -> CheckedEnv:
    try:
        return make_env(settings)
    except Exception as error:  # making an environment runs the user's code
        raise ContractError(why_not_made(settings.env, error)) from error


def _try_a_second(settings: EnvironmentSettings) -> None:
    try:
        with make_env(settings) as second:
            second.reset(seed=0)
    except Exception as error:  # the user's code
        raise ContractError(
            f"a second instance fails while one is open ({type(error).__name__}: {error}). Set algorithm.num_envs "
            "to 1, and resources.max_concurrent_trials to 1 if trials would share the simulator"
        ) from error


def _try_a_pair(request: ProbeRequest) -> None:
    """In a vector of one, a single true or trusted reward for all instances looks like each one's own."""
    settings, rng = request.settings, stream(0, "probe")
    with contextlib.closing(CheckedVectorEnv(make_wrapped(settings, 2), settings.true_reward, scoring=False)) as pair:
        act = random_policy(pair.single_observation_space, pair.single_action_space, rng)
        for key in request.trusted_keys or [None]:
            if key:
                pair.trust(key)
            observations, _ = pair.reset(seed=draw_seed(rng))
            pair.step(act(observations))


def probe(request: ProbeRequest, stall_seconds: float) -> Probe:
    found, settings = Probe(), request.settings
    try:
        with watching(stall_seconds):
            with _make(settings) as env:
                _play(env, found, request)
                if np.isnan(found.rewards).all():
                    found.fault = f"all of its first {len(found.rewards)} rewards were NaN. Mend the environment."
                if request.several and not settings.vectorized:
                    _try_a_second(settings)
            if request.several and settings.vectorized:
                _try_a_pair(request)
    except ContractError as error:
        found.refusal = str(error)
    except StallError as error:
        found.fault = str(error)
    except NonFiniteError as error:
        found.fault = f"it gave a {error} after {len(found.rewards)} steps, which fails a trial. Replace such values."
        if "reward" in str(error) and not request.missing:
            found.fault += " The correctors auto and mrc fill a NaN reward; beside a perturbation, set true_reward too."
    except Exception as error:  # the user's code
        when = f"after {len(found.rewards)} steps" if found.rewards else "before its first step was done"
        problem = f"it raised an error {when} ({type(error).__name__}: {error}). Mend the environment."
        certain = request.on_this_machine and not found.rewards
        found.refusal, found.fault = (problem, None) if certain else (None, problem)
    return found


def serve(descriptor: int) -> None:
    """What the other process does."""
    with warnings.catch_warnings(action="ignore"), contextlib.suppress(KeyboardInterrupt, EOFError, ConnectionError):
        os.set_inheritable(descriptor, False)
        parent = Connection(descriptor)
        requests, stall_seconds, live = parent.recv()
        live.unpack()
        for request in requests:
            parent.send(probe(request, stall_seconds))


def _start(connection: Connection) -> subprocess.Popen[bytes]:
    """Not by `multiprocessing`, which would run the user's script again."""
    descriptor = connection.fileno()
    program = (
        f"import sys; sys.path[:] = {list(map(str, sys.path))!a}; import {__name__} as own; own.serve({descriptor})"
    )
    return subprocess.Popen([sys.executable, "-c", program], stdin=subprocess.DEVNULL, pass_fds=[descriptor])


def probe_apart(
    requests: Sequence[ProbeRequest], stall_seconds: float, on_slow: Callable[[str], None], live: Parcel
) -> Iterator[Probe]:
    """A probe for each. A simulator that crashes takes only that process with it, and leaves nothing in this one."""
    waiting = list(requests)
    while waiting:
        ours, theirs = Pipe()
        with theirs:
            process = _start(theirs)
        try:
            ours.send((waiting, stall_seconds, live))
            while waiting:
                if not ours.poll(PATIENCE_SECONDS):
                    on_slow(waiting[0].settings.env)
                yield ours.recv()
                del waiting[0]
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.wait(PATIENCE_SECONDS)
        except (EOFError, ConnectionError):
            del waiting[0]
            yield Probe(fault="its process died, or hung in compiled code. Mend the environment.")
        finally:
            process.kill()
            process.wait()
            ours.close()
