"""What is left of an experiment, and how many CPU-seconds it will take."""

import json
import statistics
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from robust_rllib.spec.algorithms import ALGORITHMS
from robust_rllib.spec.correctors import CORRECTORS
from robust_rllib.spec.trial import Setting
from robust_rllib.store.plan import Plan, search_id
from robust_rllib.store.records import Record
from robust_rllib.store.store import Store

OTHER_RECORDS = 500  # read from the store, beyond the experiment's own

# Rough microseconds per environment step on one core of an AMD EPYC.
_ENVIRONMENT = {"CartPole": 25, "Pendulum": 40, "Reacher": 100, "HalfCheetah": 100, "Humanoid": 700}
_OTHER_ENVIRONMENT = 150
_OWN_ALGORITHM = min(row.cost for row in ALGORITHMS.values())


def _guess(setting: dict[str, Any]) -> float:
    environment = _ENVIRONMENT.get(setting["env"].partition("-")[0], _OTHER_ENVIRONMENT)
    algorithm = ALGORITHMS.get(setting["algorithm"]["type"])
    corrector = CORRECTORS.get((setting["corrector"] or {}).get("type", ""))
    return (
        environment + (algorithm.cost if algorithm else _OWN_ALGORITHM) + (corrector.cost if corrector else 0)
    ) / 1e6


def guessed_seconds(setting: Setting) -> float:
    """By the setting alone, and so the same on every machine and at every time."""
    return setting.env_steps * _guess(setting.to_dict())


def _kinds(setting: dict[str, Any]) -> list[str]:
    """What a trial resembles, most closely first."""
    env, algorithm, corrector = setting["env"], setting["algorithm"], setting["corrector"] or {}
    kinds = [
        (env, algorithm, corrector),
        (env, algorithm["type"], corrector.get("type")),
        (env, algorithm["type"]),
        (algorithm["type"],),
        (),
    ]
    return [json.dumps(kind, sort_keys=True) for kind in kinds]


class CostModel:
    """A guess per step, scaled by how the most similar finished trials compared with their own guesses."""

    def __init__(
        self, records: dict[str, Record], store: Store, resolved: Callable[[Setting], Setting] = lambda each: each
    ) -> None:
        """`resolved` fills in the recommended learner."""
        self._resolved = resolved
        others, _ = store.records(sorted(store.finished_ids() - records.keys())[:OTHER_RECORDS])
        self._ratios: dict[str, list[float]] = defaultdict(list)
        for record in (records | others).values():
            for kind in _kinds(record.setting):
                self._ratios[kind].append(record.cpu_seconds / record.env_steps / _guess(record.setting))
        self.measured = bool(self._ratios)
        self._known: dict[str, float] = {}

    def seconds(self, setting: Setting) -> float:
        if setting.identity not in self._known:
            keys = self._resolved(setting).to_dict()
            ratios = next((self._ratios[kind] for kind in _kinds(keys) if kind in self._ratios), [1.0])
            self._known[setting.identity] = setting.env_steps * _guess(keys) * statistics.fmean(ratios)
        return self._known[setting.identity]


@dataclass(frozen=True)
class Workload:
    """`trials` = `finished` + `stopped` + `remaining`. Failed trials are among the remaining: `run` retries them."""

    trials: int
    finished: int
    outdated: int  # among the finished
    begun: int  # remaining, with a checkpoint to resume from
    waiting: int  # among those, the ones that cannot go on before a person answers
    open_questions: int  # of any trial, finished or not
    failed: int
    stopped: int
    remaining: int
    cpu_hours: float  # of the remaining trials
    total_cpu_hours: float
    estimated_from: str


def workload(plan: Plan, cost: CostModel) -> Workload:
    experiment, search = plan.experiment, plan.experiment.document.search
    count, seconds = len(plan.missing), sum(cost.seconds(trial.setting) for trial in plan.missing)
    if search and search.candidates:  # Optuna has yet to choose the rest
        for cell in plan.own_cells:
            untried = max(0, search.candidates - len(plan.store.candidates(search_id(experiment, cell))))
            count += untried * len(experiment.seeds)
            seconds += untried * len(experiment.seeds) * cost.seconds(cell.setting)
    spent = sum(record.cpu_seconds for record in plan.records.values())
    return Workload(
        trials=len(plan.records) + len(plan.stopped) + count,
        finished=len(plan.records),
        outdated=len(plan.outdated),
        begun=len(plan.store.checkpointed_ids() & {trial.id for trial in plan.missing}),
        waiting=len(plan.waiting),
        open_questions=sum(plan.open_questions.values()),
        failed=len(plan.failures),
        stopped=len(plan.stopped),
        remaining=count,
        cpu_hours=seconds / 3600,
        total_cpu_hours=(seconds + spent) / 3600,
        estimated_from="throughput recorded in the store" if cost.measured else "typical throughput",
    )
