"""The base of every validated section, and errors that know which key is at fault."""

import math
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Annotated, Any, ClassVar, TypeVar

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from robust_rllib.errors import InputError, suggest
from robust_rllib.spec.secrets import revealed

Path = tuple[str, ...]
CLASS_NAME = re.compile(r"\w[\w.]*:\w+")


class KeyProblem(InputError):
    """Bad input at a key."""

    def __init__(self, path: Path, problem: str) -> None:
        super().__init__(path, problem)
        self.path, self.problem = path, problem

    def __str__(self) -> str:
        return f"{'.'.join(self.path)}: {self.problem}" if self.path else self.problem


@contextmanager
def under(*keys: str) -> Iterator[None]:
    """Places the problems raised inside below `keys`."""
    try:
        yield
    except KeyProblem as error:
        raise KeyProblem((*keys, *error.path), error.problem) from None


def _not_boolean(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError(f"{str(value).lower()} is not a number. Write a number")
    return value


class BareWord(str):
    """An unquoted word such as `no` or `off`, which is text here and a boolean in YAML 1.1."""


def _data(value: Any) -> Any:
    if isinstance(value, dict):
        checked = {}
        for key, inner in value.items():
            with under(key):
                checked[key] = _data(inner)
        return checked
    if isinstance(value, list | tuple):
        return [_data(inner) for inner in value]
    if isinstance(value, float) and math.isnan(value):
        raise KeyProblem((), ".nan is not valid. Write a finite number, or .inf where the environment takes it.")
    if not isinstance(value, str | int | float | None):
        raise KeyProblem((), f"{value!r:.60} is not valid. Write text, a number, a boolean, a list or a mapping.")
    return value


#: What JSON holds, and infinity. Unlike pydantic's JsonValue, it leaves a BareWord one.
Data = Annotated[Any, AfterValidator(_data)]
Number = Annotated[float, BeforeValidator(_not_boolean)]
Whole = Annotated[int, BeforeValidator(_not_boolean)]
Positive = Annotated[Number, Field(gt=0)]
NonNegative = Annotated[Number, Field(ge=0)]
Share = Annotated[Number, Field(ge=0, le=1)]
Count = Annotated[Whole, Field(ge=1, le=10**12)]
CountOrZero = Annotated[Whole, Field(ge=0, le=10**12)]
Widths = Annotated[tuple[Annotated[Whole, Field(ge=1, le=8192)], ...], Field(min_length=1, max_length=16)]


class Settings(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, ser_json_inf_nan="constants")
    #: Keys that people try, and why there is no such key.
    refused: ClassVar[dict[str, str]] = {}


class Typed(Settings):
    """A section whose `type` decides its other keys."""

    type: str

    def parameters(self) -> dict[str, Any]:
        return self.model_dump(exclude={"type"})

    def arguments(self) -> dict[str, Any]:
        """The keys that its class's constructor takes."""
        return self.parameters()


class Custom(Typed):
    """A user's class, named `package.module:Class`. Its other keys are passed on unchecked."""

    model_config = ConfigDict(extra="allow")
    __pydantic_extra__: dict[str, Data] = Field(init=False)

    def arguments(self) -> dict[str, Any]:
        return revealed(self.parameters())


Model = TypeVar("Model", bound=Settings)


def require_mapping(section: Any, example: str) -> Mapping[str, Any]:
    if not isinstance(section, Mapping):
        raise KeyProblem((), f"expected keys and values, such as {example}, not {section!r:.60}.")
    return section


def dotted(section: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """Every value of a nested section, by its dotted path."""
    flat: dict[str, Any] = {}
    for key, value in section.items():
        flat |= dotted(value, f"{prefix}{key}.") if value and isinstance(value, dict) else {prefix + key: value}
    return flat


def parse(model: type[Model], section: Any) -> Model:
    """Validates a section, reporting its first problem in plain words."""
    require_mapping(section, f"{{{next(iter(model.model_fields))}: ...}}")
    if model.model_config["extra"] == "forbid":
        for key in section:
            if key not in model.model_fields:
                problem = model.refused.get(key) or f"unknown key. {suggest(key, model.model_fields)}"
                raise KeyProblem((str(key),), problem)
    try:
        return model.model_validate(section)
    except ValidationError as invalid:
        error = invalid.errors()[0]
    path = tuple(str(part) for part in error["loc"] if re.fullmatch(r"[\w.-]+", str(part)))
    cause = error.get("ctx", {}).get("error")
    if isinstance(cause, KeyProblem):
        raise KeyProblem((*path, *cause.path), cause.problem)
    if error["type"] == "missing":
        raise KeyProblem(path, "is missing. Add it.")
    if cause is not None:
        raise KeyProblem(path, f"{cause}.")
    expected = error["msg"].replace("Input should", "it should").replace("a valid tuple", "a list")
    hint = ""
    if isinstance(error["input"], list) and error["type"].endswith("_type"):
        hint = " To try each value in turn, write {grid: [...]}."
    raise KeyProblem(path, f"{error['input']!r:.60} is not valid: {expected.replace('Tuple', 'the list')}.{hint}")
