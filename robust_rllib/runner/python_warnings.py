"""Showing each Python warning once, whether the driver or a trial's process gave it."""

import re
import warnings
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from robust_rllib.spec.secrets import scrubbed

_COLOUR = re.compile(r"\x1b\[\d+m")  # Gymnasium adds it
_RLLIBS_ID = "rllib-single-agent-env"  # RLlib registers it anew for each trial, and Gymnasium warns of that
MAX_PER_LINE = 3  # a warning that quotes a number would otherwise come on every step


@dataclass(frozen=True)
class Caught:
    category: str
    text: str
    file: str
    line: int

    def repeat_here(self) -> None:
        """In the driver, for a trial's process. The filters have been applied there."""
        warnings.showwarning(self.text, type(self.category, (Warning,), {}), self.file, self.line)

    def __str__(self) -> str:
        return f"{self.text} ({self.category} at {Path(self.file).name}:{self.line})"


class WarningFilter:
    """Passes on those that it has not met."""

    def __init__(self, show: Callable[[Caught], None]) -> None:
        self._show = show
        self._met: dict[tuple[str, int], set[str]] = defaultdict(set)

    def __call__(self, warning: Caught) -> None:
        texts = self._met[warning.file, warning.line]
        if warning.text not in texts and len(texts) < MAX_PER_LINE:
            texts.add(warning.text)
            self._show(warning)

    def catch(self) -> None:
        """From now on it gets each that Python would print, but for Ray's notices about how it is called here."""

        def on_warning(message: Any, category: type, file: str, line: int, *_: Any, **__: Any) -> None:
            is_rays = category.__module__.startswith("ray.") or "/site-packages/ray/" in file
            if not (is_rays or _RLLIBS_ID in str(message)):
                self(Caught(category.__name__, scrubbed(_COLOUR.sub("", str(message))), file, line))

        warnings.showwarning = on_warning  # type: ignore[assignment]
