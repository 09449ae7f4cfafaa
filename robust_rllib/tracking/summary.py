"""A study's summary run, which holds the report that is in the store."""

import hashlib
import tempfile
from pathlib import Path

from robust_rllib.store.store import Store, report_folder
from robust_rllib.tracking.artifacts import delete_folder
from robust_rllib.tracking.content import FORMAT_TAGS
from robust_rllib.tracking.mirror import Mirror

SUMMARY_TAG = "robust_rllib.summary"  # a digest of the report that the run holds
MAX_DESCRIPTION = 4900  # MLflow limits a tag's length
_FILES = ("index.html", "summary.md", "trials.csv", "resolved.yaml")


def _description(summary: str) -> str:
    if len(summary) <= MAX_DESCRIPTION:
        return summary
    return summary[:MAX_DESCRIPTION].rpartition("\n")[0] + "\n\nThe rest is in index.html, under Artifacts."


def sync_summary(mirror: Mirror, store: Store, study: str) -> bool:
    """Returns whether anything was written."""
    with mirror.alone("summary"):
        return _sync_summary(mirror, store, study)


def _sync_summary(mirror: Mirror, store: Store, study: str) -> bool:
    files, report = store.files, report_folder(study)
    if not all(files.exists(f"{report}/{name}") for name in _FILES):
        return False
    client = mirror.client
    # The page embeds every table and figure, so it changes whenever they do.
    digest = hashlib.sha256(files.read(f"{report}/index.html")).hexdigest()[:16]
    runs = client.search_runs([mirror.experiment_id], f"tags.`{SUMMARY_TAG}` LIKE '%'")
    for earlier in runs[1:]:  # they were deleted once, and came back with their experiment
        client.delete_run(earlier.info.run_id)
    tags = {SUMMARY_TAG: "unfinished"} | FORMAT_TAGS
    run = runs[0] if runs else client.create_run(mirror.experiment_id, tags=tags, run_name="Summary")
    run_id, artifacts = run.info.run_id, mirror.server.artifacts(run.info.artifact_uri)
    held = artifacts.list_artifacts()
    if held and run.data.tags[SUMMARY_TAG] == digest:
        return False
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
    return True
