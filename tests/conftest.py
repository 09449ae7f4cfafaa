"""Keeps the tests on this machine: a temporary home, loopback only, and no telemetry."""

import gc
import inspect
import os
import shutil
import tempfile
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

HOME = Path(tempfile.mkdtemp(prefix="robust-rllib-tests-"))
# Without this file a Ray head asks cloud metadata addresses where it is.
(HOME / "ray_bootstrap_config.yaml").write_text("provider:\n  type: local\n")
for name in ("RAY_ADDRESS", "MLFLOW_TRACKING_URI", "http_proxy", "https_proxy", "HTTP_PROXY", "HTTPS_PROXY"):
    os.environ.pop(name, None)
os.environ |= {
    "HOME": str(HOME),
    "PYTHONPATH": os.pathsep.join(map(str, (Path(__file__).parent / "support", Path(__file__).parents[1]))),
    "OMP_NUM_THREADS": "1",
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "ORT_DISABLE_TELEMETRY": "1",
    "MLFLOW_MODEL_CATALOG_URI": "",
    "AWS_EC2_METADATA_DISABLED": "true",
}

settings.register_profile(
    "quick", max_examples=30, derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("quick")


def pytest_collection_finish():
    gc.freeze()  # spares every collection the libraries' objects
    # Each RLlib connector inspects the stack, and for a frame that has no file, Python would search all modules anew.
    for frame in inspect.stack(0):
        if frame.filename.startswith("<"):
            inspect.modulesbyfile[frame.filename] = "runpy"


def pytest_unconfigure():
    shutil.rmtree(HOME, ignore_errors=True)


@pytest.fixture(scope="session")
def ray_session():
    import ray

    ray.init("local", num_cpus=4, include_dashboard=False, object_store_memory=200_000_000)
    yield
    ray.shutdown()


@pytest.fixture
def build(ray_session):
    """Builds algorithms from configs, and stops them after the test."""
    built = []

    def build_algorithm(config):
        built.append(config.build_algo())
        return built[-1]

    yield build_algorithm
    for algorithm in built:
        algorithm.stop()


@pytest.fixture
def write(tmp_path):
    """Writes an experiment file, and returns its path."""

    def write_experiment(content, name="study.yaml"):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return str(tmp_path / name)

    return write_experiment
