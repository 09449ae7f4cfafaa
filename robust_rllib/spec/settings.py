"""The strict types of values, the base of every validated section, and errors that know which key is at fault."""

import inspect
import math
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Annotated, Any, ClassVar, TypeVar

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, model_validator

from robust_rllib.errors import InputError, suggest
from robust_rllib.spec.secrets import revealed

Path = tuple[str, ...]
CLASS_NAME = re.compile(r"\w[\w.]*:\w+")
THOUSANDS = r"[-+]?[1-9]\d{0,2}(,\d{3}){1,6}(\.\d+)?"
_FALSE_WORDS = ("n", "no", "off", "false")

End = TypeVar("End")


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


class BareWord(str):
    """An unquoted word such as `no` or `off`, which is text here and a boolean in YAML 1.1."""


class Ambiguous:
    """A number whose text has a second reading. The type of its key decides whether that reading is possible."""

    #: All that may have been meant as one number, such as `10.000`, or the `12,500` of which this is a piece.
    text: str
    #: Whether it is a piece, in a list that has a space between its other values.
    among_spaces: bool
    #: The same number, of the ordinary type.
    real: Any


class AmbiguousInt(int, Ambiguous):
    pass


class AmbiguousFloat(float, Ambiguous):
    pass


def split_at_comma(text: str) -> str:
    return (
        f"{text:.60} would be split at {'its' if text.count(',') == 1 else 'each'} comma. "
        "Write numbers as 12500, 12_500 or 0.5, and put a space after each comma between values."
    )


def _unsplit(value: Any) -> Any:
    if isinstance(value, Ambiguous) and value.among_spaces:
        raise KeyProblem((), split_at_comma(value.text))
    return value.real if isinstance(value, Ambiguous) else value


def _number(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError(f"{str(value).lower()} is not a number. Write a number")
    return _unsplit(value)


def whole(value: Any) -> Any:
    """`10.000` is ten thousand in much of the world, and nobody needs its zeros to write a whole ten."""
    if isinstance(value, Ambiguous) and "," not in (text := value.text):
        raise KeyProblem((), f"{text} would be read as {text[:-4]}. Write {text.replace('.', '_')}, or {text[:-4]}.")
    return _number(value)


def listed(value: Any, most: int = 9999) -> Any:
    """For whole numbers that come in lists, such as widths. `256,256` is two of them, since none is so large."""
    if isinstance(value, Ambiguous) and "," in (text := value.text):
        is_one = re.fullmatch(THOUSANDS, text) and 0 <= float(text.replace(",", "")) <= most
        return whole(value if is_one else value.real)
    return whole(value)


def step_count(value: Any) -> Any:
    """Nobody compares budgets of 12 and 500 steps, so `[12,500]` is refused although it has no space."""
    if isinstance(value, AmbiguousInt) and value < 100:
        raise KeyProblem((), split_at_comma(value.text))
    return whole(value)


def _data(value: Any, read: Callable[[Any], Any]) -> Any:
    if isinstance(value, dict):
        checked = {}
        for key, inner in value.items():
            with under(key):
                checked[key] = _data(inner, read)
        return checked
    if isinstance(value, list | tuple):
        return [_data(inner, read) for inner in value]
    if isinstance(value, float) and math.isnan(value):
        raise KeyProblem((), ".nan is not valid. Write a finite number, or .inf where the environment takes it.")
    if not isinstance(value, str | int | float | None):
        raise KeyProblem((), f"{value!r:.60} is not valid. Write text, a number, a boolean, a list or a mapping.")
    return read(value)


def user_data(value: Any) -> Any:
    """What JSON holds, and infinity. Unlike pydantic's JsonValue, it leaves a BareWord one."""
    return _data(value, _unsplit)


def _low_then_high(ends: tuple[Any, Any]) -> tuple[Any, Any]:
    if ends[0] >= ends[1]:
        raise ValueError(f"[{ends[0]:g}, {ends[1]:g}] is reversed or empty. Write [low, high] with low < high")
    return ends


def _two_ends(ends: Any) -> Any:
    if not (isinstance(ends, list | tuple) and len(ends) == 2):
        _data(ends if isinstance(ends, list) else None, _unsplit)  # a decimal comma makes a third end
        raise ValueError(f"{ends!r:.60} is not a range. Write [low, high]")
    return ends


#: The value of a key of the user's own code.
Data = Annotated[Any, AfterValidator(user_data)]
#: A value in a patch or a sweep, whose type is known only once it has its place in a trial.
Untyped = Annotated[Any, AfterValidator(lambda value: _data(value, lambda each: each))]
Number = Annotated[float, BeforeValidator(_number)]
Whole = Annotated[int, BeforeValidator(whole)]
Listed = Annotated[int, BeforeValidator(listed)]
Positive = Annotated[Number, Field(gt=0)]
NonNegative = Annotated[Number, Field(ge=0)]
Share = Annotated[Number, Field(ge=0, le=1)]
Count = Annotated[Whole, Field(ge=1, le=10**12)]
CountOrZero = Annotated[Whole, Field(ge=0, le=10**12)]
Budget = Annotated[Count, BeforeValidator(step_count)]
Widths = Annotated[tuple[Annotated[Listed, Field(ge=1, le=8192)], ...], Field(min_length=1, max_length=16)]
#: `[low, high]` of one of those types.
Ends = Annotated[tuple[End, End], BeforeValidator(_two_ends), AfterValidator(_low_then_high)]


class Settings(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, ser_json_inf_nan="constants")
    #: Keys that people try, and why there is no such key.
    refused: ClassVar[dict[str, str]] = {}
    #: Shown to someone who gives one value in place of the section.
    example: ClassVar[str] = ""

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, section: Any) -> Any:
        for key in require_mapping(section, cls.example or f"{{{next(iter(cls.model_fields))}: ...}}"):
            if key not in cls.model_fields and cls.model_config["extra"] == "forbid":
                raise KeyProblem((str(key),), cls.refused.get(key) or f"unknown key. {suggest(key, cls.model_fields)}")
        return section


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
    try:
        return model.model_validate(section)
    except ValidationError as invalid:
        errors = invalid.errors()
    # A key with a choice of types has an error for each, and one of our own says most.
    of_first_key = (each for each in errors if each["loc"][:1] == errors[0]["loc"][:1])
    error = next((each for each in of_first_key if "error" in each.get("ctx", {})), errors[0])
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


def _bare_words(value: Any, path: Path) -> Iterator[tuple[Path, BareWord]]:
    if isinstance(value, BareWord):
        yield path, value
    elif isinstance(value, Mapping | list):
        for key, inner in value.items() if isinstance(value, Mapping) else enumerate(value):
            yield from _bare_words(inner, (*path, str(key)))


def _takes_text(receiver: Callable[..., Any], name: str) -> bool:
    parameter = inspect.signature(receiver).parameters.get(name)
    return parameter is not None and (isinstance(parameter.default, str) or parameter.annotation in (str, "str"))


def refuse_bare_words(keywords: Mapping[str, Any], receiver: Callable[..., Any]) -> None:
    """Python takes `"no"` for true, so such a word goes only to a parameter whose default or annotation is text."""
    for path, word in _bare_words(keywords, ()):
        if not _takes_text(receiver, path[0]):
            boolean = "false" if word.lower() in _FALSE_WORDS else "true"
            raise KeyProblem(
                path, f"{word} could be a boolean or text. Write {boolean} for the boolean, or '{word}' in quotes."
            )
