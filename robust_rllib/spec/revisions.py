"""The revision of each built-in part, and what has changed since an earlier one."""

import functools
from collections.abc import Iterator, Mapping
from typing import Any

from robust_rllib.spec.algorithms import ALGORITHMS, NETWORKS
from robust_rllib.spec.correctors import CORRECTORS
from robust_rllib.spec.part import Change, Part
from robust_rllib.spec.perturbations import PERTURBATIONS

#: A trial's resolved keys, as any format stored them.
Keys = Mapping[str, Any]

TABLES: dict[str, Mapping[str, Part]] = {
    "algorithm": ALGORITHMS,
    "network": NETWORKS,
    "perturbation": PERTURBATIONS,
    "corrector": CORRECTORS,
}
#: Stands for how every trial makes, normalises, steps and scores its environment.
ENVIRONMENT = "environment"
#: Stands for how the recommended learner is chosen. The algorithm that it chooses is a part beside it.
RECOMMENDED_PART = "algorithm.recommended"
#: A trial whose keys the rule would now choose otherwise is outdated without a `Change`.
_RECOMMENDED_CHANGES: tuple[Change, ...] = ()
_RAW_OR_ENDLESS = ("HumanoidStandup", "CarRacing", "CliffWalking")  # of Gymnasium's own
#: Those of Gymnasium's own that give another reward than the environment inside them, and leave `info` as it is.
_REWARD_CHANGING_WRAPPERS = frozenset(
    {
        *("AtariPreprocessing", "MaxAndSkipObservation"),
        *("ClipReward", "NormalizeReward", "TransformReward", "VectorizeTransformReward"),
    }
)
_LOUD_NOISE = 30  # the size of reward above which `normalize: auto` came to act


def sections(setting: Keys) -> Iterator[tuple[str, Keys]]:
    """Each section that names a part or a wrapper, with its kind."""
    yield "algorithm", setting["algorithm"]
    yield "network", setting["algorithm"].get("network") or {"type": "mlp"}
    yield from (("wrapper", wrapper) for wrapper in setting.get("wrappers", ()))
    if setting["corrector"]:
        yield "corrector", setting["corrector"]
    noises = [setting["perturbation"]] if setting["perturbation"] else []
    while noises:
        yield "perturbation", (noise := noises.pop())
        noises += noise["steps"] if noise["type"] in ("chain", "confined") else []


def _may_be_raw(setting: Keys) -> bool:
    noises = (section for kind, section in sections(setting) if kind == "perturbation" and ":" not in section["type"])
    loud = any(noise.get(key, 0) > _LOUD_NOISE for noise in noises for key in ("sigma", "scale"))
    return loud or ":" in setting["env"] or setting["env"].startswith(_RAW_OR_ENDLESS)


def _may_change_rewards(wrapper: str) -> bool:
    module, _, name = wrapper.rpartition(":")
    return name in _REWARD_CHANGING_WRAPPERS or module.partition(".")[0] not in ("", "gymnasium")


def _may_part_from_the_true_reward(setting: Keys) -> bool:
    reads_info = setting.get("true_reward") or (setting.get("trusted") or {}).get("info")
    return bool(reads_info) and any(_may_change_rewards(each["type"]) for each in setting.get("wrappers", ()))


_ENVIRONMENT_CHANGES = (
    Change("raw units are now normalised, integer actions rounded, and long episodes scored whole", _may_be_raw),
    Change(
        "true rewards are now summed over skipped frames, and a wrapper that changes only the reward is refused",
        _may_part_from_the_true_reward,
    ),
)


@functools.cache
def _changes() -> dict[str, tuple[Change, ...]]:
    rows = {f"{kind}.{name}": row.changes for kind, table in TABLES.items() for name, row in table.items()}
    return {ENVIRONMENT: _ENVIRONMENT_CHANGES, RECOMMENDED_PART: _RECOMMENDED_CHANGES} | rows


def built_in_parts(setting: Keys) -> list[str]:
    """Such as `corrector.gdrc`."""
    known = _changes()
    return [ENVIRONMENT, *(part for kind, each in sections(setting) if (part := f"{kind}.{each['type']}") in known)]


def revision_of(part: str) -> int:
    return 1 + len(_changes()[part])


def changes_since(part: str, revision: int, setting: Keys) -> list[str]:
    """The reasons why a trial that used this revision would now compute something else."""
    changes = _changes().get(part)
    if changes is None or revision > revision_of(part):
        return [f"a later robust-rllib computed it, with another {part}"]
    return [change.reason for change in changes[revision - 1 :] if change.affects(setting)]
