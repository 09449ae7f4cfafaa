"""Erasing from the store's own database the secrets that earlier releases logged in clear."""

import sqlite3
from collections.abc import Iterable
from contextlib import closing

from robust_rllib.spec.secrets import MASK
from robust_rllib.store.files import Files
from robust_rllib.store.records import Member
from robust_rllib.tracking.content import TRIAL_TAG, parameters
from robust_rllib.tracking.database import DATABASE

MIN_LENGTH = 8  # a shorter secret could be a part of any text


def erase_secrets(files: Files, members: Iterable[Member]) -> None:
    """Masks each parameter that the store masks, in deleted runs too. MLflow has no call that changes one."""
    masks = {(each.id, name): value for each in members for name, value in parameters(each).items() if MASK in value}
    query = "SELECT t.value, p.value FROM params p JOIN tags t USING (run_uuid) WHERE t.key = ? AND p.key = ?"
    with closing(sqlite3.connect(files.path(DATABASE))) as database:
        secrets = {
            (name, held, masks[trial_id, name])
            for name in {name for _, name in masks}
            for trial_id, held in database.execute(query, [TRIAL_TAG, name])
            if masks.get((trial_id, name), held) != held
        }
        for name, secret, mask in secrets:
            database.execute("UPDATE params SET value = ? WHERE key = ? AND value = ?", [mask, name, secret])
            if len(secret) >= MIN_LENGTH:  # an error or the summary may quote it
                database.execute("UPDATE tags SET value = replace(value, ?, ?)", [secret, mask])
        if secrets:
            database.commit()
            database.execute("VACUUM")  # the file keeps old values in its free space
