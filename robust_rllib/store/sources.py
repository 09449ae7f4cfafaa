"""The finished trial that `start_from` names, and whether another can begin with its networks."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from gymnasium.spaces import flatdim

from robust_rllib.environments.factory import Outline
from robust_rllib.policy.policy import SQUASHED_HEADS, Policy, checked_policy
from robust_rllib.spec.algorithms import ALGORITHMS
from robust_rllib.spec.choice import names_own_class, stretched
from robust_rllib.spec.part import parse_part
from robust_rllib.spec.revisions import sections
from robust_rllib.spec.secrets import masked
from robust_rllib.spec.settings import KeyProblem, Typed
from robust_rllib.spec.trial import Setting
from robust_rllib.store.files import DamagedFile
from robust_rllib.store.outdated import Start
from robust_rllib.store.records import Record
from robust_rllib.store.store import MAX_SOURCES, Store
from robust_rllib.store.trials import decoding

_KEY = ("start_from",)
_SAME_NETWORKS = {"ader": "td3"}
_MAX_LISTED = 8


@dataclass(frozen=True)
class Source:
    record: Record
    policy: Policy
    #: By their names in the module's state. None if its release kept only the policy.
    networks: dict[str, np.ndarray] | None

    @property
    def start(self) -> Start:
        """What a trial that begins here has to declare."""
        record, earlier = self.record, self.record.origin.start
        return Start(
            id=record.id,
            finished_at=record.finished_at,
            env_steps=record.env_steps + (earlier.env_steps if earlier else 0),
            trusted=(record.trusted.count if record.trusted else 0) + (earlier.trusted if earlier else 0),
            policy_only=self.networks is None,
        )

    def _problem(self, text: str, path: tuple[str, ...] = _KEY) -> KeyProblem:
        return KeyProblem(path, f"trial {self.record.id}, which start_from names, {text}")

    def algorithm_for(self, env_steps: int) -> dict[str, Any]:
        """Its `algorithm`, for a trial that names none. A store may not name code, so it must be a built-in one."""
        keys = self.record.setting
        if names_own_class(keys["algorithm"]):
            raise self._problem("has an algorithm or a network of your own. Give this trial the same `algorithm`.")
        try:
            written = parse_part(keys["algorithm"], ALGORITHMS).model_dump(mode="json", exclude_defaults=True)
        except KeyProblem as error:
            raise self._problem(f"has an algorithm that is no longer valid ({error}) Set `algorithm`.") from None
        return stretched(written, env_steps / keys["env_steps"])

    def require_spaces(self, made: Outline) -> None:
        policy, remedy = self.policy, "Start from a trial with the same observations and actions."
        if policy.inputs != (inputs := flatdim(made.observation_space)):
            raise self._problem(f"observed {policy.inputs:,} values, and this environment gives {inputs:,}. {remedy}")
        if policy.actions.space != made.action_space:
            spaces = f"{policy.actions.space!s:.200}, and this environment takes {made.action_space!s:.200}"
            raise self._problem(f"acted in {spaces}. {remedy}")

    def require_networks(self, setting: Setting, algorithm: Any) -> None:
        """`algorithm` are that section's settings, with a built-in name as their `type`."""
        record, remedy = self.record, "Use the same here, or leave `algorithm` out."
        used = [name for name in ALGORITHMS if f"algorithm.{name}" in record.origin.revisions]
        if used and _family(algorithm.type) not in map(_family, used):
            raise self._problem(f"has the networks of {used[-1]}. {remedy}", ("algorithm", "type"))
        if (hidden := [len(bias) for _, bias in self.policy.layers[:-1]]) != list(algorithm.hidden):
            raise self._problem(f"has `hidden: {hidden}`. {remedy}", ("algorithm", "hidden"))
        if not _agree(algorithm.network, network := dict(sections(record.setting))["network"]):
            raise self._problem(f"has `network: {network}`. {remedy}", ("algorithm", "network"))
        if self.networks is None and self.policy.encoder:
            raise self._problem("kept its network only as a policy to act with. Train it again with --redo all.")
        for key in ("observations", "actions")[: 1 if self.policy.head in SQUASHED_HEADS else 2]:
            if getattr(setting.normalize, key) not in ("auto", key in record.normalized, _switch(record, key)):
                did = "normalised" if key in record.normalized else "did not normalise"
                problem = f"{did} its {key}, and its networks depend on that. Leave normalize.{key} at auto."
                raise self._problem(problem, ("normalize", key))


def _family(algorithm: str) -> str:
    return _SAME_NETWORKS.get(algorithm, algorithm)


def _agree(network: Typed, stored: Any) -> bool:
    """A user's algorithm is stored without its defaults."""
    return all(stored.get(key, value) == value for key, value in masked(network.model_dump(mode="json")).items())


def _switch(record: Record, key: str) -> Any:
    return record.setting.get("normalize", {}).get(key)


def _finished(store: Store, prefix: str) -> Record:
    matches = sorted(each for each in store.finished_ids() if each.startswith(prefix))
    if len(matches) > 1:
        shown = ", ".join(matches[:_MAX_LISTED]) + ", ..." * (len(matches) > _MAX_LISTED)
        raise KeyProblem(_KEY, f"'{prefix}' begins the ids of {len(matches):,} trials: {shown}. Give more characters.")
    if record := store.record(matches[0]) if matches else None:
        return record
    planned = {member.id for study in store.studies() for member in store.members(study)} | store.started_ids()
    if any(each.startswith(prefix) for each in planned):
        raise KeyProblem(_KEY, f"trial '{prefix}' has not finished. Run its experiment first.")
    raise KeyProblem(
        _KEY,
        f"no trial in {store.files.path()} has an id that begins '{prefix}'. Give the --storage that holds it, and "
        "look the id up in its report's trials.csv.",
    )


def source_of(setting: Setting, store: Store) -> Source | None:
    """None without `start_from`."""
    if not setting.start_from:
        return None
    try:
        record = _finished(store, setting.start_from)
        with decoding(store.files.path(f"policies/{record.id}.npz")):
            policy = checked_policy(store.arrays("policies", record.id))
        networks = store.arrays("networks", record.id) if record.keeps_networks else None
    except DamagedFile as error:
        raise KeyProblem(_KEY, f"{error} Restore it from a copy, or train that trial again with --redo all.") from None
    ids = [each.id for each in record.line]
    if (start := record.line[-1].origin.start) and start.id in ids:
        raise KeyProblem(_KEY, f"trial {start.id} started from itself, in a cycle. Name another trial.")
    if len(ids) > MAX_SOURCES:
        raise KeyProblem(_KEY, f"at most {MAX_SOURCES} trials may start from each other in a row. Name an earlier one.")
    return Source(record, policy, networks)
