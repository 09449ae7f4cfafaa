"""A tag on each run that says what the mirror wrote there. Anything else on the run is a user's."""

from typing import Any

from pydantic import BaseModel, ValidationError

from robust_rllib.tracking.content import FORMAT_TAGS, MAX_TAG, TRIAL_TAG

LEDGER_TAG = "robust_rllib.ledger"
STEPS_TAG = "robust_rllib.mirrored_steps"  # absent until the run has been filled once
REPLACED_TAG = "robust_rllib.replaced_by"


def root(parameter: str) -> str:
    return parameter.partition(".")[0]


class Ledger(BaseModel):
    tags: list[str]
    # None where the names are not known, and all count as the mirror's.
    parameter_roots: list[str] | None = None
    metrics: list[str] | None = None
    # These three are written last, and cleared before more points are.
    points: str = ""  # a digest of them
    last_step: int = 0
    stamp: str = ""

    @classmethod
    def of(cls, run: Any) -> "Ledger":
        try:
            return cls.model_validate_json(run.data.tags.get(LEDGER_TAG, ""))
        except ValidationError:  # an earlier release wrote the run
            notes = ["notes"] if run.data.tags.get("notes", "").startswith("It ") else []
            return cls(tags=[TRIAL_TAG, STEPS_TAG, *FORMAT_TAGS, "error", *notes])

    @property
    def text(self) -> str:
        text = self.model_dump_json()
        unnamed = {"parameter_roots", "metrics"}
        return text if len(text) <= MAX_TAG else self.model_dump_json(exclude=unnamed)

    def owns_parameter(self, name: str) -> bool:
        return self.parameter_roots is None or root(name) in self.parameter_roots

    def owns_metric(self, name: str) -> bool:
        return self.metrics is None or name in self.metrics

    def owns_tag(self, name: str) -> bool:
        return name in (*self.tags, LEDGER_TAG, REPLACED_TAG, "mlflow.runName")
