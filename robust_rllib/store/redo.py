"""A request to train finished trials again, and where each trial is therefore trained."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from enum import StrEnum

from robust_rllib.spec.trial import Trial, fingerprint
from robust_rllib.store.normalize_decisions import NormalizeDecisions
from robust_rllib.store.plan import Plan, search_id
from robust_rllib.store.records import Candidate, Failure, Record, Waiting
from robust_rllib.store.store import REQUESTS_FOLDER, Request, Store
from robust_rllib.store.trials import Arrays, Rows, TrialStore


class Scope(StrEnum):
    OUTDATED = "outdated"
    ALL = "all"


@dataclass(frozen=True)
class Redo:
    """With no `scope`, nothing is trained again."""

    store: Store
    scope: Scope | None = None
    #: For each trial to train again, when the result to be replaced was finished.
    replaces: dict[str, float] = field(default_factory=dict)
    #: The file that keeps the request until it is met, so that the same command carries on rather than starts over.
    request: str | None = None
    carries_on: bool = False

    @classmethod
    def of(cls, plan: Plan, scope: Scope | None, may_start_over: bool = True) -> "Redo":
        """Without `may_start_over`, a request for all is carried on even if it has been met."""
        store, experiment = plan.store, plan.experiment
        if scope is None:
            return cls(store)
        asked = [scope, [cell.setting.identity for cell in experiment.cells], repr(experiment.document.search)]
        name = f"{REQUESTS_FOLDER}/{fingerprint([asked, experiment.seeds])}.json"
        replaces = {key: plan.records[key].finished_at for key in plan.outdated}
        if store.files.exists(name):
            earlier = cls(store, scope, store.files.read_as(Request, name).replaces, name, carries_on=True)
            # Another command may have met it since. Only training shows whether a search has more to do.
            is_open = earlier.pending(plan) or plan.missing or experiment.document.search
            if is_open or (scope is Scope.ALL and not may_start_over):
                return replace(earlier, replaces=earlier.replaces | replaces)
        if scope is Scope.ALL:
            replaces = {key: record.finished_at for key, record in plan.records.items()}
            for place in (store, store.replacements):
                for trial_id in place.checkpointed_ids() & plan.ids:
                    place.checkpoints(trial_id).delete()
            for cell in plan.cells:
                NormalizeDecisions(store.files, cell.setting).forget(experiment.seeds)
        _reopen_searches(plan, replaces)
        store.files.write_json(name, {"scope": scope, "replaces": replaces})
        return cls(store, scope, replaces, name)

    def close(self) -> None:
        if self.request:
            self.store.files.delete(self.request)

    def place(self, trial_id: str) -> TrialStore:
        """Where its checkpoints, its failures and its result go."""
        return self.store.replacements if trial_id in self.replaces else self.store

    def awaits(self, record: Record) -> bool:
        return self.replaces.get(record.id) == record.finished_at

    def result(self, trial_id: str) -> Record | None:
        """Its record, unless that is to be replaced."""
        record = self.store.whole_record(trial_id)
        return None if record and self.awaits(record) else record

    def settled_result(self, trial_id: str) -> Record | None:
        """As `result`, once any that was proposed is in place. What attempts at a finished trial left is removed."""
        self.store.accept_result(trial_id, place := self.place(trial_id))
        if record := self.result(trial_id):
            place.tidy(trial_id)
        return record

    def finish(self, record: Record, curve: Rows, arrays: Mapping[str, Arrays]) -> Record:
        """Returns the record that stands, which is another attempt's if that finished first."""
        place = self.place(record.id)
        place.propose_result(record, curve, arrays, self.replaces.get(record.id))
        if standing := self.settled_result(record.id):
            return standing
        folder = self.store.files.path(place.proposal_folder(record.id))
        raise OSError(f"the result of {record.id} could not be stored. If that repeats, delete {folder}.")

    def pending(self, plan: Plan) -> list[Trial]:
        """The finished trials that are still to be replaced, seed by seed."""
        waiting = {key for key, record in plan.records.items() if self.awaits(record)}
        return plan.by_seed(waiting)

    def waiting(self, plan: Plan) -> dict[str, Waiting]:
        """The missing and the pending trials that cannot go on before a person answers."""
        return plan.waiting | plan.waiting_in(self.store.replacements, self.pending(plan))

    def failures(self, plan: Plan) -> dict[str, Failure]:
        return self.store.replacements.failures(trial.id for trial in self.pending(plan)) if self.scope else {}


def _reopen_searches(plan: Plan, replaces: dict[str, float]) -> None:
    """What Optuna and ASHA were told came from the same code as the results, so candidates are judged again."""
    experiment, store = plan.experiment, plan.store
    if not (experiment.document.search and experiment.document.search.candidates):
        return
    for cell in experiment.cells:
        tried = store.candidates(search := search_id(experiment, cell))
        ids = [{trial.id for trial in cell.with_values(each.values).trials(experiment.seeds)} for each in tried]
        standing, searched = plan.records.keys() - replaces.keys(), set[str]().union(*ids)
        if searched & replaces.keys():
            for trial_id in searched & plan.stopped:
                store.clear_failure(trial_id)
            pairs = zip(tried, ids, strict=True)
            reopened = [each if own <= standing else Candidate(values=each.values) for each, own in pairs]
            store.write_candidates(search, reopened)
