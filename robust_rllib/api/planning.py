"""Counting an experiment's trials, and estimating their cost."""

import os
from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

from rich.console import Console

from robust_rllib.api.console import Shown, without_secrets
from robust_rllib.reporting.caveats import outdated_notes
from robust_rllib.reporting.learners import choice_texts
from robust_rllib.reporting.text import counted, number
from robust_rllib.runner.cost import CostModel, workload
from robust_rllib.runner.preflight import choice_for, doubts, preflight, resolved
from robust_rllib.runner.tables import print_problems, print_questions, print_warning
from robust_rllib.spec.experiment import ExperimentLike, load_experiment
from robust_rllib.store.plan import Plan, representatives
from robust_rllib.store.store import Store


class Planned(Shown):
    """What `plan` returns. It prints as `robust-rllib plan` does.

    Attributes:
        summary: What `plan --json` prints, such as `trials`, `finished`, `outdated`, `remaining` and `cpu_hours`.
    """

    def __init__(self, state: Plan) -> None:
        experiment = state.experiment
        self._state, self._doubts = state, doubts(experiment)
        self._counts = workload(state, CostModel(state.records, state.store, resolved))
        self._chosen = [(cell, choice) for cell in representatives(experiment) if (choice := choice_for(cell.setting))]
        errors = {key: failure.message for key, failure in state.failures.items()} | state.damaged
        self.summary: dict[str, Any] = {"name": experiment.name, **asdict(self._counts), "errors": errors}
        if self._chosen:
            self.summary["recommended"] = [{"labels": cell.labels} | choice.keys for cell, choice in self._chosen]

    def show(self, console: Console) -> None:
        state, counts = self._state, self._counts
        stopped = f", {counts.stopped:,} stopped early" if counts.stopped else ""
        outdated = f" ({counts.outdated:,} outdated)" if counts.outdated else ""
        console.print(
            f"{state.experiment.name}: {counted(counts.trials, 'trial')}: "
            f"{counts.finished:,} finished{outdated}{stopped}, "
            f"{counts.remaining:,} remaining, of which {counts.begun:,} have a checkpoint and {counts.failed:,} failed."
        )
        console.print(f"About {number(counts.cpu_hours)} CPU-hours remain, going by {counts.estimated_from}.")
        if search := state.experiment.document.search:
            console.print(f"Each winner is then confirmed on {search.confirm_seeds} fresh seeds.")
        for text in choice_texts((cell.setting, choice) for cell, choice in self._chosen):
            console.print(text)
        for note in outdated_notes(state):
            console.print(f"Note: {note}")
        for doubt in self._doubts:
            print_warning(console, doubt)
        print_problems(console, state)
        print_questions(console, state, state.waiting)


@without_secrets()
def plan(
    experiment: ExperimentLike,
    storage: str | os.PathLike[str] = "results",
    *,
    seeds: int | None = None,
    only: Sequence[str] = (),
    sets: Sequence[str] = (),
) -> Planned:
    """Validates an experiment, counts its trials and estimates their cost. It starts neither Ray nor MLflow.

    Args:
        experiment: The path of an experiment file, the name of a bundled one, or a dict with a file's keys.
        storage: The folder or `s3://` address where the results are kept.
        seeds: The number of seeds, in place of the experiment's.
        only: Choices of cells, as `--only` takes them, such as `"method=DRC"`.
        sets: Changes to the experiment, as `--set` takes them, such as `"env_steps=4000"`.

    Returns:
        The plan. It prints as the command does, and has the counts in the dict `summary`.

    Raises:
        InputError: If the experiment is not valid.

    Example:
        >>> from robust_rllib import plan
        >>> plan({"seeds": 3, "base": {"env": "CartPole-v1", "env_steps": 20_000}}).summary["remaining"]
        3
    """
    loaded = load_experiment(experiment, seeds=seeds, only=only, sets=sets)
    preflight(loaded, store := Store(os.fspath(storage)))
    return Planned(Plan(loaded, store))
