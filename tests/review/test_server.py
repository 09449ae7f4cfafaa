import socket

import pytest
from command import in_this_process
from questions import READING

from robust_rllib.review.films import film
from robust_rllib.review.replay import Replayer
from robust_rllib.review.server import application

OWN = {"Origin": "http://localhost"}
YES = {"action": "answer", "text": "1"}


@pytest.fixture
def study(study_of):
    study = study_of()
    study.ask("1")
    return study


@pytest.fixture
def client(study):
    inbox = study.inbox()
    with Replayer() as replayer:
        yield application(
            inbox, "day", lambda item: film(inbox.question(item), item.environment, replayer)
        ).test_client()


@pytest.fixture
def key(study):
    return f"{study.trials[0].id}_1-1"


def test_the_reading_is_sent_only_with_an_answer(client, key):
    def gives_it_away(*more):
        responses = [*more, *(client.get(path) for path in ("/", "/state", f"/questions/{key}", f"/films/{key}"))]
        assert {each.status_code for each in responses} == {200}
        return [any(secret in each.text for each in responses) for secret in (str(READING), "drawn at random")]

    assert gives_it_away() == [False, False]
    assert gives_it_away(client.post(f"/questions/{key}", json={"action": "skip"}, headers=OWN)) == [False, False]
    assert gives_it_away(client.post(f"/questions/{key}", json=YES, headers=OWN)) == [True, True]


@pytest.mark.parametrize(
    "headers",
    [
        {"Origin": "http://other.test"},
        {"Origin": "http://localhost:1"},
        {"Origin": "null"},
        {"Host": "other.test", "Origin": "http://other.test"},
        {"Host": "localhost.other.test"},
        OWN | {"Sec-Fetch-Site": "same-site"},
    ],
)
def test_another_origin_can_neither_read_nor_answer(study, client, key, headers):
    responses = [client.get(path, headers=headers) for path in ("/", "/state", "/static/page.js")]
    responses.append(client.post(f"/questions/{key}", json=YES, headers=headers))
    assert {each.status_code for each in responses} <= {400, 403} and study.checks().answers() == {}


def test_a_tunnel_may_use_another_port_and_no_page_may_frame_this_one(client):
    response = client.get("/", headers={"Host": "127.0.0.1:9000"})
    assert response.status_code == 200 and "frame-ancestors 'none'" in response.headers["Content-Security-Policy"]


@pytest.mark.parametrize(
    ("options", "status"),
    [
        ({"json": YES}, 403),
        ({"data": YES, "headers": OWN}, 415),
        ({"json": [1], "headers": OWN}, 400),
        *(({"json": YES | {"text": text}, "headers": OWN}, 400) for text in ("", "nan", "1e999", "1,000", "1 0")),
    ],
)
def test_a_bad_request_stores_nothing(study, client, key, options, status):
    response = client.post(f"/questions/{key}", **options)
    assert (response.status_code, study.checks().answers()) == (status, {}) and response.json["error"]


def test_a_question_about_a_replaced_policy_is_no_longer_asked(study, client):
    study.ask("finalaaaaaaaa")
    path = f"/questions/{study.trials[0].id}_finalaaaaaaaa-1"
    assert "final policy" in client.get(path).json["where"]
    study.ask("finalbbbbbbbb")
    assert "no longer asked" in client.get(path).json["error"]


def test_a_port_that_is_taken_is_named(study, capsys):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        status, output = in_this_process(capsys, "review", *study.arguments, "--port", port := taken.getsockname()[1])
    assert status == 2 and f"port {port} cannot be used" in output
