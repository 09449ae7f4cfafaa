"""Reading YAML as people type it, within stated limits, and writing it so that it reads the same again."""

import itertools
import os
import re
from collections.abc import Hashable, Iterable, Iterator, Mapping
from typing import Any, ClassVar

import yaml

from robust_rllib.errors import InputError
from robust_rllib.spec.live_code import name_of
from robust_rllib.spec.settings import (
    THOUSANDS,
    AmbiguousFloat,
    AmbiguousInt,
    BareWord,
    KeyProblem,
    Path,
    split_at_comma,
)

MAX_BYTES = 1_000_000
MAX_DEPTH = 24
MAX_VALUES = 200_000  # after aliases are expanded

_TAG = "tag:yaml.org,2002:"
_SCALARS = {
    "null": r"~|null|Null|NULL|",
    "bool": r"true|True|TRUE|false|False|FALSE",
    "int": r"[-+]?\d+(_\d+)*",
    "float": r"[-+]?(\d+(_\d+)*\.?\d*|\.\d+)([eE][-+]?\d+)?|[-+]?\.(inf|Inf|INF)|\.(nan|NaN|NAN)",
    "merge": r"<<",
    "word": r"(?i:y|n|yes|no|on|off|true|false)",
}
#: One number as people also write it: 12,500 or 0,5.
_WITH_COMMA = re.compile(rf"{THOUSANDS}|[-+]?(\d+|[1-9]\d{{0,2}}(\.\d{{3}})+),\d+([eE][-+]?\d+)?")
#: A comma before a leading zero, as in 10,000 or 0,05. A list such as [01,02] pads its first value too.
_BEFORE_ZERO = re.compile(r"(?!0\d)(.*,)?[-+]?\d+,0\d")
#: Where a trial's key `start_from` may stand, with a slash between the keys above it. Its value may be a sweep.
_TRIAL_ID = re.compile(r"(base/|axes/[^/]*/[^/]*/|search/space/)?start_from(/grid/\d+)?")


class _Loader(yaml.SafeLoader):
    """YAML 1.2's scalars. In PyYAML's 1.1, `3e-4` is text, `no` is false and `010` is eight."""

    yaml_implicit_resolvers: ClassVar[dict[Any, Any]] = {  # type: ignore[misc]
        None: [(_TAG + name, re.compile(f"(?:{pattern})$")) for name, pattern in _SCALARS.items()]
    }

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Hashable, Any]:
        for key, _ in node.value:  # a key is a name or a label: `0.10` stays as it was typed
            if key.tag != _TAG + "merge":
                key.tag = _TAG + "str"
        return super().construct_mapping(node, deep)


def _text(node: yaml.Node) -> str:
    """A number as it was typed, or `?` for any other value."""
    is_plain = isinstance(node, yaml.ScalarNode) and node.style is None
    return node.value if is_plain and node.tag in (_TAG + "int", _TAG + "float") else "?"


def _words(nodes: Iterable[yaml.Node]) -> list[str]:
    """The values as they were typed. Those that have only a comma between them make one word."""
    words: list[list[str]] = []
    end = None
    for node in nodes:
        if node.start_mark.index - 1 != end:
            words.append([])
        words[-1].append(_text(node))
        end = node.end_mark.index
    return [",".join(word) for word in words]


def _ambiguous(value: Any, text: str, among_spaces: bool = False) -> Any:
    marked = AmbiguousInt(value) if isinstance(value, int) else AmbiguousFloat(value)
    marked.text, marked.among_spaces = text, among_spaces
    return marked


def _float(loader: _Loader, node: yaml.ScalarNode) -> float:
    value = loader.construct_yaml_float(node)
    return _ambiguous(value, node.value) if re.fullmatch(r"[1-9]\d{0,2}\.000", node.value) else value


def _list(loader: _Loader, node: yaml.SequenceNode) -> list[Any]:
    """Every comma ends a value. A number is marked where the comma beside it could also be part of it."""
    values, words = loader.construct_sequence(node, deep=True), _words(node.value)
    among_spaces = len(words) > 1 and all(_WITH_COMMA.fullmatch(word) for word in words if "," in word)
    pieces = ((word, ",".join(pair)) for word in words for pair in itertools.pairwise([*word.split(","), ""]))
    for index, (word, with_next) in enumerate(pieces):
        if among_spaces and "," in word:
            values[index] = _ambiguous(values[index], word, among_spaces=True)
        elif re.fullmatch(THOUSANDS, with_next):
            values[index] = _ambiguous(values[index], with_next)
    return values


_Loader.add_constructor(_TAG + "int", lambda loader, node: int(node.value))
_Loader.add_constructor(_TAG + "float", _float)
_Loader.add_constructor(_TAG + "word", lambda loader, node: BareWord(node.value))
_Loader.add_constructor(_TAG + "seq", _list)


