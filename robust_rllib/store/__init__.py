"""The store is the folder or S3 address that `--storage` names, and is the truth about every trial.

Reports and MLflow are rebuilt from it. It can be moved, copied or sent as a whole. A trial is finished when its record
exists, and every file appears whole or not at all.

- `records/ID.json` is a finished trial, and `curves/ID.parquet` has its metrics, with a row for each iteration.
- `policies/ID.npz` is its final policy, as plain arrays. `best-policies/` and `states/` are for `evaluation.keep_best`
  and `keep_states`.
- `networks/ID.npz` has all its final weights. Only `start_from` reads them, so you may delete the others.
- `checkpoints/ID/` has an unfinished trial's last two checkpoints, and `unfinished/` its curve and policy. `kept/` is
  for `keep_checkpoints`.
- `checks/ID/` has the questions that a trial put to a person, and every answer with who gave it. No command changes or
  deletes these.
- `failures/ID.json` says why the last attempt failed, with its traceback.
- `studies/NAME/` has a copy of each experiment that was run under that name, with its options and its trials.
- `reports/NAME/` is the report. `searches/`, `candidates/` and `winners/` belong to searches.
- `units/` has what `normalize: auto` decided, and `code/` the fingerprints of your code and data as they were last
  seen.
- `redo/` has trials that are being trained again, whose earlier results stay until the new ones are whole. `proposed/`
  has results on their way into place.
- `running/` has small files that last while a run does. After a crash you may delete them, and any hidden `.partial`
  files.
- `mlflow.db` and `mlflow-artifacts/` are the default MLflow.

Files have format 6, which each of them states. The earlier releases wrote formats 1 and 5, which open unchanged and
keep their trial ids. A file from a later release is refused and left as it is. A curve may have 200 million values. A
finished trial of PPO takes about 120 kB at 2,000,000 steps.

A folder must be on a mount that can rename folders, and an S3 server must support conditional writes (`If-None-Match`).
Several runs may share a store. If two train the same trial, the first to finish stands.

No command runs code from a store, or writes outside it, so you may read one that someone sent. A symbolic link that
leads out of it is refused. An experiment file can name any code, though, so read one before you `check`, `plan`, `run`
or `evaluate` it. MLflow's own tools trust their database, so delete a stranger's `mlflow.db` and `mlflow-artifacts/`,
and run `sync`.
"""
