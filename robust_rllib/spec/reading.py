"""Reading YAML as people type it, within stated limits."""

import re
from collections.abc import Hashable
from typing import Any, ClassVar

import yaml

from robust_rllib.errors import InputError
from robust_rllib.spec.separators import separator_problem
from robust_rllib.spec.settings import BareWord, KeyProblem, Path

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


_Loader.add_constructor(_TAG + "int", lambda loader, node: int(node.value))
_Loader.add_constructor(_TAG + "word", lambda loader, node: BareWord(node.value))


def _survey(root: yaml.Node, key_above: Path) -> dict[Path, int]:
    """The line of each key. Refuses repeated keys, misread numbers, and documents too deep or large to expand."""
    lines: dict[Path, int] = {}
    pending: list[tuple[Path, yaml.Node]] = [((), root)]
    for _ in range(MAX_VALUES):
        if not pending:
            return lines
        path, node = pending.pop()
        if len(path) > MAX_DEPTH:
            raise RecursionError
        if misread := separator_problem(node, (*key_above, *path)):
            at, where, problem = misread
            place = "" if key_above else f"line {at.start_mark.line + 1}: "
            raise InputError(f"{place}{KeyProblem(where, problem)}")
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
