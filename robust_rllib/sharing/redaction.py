"""Taking secrets and this machine's paths out of what is to be sent."""

import functools
import re
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path, PurePosixPath
from typing import Any

from robust_rllib.spec.secrets import ISSUED_TOKEN, MASK, URI_PASSWORD, names_a_secret, scrubbed
from robust_rllib.spec.trial import fingerprint
from robust_rllib.spec.user_code import SYSTEM_FOLDERS

_STARTS = r"(?:(?<=file://)|(?<![\w.:/~*<})\]-]))"
_PATH = re.compile(_STARTS + r"/[\w.@+-]+/[\w.@+/-]+")
#: As in `token="..."`, `"token": "..."`, `token: str = "..."`, `environ["TOKEN"] = "..."` and `getenv("TOKEN", "...")`.
_KEYED_TEXT = re.compile(r"""([\w-]+)(?:["']\]?|: *[\w| ]+?)? *[:=,] *(?=[rbf]?(["'])((?:(?!\2).)+)\2)""")
_BEARER = re.compile(r"\bBearer ([\w.+/=~-]{8,})")
_IN_A_QUERY = re.compile(r"(?i)[?&;]\w*(?:token|secret|password|pwd|api_?key|signature)=([\w.%+/-]+)")
_PRIVATE_KEY = re.compile(r"PRIVATE KEY-----(.+?)-----END", re.DOTALL)


def _secrets_by_form(text: str) -> list[str]:
    patterns = URI_PASSWORD, ISSUED_TOKEN, _BEARER, _IN_A_QUERY, _PRIVATE_KEY
    return [secret for pattern in patterns for secret in pattern.findall(text) if "{" not in secret]


def source_without_secrets(source: str) -> str:
    """A program keeps its form, so that whoever has the secrets can fill them in."""
    for key, quote, value in _KEYED_TEXT.findall(source):
        if names_a_secret(key) and "{" not in value:
            source = source.replace(f"{quote}{value}{quote}", f"{quote}{MASK}{quote}")
    for secret in _secrets_by_form(source):
        source = source.replace(secret, MASK)
    return scrubbed(source)


def may_hold_a_secret(content: bytes) -> bool:
    """A data file cannot be masked, so a text that so much as mentions one counts."""
    text = content.decode("latin-1")
    if scrubbed(text) != text:
        return True
    words = set() if b"\0" in content else set(re.findall(r"[A-Za-z][\w-]+", text))
    return bool(words) and (any(map(names_a_secret, words)) or bool(_secrets_by_form(text)))


class MachinePaths:
    """The folders that some texts name. Each gets a stand-in, and what lies below it keeps its name."""

    def __init__(self, project: Iterable[str], texts: Iterable[str], files: Iterable[str]) -> None:
        """The `project`'s folders hold the experiment. `files` are known to be paths, if perhaps a cluster's.

        Any other text is taken for a path if its first folder exists, unlike a robot's topic such as `/arm/torque`.
        """
        home, known = Path.home(), {PurePosixPath(each) for each in files if each.startswith("/")}
        tops = {each.parts[1:2] for each in known}
        found = {PurePosixPath(each) for text in texts for each in _PATH.findall(text)}
        paths = known | {each for each in found if each.parts[1:2] in tops or Path("/", each.parts[1]).is_dir()}
        self._project = [each for each in map(PurePosixPath, project) if each.name]
        folders = {
            each if each == home else each.parent
            for each in paths
            if not str(each).startswith(SYSTEM_FOLDERS) and not any(map(each.is_relative_to, self._project))
        }
        folders = {each for each in folders if each.name}
        outermost = {each for each in folders if folders.isdisjoint(each.parents)}
        longest_first = sorted((str(each) for each in {*self._project, *outermost, home} if each.name), key=len)[::-1]
        listed = "|".join(map(re.escape, longest_first))
        self._pattern = re.compile(rf"{_STARTS}({listed or '(?!)'})(?![\w@+-]|\.\w)")

    def _replaced(self, value: Any, stand_in: Callable[[re.Match[str]], str]) -> Any:
        again = functools.partial(self._replaced, stand_in=stand_in)
        if isinstance(value, Mapping):
            return {again(key): again(inner) for key, inner in value.items()}
        if isinstance(value, list | tuple):
            return type(value)(map(again, value))
        if isinstance(value, str) and self._pattern.search(value):
            return self._pattern.sub(stand_in, value)
        return value

    def masked(self, value: Any) -> Any:
        """A copy for results, in which a folder is masked as a secret is. So its trials keep their ids."""
        return self._replaced(value, lambda found: MASK + fingerprint(found[1])[:4])

    def relative(self, value: Any) -> Any:
        """A copy for training again, whose paths lead to the bundle's own files."""
        own = list(map(str, self._project))
        return self._replaced(value, lambda found: "." if found[1] in own else f"files/{fingerprint(found[1])[:4]}")

    def are_in(self, content: bytes) -> bool:
        return bool(self._pattern.search(content.decode(errors="replace")))
