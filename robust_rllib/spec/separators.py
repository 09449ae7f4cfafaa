"""Finding numbers that YAML would split or shrink: `12,500`, `0,5` and `10.000`.

Inside brackets every comma ends a value. `[64,128]` is two numbers to most people, so a comma without a space is
suspect only where something else says that it is part of a number.
"""

import itertools
import re

import yaml

from robust_rllib.spec.settings import Path

_THOUSANDS = r"[-+]?[1-9]\d{0,2}(,\d{3})+(\.\d+)?"
_DECIMAL = r"[-+]?(\d+|[1-9]\d{0,2}(\.\d{3})+),\d+([eE][-+]?\d+)?"
#: What one number with a comma could look like, for the keys that take only whole, or only small whole, numbers.
_ONE_NUMBER = {"seeds": _THOUSANDS} | dict.fromkeys(("hidden", "channels", "candidates", "state_cells"), r"[1-9],\d{3}")
_PADDED = re.compile(r"0\d")
_REMEDY = "Write numbers as 12500, 12_500 or 0.5, and put a space after each comma between values."


def separator_problem(node: yaml.Node, path: Path) -> tuple[yaml.Node, Path, str] | None:
    """Where this node has such a number, and what to tell its writer."""
    if isinstance(node, yaml.SequenceNode):
        runs = _runs(node.value)
        for run in _suspects([[_text(item) for item in run] for run in runs], _key(path)):
            return runs[run][0], path, _split_in_pieces(runs[run])
    elif isinstance(node, yaml.MappingNode):  # {rate: 0,5} has a key 5 with no value
        for (key, value), (following, its_value) in itertools.pairwise(node.value):
            digits = re.fullmatch(r"[-+]?[\d.]+,\d[\d.eE+-]*", f"{_text(value)},{_text(following)}")
            if digits and _touch(value, following) and not _text(its_value):
                return value, (*path, key.value), _split_in_pieces([value, following])
    elif re.fullmatch(r"[1-9]\d{0,2}\.000", text := _text(node)) and _key(path) == "env_steps":
        return node, path, f"{text} would be read as {text[:-4]}. Write {text.replace('.', '_')}, or {text[:-4]}."
    return None


def _text(node: yaml.Node) -> str:
    """As it was typed, or `?` for anything quoted or nested."""
    return node.value if isinstance(node, yaml.ScalarNode) and node.style is None else "?"


def _touch(first: yaml.Node, second: yaml.Node) -> bool:
    return second.start_mark.index == first.end_mark.index + 1


def _key(path: Path) -> str:
    """The key whose values these are, through sweeps, lists and a search's dotted paths."""
    names = [name for name in path if not name.isdigit() and name not in ("grid", "integer")]
    return names[-1].rpartition(".")[2] if names else ""


def _runs(items: list[yaml.Node]) -> list[list[yaml.Node]]:
    """The items, in groups that have only a comma between them."""
    runs: list[list[yaml.Node]] = []
    for item in items:
        if runs and _touch(runs[-1][-1], item):
            runs[-1].append(item)
        else:
            runs.append([item])
    return runs


def _suspects(runs: list[list[str]], key: str) -> list[int]:
    joined = {index: ",".join(run) for index, run in enumerate(runs) if len(run) > 1}
    one_number = _ONE_NUMBER.get(key, f"{_THOUSANDS}|{_DECIMAL}")
    if len(runs) > 1 and all(re.fullmatch(one_number, text) for text in joined.values()):
        return list(joined)  # this writer puts a space between values
    # Nobody pads only the later values with zeros, as in 10,000 or 0,05, or compares budgets of 12 and 500 steps.
    telltale = r"(^|,)[-+]?\d+,0\d" + (r"|(^|,)[1-9]\d?,\d{3}(,|$)" if key == "env_steps" else "")
    return [index for index, text in joined.items() if re.search(telltale, text) and not _PADDED.match(text)]


def _split_in_pieces(run: list[yaml.Node]) -> str:
    return f"{','.join(map(_text, run)):.60} would be split at {'its' if len(run) == 2 else 'each'} comma. {_REMEDY}"
