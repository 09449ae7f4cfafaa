"""Secrets among a trial's keys: reading one from the environment, and masking one that is written out."""

import hashlib
import json
import os
import re
from typing import Any

from robust_rllib.errors import InputError

#: `{from_env: NAME}` stands for the value of that environment variable.
FROM_ENV = "from_env"
MASK = "***"
_MASK = re.compile(re.escape(MASK) + "[0-9a-f]{4}")
_SECRET_KEY = re.compile(
    r"(^|_)(token|secret|password|passwd|pwd|passphrase|credentials?|auth|authorization|cookie"
    r"|(api|access|auth|licen[cs]e|private|secret)_?(key|token))s?$"
)
_LANGUAGE_TOKEN = re.compile(r"(^|_)(bos|cls|end|eos|mask|max|pad|sep|special|start|stop|unk)_tokens?$")
URI_PASSWORD = re.compile(r"\w://[^\s/:@]*:(?!\d+/)(\S+)@")
ISSUED_TOKEN = re.compile(r"\b((?:sk-|hf_|gh[pousr]_|xox[abp]-)[\w-]{20,}|AKIA[0-9A-Z]{16})")  # as services issue them
#: Under any key. The secret is the last group.
SECRET_TEXTS = (
    URI_PASSWORD,
    re.compile(r"(?i)\b\w*(?:token|secret|password|pwd|api_?key|signature)=([^\s&;]+)"),
    re.compile(r"\b(?:Bearer|Basic) ([\w.+/=~-]{8,})"),
    ISSUED_TOKEN,
)
#: In free text, a shorter one would also match ordinary words.
SHORTEST_IN_TEXT = 6
#: A smaller number under such a key, or one under `tokens`, is likelier to be a count.
_LEAST_CODE = 10_000
#: Each secret that this process has met, and what stands for it.
stand_ins: dict[str, str] = {}


def _mask(secret: str) -> str:
    """Different secrets get different masks, so that the cells which they tell apart stay apart."""
    if _MASK.fullmatch(secret) or not secret:
        return secret
    return stand_ins.setdefault(secret, f"{MASK}{hashlib.sha256(secret.encode(errors='replace')).hexdigest()[:4]}")


def names_a_secret(key: str) -> bool:
    words = re.sub(r"\W|(?<=[a-z])(?=[A-Z])", "_", key).lower()
    return bool(_SECRET_KEY.search(words)) and not _LANGUAGE_TOKEN.search(words)


def _is_reference(value: Any) -> bool:
    return isinstance(value, dict) and value.keys() == {FROM_ENV} and isinstance(value[FROM_ENV], str)


def masked(value: Any, key: str = "") -> Any:
    """A copy of what stands under `key`, in which all that is plainly a secret is masked."""
    if _is_reference(value):
        return dict(value)
    if isinstance(value, dict):
        return {name: masked(inner, key if name == "grid" else str(name)) for name, inner in value.items()}
    if isinstance(value, list | tuple):
        return [masked(inner, key) for inner in value]
    is_whole = isinstance(value, int) and not isinstance(value, bool)
    is_code = is_whole and ("pass" in key.lower() or (value >= _LEAST_CODE and not key.endswith("s")))
    if (isinstance(value, str) or is_code) and names_a_secret(key):
        return _mask(str(value))
    for pattern in SECRET_TEXTS if isinstance(value, str) else ():
        for secret in pattern.findall(value):
            value = value.replace(secret, _mask(secret))
    return value


def has_mask(value: Any) -> bool:
    return bool(_MASK.search(json.dumps(value)))


def variables_in(value: Any) -> set[str]:
    """The NAME of each `{from_env: NAME}`."""
    if _is_reference(value):
        return {value[FROM_ENV]}
    inner = value.values() if isinstance(value, dict) else value if isinstance(value, list | tuple) else ()
    return set().union(*map(variables_in, inner))


def revealed(value: Any) -> Any:
    """A copy with each `{from_env: NAME}` read. Give it to the user's code, and to nothing else."""
    if _is_reference(value):
        if (secret := os.environ.get(name := value[FROM_ENV])) is None:
            raise InputError(f"the environment variable {name} is not set. Set it on every machine that runs this")
        stand_ins[secret] = f"${name}"
        return secret
    if isinstance(value, dict):
        return {name: revealed(inner) for name, inner in value.items()}
    return [revealed(inner) for inner in value] if isinstance(value, list) else value


def scrubbed(text: str, shortest: int = SHORTEST_IN_TEXT) -> str:
    """Without the secrets that this process has met. An error often quotes the keys that it came from."""
    for secret in sorted(stand_ins, key=len, reverse=True):
        if len(secret) >= shortest:
            for form in {secret, repr(secret)[1:-1], json.dumps(secret)[1:-1]}:
                text = text.replace(form, stand_ins[secret])
    return text
