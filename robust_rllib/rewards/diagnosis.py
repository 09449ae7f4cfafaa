"""What a corrector makes of the noise. None of it needs a clean reward."""

from abc import abstractmethod
from dataclasses import dataclass

from robust_rllib.rewards.interfaces import Corrector


@dataclass(frozen=True)
class Diagnosis:
    """The texts hold no figures, so that several seeds can share them."""

    #: What was found.
    noise: str
    #: What is done about it; or why nothing is.
    method: str
    #: The share of readings that are off, among the most predictable transitions.
    noise_rate: float | None = None
    #: The standard deviation of noise that is on every reading.
    scatter: float | None = None


class Diagnosing(Corrector):
    @abstractmethod
    def diagnosis(self) -> Diagnosis:
        """As of the latest update."""
