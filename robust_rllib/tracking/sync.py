"""Mirroring a whole study now: its trials, and its report as a summary run."""

import hashlib
import tempfile
from pathlib import Path

from robust_rllib.store.files import DamagedFile
from robust_rllib.store.searches import with_search_marks
from robust_rllib.store.store import Store, report_folder
from robust_rllib.tracking.artifacts import delete_folder
from robust_rllib.tracking.database import erase_secrets
from robust_rllib.tracking.mirror import Mirror
from robust_rllib.tracking.run_data import FORMAT_TAGS
from robust_rllib.tracking.server import Server

SUMMARY_TAG = "robust_rllib.summary"  # a digest of the report that the run holds
MAX_DESCRIPTION = 4900  # MLflow limits a tag's length
_FILES = ("index.html", "summary.md", "trials.csv", "resolved.yaml")


def sync_study(server: Server, store: Store, study: str) -> tuple[int, list[str]]:
    """Returns how many runs were updated, and a message for each trial that could not be read."""
    members = {member.id: member for member in with_search_marks(store, study, store.members(study))}
    mirror = Mirror(server, store, study)
    if server.home:
        erase_secrets(server.home, members.values())
    differing, updated, damaged = mirror.differing(members), 0, []
    for member in (member for member in members.values() if member.id in differing):
        try:
            updated += mirror.sync(member)
        except DamagedFile as error:
            damaged.append(str(error))
    mirror.note_stamps()
    sync_summary(mirror, store, study)
    return updated, damaged


def _description(summary: str) -> str:
    if len(summary) <= MAX_DESCRIPTION:
        return summary
    return summary[:MAX_DESCRIPTION].rpartition("\n")[0] + "\n\nThe rest is in index.html, under Artifacts."


def sync_summary(mirror: Mirror, store: Store, study: str) -> None:
    """Makes the study's summary run hold the report that is in the store, if there is one."""
    if all(store.files.exists(f"{report_folder(study)}/{name}") for name in _FILES):
        with mirror.alone("summary"):
            _log_report(mirror, store, study)


def _log_report(mirror: Mirror, store: Store, study: str) -> None:
    client, files, report = mirror.client, store.files, report_folder(study)
    # The page embeds every table and figure, so it changes whenever they do.
    digest = hashlib.sha256(files.read(f"{report}/index.html")).hexdigest()[:16]
    runs = list(mirror.search(f"tags.`{SUMMARY_TAG}` LIKE '%'"))
    for earlier in runs[1:]:  # they were deleted once, and came back with their experiment
        client.delete_run(earlier.info.run_id)
    tags = {SUMMARY_TAG: "unfinished"} | FORMAT_TAGS
    run = runs[0] if runs else client.create_run(mirror.experiment_id, tags=tags, run_name="Summary")
    run_id, artifacts = run.info.run_id, mirror.server.artifacts(run.info.artifact_uri)
    held = artifacts.list_artifacts()
    if held and run.data.tags[SUMMARY_TAG] == digest:
        return
    client.set_tag(run_id, SUMMARY_TAG, "unfinished")
    for entry in held:  # a figure that the report no longer has would pass for current
        if entry.path in ("tables", "figures"):
            delete_folder(artifacts, entry.path)
    with tempfile.TemporaryDirectory() as copy:  # the store need not be a local folder
        for name in (*_FILES, *store.report_parts(study)):
            Path(copy, name).parent.mkdir(exist_ok=True)
            Path(copy, name).write_bytes(files.read(f"{report}/{name}"))
        artifacts.log_artifacts(copy)
    client.set_tag(run_id, "mlflow.note.content", _description(files.read(f"{report}/summary.md").decode()))
    client.set_terminated(run_id)
    client.set_tag(run_id, SUMMARY_TAG, digest)
