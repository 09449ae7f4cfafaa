import pytest
from command import in_this_process

from robust_rllib.review.inbox import Need
from robust_rllib.spec.candidates import grid_candidates
from robust_rllib.store.files import DamagedFile
from robust_rllib.store.records import Failure

GOES_ON = {"budget": 50, "per": "episode", "rounds": None}


def test_waiting_trials_come_first_and_the_others_take_turns(study_of):
    study = study_of(seeds=2, axes={"kind": {"goes on": {"trusted": GOES_ON}, "waits": {}}})
    for trial in range(4):
        study.ask("1", trial, count=2)
    study.ask("2", 0, count=1, env_steps=2000)
    study.ask("finalaaaaaaaa", 1, count=3)
    study.ask("finalbbbbbbbb", 1, count=2)
    study.store.files.write(f"records/{study.trials[1].id}.json", b"")
    found = [(study.trials.index(item.trial), item.id, item.need) for item in study.inbox().items()]
    assert found == [
        *((trial, question, Need.WAITING) for trial in (2, 3) for question in ("1-1", "1-2")),
        *((0, question, Need.TRAINING) for question in ("2-1", "1-1", "1-2")),
        *((1, question, Need.ESTIMATE) for question in ("finalbbbbbbbb-1", "finalbbbbbbbb-2")),
        *((1, question, Need.LATE) for question in ("1-1", "1-2")),
    ]


def test_it_says_what_is_left_and_finds_questions_that_come_later(study_of):
    study = study_of(seeds=2)
    inbox, run = study.inbox(), f"robust-rllib run {study.path} --storage {study.storage}"
    assert "has asked a question yet" in inbox.status(inbox.items())[0]
    study.ask("1", 1, count=2)
    assert inbox.status(inbox.items()) == ["2 questions left to answer. 1 trial cannot go on without 2 of them."]
    study.checks(1).answer_all({"1-1": 1, "1-2": None}, "day")
    assert inbox.status(inbox.items())[1] == run


def test_a_search_has_its_candidates_and_its_winners_on_fresh_seeds(study_of):
    study = study_of(
        seeds=2, search={"method": "grid", "space": {"algorithm.gamma": {"grid": [0.9, 0.95]}}, "confirm_seeds": 2}
    )
    search = study.experiment.document.search
    first, second = grid_candidates(study.experiment.cells[0], search)
    trials = [*first.trials([0]), *second.trials(search.fresh_seeds((0, 1)))]
    for trial in trials:
        study.ask("1", trial, count=1)
    study.ask("1", first.trials([999])[0], count=1)  # another experiment's
    study.store.fail(trials[0].id, Failure(message="", stopped_early=True))
    found = [(item.trial.id, item.need) for item in study.inbox().items()]
    assert found == [(trials[1].id, Need.WAITING), (trials[2].id, Need.WAITING), (trials[0].id, Need.LATE)]


def test_a_damaged_trial_is_named_and_holds_up_no_other(study_of):
    study = study_of(seeds=3)
    for trial in range(3):
        study.ask("1", trial)
    study.store.files.write(f"checks/{study.trials[0].id}/log/000001/first", b"{")
    study.store.files.write(f"checks/{study.trials[1].id}/rounds/1/first", b"PK")
    inbox = study.inbox()
    with pytest.raises(DamagedFile):
        inbox.question(inbox.items()[0])
    assert {item.trial.seed for item in inbox.items()} == {2}
    assert "000001/first is damaged" in inbox.problems[0] and "rounds/1/first is damaged" in inbox.problems[1]


@pytest.mark.parametrize(
    ("base", "more", "message"),
    [
        ({"true_reward": "truth"}, [], "answer for themselves, so there is nothing to review"),
        ({"trusted": None}, [], "asks no questions"),
        ({}, ["--port", "0", "--export", "q.csv"], "--port is the page's"),
    ],
)
def test_the_command_says_when_there_is_nothing_for_it_to_do(study_of, capsys, base, more, message):
    status, output = in_this_process(capsys, "review", *study_of(base).arguments, *more)
    assert status == 2 and message in output
