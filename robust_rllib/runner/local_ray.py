"""A Ray for one run on this machine. It listens on loopback only, behind a token that is never written down.

Slurm sends its SIGTERM to every process of a job, and Ray's would end before the trials were saved. So they start
with that signal blocked, which their children inherit, and the driver ends them when it is done.
"""

import contextlib
import os
import secrets
import signal
import site
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import psutil

from robust_rllib.connectors import ray_private
from robust_rllib.runner import allocation, process_state

OBJECT_STORE_BYTES = 200_000_000  # trials keep their data to themselves
MAX_PARENT_BYTES = 26  # a socket's path holds 103 bytes on macOS. Ray's own folder takes 13, and its sockets 64 more
_SHORT_PARENTS = ("/tmp", "/var/tmp", "/dev/shm")


def _new_folder() -> tempfile.TemporaryDirectory[str]:
    """Ray's default is shared by all of a machine's users, and is never tidied."""
    wished = filter(None, (os.environ.get("RAY_TMPDIR"), tempfile.gettempdir()))
    for parent in (Path(each).absolute() for each in (*wished, *_SHORT_PARENTS)):
        if len(os.fsencode(parent)) <= MAX_PARENT_BYTES:
            with contextlib.suppress(OSError):
                parent.mkdir(parents=True, exist_ok=True)
                return tempfile.TemporaryDirectory(prefix="ray-", dir=parent, ignore_cleanup_errors=True)
    raise OSError(
        f"Ray has no place for its sockets. Set RAY_TMPDIR to a writable folder whose path has at most "
        f"{MAX_PARENT_BYTES} characters"
    )


@contextlib.contextmanager
def _sigterm_blocked() -> Iterator[None]:
    before = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGTERM})
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


def outlive_sigterm() -> None:
    """In an actor. It lifts the block, which would keep an environment from ending a simulator that it has started."""
    if signal.SIGTERM in signal.pthread_sigmask(signal.SIG_BLOCK, ()):
        signal.signal(signal.SIGTERM, lambda *_: None)
        os.register_at_fork(after_in_child=lambda: signal.signal(signal.SIGTERM, signal.SIG_DFL))
        signal.pthread_sigmask(signal.SIG_UNBLOCK, {signal.SIGTERM})


def _start(folder: str, options: dict[str, Any]) -> None:
    import ray

    # A Ray head asks cloud metadata addresses where it is, unless its home holds a cluster file.
    Path(folder, "ray_bootstrap_config.yaml").write_text("provider:\n  type: local\n")
    home = str(Path.home())
    with process_state.variables({"PYTHONUSERBASE": site.getuserbase(), "HOME": folder}), _sigterm_blocked():
        ray.init(
            "local",
            num_cpus=allocation.cores(),
            num_gpus=None if allocation.may_use_gpus() else 0,
            include_dashboard=False,
            object_store_memory=OBJECT_STORE_BYTES,
            runtime_env={"env_vars": {"HOME": home}},
            _temp_dir=folder,
            **options,
        )


def _stop(folder: str) -> None:
    """Ray would wait a second for each process to heed SIGTERM, and knows of none if its start was cut short."""
    import ray

    started: list[psutil.Process] = []
    for child in psutil.Process().children():
        with contextlib.suppress(psutil.Error):
            if any(folder in word for word in child.cmdline()):
                started += [child, *child.children(recursive=True)]
    ray_private.kill_at_shutdown()
    with process_state.handlers({}):
        ray.shutdown()
    for process in started:
        with contextlib.suppress(psutil.Error):
            process.kill()


@contextlib.contextmanager
def running(**options: Any) -> Iterator[None]:
    """`options` go to `ray.init`."""
    variables = {
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # Ray's name for "loopback only"
        "RAY_USAGE_STATS_ENABLED": "0",
        "RAY_AUTH_MODE": "token",
        "RAY_AUTH_TOKEN": secrets.token_hex(32),
        # Ray would start a worker for each core, and wait for them. No trial can use those, which lack its variables.
        "RAY_enable_worker_prestart": "0",
        "RAY_prestart_worker_first_driver": "0",
    }
    with contextlib.ExitStack() as stack:
        folder = stack.enter_context(_new_folder())
        stack.enter_context(ray_private.loopback_only())
        stack.callback(ray_private.reread_variables)
        torchs = os.environ.get("TORCHINDUCTOR_CACHE_DIR", f"{folder}/torch")  # it makes one in any case
        variables |= {"RAY_TMPDIR": folder, "TORCHINDUCTOR_CACHE_DIR": torchs}
        stack.enter_context(process_state.variables(variables))
        ray_private.reread_variables()
        stack.callback(_stop, folder)
        _start(folder, options)
        yield
