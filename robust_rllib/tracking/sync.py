"""The `sync` command's work: a whole study, mirrored now."""

from robust_rllib.store.format import DamagedFile
from robust_rllib.store.store import Store
from robust_rllib.tracking.erasure import erase_secrets
from robust_rllib.tracking.mirror import Mirror
from robust_rllib.tracking.server import Server
from robust_rllib.tracking.summary import sync_summary


def sync_study(server: Server, store: Store, study: str) -> tuple[int, list[str]]:
    """How many runs were updated, and a message for each trial that could not be read."""
    mirror, members = Mirror(server, store, study), store.members(study)
    if server.home:
        erase_secrets(server.home, members)
    updated, damaged = 0, []
    for member in mirror.differing(members):
        try:
            updated += mirror.sync(member)
        except DamagedFile as error:
            damaged.append(str(error))
    mirror.note_finished()
    sync_summary(mirror, store, study)
    return updated, damaged
