"""The `run` command: train what is missing, mirror it, and show the results."""

import contextlib
import dataclasses
import functools
from collections.abc import Iterator

from rich.console import Console

from robust_rllib.errors import UnfinishedError
from robust_rllib.reporting.checks import command_for
from robust_rllib.reporting.text import counted, number
from robust_rllib.runner import process_state
from robust_rllib.runner.cost import CostModel, workload
from robust_rllib.runner.preflight import resolved
from robust_rllib.runner.progress import Interruption, RunProgress
from robust_rllib.runner.shards import Part, Shard
from robust_rllib.runner.tables import print_problems, print_questions, print_results, print_warning
from robust_rllib.runner.trainer import Trainer
from robust_rllib.runner.winner import store_winner
from robust_rllib.spec.experiment import Experiment
from robust_rllib.spec.trial import fingerprint
from robust_rllib.store.plan import Plan
from robust_rllib.store.records import Member
from robust_rllib.store.redo import Redo, Scope
from robust_rllib.store.searches import winner_path
from robust_rllib.store.store import REDO_FOLDER, Store
from robust_rllib.store.turns import do_for_all, turn
from robust_rllib.tracking.background import BackgroundMirror
from robust_rllib.tracking.mirror import Mirror
from robust_rllib.tracking.server import Server
from robust_rllib.tracking.sync import sync_summary

LONG_BACKLOG = 100  # trials that MLflow has yet to hear of
LONG_WAIT = 60  # CPU-seconds


