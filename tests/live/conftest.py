import ast
import linecache
import sys
import types
import warnings

import gymnasium as gym
import pytest

PRELUDE = """
import dataclasses, enum, functools
import gymnasium as gym
import numpy as np
from robust_rllib import Corrector, Perturbation
"""


class Kernel:
    """Runs cells as Jupyter does, each statement by itself, in a `__main__` of its own."""

    def __init__(self, monkeypatch):
        self._monkeypatch, self._registered, self._count = monkeypatch, dict(gym.registry), 0
        self.restart()

    def restart(self):
        main = types.ModuleType("__main__")
        self._monkeypatch.setitem(sys.modules, "__main__", main)
        self.names = vars(main)
        self.names["_ih"] = []
        self.forget_registrations()
        return self.run(PRELUDE)

    def forget_registrations(self):
        for name, spec in list(gym.registry.items()):  # a support module that was imported meanwhile keeps its own
            if getattr(spec.entry_point, "__module__", "__main__") == "__main__" or name.startswith(("Own", "Walk")):
                del gym.registry[name]
        gym.registry.update(self._registered)

    def run(self, *cells):
        for cell in cells:
            self._count += 1
            file = f"<cell {self._count}>"
            linecache.cache[file] = len(cell), None, cell.splitlines(True), file
            self.names["_ih"].append(cell)
            with warnings.catch_warnings(action="ignore"):
                for statement in ast.parse(cell).body:
                    exec(compile(ast.Module([statement], []), file, "exec"), self.names)
        return self


@pytest.fixture
def kernel(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    yield (started := Kernel(monkeypatch))
    started.forget_registrations()
    for name, module in list(sys.modules.items()):
        if str(tmp_path) in str(vars(module).get("__file__") if module else ""):
            del sys.modules[name]
