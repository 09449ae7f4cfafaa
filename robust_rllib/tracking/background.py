"""Mirroring while a study runs, without ever blocking or stopping it."""

import threading
from collections.abc import Callable, Iterable, Mapping

from robust_rllib.store.files import DamagedFile
from robust_rllib.store.records import Member, Record
from robust_rllib.store.searches import with_search_marks
from robust_rllib.store.store import Store
from robust_rllib.tracking.mirror import Mirror
from robust_rllib.tracking.server import Server

RETRY_SECONDS = 30
HURRIED_SECONDS = 10


def _by_id(members: Iterable[Member]) -> dict[str, Member]:
    """A trial that two cells share has the first one's labels, as in `Store.members`."""
    return {member.id: member for member in reversed(list(members))}


class BackgroundMirror:
    """A thread that mirrors the trials it is told have changed."""

    def __init__(
        self,
        server: Server,
        store: Store,
        study: str,
        members: Iterable[Member],
        warn: Callable[[str], None],
        records: Mapping[str, Record] | None = None,
        idle: bool = False,
    ) -> None:
        """`records` are all those that the members have now, which saves reading them again.

        An `idle` one never touches MLflow.
        """
        self._server, self._store, self._study, self._warn = server, store, study, warn
        self._members = _by_id(with_search_marks(store, study, members))
        self._records = records
        self._changed: set[str] = set()
        self._taken: set[str] = set()  # the changed trials that the thread is working through
        self._told: set[str] = set()
        self._wake, self._closing = threading.Event(), threading.Event()
        self._lock = threading.Lock()
        self.mirror: Mirror | None = None
        self.error: str | None = None
        self._thread = threading.Thread(target=None if idle else self._work, name="mlflow-mirror", daemon=True)
        self._thread.start()

    def follow(self, members: Iterable[Member]) -> None:
        followed = _by_id(with_search_marks(self._store, self._study, members))
        with self._lock:
            self._members = self._members | followed  # a new one, since the thread may be reading the old
        self.changed(followed)

    def changed(self, trial_ids: Iterable[str]) -> None:
        with self._lock:
            self._changed.update(trial_id for trial_id in trial_ids if trial_id in self._members)
        self._wake.set()

    @property
    def backlog(self) -> int:
        return len(self._changed | self._taken)

    def close(self, hurried: Callable[[], bool]) -> bool:
        """Makes a last pass, cut short once `hurried`. Returns whether MLflow is up to date."""
        self._closing.set()
        self._wake.set()
        while self._thread.is_alive() and not hurried():
            self._thread.join(1)
        self._thread.join(HURRIED_SECONDS)
        return not self._thread.is_alive() and self.error is None

    def _work(self) -> None:
        while True:
            last = self._closing.is_set()
            self._wake.clear()
            try:
                self._pass(last)
                self.error = None
            except Exception as error:  # whatever MLflow does, training goes on
                message = self._server.describe(error)
                if self.error is None:
                    self._warn(f"MLflow cannot be updated ({message}). Training goes on.")
                self.error, self.mirror = message, None
            if last or (self.error and self._closing.is_set()):  # a silent server is not waited for twice
                return
            if self.error:
                self._closing.wait(RETRY_SECONDS)
            else:
                self._wake.wait()

    def _pass(self, last: bool) -> None:
        if self.mirror is None:  # the server may have come back empty
            given, self._records = self._records, None  # they would be old by a second attempt
            self.mirror, members = Mirror(self._server, self._store, self._study), self._members
            records = self._store.records(members)[0] if given is None else given
            self.changed(self.mirror.behind(members, records))
        if last:
            self.changed(self.mirror.put_off)
        while self._changed:
            with self._lock:
                self._taken, self._changed = self._changed, set()
            self._taken -= self.mirror.unchanged(self._members[trial_id] for trial_id in self._taken)
            while self._taken:
                try:
                    self.mirror.sync(self._members[self._taken.pop()], training=not self._closing.is_set())
                except DamagedFile as error:
                    if str(error) not in self._told:
                        self._told.add(str(error))
                        self._warn(str(error))
        if last:
            self.mirror.note_stamps()
