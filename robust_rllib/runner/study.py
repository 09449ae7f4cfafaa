"""The `run` command: train what is missing, mirror it, and show the results."""

import contextlib
import functools

from rich.console import Console

from robust_rllib.reporting.text import counted, number
from robust_rllib.runner.cost import CostModel, workload
from robust_rllib.runner.preflight import resolved
from robust_rllib.runner.progress import Interruption, RunProgress
from robust_rllib.runner.tables import print_problems, print_questions, print_results, print_warning
from robust_rllib.runner.trainer import Trainer
from robust_rllib.runner.winner import store_winner, winner_path
from robust_rllib.spec.experiment import Experiment
from robust_rllib.store.plan import Plan
from robust_rllib.store.redo import Redo, Scope
from robust_rllib.store.store import REDO_FOLDER, Store
from robust_rllib.tracking.background import BackgroundMirror
from robust_rllib.tracking.mirror import Mirror
from robust_rllib.tracking.server import Server
from robust_rllib.tracking.sync import sync_summary

LONG_BACKLOG = 100  # trials that MLflow has yet to hear of
LONG_WAIT = 60  # CPU-seconds


class RunCommand:
    """One `run`. Ray starts only if something is left to train that does not wait for answers."""

    def __init__(
        self, store: Store, server: Server, address: str | None, console: Console, redo: Scope | None = None
    ) -> None:
        self._scope = redo
        self._redos: list[Redo] = []
        self._has_trained = self._is_awaited = False  # whether any trial was trained, and any is still to be replaced
        self._store, self._server, self._address, self._console = store, server, address, console
        self._interruption = Interruption(console)
        self._mirrors: dict[str, Mirror | None] = {}  # by study; None where MLflow is behind
        #: Whether it ended with nothing left to do but what needs a person's answers.
        self.only_waits = False
        #: The experiment beside the store, as `run` left it.
        self.plan: Plan | None = None

    @property
    def was_interrupted(self) -> bool:
        return self._interruption.requested

    def run(self, experiment: Experiment) -> bool:
        """Returns whether every planned trial finished."""
        with Trainer(experiment, self._store, self._address, self._console, self._interruption) as trainer:
            plan, complete = self._run_study(experiment, trainer)
            self.plan = plan
            if experiment.document.search and self._interruption.requested:
                return False
            if experiment.document.search:
                complete &= self._confirm(plan, trainer, complete)
                self._publish(plan)  # only now, so that it opens with the winner's result on fresh seeds
        redos, self._redos = self._redos, []
        for redo in redos if complete or not (self._interruption.requested or self._is_awaited) else ():
            redo.close()
        if complete and self._scope is Scope.ALL and redos[0].carries_on and not self._has_trained:
            return self.run(experiment)  # it carried on a request that other commands had met
        return complete

    def _run_study(self, experiment: Experiment, trainer: Trainer) -> tuple[Plan, bool]:
        console, store = self._console, self._store
        store.accept_results(store)  # first, or --redo would take an earlier result for its own
        plan = Plan(experiment, store)
        with store.files.must_be_writable():
            store.note_code(plan.code)
            self._redos.append(redo := Redo.of(plan, self._scope))
            members = store.enrol(experiment.name, plan.trials)
        if redo.scope and experiment.document.search:  # its stopped trials may be back
            plan = Plan(experiment, store)
        cost = CostModel(plan.records, store, resolved)
        count, seconds = self._announce(plan, redo, cost)
        mirror = BackgroundMirror(
            self._server, store, experiment.name, members, functools.partial(print_warning, console), plan.records
        )
        if count:
            with RunProgress(console, cost, count, seconds) as progress:
                self._preview_first_seed(plan, cost, progress)
                trainer.train(plan, redo, mirror, progress)
            if mirror.backlog > LONG_BACKLOG and not mirror.error:
                console.print(f"MLflow is catching up on {mirror.backlog:,} trials. The results are safe in the store.")
            store.finish_replacing()
            plan, self._has_trained = Plan(experiment, store), True
            with contextlib.suppress(OSError):  # the store may be full
                store.note_code(plan.code)  # now with what the new trials used
                mirror.follow(store.enrol(experiment.name, plan.trials))
            mirror.changed(store.started_ids())
        mirrored = mirror.close(lambda: self._interruption.requested)
        self._mirrors[experiment.name] = mirror.mirror if mirrored else None

        if plan.records or not plan.waiting:
            print_results(console, plan)
        print_problems(console, plan, redo.failures(plan))
        awaited = redo.pending(plan)
        remaining = workload(plan, cost).remaining + len(awaited)
        self._is_awaited |= bool(awaited)
        waiting = redo.waiting(plan)
        self.only_waits = 0 < remaining == len(waiting) and not self._interruption.requested
        if remaining > len(waiting):
            console.print(f"{remaining:,} trials are not finished. The same command carries on from here.")
        if experiment.document.search is None:
            self._publish(plan)
        if not mirrored:
            console.print("MLflow is behind the store. `robust-rllib sync` fills it in.")
        for line in self._server.how_to_open(mirror.mirror.experiment_id if mirror.mirror else None):
            console.print(line)
        print_questions(console, plan, waiting)
        return plan, not remaining

    def _preview_first_seed(self, plan: Plan, cost: CostModel, progress: RunProgress) -> None:
        """A new grid trains seed by seed, so every cell has a result long before the end."""

        def show() -> None:
            so_far = Plan(plan.experiment, self._store)
            if so_far.records or not so_far.waiting:
                self._console.print("\nSo far, which is too few seeds to compare by:")
                print_results(self._console, so_far)

        first = min(plan.experiment.seeds)
        later = sum(cost.seconds(trial.setting) for trial in plan.missing if trial.seed != first)
        if not (plan.records or plan.experiment.document.search) and later >= LONG_WAIT:
            progress.after((trial.id for trial in plan.missing if trial.seed == first), show)

    def _announce(self, plan: Plan, redo: Redo, cost: CostModel) -> tuple[int, float]:
        """Returns how many trials are to be trained, and their CPU-seconds."""
        work, again = workload(plan, cost), redo.pending(plan)
        waiting = plan.by_seed(set(redo.waiting(plan)))
        count = work.remaining + len(again) - len(waiting)
        seconds = work.cpu_hours * 3600 + sum(cost.seconds(trial.setting) for trial in again)
        seconds = seconds - sum(cost.seconds(trial.setting) for trial in waiting) if count else 0
        waits = f"{len(waiting):,} waiting for answers, " if waiting else ""
        outdated = f" ({work.outdated:,} outdated)" if work.outdated else ""
        self._console.print(
            f"{plan.experiment.name}: {counted(work.trials, 'trial')}, {work.finished:,} finished{outdated}, "
            f"{waits}{count:,} to run "
            f"(about {number(seconds / 3600)} CPU-hours). Storage: {self._store.files.path()}"
        )
        if redo.carries_on:
            replaced = counted(len(redo.replaces) - len(again), "trial")
            self._console.print(
                f"This carries on an earlier --redo, which has replaced {replaced}. "
                f"To start over instead, delete {self._store.files.path(REDO_FOLDER)}."
            )
        if plan.experiment.document.keep_checkpoints:
            kept, redone = self._store.kept_lineages(), {trial.id for trial in again}
            bare = {t.id for t in plan.trials if t.id in plan.records and t.id not in redone and t.lineage not in kept}
            if bare:
                problem = (
                    f"{counted(len(bare), 'trial')} finished without keep_checkpoints. --redo all would keep theirs."
                )
                print_warning(self._console, problem)
        return count, seconds

    def _publish(self, plan: Plan) -> None:
        """Refreshes the report, and its summary run in MLflow. The trials are safe whatever happens here."""
        if not plan.records or self._interruption.requested:
            return
        remedy = f"report {plan.experiment.arguments}"
        try:
            from robust_rllib.reporting.writer import refresh_report  # imports matplotlib

            self._console.print(f"Report: {refresh_report(plan)}")
            remedy = "sync"
            if mirror := self._mirrors[plan.experiment.name]:
                sync_summary(mirror, plan.store, plan.experiment.name)
        except Exception as error:
            problem = self._server.describe(error)
            print_warning(self._console, f"the summary is not up to date ({problem}). Try `robust-rllib {remedy}`.")

    def _confirm(self, plan: Plan, trainer: Trainer, complete: bool) -> bool:
        if plan.open_questions:  # a person would be asked about a winner that these answers may overturn
            self._console.print("The search chooses its winner once every question is answered or skipped.")
            self.only_waits |= complete
            return False
        winner = store_winner(plan)
        if winner is None:
            self._console.print("No candidate can be ranked on every seed, so there is no winner.")
            return False
        path = self._store.files.path(winner_path(plan.experiment))
        self._console.print(f"\nWinner: {path}. Confirming it on fresh seeds.")
        confirmed = self._run_study(winner, trainer)[1]
        self.only_waits &= complete
        return confirmed
