"""What a live part is made of, and its fingerprint.

It follows the objects that a pickle would take, so it needs no source, and covers just what trains. A pickle's own
bytes would not serve, since they vary with line numbers, addresses and the order of sets.
"""

import bisect
import dis
import hashlib
import inspect
import io
import sys
from collections.abc import Iterable
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np

from robust_rllib.errors import InputError
from robust_rllib.spec.live_code.names import ENVIRONMENT, IN_MAIN, MAIN, added_registrations, defined
from robust_rllib.spec.live_code.pickling import CachedFunction, LivePickler

#: Compiled code can be loaded, and compared, only within one such version.
PYTHON = f"Python {sys.version_info.major}.{sys.version_info.minor}"
_NUMBERS = {type(None), bool, int, float, complex}
#: What documents a class, and what Python or pydantic work out from the rest of it.
_IDLE_ATTRIBUTES = {
    *("__doc__", "__annotations__", "__firstlineno__", "__static_attributes__", "__slotnames__", "_abc_impl"),
    *("__pydantic_core_schema__", "__pydantic_validator__", "__pydantic_serializer__", "__signature__"),
    "__pydantic_parent_namespace__",
}
#: These follow the layout of the source, or whether an import was compiled together with it.
_IDLE_OPERATIONS = {"NOP", "EXTENDED_ARG", "PUSH_NULL"}
_NAMING = {*dis.hasname, *dis.haslocal, *dis.hasfree}
_KINDS_OF_CODE = (
    inspect.CO_VARARGS
    | inspect.CO_VARKEYWORDS
    | inspect.CO_GENERATOR
    | inspect.CO_COROUTINE
    | inspect.CO_ASYNC_GENERATOR
)


def _hash(content: Any) -> str:
    return hashlib.sha256(content).hexdigest()[:16]


def python_of(fingerprint: str) -> str:
    """The version that took it. Empty for any but a live part's."""
    return fingerprint.partition(" in ")[2]


def origin_of(code: CodeType) -> str:
    """Stands for a file, where it is noted which code has imported a module or read a file."""
    return IN_MAIN + code.co_qualname.partition(".")[0]


def _meaning(code: CodeType) -> list[Any]:
    """Its instructions, with each constant and name in place of its number, which a docstring would shift."""
    bytecode: Any = dis.Bytecode(code)
    kept = [each for each in bytecode if each.opname not in _IDLE_OPERATIONS]
    offsets = [each.offset for each in kept]

    def operand(instruction: dis.Instruction) -> Any:
        if instruction.opcode in dis.hasconst:
            return code.co_consts[instruction.arg or 0]
        if instruction.opcode in dis.hasjrel:
            return bisect.bisect_left(offsets, instruction.argval)
        return repr(instruction.argval) if instruction.opcode in _NAMING else instruction.arg

    steps = [(each.opname.replace("LOAD_METHOD", "LOAD_ATTR"), operand(each)) for each in kept]
    handlers = {  # by instruction, since an idle one may split a range
        index: bisect.bisect_left(offsets, entry.target)
        for entry in bytecode.exception_entries
        for index in range(bisect.bisect_left(offsets, entry.start), bisect.bisect_left(offsets, entry.end))
    }
    counts = code.co_argcount, code.co_posonlyargcount, code.co_kwonlyargcount
    return [steps, repr([handlers, counts, code.co_varnames, code.co_flags & _KINDS_OF_CODE])]


def _is_a(value: Any, module: str, name: str) -> bool:
    """Without importing that module."""
    return isinstance(value, getattr(sys.modules.get(module), name, ()))


def _without_chance(space: Any) -> dict[str, Any]:
    """A space gets a generator as soon as it is sampled. If it was given no seed, that has 128 random bits."""
    generator = vars(space).get("_np_random")
    is_seeded = generator and np.max(getattr(generator.bit_generator.seed_seq, "entropy", 0)) < 2**64
    return vars(space) | {"_np_random": generator if is_seeded else None}


