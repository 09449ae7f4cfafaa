"""What the releases stored, in today's format. The first release wrote format 1, and the second format 5.

Each function is applied as a file is read, before its content is checked, and leaves the file as it is.
"""

import contextlib
from typing import Any

import numpy as np

from robust_rllib.policy.heads import SQUASHED_HEADS
from robust_rllib.spec.algorithms import ALGORITHMS, steps_before_training
from robust_rllib.spec.revisions import Keys, built_in_parts
from robust_rllib.spec.user_code import is_library, user_modules
from robust_rllib.store.files import DamagedFile, Files
from robust_rllib.store.outdated import UNKNOWN
from robust_rllib.store.records import ID, Record

Content = dict[str, Any]


def _first_origin(keys: Keys) -> Content:
    """In format 1 each built-in part was at its first revision, and the user's code was not noted."""
    code = {module: UNKNOWN for module in user_modules(keys) if not is_library(module)}
    return {"revisions": dict.fromkeys(built_in_parts(keys), 1), "code": code}


def record(content: Content, version: int) -> Content:
    """With what its format did not note, as far as that follows from the rest."""
    if version == 1:
        keys = content["setting"]
        algorithm, noise, asked = keys["algorithm"], keys["perturbation"], keys["evaluation"]["deterministic"]
        row = ALGORITHMS.get(algorithm["type"])
        return content | {
            # A user's algorithm was scored deterministically by default, whichever built-in one it derived from.
            "deterministic": (not row or row.scored_deterministically) if asked is None else asked,
            "origin": _first_origin(keys),
            "never_trained": bool(row) and content["env_steps"] < steps_before_training(algorithm),
            "unperturbed": bool(noise and noise["type"] != "clean" and content["observed_error"] == 0),
        }
    if version == 5 and (missing := content.get("missing_in_evaluation")):
        # It counted the missing rewards, but not the steps of the evaluation. So training's share stands in.
        at_least = missing / len(content["evaluation_returns"]) / (content["max_steps"] or 1)
        return content | {"evaluation_missing_share": max(at_least, content["missing_share"] or 0)}
    return content


def manifest(content: Content, version: int) -> Content:
    """A list of a study's trials. Format 1 did not note when it was planned."""
    return content | {"at": 0} if version == 1 else content


def fingerprints(name: str, content: Content, version: int) -> Content:
    """A file in `code/`. Format 5 had one for each module, under that module's name."""
    return {"fingerprints": {name: content["fingerprint"]}} if version == 5 else content


def arrays(content: Content, version: int) -> Content:
    """A policy of format 1 cut integer actions, and scaled its actions to their bounds only if it squashed them."""
    if version != 1 or "action_low" not in content:
        return content
    content = content | {"action_rounds": np.array(False)}
    if content["head"].item() in SQUASHED_HEADS:
        exact = np.float32 if content["action_low"].dtype in (np.float16, np.float32) else np.float64
        low, high = content["action_low"].astype(exact), content["action_high"].astype(exact)
        content |= {"action_centre": np.asarray((high + low) / 2), "action_stretch": np.asarray((high - low) / 2)}
    return content


def state(content: Content, version: int, keys: Keys | None) -> Content:
    """A saved wrapper, or a checkpoint of the trial that has these keys."""
    if "feed" in content:
        return _wrapper(content, version)
    return _checkpoint(content, version, keys) if "algorithm" in content else content


def _wrapper(content: Content, version: int) -> Content:
    """Format 5's steps lack `terminated`, `truncated` and the reading before them."""
    if version == 5:
        pending = content["feed"]["pending"]
        for copy, rows in pending.items():
            pending[copy] = [(*row, False, False, np.nan) for row in rows]
    return content


def _checkpoint(content: Content, version: int, keys: Keys | None) -> Content:
    if version == 1 and keys:
        content["origin"] = _first_origin(keys)
        content["perturbed"] = any(row.get("observed_error") for row in content["curve"])
    return content


def finish_replacing(files: Files) -> None:
    """Format 5's `--redo` wrote a result under `redo/`, and then moved it file by file. It may have died halfway.

    This alone changes the store, as that release would have on opening it.
    """
    for file in files.names("redo/records", rf"{ID}\.json"):
        trial_id = file.removesuffix(".json")
        names = [f"{kind}/{trial_id}.npz" for kind in ("policies", "best-policies", "states")]
        names += [f"curves/{trial_id}.parquet", f"records/{file}"]
        try:
            files.read_as(Record, f"redo/records/{file}", record)
        except (DamagedFile, FileNotFoundError):  # the earlier result stays, or another process has moved this one
            continue
        for name in names:
            with contextlib.suppress(FileNotFoundError):
                files.write(name, files.read(f"redo/{name}"))
        for name in reversed(names):
            files.delete(f"redo/{name}")
