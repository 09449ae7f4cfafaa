"""An experiment's trials, counted by how far they have come."""

from dataclasses import dataclass

from robust_rllib.runner.planning.cost import CostModel
from robust_rllib.store.plan import Plan, search_id


@dataclass(frozen=True)
class Workload:
    """`trials` = `finished` + `stopped` + `remaining`. Failed trials are among the remaining: `run` retries them."""

    trials: int
    finished: int
    outdated: int  # among the finished
    begun: int  # remaining, with a checkpoint to resume from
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
        for cell in experiment.cells:
            untried = max(0, search.candidates - len(plan.store.candidates(search_id(experiment, cell))))
            count += untried * len(experiment.seeds)
            seconds += untried * len(experiment.seeds) * cost.seconds(cell.setting)
    spent = sum(record.cpu_seconds for record in plan.records.values())
    return Workload(
        trials=len(plan.records) + len(plan.stopped) + count,
        finished=len(plan.records),
        outdated=len(plan.outdated),
        begun=len(plan.store.checkpointed_ids() & {trial.id for trial in plan.missing}),
        failed=len(plan.failures),
        stopped=len(plan.stopped),
        remaining=count,
        cpu_hours=seconds / 3600,
        total_cpu_hours=(seconds + spent) / 3600,
        estimated_from="throughput recorded in the store" if cost.measured else "typical throughput",
    )