class RunCommand:
    """One `run`. Ray starts only if something is left to train that does not wait for answers.

    A shard trains its own part. It then takes its turn at MLflow and the report, for whatever all have finished.
    """

    def __init__(
        self,
        store: Store,
        server: Server,
        address: str | None,
        console: Console,
        redo: Scope | None = None,
        shard: Shard | None = None,
    ) -> None:
        self._scope, self._shard = redo, shard
        self._redos: list[Redo] = []
        self._has_trained = self._is_awaited = False  # whether any trial was trained, and any is still to be replaced
        self._store, self._server, self._address, self._console = store, server, address, console
        self._warn = functools.partial(print_warning, console)
        self._interruption = Interruption(console)
        self._mirrors: dict[str, Mirror | None] = {}  # by study; None where MLflow is behind
        self._unfinished: list[UnfinishedError] = []
        #: The experiment beside the store, as `run` left it.
        self.plan: Plan | None = None

    @property
    def was_interrupted(self) -> bool:
        """By a signal."""
        return self._interruption.by_signal

    @property
    def unfinished(self) -> UnfinishedError:
        """Why `run` returned False."""
        if reason := self._interruption.reason:
            return UnfinishedError(f"The run stopped: {reason}")
        only_waits = all(each.waits_for_answers for each in self._unfinished)
        return UnfinishedError(" ".join(dict.fromkeys(map(str, self._unfinished))), only_waits)

    def _is_stopping(self) -> bool:
        return self._interruption.requested

    def run(self, experiment: Experiment) -> bool:
        """Returns whether every planned trial finished, or every one of its shard."""
        with Trainer(experiment, self._store, self._address, self._console, self._interruption) as trainer:
            self.plan = plan = self._run_study(experiment, trainer, self._shard)
            if experiment.document.search and self._is_stopping():
                return False
            if experiment.document.search:
                (self._confirm_if_last if self._shard else self._confirm)(plan, trainer)
                self.plan = Plan(experiment, self._store)
                self._publish(self.plan)  # only now, so that it opens with the winner's result on fresh seeds
        complete, redos, self._redos = not self._unfinished, self._redos, []
        if self._shard and self._scope is Scope.ALL:
            return complete  # the request stays, or a shard that starts late would make it anew
        for redo in () if self._is_awaited or (self._is_stopping() and not complete) else redos:
            redo.close()
        if complete and self._scope is Scope.ALL and redos[0].carries_on and not self._has_trained:
            return self.run(experiment)  # it carried on a request that other commands had met
        return complete

    def _run_study(self, experiment: Experiment, trainer: Trainer, shard: Shard | None = None) -> Plan:
        console, store = self._console, self._store
        store.accept_results(store)  # first, or --redo would take an earlier result for its own
        plan = Plan(experiment, store)
        with store.files.must_be_writable():
            store.note_code(plan.code)
            self._redos.append(redo := Redo.of(plan, self._scope, may_start_over=not self._shard))
            members = store.enrol(experiment.name, plan.trials)
        if redo.scope and experiment.document.search:  # its stopped trials may be back
            plan = Plan(experiment, store)
        cost = CostModel(plan.records, store, resolved)
        own, own_redo = plan, redo
        if shard:
            own = Part(experiment, store, shard.ids(plan.trials, with_sources=bool(redo.scope)))
            own_redo = dataclasses.replace(
                redo, replaces={key: redo.replaces[key] for key in own.ids & {*redo.replaces}}
            )
            members = [member for member in members if member.id in own.ids]
        count, seconds = self._announce(own, own_redo, cost, shard)
        idle = bool(self._shard and self._server.is_sqlite)  # its locks may not hold among machines
        with self._mirroring(own, members, idle) as mirror:
            if count:
                with RunProgress(console, cost, count, seconds) as progress:
                    if not shard:
                        self._preview_first_seed(plan, cost, progress)
                    trainer.train(own, own_redo, mirror, progress)
                store.finish_replacing()
                plan, self._has_trained = Plan(experiment, store), True
                own = Part(experiment, store, own.ids) if shard else plan
                with contextlib.suppress(OSError):  # the store may be full
                    store.note_code(plan.code)  # now with what the new trials used
                    mirror.follow(each for each in store.enrol(experiment.name, plan.trials) if each.id in own.ids)
                mirror.changed(store.started_ids())
            elif shard:  # the others have gone on meanwhile
                plan = Plan(experiment, store)

        others = len({trial.id for trial in (*plan.missing, *redo.pending(plan))} - own.ids)
        if not others and (plan.records or not plan.waiting):
            print_results(console, plan)
        print_problems(console, own, own_redo.failures(own))
        self._is_awaited |= bool(redo.pending(plan))
        self._note_unfinished(own, own_redo, cost)
        if others:
            console.print(f"Other shards have {counted(others, 'trial')} left. The last to end prints the results.")
        if experiment.document.search is None:
            self._publish(plan)
        if not self._shard:
            self._point_to_mlflow(experiment.name)
        print_questions(console, own, own_redo.waiting(own))
        return plan

    @contextlib.contextmanager
    def _mirroring(self, plan: Plan, members: list[Member], idle: bool = False) -> Iterator[BackgroundMirror]:
        study = plan.experiment.name
        mirror = BackgroundMirror(self._server, self._store, study, members, self._warn, plan.records, idle)
        try:
            yield mirror
        except BaseException:
            mirror.close(lambda: True)  # or its thread would outlive the call
            raise
        if self._has_trained and mirror.backlog > LONG_BACKLOG and not (mirror.error or idle):
            self._console.print(
                f"MLflow is catching up on {mirror.backlog:,} trials. The results are safe in the store."
            )
        self._mirrors[study] = mirror.mirror if mirror.close(self._is_stopping) else None

    def _point_to_mlflow(self, study: str) -> None:
        if not (mirror := self._mirrors[study]):
            self._console.print("MLflow is behind the store. `robust-rllib sync` fills it in.")
        for line in self._server.how_to_open(mirror.experiment_id if mirror else None):
            self._console.print(line)

    def _note_unfinished(self, plan: Plan, redo: Redo, cost: CostModel) -> None:
        remaining, waiting = workload(plan, cost).remaining + len(redo.pending(plan)), redo.waiting(plan)
        if remaining > len(waiting):
            self._console.print(f"{remaining:,} trials are not finished. The same command carries on from here.")
            message = f"'{plan.experiment.name}' has {counted(remaining, 'trial')} left."
            if failures := [*plan.failures.values(), *redo.failures(plan).values()]:
                message += f" {counted(len(failures), 'trial')} failed, the first with: {failures[0].message}"
            carry_on = "The same call carries on, and load_results gives what has finished."
            self._unfinished.append(UnfinishedError(f"{message.removesuffix('.')}. {carry_on}"))
        elif remaining:
            self._note_waiting(plan)

    def _note_waiting(self, plan: Plan) -> None:
        message = f"'{plan.experiment.name}' waits for a person's answers. To answer: {command_for(plan, 'review')}"
        self._unfinished.append(UnfinishedError(message, waits_for_answers=True))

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

    def _announce(self, plan: Plan, redo: Redo, cost: CostModel, shard: Shard | None) -> tuple[int, float]:
        """Returns how many trials are to be trained, and their CPU-seconds."""
        work, again = workload(plan, cost), redo.pending(plan)
        waiting = plan.by_seed(set(redo.waiting(plan)))
        count = work.remaining + len(again) - len(waiting)
        seconds = work.cpu_hours * 3600 + sum(cost.seconds(trial.setting) for trial in again)
        seconds = seconds - sum(cost.seconds(trial.setting) for trial in waiting) if count else 0
        waits = f"{len(waiting):,} waiting for answers, " if waiting else ""
        outdated = f" ({work.outdated:,} outdated)" if work.outdated else ""
        name = f"{plan.experiment.name}, shard {shard}" if shard else plan.experiment.name
        self._console.print(
            f"{name}: {counted(work.trials, 'trial')}, {work.finished:,} finished{outdated}, "
            f"{waits}{count:,} to run "
            f"(about {number(seconds / 3600)} CPU-hours). Storage: {self._store.files.path()}"
        )
        if redo.carries_on and self._shard and redo.scope is Scope.ALL and redo.replaces and not again:
            self._warn(
                "an earlier --redo all has replaced these trials, and a shard never starts it over. "
                f"To train them once more, first delete {self._store.files.path(REDO_FOLDER)}."
            )
        elif redo.carries_on:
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
        if self._is_stopping():
            return
        if not self._shard:
            self._write_report(plan)
            return
        experiment = plan.experiment
        task = fingerprint([experiment.name, self._server.uri, sorted(plan.ids)])
        work = functools.partial(self._publish_for_shards, experiment)
        if not do_for_all(self._store.files, task, work, self._is_stopping) and not self._is_stopping():
            self._console.print("Another shard has brought MLflow and the report up to date.")

    def _publish_for_shards(self, experiment: Experiment) -> bool:
        """It reads the store only now that it has its turn, so the last to write has seen most."""
        plan = Plan(experiment, self._store)
        # A connection that stayed open could miss what another machine writes next.
        closing = process_state.variables({"MLFLOW_SQLALCHEMYSTORE_POOLCLASS": "NullPool"})
        with closing, self._mirroring(plan, self._store.enrol(experiment.name, plan.trials)):
            pass
        is_early = bool(experiment.document.search) and self._is_incomplete(plan)  # a report would name a winner
        is_written = is_early or self._write_report(plan)
        if plan.missing and not (self._store.files.folder or Plan(experiment, self._store).missing):
            return self._publish_for_shards(experiment)  # S3 has no turns, so the last shard may have written first
        self._point_to_mlflow(experiment.name)
        return is_written and bool(self._mirrors[experiment.name])

    def _write_report(self, plan: Plan) -> bool:
        """And its summary run in MLflow. Returns whether that went well. The trials are safe whatever happens here."""
        if not plan.records or self._is_stopping():
            return not plan.records
        remedy = f"report {plan.experiment.arguments}"
        try:
            from robust_rllib.reporting.writer import refresh_report  # imports matplotlib

            self._console.print(f"Report: {refresh_report(plan)}")
            remedy = "sync"
            if mirror := self._mirrors[plan.experiment.name]:
                sync_summary(mirror, plan.store, plan.experiment.name)
        except Exception as error:
            self._warn(f"the summary is not up to date ({self._server.describe(error)}). Try `robust-rllib {remedy}`.")
            return False
        return True

    def _is_incomplete(self, search: Plan) -> bool:
        return bool(search.missing or self._redos[0].pending(search))

    def _confirm_if_last(self, plan: Plan, trainer: Trainer) -> None:
        """A shard that finds every candidate finished confirms the winner, unless another is doing so."""
        if self._is_incomplete(plan):
            self._console.print(
                "The search chooses its winner once every shard's trials have finished. "
                "If some always fail, run it without --shard, which chooses among the rest."
            )
            return
        with turn(self._store.files, fingerprint(sorted(plan.ids)), self._is_stopping, patient=False) as has_turn:
            if has_turn:
                self._confirm(plan, trainer)
            elif not self._is_stopping():
                self._console.print("Another shard is confirming the winner.")

    def _confirm(self, plan: Plan, trainer: Trainer) -> None:
        if plan.open_questions:  # a person would be asked about a winner that these answers may overturn
            self._console.print("The search chooses its winner once every question is answered or skipped.")
            self._note_waiting(plan)
            return
        winner = store_winner(plan)
        if winner is None:
            self._console.print(problem := "No candidate can be ranked on every seed, so there is no winner.")
            self._unfinished.append(UnfinishedError(problem))
            return
        path = self._store.files.path(winner_path(plan.experiment.name))
        self._console.print(f"\nWinner: {path}. Confirming it on fresh seeds.")
        self._run_study(winner, trainer)
