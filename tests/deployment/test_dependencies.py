import gymnasium
import pytest
from packaging.requirements import Requirement
from packaging.version import Version


@pytest.fixture(scope="module")
def allowed(project):
    return {requirement.name: requirement.specifier for requirement in map(Requirement, project["dependencies"])}


def test_every_dependency_is_pinned_within_its_range(allowed, pins):
    pinned = {name.lower(): version for name, version in pins.items()}
    assert [name for name, versions in allowed.items() if pinned[name] not in versions] == []


def test_s3_needs_no_extra(allowed):
    """With a database for its tracking URI, MLflow's client too uploads with boto3, and does not depend on it."""
    assert "boto3" in allowed


@pytest.mark.parametrize(("name", "version"), [("typer", "0.15.3"), ("typer", "0.16.1"), ("typer", "0.17.5")])
def test_a_version_that_was_seen_to_crash_is_not_allowed(allowed, name, version):
    assert version not in allowed[name]


def test_mujoco_is_held_to_releases_that_give_halfcheetah_its_mass(allowed, pins, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)  # MuJoCo logs its warning there
    with gymnasium.make("HalfCheetah-v5") as env:
        assert env.unwrapped.model.body_mass.sum() == pytest.approx(14)
    tested = Version(pins["mujoco"])
    assert f"{tested.major}.{tested.minor + 1}" not in allowed["mujoco"]
