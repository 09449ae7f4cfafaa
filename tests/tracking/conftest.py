import shutil

import pytest
from mirrored import Mirrored


@pytest.fixture(scope="session")
def empty_database(tmp_path_factory):
    """Making MLflow's tables takes seconds."""
    folder = tmp_path_factory.mktemp("empty")
    Mirrored(folder).server.client()
    return folder / "mlflow.db"


@pytest.fixture
def study_at(empty_database):
    def make(folder, tracking_uri=None):
        folder.mkdir(parents=True)
        if not tracking_uri:
            shutil.copy(empty_database, folder)
        study = Mirrored(folder, tracking_uri)
        study.enrol(method="A")
        return study

    return make


@pytest.fixture
def study(study_at, tmp_path):
    return study_at(tmp_path / "store")
