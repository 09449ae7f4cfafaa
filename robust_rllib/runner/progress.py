"""A run's progress in a terminal, a notebook or a log, and stopping it without losing work."""

import builtins
import contextlib
import signal
import time
from collections.abc import Callable, Iterable
from datetime import timedelta
from types import TracebackType
from typing import Any, Self

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn

from robust_rllib.reporting.text import plain
from robust_rllib.runner import allocation, process_state
from robust_rllib.runner.cost import CostModel
from robust_rllib.spec.trial import Trial

LOG_SECONDS = 30
ECHO_SECONDS = 1  # a launcher may pass on a signal that its child has had too
_STARTING = "starting workers"


class _NotebookLine:
    """An output of the cell that is rewritten in place. A notebook would show a bar's control codes, or every frame."""

    def __init__(self) -> None:
        self._output = vars(builtins)["display"]({"text/plain": _STARTING}, raw=True, display_id=True)

    def show(self, text: str) -> None:
        self._output.update({"text/plain": text}, raw=True)


class RunProgress:
    """Work is weighted by each trial's estimated cost, and the time left follows from the pace so far."""

    def __init__(self, console: Console, cost: CostModel, count: int, seconds: float) -> None:
        self._console, self._cost, self._count, self._total = console, cost, count, seconds
        self._shares: dict[str, float] = {}
        self._ended: set[str] = set()
        self._awaited: set[str] = set()
        self._then: Callable[[], None] = lambda: None
        self._done = self._trained = 0.0
        self._started: float | None = None
        self._logged = time.monotonic()
        columns = BarColumn(), TextColumn("{task.description}")
        self._line = _NotebookLine() if type(console.file).__module__.startswith("ipykernel.") else None
        has_bar = console.is_terminal and not self._line
        self._bar = Progress(*columns, console=console, transient=True, disable=not has_bar)
        self._task = self._bar.add_task(_STARTING, total=seconds)

    def __enter__(self) -> Self:
        self._bar.start()
        return self

    def __exit__(self, kind: type | None, error: BaseException | None, traceback: TracebackType | None) -> None:
        self._bar.stop()
        if self._line:
            self._line.show("")

    def skip(self, trial_ids: Iterable[str]) -> None:
        """Trials that ended in an earlier run, and may be reported again."""
        self._ended.update(trial_ids)
        self._count += len(self._ended)

    def take_up(self, trial: Trial) -> None:
        """One that waited for answers goes on. It may have waited since before this run, and not be counted yet."""
        seconds = self._cost.seconds(trial.setting)
        if trial.id in self._ended:
            self._ended.remove(trial.id)
            self._done -= seconds
        else:
            self._count, self._total = self._count + 1, self._total + seconds
            self._bar.update(self._task, total=self._total)

    def after(self, trial_ids: Iterable[str], then: Callable[[], None]) -> None:
        """Calls it once, when the last of them ends."""
        self._awaited, self._then = set(trial_ids), then

    def advance(self, trial: Trial, env_steps: int) -> None:
        if trial.id in self._ended:
            return
        share = min(1, env_steps / trial.setting.env_steps)
        gained = (share - self._shares.get(trial.id, 0)) * self._cost.seconds(trial.setting)
        self._done += gained
        if trial.id in self._shares:  # a first report includes what a checkpoint brought
            self._trained += gained
        self._shares[trial.id] = share
        self._started = self._started or time.monotonic()
        self._show()

    def end(self, trial: Trial, outcome: str) -> None:
        """A trial needs no more work, whether or not it finished."""
        if trial.id in self._ended:
            return
        self._ended.add(trial.id)
        self._done += (1 - self._shares.pop(trial.id, 0)) * self._cost.seconds(trial.setting)
        self._console.print(plain(f"[{len(self._ended)}/{self._count}] {trial.title}: {outcome}"))
        if self._awaited == {trial.id}:
            self._then()
        self._awaited.discard(trial.id)
        self._show()

    def _show(self) -> None:
        now = time.monotonic()
        line = f"{len(self._ended)}/{self._count} trials, {min(1, self._done / self._total):.0%} of the work"
        if self._started and self._trained > 0:
            left = max(0, self._total - self._done) * (now - self._started) / self._trained
            line += f", about {timedelta(seconds=round(left))} left"
        self._bar.update(self._task, completed=self._done, description=line)
        if self._line:
            self._line.show(line)
        elif not self._console.is_terminal and now - self._logged >= LOG_SECONDS:
            self._logged = now
            self._console.print(line)


class Interruption:
    """Once requested, the running trials checkpoint and stop."""

    def __init__(self, console: Console) -> None:
        self._console = console
        self.reason: str | None = None
        self._signalled_at: float | None = None

    @property
    def requested(self) -> bool:
        return self.reason is not None

    @property
    def by_signal(self) -> bool:
        return self._signalled_at is not None

    def request(self, reason: str) -> None:
        if not self.requested:
            self.reason = reason
            self._console.print(f"Stopping: {reason}")

    def _on_signal(self, number: int, frame: Any) -> None:
        # Slurm repeats its SIGTERM when a time limit follows its warning, and has SIGKILL for when it means it.
        may_hurry = not (number == signal.SIGTERM and allocation.in_slurm())
        if self._signalled_at is None:
            self._signalled_at = time.monotonic()
            self.request(
                "each running trial finishes its iteration and saves a checkpoint."
                + " A second signal ends them at once." * may_hurry
            )
        elif may_hurry and time.monotonic() - self._signalled_at > ECHO_SECONDS:
            raise KeyboardInterrupt

    def listening(self) -> contextlib.AbstractContextManager[None]:
        """Ctrl-C or SIGTERM requests it, and a second signal ends the trials at once."""
        return process_state.handlers({signal.SIGINT: self._on_signal, signal.SIGTERM: self._on_signal})
