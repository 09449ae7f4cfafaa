"""Taking secrets and this machine's paths out of what is to be sent."""

import functools
import os
import re
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path, PurePosixPath
from typing import Any

from robust_rllib.spec.secrets import ISSUED_TOKEN, MASK, SECRET_TEXTS, URI_PASSWORD, names_a_secret, scrubbed
from robust_rllib.spec.trial import fingerprint
from robust_rllib.spec.user_code import SYSTEM_FOLDERS

_STARTS = r"(?:(?<=file://)|(?<![\w.:/~*<})\]-]))"
_PATH = re.compile(_STARTS + r"/[\w.@+-]+/[\w.@+/-]+")
#: As in `token="..."`, `"token": "..."`, `token: str = "..."`, `environ["TOKEN"] = "..."` and `getenv("TOKEN", "...")`.
_KEYED_TEXT = re.compile(r"""([\w-]+)(?:["']\]?|: *[\w| ]+?)? *[:=,] *(?=[rbf]?(["'])((?:(?!\2).)+)\2)""")
_BEARER = re.compile(r"\bBearer ([\w.+/=~-]{8,})")
_IN_A_QUERY = re.compile(r"(?i)[?&;]\w*(?:token|secret|password|pwd|api_?key|signature)=([\w.%+/-]+)")
_STRING_OR_COMMENT = re.compile(r"""(\"{3}|'{3})(?s:.*?)\1|(["'])(?:\\.|(?!\2)[^\\\n])*\2|#.*""")
#: A place where the program fills one in, or prose.
_NO_SECRET = re.compile(r"\{|=%[s(]|^Basic [a-z]+\.?$")
_PRIVATE_KEY = re.compile(r"PRIVATE KEY-----(.+?)-----END", re.DOTALL)


def _secrets_by_form(text: str) -> list[str]:
    patterns = URI_PASSWORD, ISSUED_TOKEN, _BEARER, _IN_A_QUERY, _PRIVATE_KEY
    return [secret for pattern in patterns for secret in pattern.findall(text) if "{" not in secret]


def _masked_within(found: re.Match[str]) -> str:
    """As a text among a trial's keys is. Outside quotes, `token=token` is only an argument."""
    quote = found[1] or found[2] or ""
    text = found[0].removesuffix(quote)
    for each in [each for pattern in SECRET_TEXTS for each in pattern.finditer(text)]:
        if not _NO_SECRET.search(each[0]):
            text = text.replace(each[1], MASK)
    return text + quote


def source_without_secrets(source: str) -> str:
    """A program keeps its form, so that whoever has the secrets can fill them in."""
    closing_quotes = {each.end() - 1 for each in _STRING_OR_COMMENT.finditer(source) if each[2]}
    for found in _KEYED_TEXT.finditer(source):
        key, quote, value = found.groups()
        if names_a_secret(key) and "{" not in value and found.start(2) not in closing_quotes:
            source = source.replace(f"{quote}{value}{quote}", f"{quote}{MASK}{quote}")
    for secret in _secrets_by_form(source):
        source = source.replace(secret, MASK)
    return scrubbed(_STRING_OR_COMMENT.sub(_masked_within, source))


def may_hold_a_secret(content: bytes) -> bool:
    """A data file cannot be masked, so a text that so much as mentions one counts."""
    text = content.decode("latin-1")
    if scrubbed(text) != text:
        return True
    words = set() if b"\0" in content else set(re.findall(r"[A-Za-z][\w-]+", text))
    return bool(words) and (any(map(names_a_secret, words)) or bool(_secrets_by_form(text)))


def _mask(folder: object) -> str:
    return MASK + fingerprint(str(folder))[:4]


def _changed(value: Any, change: Callable[[str], str]) -> Any:
    """A copy in which every text has been changed, keys included."""
    if isinstance(value, Mapping):
        return {_changed(key, change): _changed(inner, change) for key, inner in value.items()}
    if isinstance(value, list | tuple):
        return type(value)(_changed(inner, change) for inner in value)
    return change(value) if isinstance(value, str) and "/" in value else value


class MachinePaths:
    """The folders that an experiment names. Each gets a stand-in, and what lies below it keeps its name."""

    def __init__(self, project: Iterable[str], texts: Iterable[str], files: Iterable[str]) -> None:
        """The `project`'s folders hold the experiment. `files` are known to be paths, if perhaps a cluster's."""
        home, known = Path.home(), {PurePosixPath(each) for each in files if each.startswith("/")}
        self._tops, self._project = {each.parts[1:2] for each in known}, [each for each in project if each != "/"]
        found = {PurePosixPath(each) for text in texts for each in _PATH.findall(text)}
        outside = (each for each in known | found if not any(map(each.is_relative_to, self._project)))
        folders = {each if each == home else each.parent for each in filter(self._is_machines, outside)}
        folders = {each for each in folders if each.name}
        outermost = {str(each) for each in folders if folders.isdisjoint(each.parents)}
        listed = "|".join(map(re.escape, sorted({*self._project, *outermost, str(home)} - {"/"}, key=len)[::-1]))
        self._folder = re.compile(rf"{_STARTS}({listed or '(?!)'})(?![\w@+-]|\.\w)")

    def _is_machines(self, path: PurePosixPath) -> bool:
        """Its first folder exists, unlike that of a robot's topic such as `/arm/torque`."""
        exists = path.parts[1:2] in self._tops or os.path.isdir("/".join(path.parts[:2]))  # noqa: PTH112 (any length)
        return exists and not str(path).startswith(SYSTEM_FOLDERS)

    def _masked_text(self, text: str) -> str:
        def any_other(found: re.Match[str]) -> str:
            path = PurePosixPath(found[0])
            return f"{_mask(path.parent)}/{path.name}" if self._is_machines(path) else found[0]

        return _PATH.sub(any_other, self._folder.sub(lambda found: _mask(found[1]), text))

    def masked(self, value: Any) -> Any:
        """A copy for results, in which a folder is masked as a secret is. So its trials keep their ids."""
        return _changed(value, self._masked_text)

    def relative(self, value: Any) -> Any:
        """A copy for training again, whose paths lead to the bundle's own files."""

        def stand_in(found: re.Match[str]) -> str:
            return "." if found[1] in self._project else _mask(found[1]).replace(MASK, "files/")

        return _changed(value, functools.partial(self._folder.sub, stand_in))

    def are_in(self, content: bytes) -> bool:
        text = content.decode(errors="replace")
        return self.masked(text) != text
