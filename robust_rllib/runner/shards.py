"""Dividing a grid among runs that know nothing of each other.

The division depends on the experiment and its options alone, so every shard must be given the same ones.
"""

import heapq
import re
from dataclasses import dataclass

from robust_rllib.errors import InputError
from robust_rllib.reporting.results import grouped
from robust_rllib.runner.cost import guessed_seconds
from robust_rllib.spec.experiment import Experiment
from robust_rllib.spec.trial import Trial
from robust_rllib.store.plan import Plan
from robust_rllib.store.store import Store


@dataclass(frozen=True)
class Shard:
    """Its trials depend on the experiment alone, never on the store, since shards start at different times."""

    index: int
    count: int

    @classmethod
    def parse(cls, given: str | tuple[int, int]) -> "Shard":
        text = "/".join(map(str, given)) if isinstance(given, tuple | list) else str(given)
        if not (found := re.fullmatch(r"([0-9]{1,9})/([0-9]{1,9})", text)) or not int(found[2]):
            raise InputError(f"--shard {text!r:.40} is not valid. Give I/N, such as 0/4 for the first of four parts.")
        index, count = int(found[1]), int(found[2])
        if index >= count:
            raise InputError(
                f"--shard {text} does not exist, since shards count from 0. Give 0/{count} to {count - 1}/{count}, "
                f"as `sbatch --array 0-{count - 1}` does."
            )
        return cls(index, count)

    def __str__(self) -> str:
        return f"{self.index}/{self.count}"

    def ids(self, trials: list[Trial], with_sources: bool = False) -> set[str]:
        """Of its own among these. The dearest go first, each to the shard that has least so far.

        So a cell's seeds spread over the shards, and a wrong guess of their cost falls on all alike.
        `with_sources` keeps a trial with the one that it starts from, which a `--redo` must replace first.
        """
        by_id = {trial.id: trial for trial in trials}
        settings = {trial.setting.identity: trial.setting for trial in trials}
        seconds = {identity: guessed_seconds(setting) for identity, setting in settings.items()}
        roots = _roots(by_id) if with_sources else {}

        def cost(group: list[Trial]) -> float:
            return sum(sorted(seconds[trial.setting.identity] for trial in group))

        def order(group: list[Trial]) -> tuple[float, tuple[str, str, int]]:
            return -cost(group), min((trial.setting.env, trial.setting.identity, trial.seed) for trial in group)

        groups = grouped(by_id.values(), lambda trial: roots.get(trial.id, trial.id)).values()
        loads, own = [(0.0, index) for index in range(min(self.count, len(groups)))], set[str]()
        for group in sorted(groups, key=order):
            load, index = loads[0]
            heapq.heapreplace(loads, (load + cost(group), index))
            own.update(trial.id for trial in group if index == self.index)
        return own


def _roots(trials: dict[str, Trial]) -> dict[str, str]:
    """For each trial, the first of these in the line that it starts from."""
    prefixes = set(filter(None, (trial.setting.start_from for trial in trials.values())))
    sources = {prefix: key for prefix in prefixes for key in sorted(trials) if key.startswith(prefix)}

    def root(key: str) -> str:  # there is no cycle, since an id is a digest of `start_from` too
        source = sources.get(trials[key].setting.start_from or "")
        return root(source) if source else key

    return {key: root(key) for key in trials}


def refuse_optuna(experiment: Experiment) -> None:
    if experiment.document.search and experiment.document.search.method == "optuna":
        raise InputError(
            "--shard cannot divide an Optuna search, which draws each candidate from the results of those before. "
            "Leave --shard out and give the one job more cores, or search with `method: grid`."
        )


class Part(Plan):
    """A plan that knows only some of the experiment's trials."""

    def __init__(self, experiment: Experiment, store: Store, ids: set[str]) -> None:
        super().__init__(experiment, store)
        self.trials = [trial for trial in self.trials if trial.id in ids]
        self.ids &= ids
        self.stopped &= ids
        self.records = {key: each for key, each in self.records.items() if key in ids}
        self.damaged = {key: each for key, each in self.damaged.items() if key in ids}
        self.failures = {key: each for key, each in self.failures.items() if key in ids}
