"""Training what a plan lacks, on a Ray that is started when it is first needed."""

import contextlib
import functools

from rich.console import Console

from robust_rllib.runner.checks.algorithms import algorithm_settings
from robust_rllib.runner.cluster import capacity, connection, gpus
from robust_rllib.runner.cluster.node_check import NodeRequirements, check_nodes, requirements_of
from robust_rllib.runner.terminal.interruption import Interruption
from robust_rllib.runner.terminal.progress import RunProgress
from robust_rllib.runner.terminal.tables import print_warning
from robust_rllib.spec.experiment import Experiment
from robust_rllib.store.plan import Plan, representatives
from robust_rllib.store.redo import Redo
from robust_rllib.store.store import Store
from robust_rllib.tracking.background import BackgroundMirror


class Trainer(contextlib.ExitStack):
    """Serves a search and its winner alike. Leaving its block leaves Ray."""

    def __init__(
        self, experiment: Experiment, store: Store, address: str | None, console: Console, interruption: Interruption
    ) -> None:
        super().__init__()
        self._experiment, self._store, self._address = experiment, store, address
        self._console, self._interruption = console, interruption
        self._requirements: NodeRequirements | None = None

    def _start_ray(self) -> NodeRequirements:
        if self._requirements is None:
            self.enter_context(connection.connected(self._address))
            self._requirements = self.enter_context(requirements_of(self._experiment, self._store))
            if connection.is_local(self._address):
                capacity.check_capacity(self._experiment.document.resources)
            else:
                check_nodes(self._requirements)
                self._console.print(capacity.describe_capacity())
            if (share := self._experiment.document.resources.gpus) != "auto" and share:
                gpus.check_share(share, can_grow=not connection.is_local(self._address))
            self.enter_context(self._interruption.listening())
        return self._requirements

    def train(self, plan: Plan, redo: Redo, mirror: BackgroundMirror, progress: RunProgress) -> None:
        requirements, document = self._start_ray(), plan.experiment.document
        # These import Tune, which a finished grid can do without.
        from robust_rllib.runner.scheduling.actors import ActorSettings
        from robust_rllib.runner.scheduling.driver import Driver
        from robust_rllib.runner.scheduling.relay import Relay

        resources = document.resources
        algorithms = map(algorithm_settings, representatives(plan.experiment))
        settings = ActorSettings(
            requirements,
            document.checkpoint_seconds,
            document.stall_seconds,
            resources.cpus,
            0 if resources.gpus == "auto" else resources.gpus,
            redo,
            seeks_gpu=resources.gpus == "auto" and any(map(gpus.gains_from_gpu, algorithms)),
            keep_checkpoints=document.keep_checkpoints,
            max_concurrent_trials=resources.max_concurrent_trials,
        )
        warn = functools.partial(print_warning, self._console)
        driver = Driver(settings, Relay(redo, mirror, progress, warn, self._interruption))
        if document.search and document.search.method == "optuna":
            from robust_rllib.runner.search.optuna_search import run_optuna

            progress.skip({key for key, record in plan.records.items() if not redo.awaits(record)} | plan.stopped)
            for cell in plan.experiment.cells:
                if not self._interruption.requested:
                    run_optuna(driver, plan.experiment, cell)
            if redo.scope:  # a finished trial is replaced even if its candidate is now stopped early
                waiting = redo.pending(Plan(plan.experiment, self._store))
                driver.run_trials([trial for trial in waiting if not self._store.replacements.failure(trial.id)])
        else:
            driver.run_trials(sorted([*plan.missing, *redo.pending(plan)], key=lambda trial: trial.seed))
