"""Unpickling a state that someone else may have written.

A pickle can call whatever it can name. So it may name only what holds data, and what the user's own part is made of.
"""

import contextlib
import importlib
import inspect
import io
import pickle
import sys
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import IO, Any

import numpy as np

from robust_rllib.spec.secrets import stand_ins
from robust_rllib.spec.user_code import is_library
from robust_rllib.store import upgrade

#: What builds data, by module.
_DATA = {
    "builtins": "bool bytearray bytes complex dict float frozenset int list object range set slice str tuple",
    "collections": "Counter OrderedDict defaultdict deque",
    "datetime": "date datetime time timedelta timezone",
    "functools": "partial",
    "random": "Random",
    "types": "SimpleNamespace",
    "numpy": "dtype bool float32 float64 int32 int64 uint8",
    "numpy._core.multiarray": "scalar",
    "numpy._core.numeric": "_frombuffer",
    "numpy.random._mt19937": "MT19937",
    "numpy.random._pcg64": "PCG64",
    "numpy.random._pickle": "__bit_generator_ctor __generator_ctor __randomstate_ctor",
    "numpy.random.bit_generator": "SeedSequence __pyx_unpickle_SeedSequence",
    "pandas": "DataFrame Index RangeIndex Series StringDtype",
    "pandas._libs.internals": "_unpickle_block",
    "pandas.arrays": "ArrowStringArray",
    "pandas.core.indexes.base": "_new_Index",
    "pandas.core.internals.managers": "BlockManager SingleBlockManager",
    "pyarrow.lib": "_restore_array py_buffer type_for_alias",
    "sklearn.metrics._dist_metrics": "newObj",
    "sklearn.neighbors._ball_tree": "newObj",
    "sklearn.neighbors._kd_tree": "newObj",
    "torch": "Size device bfloat16 bool float16 float32 float64 int32 int64",
    "torch._C": "Generator",
    "torch._utils": "_rebuild_parameter _rebuild_tensor_v2",
}
#: The packages whose classes may all be rebuilt: networks, optimisers, estimators, and this package's mathematics.
_MODELS = (
    *("robust_rllib.rewards", "robust_rllib.networks", "robust_rllib.environments.scales"),
    *("torch.nn.modules", "torch.optim", "torch.distributions", "sklearn", "gymnasium.spaces"),
)
#: Stands for `numpy.ndarray`, whose constructor can make Python objects of raw bytes.
_ARRAY = object()


class Refused(pickle.UnpicklingError):
    """The state names something that may not be rebuilt."""


def _empty_array(kind: Any, *_: Any) -> np.ndarray:
    return np.ndarray.__new__(np.ndarray if kind is _ARRAY else kind, 0)


def _tensor_storage(content: bytes) -> Any:
    """torch's own would unpickle these bytes with no restriction."""
    import torch

    return torch.load(io.BytesIO(content), weights_only=True)


_STAND_INS = {
    ("numpy", "ndarray"): _ARRAY,
    ("numpy._core.multiarray", "_reconstruct"): _empty_array,
    ("torch.storage", "_load_from_bytes"): _tensor_storage,
}


def _objects_in(state: Any) -> list[Any]:
    """All that it holds at any depth, but for numbers, text and plain containers."""
    found = []

    class Collector(pickle.Pickler):
        def reducer_override(self, each: Any) -> Any:
            found.append(each)
            return NotImplemented

    Collector(io.BytesIO(), protocol=5, buffer_callback=lambda _: None).dump(state)
    return found


def _is_within(module: str, packages: Iterable[str]) -> bool:
    return any(f"{module}.".startswith(f"{package}.") for package in packages)


@dataclass(frozen=True)
class Allowed:
    """What a state may name beside data and models."""

    packages: tuple[str, ...] = ()  # the user's own, whose classes may all be rebuilt
    held: tuple[Any, ...] = ()  # single classes and functions
    listed: tuple[str, ...] = ()  # packages or modules, whose classes and functions may all be rebuilt

    @classmethod
    def of(cls, classes: Iterable[type], fresh_state: Callable[[], Any]) -> "Allowed":
        """For the parts of these `classes`. `fresh_state` gives their state before anything is loaded into them."""
        if not (own := [each for each in classes if not is_library(each.__module__)]):
            return cls()
        packages = {each.__module__.partition(".")[0] for each in own}
        listed = [name for each in own for name in getattr(each, "stored_classes", ())]
        held = [each for each in _objects_in(fresh_state()) if callable(each) and hasattr(each, "__name__")]
        return cls(tuple(packages), tuple(held), tuple(listed))


class _Unpickler(pickle.Unpickler):
    def __init__(self, file: IO[bytes], allowed: Allowed) -> None:
        super().__init__(file)
        self._allowed = allowed
        self.modules: set[str] = set()  # that it has named

    def _method(self, owner: Any, name: str) -> Any:
        """A method is pickled as a call of `getattr`, which could reach anything."""
        is_listed = _is_within(type(owner).__module__, self._allowed.listed) and not name.startswith("__")
        if not (is_listed or any(inspect.isroutine(each) and each.__name__ == name for each in self._allowed.held)):
            raise Refused(f"it names the attribute {name!s:.100}, which is not one that its part is built with")
        return getattr(owner, name)

    def persistent_load(self, stand_in: Any) -> str:
        for secret in reversed(stand_ins):
            if stand_ins[secret] == stand_in:
                return secret
        raise Refused("it needs a secret that this trial's keys do not give")

    def find_class(self, module: str, name: str) -> Any:
        self.modules.add(module)
        if upgrade.has_moved(module) and module.split(".")[1] in ("rewards", "nets", "scales"):
            with contextlib.suppress(AttributeError):
                return upgrade.released_class(module, name)
        if (module, name) == ("builtins", "getattr"):
            return self._method
        if (module, name) in _STAND_INS:
            return _STAND_INS[module, name]
        if name in _DATA.get(module, "").split():
            return getattr(importlib.import_module(module), name)
        libraries = (*_MODELS, *self._allowed.listed)
        found: Any = importlib.import_module(module) if _is_within(module, libraries) else sys.modules.get(module)
        for part in name.split("."):
            found = inspect.getattr_static(found, part, None)  # a module's own lookup may import more
            found = found.__func__ if isinstance(found, staticmethod) else found
        if isinstance(found, type) and _is_within(found.__module__, (*libraries, *self._allowed.packages)):
            return found
        if inspect.isroutine(found) and _is_within(getattr(found, "__module__", None) or "", self._allowed.listed):
            return found
        if any(found is each for each in self._allowed.held):
            return found
        raise Refused(
            f"it names {module:.100}.{name:.100}, which is not rebuilt from a file, since that could run any code. "
            f"If a part of yours keeps one, give its class the line `stored_classes = ['{module:.100}']`"
        )


def unpickle(file: IO[bytes], allowed: Allowed) -> Any:
    unpickler = _Unpickler(file, allowed)
    state = unpickler.load()
    packages = {module.partition(".")[0] for module in unpickler.modules}
    objects = _objects_in(state) if packages & {"robust_rllib", "sklearn"} else []
    for each in objects:
        if _is_within(type(each).__module__, ["sklearn"]) and getattr(each, "memory", None):
            raise Refused("it holds an estimator with a `memory`, which would unpickle the files there. Set none")
    if any(map(upgrade.has_moved, unpickler.modules)):
        for each in objects:  # a user's subclass of a built-in corrector is found under its own name
            upgrade.held_object(each)
    return state
