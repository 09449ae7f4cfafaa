"""The `run` command: train what is missing, mirror it, and show the results."""

import contextlib
import shlex
import tempfile
from dataclasses import replace
from pathlib import Path

from rich.console import Console

from robust_rllib.errors import InputError
from robust_rllib.report.text import number, plain
from robust_rllib.runner import cluster, room
from robust_rllib.runner.cost import CostModel
from robust_rllib.runner.interruption import Interruption
from robust_rllib.runner.node_check import Needs, check_nodes, needs_of
from robust_rllib.runner.outlook import outlook
from robust_rllib.runner.progress import RunProgress
from robust_rllib.runner.tables import print_problems, print_results
from robust_rllib.runner.winner import winner_file, winner_name
from robust_rllib.spec.experiment import Experiment, load_experiment
from robust_rllib.store.plan import Plan
from robust_rllib.store.store import Store
from robust_rllib.tracking.background import BackgroundMirror
from robust_rllib.tracking.mirror import Mirror
from robust_rllib.tracking.server import Server
from robust_rllib.tracking.summary import sync_summary

LONG_BACKLOG = 100  # trials that MLflow has yet to hear of


class Invocation:
    """One `run`. Ray starts only if something is left to train."""

    def __init__(self, store: Store, server: Server, address: str | None, console: Console) -> None:
        self._store, self._server, self._address, self._console = store, server, address, console
        self._exit = contextlib.ExitStack()
        self._interruption = Interruption(console)
        self._needs: Needs | None = None
        self._mirrors: dict[str, Mirror | None] = {}  # by study; None where MLflow is behind

    def _warn(self, text: str) -> None:
        self._console.print(plain(f"Warning: {text}"))

    def _start_ray(self) -> Needs:
        """Once, for a search and its winner alike."""
        if self._needs is None:
            self._exit.enter_context(cluster.connected(self._address))
            self._needs = self._exit.enter_context(needs_of(self._experiment, self._store))
            if cluster.is_local(self._address):
                room.check_room(self._experiment.document.resources)
            else:
                check_nodes(self._needs)
                self._console.print(room.describe_room())
            self._exit.enter_context(self._interruption.listening())
        return self._needs

    def run(self, experiment: Experiment) -> bool:
        """Returns whether every planned trial finished."""
        self._experiment = experiment
        with self._exit:
            plan, complete = self._run_study(experiment)
            if experiment.document.search is None or self._interruption.requested:
                return complete
            confirmed = self._confirm(plan)
            self._report(plan)  # only now, so that it opens with the winner's result on fresh seeds
            return confirmed and complete

    def _run_study(self, experiment: Experiment) -> tuple[Plan, bool]:
        console, store = self._console, self._store
        plan = Plan(experiment, store)
        cost = CostModel(plan.records, store)
        before = outlook(plan, cost)
        try:
            members = store.enrol(experiment.name, plan.trials)
        except OSError as error:
            raise InputError(f"cannot write to {store.files.path()} ({error}). Choose another --storage.") from None
        console.print(
            f"{experiment.name}: {before.trials:,} trials, {before.finished:,} finished, {before.remaining:,} to run "
            f"(about {number(before.cpu_hours)} CPU-hours). Storage: {store.files.path()}"
        )
        mirror = BackgroundMirror(self._server, store, experiment.name, members, self._warn)
        if before.remaining:
            with RunProgress(console, cost, before.remaining, before.cpu_hours * 3600) as progress:
                self._train(plan, mirror, progress)
            if mirror.backlog > LONG_BACKLOG and not mirror.error:
                console.print(f"MLflow is catching up on {mirror.backlog:,} trials. The results are safe in the store.")
            plan = Plan(experiment, store)
            mirror.changed(store.started_ids())
        mirrored = mirror.close(lambda: self._interruption.requested)
        self._mirrors[experiment.name] = mirror.mirror if mirrored else None

        print_results(console, plan)
        print_problems(console, plan)
        remaining = outlook(plan, cost).remaining
        if remaining:
            console.print(f"{remaining:,} trials are not finished. The same command carries on from here.")
        if experiment.document.search is None:
            self._report(plan)
        if not mirrored:
            console.print("MLflow is behind the store. `robust-rllib sync` fills it in.")
        for line in self._server.how_to_open(mirror.mirror.experiment_id if mirror.mirror else None):
            console.print(line)
        return plan, not remaining

    def _report(self, plan: Plan) -> None:
        """Refreshes the report and MLflow's summary run. The trials are safe whatever happens here."""
        if self._interruption.requested or not plan.records:
            return
        study, remedy = plan.experiment.name, f"report {plan.experiment.arguments}"
        try:
            from robust_rllib.report.writer import refresh_report  # imports matplotlib

            self._console.print(f"Report: {refresh_report(plan)}")
            remedy = "sync"
            if mirror := self._mirrors[study]:
                sync_summary(mirror, self._store, study)
        except Exception as error:
            problem = self._server.describe(error)
            self._warn(f"the summary is not up to date ({problem}). Try `robust-rllib {remedy}`.")

    def _train(self, plan: Plan, mirror: BackgroundMirror, progress: RunProgress) -> None:
        needs, document = self._start_ray(), plan.experiment.document
        from robust_rllib.runner.driver import Driver  # imports Tune, which a finished grid can do without
        from robust_rllib.runner.trainables import Workplace

        resources = document.resources
        place = Workplace(
            needs,
            document.checkpoint_seconds,
            document.stall_seconds,
            resources.cpus,
            room.gpu_share(resources),
            resources.max_concurrent_trials,
        )
        driver = Driver(place, mirror, progress, self._warn, self._interruption)
        if document.search and document.search.method == "optuna":
            from robust_rllib.runner.optuna_search import run_optuna

            progress.skip(plan.records.keys() | plan.stopped)
            for cell in plan.experiment.cells:
                if not self._interruption.requested:
                    run_optuna(driver, plan.experiment, cell)
        else:
            driver.run_trials(plan.missing)

    def _confirm(self, plan: Plan) -> bool:
        text = winner_file(plan)
        if text is None:
            self._console.print("No candidate has a value of the objective on every seed, so there is no winner.")
            return False
        name = f"winners/{winner_name(plan.experiment)}.yaml"
        self._store.files.write(name, text.encode())
        self._console.print(f"\nWinner: {self._store.files.path(name)}. Confirming it on fresh seeds.")
        with tempfile.TemporaryDirectory() as folder:  # the store need not be a local folder
            copy = Path(folder, Path(name).name)
            copy.write_text(text, "utf-8")
            winner = replace(load_experiment(str(copy)), arguments=shlex.quote(self._store.files.path(name)))
        return self._run_study(winner)[1]