class Description:
    """Of one class, function or registration. If it cannot be pickled, this raises an InputError."""

    def __init__(self, name: str, part: Any) -> None:
        #: The classes and functions of the notebook or script that it uses, by their names there.
        self.definitions: dict[str, Any] = {}
        self.registrations: dict[str, Any] = {}
        #: The modules that it refers to, and the `origin_of` each piece of its code.
        self.modules: set[str] = set()
        self.origins: set[str] = set()
        self._pickler, self._added = LivePickler(io.BytesIO()), added_registrations()
        self._seen: dict[int, tuple[Any, str]] = {}  # it holds each object, so that no other gets its id
        self._trail: list[str] = []
        try:
            self.fingerprint = f"{self._digest(part)} in {PYTHON}"
        except Exception as error:  # taking an object apart runs the user's code
            held = f"it uses `{self._trail[-1]}`, which" if self._trail else "it"
            raise InputError(
                f"{name} cannot be sent to the processes that train, since {held} cannot be pickled "
                f"({type(error).__name__}: {error!s:.200}). Make that object in a constructor, or move the code to a "
                "file such as my_parts.py, and name it as in my_parts:Name."
            ) from None
        if defined(own := name.removeprefix(ENVIRONMENT).removeprefix(IN_MAIN)) is part:
            self.definitions[own] = part

    def _digest(self, value: Any) -> str:
        if type(value) in _NUMBERS:
            return repr(value)
        if type(value) is str:
            return repr(value) + self._named_by(value)
        if id(value) not in self._seen:
            self._seen[id(value)] = value, f"itself, {getattr(value, '__qualname__', '') if callable(value) else ''}"
            self._seen[id(value)] = value, _hash(repr([type(value).__name__, *self._pieces(value)]).encode())
        return self._seen[id(value)][1]

    def _named_by(self, text: str) -> str:
        """An entry point may be a text, and one environment may make another by its id."""
        if text.startswith(IN_MAIN) and (found := defined(own := text.removeprefix(IN_MAIN))):
            self.definitions[own] = found
            return self._digest(found)
        return self._digest(self._added[text]) if text in self._added else ""

    def _each(self, values: Iterable[Any]) -> list[str]:
        return [self._digest(each) for each in values]

    def _by_name(self, values: dict[str, Any]) -> list[str]:
        found = []
        for name in sorted(values):
            self._trail.append(name)
            found += [name, self._digest(values[name])]
            self._trail.pop()
        return found

    def _pieces(self, value: Any) -> list[str]:
        kind = type(value)
        if kind in (bytes, bytearray):
            return [_hash(value)]
        if kind in (list, tuple):
            return [repr(value)] if set(map(type, value)) <= _NUMBERS else self._each(value)
        if kind is dict:
            return self._each(value) + self._each(value.values())
        if kind in (set, frozenset):
            return sorted(self._each(value))
        if kind is np.ndarray and not value.dtype.hasobject:
            return [repr([value.dtype, value.shape]), _hash(np.ascontiguousarray(value).reshape(-1).view(np.uint8))]
        if _is_a(value, "torch", "Tensor"):  # whose pickle holds its address
            content = value.detach().cpu().to_dense().contiguous().reshape(-1).view(sys.modules["torch"].uint8).numpy()
            return self._each([kind, str(value.dtype), tuple(value.shape), value.requires_grad, content])
        if _is_a(value, "gymnasium", "Space"):
            return [self._digest(kind), *self._by_name(_without_chance(value))]
        if _is_a(value, "gymnasium.envs.registration", "EnvSpec") and self._added.get(value.id) is value:
            return self._registration(value)
        if kind is CodeType:
            self.origins.add(origin_of(value))
            return self._each(_meaning(value))
        if kind is property:
            return self._each([value.fget, value.fset, value.fdel])
        if isinstance(value, ModuleType) and sys.modules.get(value.__name__) is value:
            return self._imported(value.__name__, "")
        return self._taken_apart(value)

    def _registration(self, spec: Any) -> list[str]:
        self.registrations[spec.id] = spec
        for entry in (
            spec.entry_point,
            spec.vector_entry_point,
            *(each.entry_point for each in spec.additional_wrappers),
        ):
            if isinstance(entry, str) and not entry.startswith(IN_MAIN):
                self.modules.add(entry.partition(":")[0])
        return self._by_name({name: value for name, value in vars(spec).items() if value not in (None, (), {})})

    def _imported(self, module: str, name: str) -> list[str]:
        """What every process imports for itself counts by its name. Its module has a fingerprint of its own."""
        if module == MAIN:
            raise TypeError("another process would look for it by its name")
        self.modules.add(module)
        return [module, name]

    def _taken_apart(self, value: Any) -> list[str]:
        reduced = self._pickler.reducer_override(value)
        if reduced is NotImplemented and isinstance(value, type | FunctionType):
            return self._imported(value.__module__, value.__qualname__)
        if isinstance(value, type | FunctionType | CachedFunction) and value.__module__ == MAIN:
            self._note_definition(value)
        if isinstance(value, FunctionType):
            return self._function(value, reduced[2][1])
        if isinstance(value, type) and len(reduced) > 2:
            attributes = {name: each for name, each in reduced[2][0].items() if name not in _IDLE_ATTRIBUTES}
            return self._each(reduced[1]) + self._by_name(attributes)
        if reduced is NotImplemented:
            reducer = self._pickler.dispatch_table.get(type(value))
            reduced = reducer(value) if reducer else value.__reduce_ex__(4)
        if isinstance(reduced, str):
            return self._imported(getattr(value, "__module__", None) or type(value).__module__, reduced)
        items = [list(each or ()) for each in reduced[3:5]]
        return self._each([*reduced[:3], *items])

    def _note_definition(self, value: Any) -> None:
        """An earlier one of the same name yields to today's."""
        if (name := value.__qualname__).isidentifier() and (name not in self.definitions or defined(name) is value):
            self.definitions[name] = value

    def _function(self, function: FunctionType, pickled: dict[str, Any]) -> list[str]:
        self.modules.update(each.__name__ for each in pickled["_cloudpickle_submodules"])
        used = {name: each for name, each in pickled["__globals__"].items() if name not in ("__file__", "__doc__")}
        closed = dict(zip(function.__code__.co_freevars, function.__closure__ or (), strict=True))
        own = [function.__code__, function.__defaults__, function.__kwdefaults__, vars(function)]
        return self._each(own) + self._by_name(closed) + self._by_name(used)
