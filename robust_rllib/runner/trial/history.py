"""What a trial has gathered so far, which its checkpoints hold beside the algorithm's state."""

import random
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from pydantic import ConfigDict, TypeAdapter, with_config

from robust_rllib.spec.revisions import Keys
from robust_rllib.store.origin import Origin

Arrays = dict[str, np.ndarray]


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
    def from_state(cls, saved: dict[str, Any], setting: Keys) -> "History":
        """Refuses one that is not of this form, since someone else may have written it."""
        own = {name: saved[name] for name in cls.__dataclass_fields__ if name in saved}
        if "origin" in own:
            return _CHECKED.validate_python(own)
        origin = Origin.of_format(3 if "failed_evaluations" in saved else 1, setting)
        perturbed = any(row.get("observed_error") for row in saved["curve"])
        return _CHECKED.validate_python(own | {"origin": origin, "perturbed": perturbed})


_CHECKED = TypeAdapter(History)
