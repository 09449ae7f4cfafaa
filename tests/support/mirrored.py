"""A small store of made-up trials, and what MLflow shows of it."""

import sqlite3
from contextlib import closing
from pathlib import Path

import onnx

from robust_rllib.spec.trial import Setting, Trial, fingerprint
from robust_rllib.store.records import Record
from robust_rllib.store.store import Store
from robust_rllib.tracking.background import BackgroundMirror
from robust_rllib.tracking.model import log_policy
from robust_rllib.tracking.run_data import parameters
from robust_rllib.tracking.server import Server
from robust_rllib.tracking.sync import sync_study

SETTING = Setting(env="Hopper-v5", env_steps=1000, algorithm={"type": "ppo"})


def contents(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


def execute(database, statement, *values):
    with closing(sqlite3.connect(database)) as connection, connection:
        return connection.execute(statement, values).fetchall()


class Mirrored:
    def __init__(self, folder, tracking_uri=None):
        self.folder, self.store = Path(folder), Store(str(folder))
        self.server = Server.choose(tracking_uri, self.store)
        self.id = Trial(SETTING, 0, {}).id
        self.warnings = []

    @property
    def client(self):
        from mlflow import MlflowClient

        return MlflowClient(self.server.uri)

    def enrol(self, **labels):
        [self.member] = self.store.enrol("study", [Trial(SETTING, 0, labels)])

    def train(self, losses, began=1e9, **columns):
        rows = [{"env_steps": 100 * n, "timestamp": began + n, "loss": loss} for n, loss in enumerate(losses, 1)]
        self.store.write_curve(self.id, [row | columns for row in rows])

    def finish(self, score, finished_at=2e9, **fields):
        unknown = dict.fromkeys(["reward_error", "observed_error", "observed_return", "corrected_return"])
        known = {"setting": SETTING.to_dict(), "env_steps": 1000, "cpu_seconds": 3, "versions": {}} | unknown
        known |= {"deterministic": False} | fields
        self.store.finish(Record(id=self.id, seed=0, evaluation_returns=[score], finished_at=finished_at, **known))

    def report(self, text):
        for name in ("index.html", "summary.md", "trials.csv", "resolved.yaml"):
            self.store.files.write(f"reports/study/{name}", text.encode())

    def sync(self):
        updated, damaged = sync_study(self.server, self.store, "study")
        self.warnings += damaged
        return updated

    def run(self):
        """What `run` does when it has nothing to train."""
        mirror = BackgroundMirror(self.server, self.store, "study", self.store.members("study"), self.warnings.append)
        assert mirror.close(lambda: False), mirror.error

    def export(self):
        """What `export --mlflow` does, with a policy that negates its input. Returns the model's URI."""
        model = onnx.parser.parse_model(
            '<ir_version: 8, opset_import: ["": 17]> policy (float[N, 1] x) => (float[N, 1] y) { y = Neg(x) }'
        )
        return log_policy(self.server, self.store, self.id, model)

    def runs(self, deleted_too=False, query="tags.trial_id LIKE '%'"):
        experiment_id = self.client.get_experiment_by_name("study").experiment_id
        return self.client.search_runs([experiment_id], query, run_view_type=3 if deleted_too else 1)

    @property
    def only_run(self):
        [run] = self.runs()
        return run

    def histories(self):
        run, client = self.only_run, self.client
        found = {name: client.get_metric_history(run.info.run_id, name) for name in run.data.metrics}
        return {name: [point.value for point in sorted(found[name], key=lambda point: point.step)] for name in found}

    def as_released(self, losses, score=None, **labels):
        """The calls that the first release made for a trial, with its tags. Never adapt them to today's code."""
        from mlflow.entities import Metric, Param, RunTag

        client, kind = Server(self.server.uri, None, self.store.files).client(), "custom_model_development"
        location = f"{self.folder.as_uri()}/mlflow-artifacts/study"
        experiment_id = client.create_experiment("study", location, {"mlflow.experimentKind": kind})
        member = self.member.model_copy(update={"labels": labels})
        tags = {"trial_id": self.id, "robust_rllib.format": "1"}
        run_id = client.create_run(experiment_id, 1_000_000_001_000, tags, member.name).info.run_id
        points = [Metric("loss", loss, (10**9 + n) * 1000, 100 * n) for n, loss in enumerate(losses, 1)]
        if score is not None:
            points += [Metric("return", score, 2 * 10**12, 1000), Metric("cpu_seconds", 3, 2 * 10**12, 1000)]
        steps = RunTag("robust_rllib.mirrored_steps", str(100 * len(losses)))
        logged = parameters(member) | {"evaluation.deterministic": "null"}
        client.log_batch(run_id, points, [Param(*pair) for pair in logged.items()], [steps])
        if score is not None:
            client.set_terminated(run_id, "FINISHED", 2 * 10**12)
            client.set_experiment_tag(experiment_id, "robust_rllib.finished_runs", fingerprint([self.id]))
        return run_id