def _split_numbers(node: yaml.Node) -> Iterator[str]:
    """Those that no key could take in pieces: `[10,000]`, and `{rate: 0,5}`, whose key 5 has no value."""
    if isinstance(node, yaml.SequenceNode):
        yield from filter(_BEFORE_ZERO.match, _words(node.value))
    elif isinstance(node, yaml.MappingNode):
        for (_, value), (key, its_value) in itertools.pairwise(node.value):
            if its_value.value == "" and re.fullmatch(r"[-+]?[\d.]+,\d[\d.eE+-]*", word := _words([value, key])[0]):
                yield word


def _survey(root: yaml.Node, key_above: Path) -> dict[Path, int]:
    """The line of each key. Refuses repeated keys, split numbers, and documents too deep or large to expand."""
    lines: dict[Path, int] = {}
    pending: list[tuple[Path, yaml.Node]] = [((), root)]
    for _ in range(MAX_VALUES):
        if not pending:
            return lines
        path, node = pending.pop()
        if len(path) > MAX_DEPTH:
            raise RecursionError
        if _text(node) != "?" and _TRIAL_ID.fullmatch("/".join(key.replace("/", "") for key in (*key_above, *path))):
            node.tag = _TAG + "str"  # an id such as 0123 or 12e345 stays as it was typed
        for text in _split_numbers(node):
            place = "" if key_above else f"line {node.start_mark.line + 1}: "
            raise InputError(f"{place}{KeyProblem((*key_above, *path), split_at_comma(text))}")
        if isinstance(node, yaml.SequenceNode):
            pending += [((*path, str(index)), item) for index, item in enumerate(node.value)]
        elif isinstance(node, yaml.MappingNode):
            for key, value in node.value:
                if not isinstance(key, yaml.ScalarNode):
                    raise InputError(f"line {key.start_mark.line + 1}: a key must be plain text. Quote it.")
                inner, line = (*path, key.value), key.start_mark.line + 1
                if inner in lines:
                    raise InputError(
                        f"line {line}: {'.'.join(inner)}: duplicate key, first on line {lines[inner]}. Keep one."
                    )
                lines[inner] = line
                pending.append((inner, value))
    raise InputError(f"holds more than {MAX_VALUES:,} values. Split it into several experiments.")


def read_yaml(content: bytes | str, key_above: Path = ()) -> tuple[Any, dict[Path, int]]:
    """The document, and the line of each key in it. `key_above` is the key whose value an option gives."""
    if len(content) > MAX_BYTES:
        raise InputError(f"is larger than {MAX_BYTES:,} bytes. Is it an experiment file?")
    try:
        loader = _Loader(content)
        root = loader.get_single_node()
        if root is None:
            return None, {}
        lines = _survey(root, key_above)
        return loader.construct_document(root), lines
    except InputError:
        raise
    except RecursionError:
        raise InputError(f"is nested more than {MAX_DEPTH} levels deep. Flatten it.") from None
    except yaml.reader.ReaderError as error:
        raise InputError(f"is not text at position {error.position} ({error.reason}). Save it as UTF-8.") from None
    except yaml.MarkedYAMLError as error:
        line = f"line {error.problem_mark.line + 1}: " if error.problem_mark else ""
        raise InputError(
            f"{line}not valid YAML: {error.problem}. Check the brackets, quotes and indentation (spaces, not tabs)."
        ) from None
    except ValueError as error:
        raise InputError(f"holds a value that cannot be read ({error}). Correct it.") from None


class _Dumper(yaml.SafeDumper):
    """It quotes the texts that `_Loader` would read as something else."""

    yaml_implicit_resolvers = _Loader.yaml_implicit_resolvers


_Dumper.add_representer(BareWord, lambda dumper, word: dumper.represent_scalar(_TAG + "word", str(word)))


def _plain(value: Any, path: Path, left: Iterator[int]) -> Any:
    """A Python value as the types that a file has. `left` counts down the values that may still come."""
    if len(path) > MAX_DEPTH:
        raise InputError(f"is nested more than {MAX_DEPTH} levels deep. Flatten it.")
    if next(left, None) is None:
        raise InputError(f"holds more than {MAX_VALUES:,} values. Put bulky data in a file, and pass its path.")
    if value is None or isinstance(value, bool | BareWord):
        return value
    if isinstance(value, Mapping):
        return {str(key): _plain(inner, (*path, str(key)), left) for key, inner in value.items()}
    if isinstance(value, list | tuple | range):
        return [_plain(inner, (*path, str(index)), left) for index, inner in enumerate(value)]
    if isinstance(value, str | os.PathLike):
        return "".join(os.fspath(value))  # `str` would give the name of an enumeration's member
    if isinstance(value, int | float):
        return int(value) if isinstance(value, int) else float(value)
    if isinstance(value, type) or callable(value):
        return name_of(value, path)
    if hasattr(value, "tolist"):  # NumPy's scalars and arrays
        return _plain(value.tolist(), path, left)
    raise KeyProblem(path, f"{value!r:.60} is not valid. Give text, a number, a boolean, a list, a dict or a class.")


def write_yaml(keys: Mapping[str, Any]) -> str:
    plain = _plain(keys, (), iter(range(MAX_VALUES)))
    return yaml.dump(plain, Dumper=_Dumper, sort_keys=False, allow_unicode=True, default_flow_style=None, width=120)
