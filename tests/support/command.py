"""Running the command line, and reading MLflow, as a user would."""

import subprocess
import sys
import time
from unittest import mock

import pytest

COMMAND = [sys.executable, "-m", "robust_rllib"]


def cli(*arguments, **options):
    return subprocess.run([*COMMAND, *map(str, arguments)], capture_output=True, text=True, timeout=400, **options)


def interrupt(arguments, when, signal):
    """Runs a command until `when()` holds, then signals it. Returns its exit status and output."""
    process = subprocess.Popen([*COMMAND, *map(str, arguments)], stdout=subprocess.PIPE, text=True)
    try:
        deadline = time.monotonic() + 300
        while not when():
            assert process.poll() is None and time.monotonic() < deadline
            time.sleep(0.05)
        process.send_signal(signal)
        output, _ = process.communicate(timeout=200)
    finally:
        process.kill()
    return process.returncode, output


def trial_runs(storage, study):
    """An MLflow client, and the study's runs that stand for trials."""
    from mlflow import MlflowClient

    client = MlflowClient(f"sqlite:///{storage}/mlflow.db")
    runs = client.search_runs([client.get_experiment_by_name(study).experiment_id])
    return client, [run for run in runs if "trial_id" in run.data.tags]


def in_this_process(capsys, *arguments):
    """The exit status and the output. What would have been a traceback is raised."""
    from robust_rllib.cli import main

    with mock.patch.object(sys, "argv", ["robust-rllib", *map(str, arguments)]), pytest.raises(SystemExit) as ended:
        main()
    return ended.value.code or 0, "".join(capsys.readouterr())
