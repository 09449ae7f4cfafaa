"""No secret of a tracking URI is shown, and none of a trial stays in the store's database."""

from urllib.parse import quote

import pytest
from hypothesis import given
from hypothesis import strategies as st

from robust_rllib.errors import InputError
from robust_rllib.store.store import Store
from robust_rllib.tracking.server import Server

PLACES = [
    "postgresql+psycopg2://me:{}@localhost:5999/db",
    "postgresql+psycopg2://me@work:{}@localhost/db?sslmode=require",
    "postgresql+psycopg2://localhost:5999/db?password={}",
    "postgresql+psycopg2://me@localhost/db?sslmode=require&sslpassword={}",
    "mssql+pyodbc:///?odbc_connect=Server%3Dlocalhost%3BPWD%3D{}",
    "https://me:{}@localhost:5000/mlflow",
    "https://localhost:5000/?token={}",
]


def shown(uri, store):
    """The refusal, or else the way to the dashboard and an error that quotes the URI."""
    try:
        server = Server.choose(uri, store)
    except InputError as refusal:
        return str(refusal)
    return " ".join([*server.how_to_open("1"), server.describe(OSError(f"no answer from {uri}/api"))])


@pytest.mark.parametrize("place", PLACES)
@given(marks=st.text("/#?@:&=%[]\\ ;+'\n", max_size=3), start=st.sampled_from(["hunter", "4711"]))
def test_no_part_of_a_password_is_shown(tmp_path, place, marks, start):
    text = shown(place.format(f"{start}{marks}zebra"), Store(str(tmp_path)))
    assert start not in text.replace(str(tmp_path), "") and "zebra" not in text


@pytest.mark.parametrize("password", ["se/cret", "se#cret", "se?cret", "se[cr]et", "se%40cret"])
def test_the_rest_of_the_uri_is_shown(tmp_path, password):
    text = shown(f"postgresql+psycopg2://me:{password}@localhost:5999/db?sslmode=require", Store(str(tmp_path)))
    assert "--backend-store-uri 'postgresql+psycopg2://me:***@localhost:5999/db?sslmode=require'" in text


@pytest.mark.parametrize("uri", ["postgresql://me:se@cret@localhost/db", "http://me:4711/cret@localhost"])
def test_a_password_that_would_be_taken_for_the_host_is_refused(tmp_path, uri):
    with pytest.raises(InputError, match=r"where its password ends.*%40"):
        Server.choose(uri, Store(str(tmp_path)))


@pytest.mark.parametrize("place", PLACES[:4])
def test_an_error_that_quotes_only_the_password(tmp_path, place):
    server = Server.choose(place.format(quote("se@cr/et", safe="")), Store(str(tmp_path)))
    assert server.describe(OSError('"se@cr/et" is wrong')) == 'OSError: "***" is wrong'


@pytest.mark.parametrize("then", ["nothing", "run"])
def test_sync_erases_a_token_that_was_logged_in_clear(study, monkeypatch, then):
    def store_gives(token):
        member = study.member.model_copy(update={"setting": study.member.setting | {"env_kwargs": {"token": token}}})
        monkeypatch.setattr(study.store, "members", lambda _: [member])

    study.finish(50)
    store_gives("SEKRET123")
    study.report("Trained with SEKRET123.")
    study.sync()
    assert b"SEKRET123" in (study.folder / "mlflow.db").read_bytes()
    store_gives("***")
    if then == "run":  # it replaces the run, and leaves the old one among the deleted
        study.run()
    study.sync()
    assert study.only_run.data.params["env_kwargs.token"] == "***"
    assert b"SEKRET123" not in (study.folder / "mlflow.db").read_bytes()
