"""Which trials took part in choosing among a search's candidates, so that no comparison takes them for fresh ones."""

import contextlib
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence

from robust_rllib.spec.grid import Cell
from robust_rllib.spec.settings import KeyProblem, parse
from robust_rllib.spec.trial import Evaluation, Setting, fingerprint
from robust_rllib.store.files import DamagedFile
from robust_rllib.store.records import ID, Member, Stored, TrialId
from robust_rllib.store.store import Store, report_folder

FOLDER = "searches"
_HEADER_SEEDS = re.compile(rb"over seeds \[([\d, ]+)\]")

#: The luck of each of some trials, by its id. See `lucks_of`.
Lucks = dict[TrialId, TrialId]


class Choice(Stored):
    """Among one cell's candidates."""

    candidates: list[Lucks]
    winners: list[int]  # their places in that list


class _Note(Stored):
    study: str
    choices: list[Choice]
    #: In a bundle, which lacks the search's other trials: those of its own that the choice flatters.
    flatters: list[TrialId] = []


def winner_name(study: str) -> str:
    """Of the study that confirms its winners."""
    return f"{study[:93]}-winner"


def winner_path(study: str) -> str:
    return f"winners/{winner_name(study)}.yaml"


def _training(setting: Setting) -> str:
    return setting.replaced(env_steps=1, evaluation=Evaluation(), keep_states=0).identity


def lucks_of(cells: Iterable[Cell], seeds: Sequence[int]) -> Lucks:
    """Trials that differ only in their budget, or in how they are scored, train alike and so share their luck."""
    trainings = ((cell, _training(cell.setting)) for cell in cells)
    return {each.id: fingerprint([training, each.seed]) for cell, training in trainings for each in cell.trials(seeds)}


def _by_setting(members: Iterable[Member]) -> dict[str, list[Member]]:
    groups = defaultdict(list)
    for member in members:
        groups[fingerprint(member.setting)].append(member)
    return groups


def _stored_lucks(members: list[Member]) -> Lucks:
    """Of one setting's members."""
    try:
        training = _training(parse(Setting, members[0].setting))
    except KeyProblem:  # today's rules refuse some keys that a release stored
        return {each.id: each.id for each in members}
    return {each.id: fingerprint([training, each.seed]) for each in members}


def _released_note(store: Store, study: str) -> _Note | None:
    """Earlier releases noted no search. One shows by its winner's file or its report, and its study has the trials."""
    files, seeds = store.files, None
    if files.exists(winner_path(study)):
        found = _HEADER_SEEDS.search(files.read(winner_path(study)).partition(b"\n")[0])
        seeds = found and re.findall(r"\d+", found[1].decode())
    elif not files.exists(f"{report_folder(study)}/tables/winners.csv"):
        return None
    won = _by_setting(store.members(winner_name(study)))
    candidates = {
        key: members
        for key, members in _by_setting(m for m in store.members(study) if not seeds or str(m.seed) in seeds).items()
        if key in won or any(map(_has_a_value_as_label, members))
    }
    winners = [place for place, key in enumerate(candidates) if key in won]
    return _Note(study=study, choices=[Choice(candidates=[*map(_stored_lucks, candidates.values())], winners=winners)])


def _has_a_value_as_label(member: Member) -> bool:
    return any("." in key or member.setting.get(key) == label for key, label in member.labels.items())


def _name(study: str, search: str) -> str:
    return f"{FOLDER}/{fingerprint(study)}-{fingerprint(search)}.json"


def _noted(store: Store) -> list[str]:
    return store.files.names(FOLDER, rf"{ID}-{ID}\.json")


def _is_noted(study: str, names: Iterable[str]) -> bool:
    return any(name.startswith(fingerprint(study)) for name in names)


def note_search(store: Store, study: str, search: str, choices: list[Choice]) -> None:
    """`search` tells it from the study's other searches, whose notes stay."""
    if not _is_noted(study, _noted(store)):
        with contextlib.suppress(DamagedFile):
            if released := _released_note(store, study):  # its files are about to be overwritten
                store.files.write_json(_name(study, "released"), released.model_dump())
    store.files.write_json(_name(study, search), _Note(study=study, choices=choices).model_dump())


def note_flattered(store: Store, studies: Mapping[str, str]) -> None:
    """For a bundle's store. `studies` has the search that flatters each of some trials."""
    for study in set(studies.values()):
        note = _Note(study=study, choices=[], flatters=sorted(key for key in studies if studies[key] == study))
        store.files.write_json(_name(study, "bundled"), note.model_dump())


def _notes(store: Store) -> Iterator[_Note]:
    files, names = store.files, _noted(store)
    noted, damaged = files.each(lambda name: files.read_as(_Note, f"{FOLDER}/{name}"), names)
    for message in damaged.values():
        raise DamagedFile(
            f"{message} It says which trials a search chose its winner by. Delete it, and give each search's file "
            "to `robust-rllib report`, which writes it again."
        )
    yield from noted.values()
    others = [study for study in files.folders("studies") if not _is_noted(study, names)]
    yield from filter(None, files.each(lambda study: _released_note(store, study), others)[0].values())


class Searches:
    """All that the store knows of."""

    def __init__(self, store: Store) -> None:
        self._store, self.notes = store, list(_notes(store))

    def flattered(self, shown: Mapping[str, str]) -> dict[str, str]:
        """The trials among `shown`, which are lucks, that a choice flatters, each with the search's study.

        Where several of a search's candidates are shown, that is only its winner. Where all are, nothing is hidden.
        """
        lucks, found = set(shown.values()), {key: note.study for note in self.notes for key in note.flatters}
        choices = [
            (note.study, choice)
            for note in self.notes
            for choice in note.choices
            if any(key in shown or luck in lucks for each in choice.candidates for key, luck in each.items())
        ]
        started = self._store.started_ids() if choices else set()
        for study, choice in choices:
            tried = {place: each for place, each in enumerate(choice.candidates) if not started.isdisjoint(each)}
            held = {place for place, each in tried.items() if not shown.keys().isdisjoint(each)}
            held = held or {place for place, each in tried.items() if not lucks.isdisjoint(each.values())}
            if held == tried.keys() and (len(held) < 2 or len({min(each.values()) for each in tried.values()}) > 1):
                continue
            chosen = held.intersection(choice.winners) if len(held) > 1 and choice.winners else held
            for place in chosen:
                found |= {name: study for key, luck in tried[place].items() if key in started for name in (key, luck)}
        return {key: named for key, luck in shown.items() if (named := found.get(key) or found.get(luck))}


def with_search_marks(store: Store, study: str, members: Iterable[Member]) -> list[Member]:
    """As MLflow is to show them. A search's own study has no such marks."""
    members, searches = list(members), Searches(store)
    if not searches.notes or any(note.study == study for note in searches.notes):
        return members
    shown = {key: luck for each in _by_setting(members).values() for key, luck in _stored_lucks(each).items()}
    flattered = searches.flattered(shown)
    return [member.model_copy(update={"searched_in": flattered.get(member.id)}) for member in members]
