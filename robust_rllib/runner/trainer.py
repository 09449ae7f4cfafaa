"""Training what an experiment lacks, on a Ray that is started when it is first needed."""

import contextlib
import functools

from rich.console import Console

from robust_rllib.reporting.left_out import LeftOut
from robust_rllib.reporting.results import grouped
from robust_rllib.runner import cluster, gpus, nodes
from robust_rllib.runner.nodes import NodeRequirements
from robust_rllib.runner.preflight import algorithm_settings, known_spaces
from robust_rllib.runner.progress import Interruption, RunProgress
from robust_rllib.runner.tables import print_warning, search_lines
from robust_rllib.spec.experiment import Experiment
from robust_rllib.spec.trial import Trial
from robust_rllib.store.plan import Plan, representatives
from robust_rllib.store.redo import Redo
from robust_rllib.store.store import Store
from robust_rllib.tracking.background import BackgroundMirror


def _sources_first(trials: list[Trial], plan: Plan) -> list[list[Trial]]:
    """In turns, so that none starts from a result that the same command is about to replace."""
    prefixes = {trial.setting.start_from for trial in trials}
    depths = {
        prefix: max((len(record.line) for key, record in plan.records.items() if key.startswith(prefix)), default=0)
        for prefix in filter(None, prefixes)
    }
    turns = grouped(trials, lambda trial: depths.get(trial.setting.start_from or "", 0))
    return [turns[depth] for depth in sorted(turns)]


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
            self.enter_context(cluster.connected(self._address))
            self._requirements = self.enter_context(nodes.requirements_of(self._experiment, self._store))
            if cluster.is_local(self._address):
                nodes.check_capacity(self._experiment.document.resources)
            else:
                nodes.check_nodes(self._requirements)
                self._console.print(nodes.describe_capacity())
            if (share := self._experiment.document.resources.gpus) != "auto" and share:
                gpus.check_share(share, can_grow=not cluster.is_local(self._address))
            self.enter_context(self._interruption.listening())
        return self._requirements

    def _introduce(self, plan: Plan) -> None:
        """Before the first trial: once a changed cell has been trained, its earlier results are no longer mentioned."""
        own = plan if plan.experiment is self._experiment else Plan(self._experiment, self._store)
        for line in (*search_lines(own), *(f"Note: {note}" for note in LeftOut(own).missed)):
            self._console.print(line)

    def train(self, plan: Plan, redo: Redo, mirror: BackgroundMirror, progress: RunProgress) -> None:
        if self._requirements is None:
            self._introduce(plan)
        plan.note_search()
        try:
            self._train(plan, redo, mirror, progress)
        finally:
            if plan.experiment.document.search:  # now with the candidates that Optuna has drawn, and the leaders
                with contextlib.suppress(OSError):  # the store may be full
                    Plan(plan.experiment, self._store).note_search()

    def _train(self, plan: Plan, redo: Redo, mirror: BackgroundMirror, progress: RunProgress) -> None:
        requirements, document = self._start_ray(), plan.experiment.document
        # These import Tune, which a finished grid can do without.
        from robust_rllib.runner.actors import ActorSettings
        from robust_rllib.runner.scheduler import Scheduler

        resources, algorithms = document.resources, map(algorithm_settings, representatives(plan.experiment))
        settings = ActorSettings(
            requirements,
            redo,
            document.checkpoint_seconds,
            document.stall_seconds,
            document.keep_checkpoints,
            resources,
            seeks_gpu=resources.gpus == "auto" and any(map(gpus.gains_from_gpu, algorithms)),
            spaces=known_spaces,
        )
        warn = functools.partial(print_warning, self._console)
        scheduler = Scheduler(settings, mirror, progress, warn, self._interruption)
        if document.search and document.search.method == "optuna":
            from robust_rllib.runner.optuna_search import run_optuna

            progress.skip({key for key, record in plan.records.items() if not redo.awaits(record)} | plan.stopped)
            for cell in plan.own_cells:
                if not self._interruption.requested:
                    run_optuna(scheduler, plan.experiment, cell)
            if redo.scope:  # a finished trial is replaced even if its candidate is now stopped early
                waiting = redo.pending(Plan(plan.experiment, self._store))
                scheduler.run_trials([trial for trial in waiting if not self._store.replacements.failure(trial.id)])
        else:
            trials = sorted([*plan.missing, *redo.pending(plan)], key=lambda trial: trial.seed)
            waiting_ids = redo.waiting(plan)
            for generation in _sources_first(trials, plan) if redo.scope else [trials]:
                scheduler.run_trials(generation, waiting_ids)
