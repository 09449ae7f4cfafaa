"""What a trial has gathered so far, which its checkpoints hold beside the algorithm's state."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from robust_rllib.spec.revisions import Keys
from robust_rllib.store.origin import Origin

Arrays = dict[str, np.ndarray]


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

    def get_state(self) -> dict[str, Any]:
        return vars(self) | {"origin": self.origin.model_dump()}

    @classmethod
    def from_state(cls, saved: dict[str, Any], setting: Keys) -> "History":
        own = {name: saved[name] for name in cls.__dataclass_fields__ if name in saved}
        if "origin" in own:
            return cls(Origin(**own.pop("origin")), **own)
        origin = Origin.of_format(3 if "failed_evaluations" in saved else 1, setting)
        return cls(origin, **own, perturbed=any(row.get("observed_error") for row in saved["curve"]))
