"""The process of one side of a race. It trains what race.py asks for, and answers with its steps per CPU-second."""

import contextlib
import functools
import json
import logging
import os
import sys
import tempfile
import time


def _serve(answers, build):
    """A line holds a row to build and warm up, or the CPU-seconds to train it for."""
    for question in map(json.loads, sys.stdin):
        started, steps = time.process_time(), 0
        if isinstance(question, dict):
            stretch = build(**question)
            steps = stretch() + stretch()
        else:
            while time.process_time() - started < question:
                steps += stretch()
        print(steps / (time.process_time() - started), file=answers, flush=True)


def main(descriptor, peer):
    import speed  # the tree's own, which knows how that commit builds a trial

    speed.limit_threads(1)
    logging.disable(logging.WARNING)
    ray = contextlib.nullcontext() if peer in ("SB3", "SBX") else speed.connected(None)
    with ray, os.fdopen(int(descriptor), "w") as answers, tempfile.TemporaryDirectory() as folder:
        if peer:
            import peers

            _serve(answers, functools.partial(peers.counterpart, peer))
        else:
            _serve(answers, functools.partial(speed.ours, speed.Store(folder)))


if __name__ == "__main__":
    main(*sys.argv[1:])
