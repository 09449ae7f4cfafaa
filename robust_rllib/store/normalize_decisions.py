"""What `normalize: auto` has decided, kept so that all the seeds of a cell are one method."""

import contextlib
from collections.abc import Callable, Collection, Iterable, Mapping

from pydantic import BaseModel

from robust_rllib.environments.scales import Decisions
from robust_rllib.spec.trial import Setting, fingerprint
from robust_rllib.store.files import DamagedFile, Files
from robust_rllib.store.outdated import Origin

#: Gives today's fingerprints of the user's code, by name.
Fingerprints = Callable[[Iterable[str]], Mapping[str, str]]


class _Noted(BaseModel):
    decisions: Decisions
    origin: Origin = Origin()


class NormalizeDecisions:
    """The decisions of one cell, at any budget.

    A trial follows the seeds that have decided and are not outdated. The first follows the check that `run` made, and
    judges by its own steps only where that check saw too little.
    """

    def __init__(self, files: Files, setting: Setting) -> None:
        self._files, self._setting, self._cell = files, setting, setting.identity_at_any_budget
        self._keys = setting.to_dict()
        self._followed: Decisions = {}

    @property
    def _checked(self) -> str:
        """Named only by the keys that bear on the decisions, so that it serves the later candidates of a search."""
        keys, algorithm = self._keys, self._keys["algorithm"]
        shown = [self._setting.environment().model_dump(mode="json"), keys["perturbation"], keys["reward_range"]]
        readers = [algorithm["type"], algorithm.get("network"), (keys["corrector"] or {}).get("inputs")]
        return f"units/{fingerprint([shown, readers])}.json"

    def _seeds(self) -> dict[int, str]:
        names = self._files.names(f"units/{self._cell}", r"[0-9]+\.json")
        return {int(name.removesuffix(".json")): f"units/{self._cell}/{name}" for name in names}

    def _read(self, name: str) -> _Noted:
        with contextlib.suppress(FileNotFoundError, DamagedFile):
            return self._files.read_as(_Noted, name)
        return _Noted(decisions={})

    def note_check(self, decisions: Decisions) -> None:
        self._files.write_json(self._checked, {"decisions": decisions})

    def standing(self, today: Fingerprints, without: Collection[int] = ()) -> Decisions:
        """What the seeds have decided, but for those in `without`."""
        noted, _ = self._files.each(self._read, [name for seed, name in self._seeds().items() if seed not in without])
        decisions: Decisions = {}
        code = today({name for each in noted.values() for name in each.origin.code})
        for each in noted.values():
            if not each.origin.why_outdated(self._keys, code):
                decisions |= each.decisions
        return decisions

    def forget(self, seeds: Collection[int]) -> None:
        for seed, name in self._seeds().items():
            if seed in seeds:
                self._files.delete(name)
        for subject in self._files.folders(f"units/{self._cell}"):  # proposed by a seed that died
            self._files.delete_folder(f"units/{self._cell}/{subject}")

    def decide(self, seed: int, origin: Callable[[], Origin], today: Fingerprints, subject: str, own: bool) -> bool:
        """Whether that seed is to normalise `subject`. `own` is what its own steps say."""
        if subject not in self._followed:
            proposals = f"units/{self._cell}/{subject}"
            if subject not in (decisions := self.standing(today)):
                wanted = self._read(self._checked).decisions.get(subject, own)
                self._files.propose(proposals, b"yes" if wanted else b"no")
                first = self._files.proposal(proposals)
                # A proposal is deleted only after a seed has noted it, so the seeds are read last.
                decisions = {subject: first == b"yes" if first else wanted} | self.standing(today)
            self._followed = decisions | self._followed
            noted = _Noted(decisions=self._followed, origin=origin())
            self._files.write_json(f"units/{self._cell}/{seed}.json", noted.model_dump())
            self._files.delete_folder(proposals)
        return self._followed[subject]
