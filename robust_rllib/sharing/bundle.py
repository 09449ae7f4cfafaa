"""Putting a bundle together.

It has `README.md`, the store `results/`, and the folder `experiment/` for training again. All code lies in that last
folder, so no command that is given at the top of a bundle comes across any.
"""

import contextlib
import json
import re
import shlex
import tempfile
import zipfile
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from robust_rllib.errors import InputError
from robust_rllib.reporting.caveats import damage, require_results
from robust_rllib.reporting.confirmation import Stages
from robust_rllib.reporting.descriptions import library_versions
from robust_rllib.reporting.markup import markdown_text, templates
from robust_rllib.reporting.text import counted, listed, plain
from robust_rllib.reporting.writer import write_report
from robust_rllib.sharing.own_files import OwnFiles, Packed
from robust_rllib.sharing.redaction import MachinePaths
from robust_rllib.sharing.results import ResultCopier
from robust_rllib.spec.experiment import Options
from robust_rllib.spec.live_code.names import find, is_live
from robust_rllib.spec.live_script import NoSource, script_of
from robust_rllib.spec.secrets import has_mask, masked, revealed, variables_in
from robust_rllib.spec.user_code import FILE, PACKAGE
from robust_rllib.spec.yaml_loader import read_yaml, write_yaml
from robust_rllib.store.plan import Plan, import_folders, modules_of
from robust_rllib.store.searches import winner_name, winner_path
from robust_rllib.store.store import Store

CODE, RESULTS = "experiment", "results"
#: It defines what a notebook did, and is then the command line.
SCRIPT = "notebook_parts.py"
_AS_THE_COMMAND = '\n\nif __name__ == "__main__":\n    from robust_rllib import cli as _cli\n\n    _cli.main()\n'
_COMPRESSED = (".parquet", ".png")
_PIN = re.compile(r"\w[\w.-]*==\w[\w.!]*")


@dataclass(frozen=True)
class Contents:
    trials: int
    own_files: list[str]
    #: What is left out or masked, and why training again may give other results.
    notes: list[str]


class Bundle:
    def __init__(self, plan: Plan) -> None:
        require_results(plan)
        experiment, store = plan.experiment, plan.store
        if not experiment.written:
            raise InputError(f"'{experiment.name}' was run by a release that kept no copy of its file. Give that file.")
        self._experiment = experiment
        self._plans = [plan, *filter(None, [Stages(plan).confirmation])]
        self._records = list({key: each for own in self._plans for key, each in own.records.items()}.values())
        self._names = set(modules_of(experiment)).union(*(record.origin.code for record in self._records))
        self._keys = masked(dict(experiment.written))
        self._settings = [cell.setting.to_dict() for own in self._plans for cell in own.cells]
        for variable in variables_in(self._settings):
            with contextlib.suppress(InputError):  # if it is set, its value is masked wherever it turns up
                revealed({"from_env": variable})
        self._own, self._notes = OwnFiles(self._names, self._records, import_folders(experiment)), list[str]()
        self._add_live_parts()
        winner = winner_path(experiment.name)
        has_winner = self._plans[1:] and store.files.exists(winner)
        self._winner = masked(read_yaml(store.files.read(winner))[0]) if has_winner else None  # a release masked none
        self._paths = self._machine_paths()

    def _add_live_parts(self) -> None:
        try:
            if absent := sorted(name for name in self._names if is_live(name) and not find(name)):
                raise NoSource(f"this process lacks {listed(absent)}. Call bundle where that is defined")
            if script := script_of(self._settings):
                self._own.add_source(SCRIPT, script + _AS_THE_COMMAND)
        except NoSource as error:
            self._notes.append(f"The parts from a notebook or script are left out, since {error}. Training needs them.")

    def _machine_paths(self) -> MachinePaths:
        texts = [json.dumps([self._keys, self._winner], ensure_ascii=False), *self._experiment.options.words()]
        files = [name.removeprefix(FILE) for name in self._names if name.startswith(FILE)]
        return MachinePaths(import_folders(self._experiment), [*texts, *self._own.sources], files)

    def write(self, output: Path) -> Contents:
        """The file appears whole or not at all."""
        with tempfile.TemporaryDirectory(prefix=".partial-", dir=output.parent) as name:
            (folder := Path(name).resolve() / "bundle").mkdir()
            contents = self._lay_out(folder)
            with zipfile.ZipFile(whole := folder.with_suffix(".zip"), "w") as archive:
                for path in sorted(filter(Path.is_file, folder.rglob("*"))):
                    method = zipfile.ZIP_STORED if path.suffix in _COMPRESSED else zipfile.ZIP_DEFLATED
                    archive.write(path, path.relative_to(folder), method)
            whole.replace(output)
        return contents

    def _lay_out(self, folder: Path) -> Contents:
        name, copier = self._experiment.name, ResultCopier(self._plans, self._paths)
        copier.for_training(Store(str(folder / CODE / RESULTS)))
        with contextlib.chdir(folder):  # a report's commands name the store from here
            store = Store(RESULTS)
            write_report(Plan(copier.for_reading(store).called(f"{CODE}/{name}.yaml"), store))
        own = self._own.packed(self._paths)
        files = own.files | {f"{name}.yaml": write_yaml(self._paths.relative(self._keys)).encode()}
        files["requirements.txt"] = self._requirements().encode()
        if self._winner:
            files[f"{winner_name(name)}.yaml"] = write_yaml(self._paths.relative(self._winner)).encode()
        for place, content in files.items():
            (folder / CODE / place).parent.mkdir(parents=True, exist_ok=True)
            (folder / CODE / place).write_bytes(content)
        notes = [plain(note) for note in (*self._notes, *own.notes, *self._cautions())]
        (folder / "README.md").write_text(self._readme(own, notes), "utf-8")
        return Contents(len(self._records), sorted(own.files), notes)

    def _versions(self) -> dict[str, Counter[str]]:
        versions = library_versions(*self._plans)
        for name, version in (each for record in self._records for each in record.origin.code.items()):
            if name.startswith(PACKAGE) and version[:1].isdigit():
                versions[plain(name.removeprefix(PACKAGE))][plain(version.partition(" ")[0])] += 1
        return versions

    def _requirements(self) -> str:
        """Where trials differ, it has the version that most had. A store may hold any text, and pip obeys options."""
        pins = {name: counts.most_common(1)[0][0] for name, counts in self._versions().items()}
        lines = [f"# Python {pins.pop('python', 'of an unknown version')}"]
        lines += filter(_PIN.fullmatch, (f"{name}=={pins[name].partition('+')[0]}" for name in sorted(pins)))
        return "\n".join(lines) + "\n"

    def _cautions(self) -> list[str]:
        plans, written = self._plans, [self._keys, self._experiment.options.masked().sets]
        outdated, unfinished = sum(len(each.outdated) for each in plans), sum(len(each.missing) for each in plans)
        variables = sorted(variables_in(self._settings))
        applies = {
            f"The study is not finished: it lacks {counted(unfinished, 'trial')}.": unfinished,
            f"Today's code would give another result for {counted(outdated, 'outdated trial')}.": outdated,
            "The experiment has a secret, which *** stands for. Fill it in to train.": has_mask(written),
            f"Training reads these environment variables: {', '.join(variables)}.": variables,
            "A person checked some rewards. The answers are included, with the names of those who gave them. Training "
            "again asks anew.": any(cell.setting.asks_a_person for each in plans for cell in each.cells),
        }
        damaged = self._paths.masked(damage([message for each in plans for message in each.damaged.values()]))
        return [note for note, holds in applies.items() if holds] + [f"{each} It is left out." for each in damaged]

    def _readme(self, own: Packed, notes: list[str]) -> str:
        experiment, relative = self._experiment, self._paths.relative
        program = ["python", SCRIPT] if SCRIPT in own.files else ["robust-rllib"]
        given = experiment.options.masked()

        def command(name: str, options: Options) -> str:
            return plain(shlex.join([*program, "run", f"{name}.yaml", *options.rewritten(relative).words()]))

        if experiment.document.search:
            part = command(winner_name(experiment.name), Options()) if self._winner else ""
        else:
            trial = next(each for each in self._plans[0].trials if each.id in self._plans[0].records)
            only = tuple(f"{key}={label}" for key, label in trial.labels.items())
            part = command(experiment.name, Options(None, only, (*given.sets, f"seeds=[{trial.seed}]")))
        pages = templates("robust_rllib.sharing").overlay(autoescape=False, keep_trailing_newline=True)
        return pages.get_template("README.md.jinja").render(
            name=experiment.name,
            quoted_name=shlex.quote(experiment.name),
            trials=counted(len(self._records), "finished trial"),
            is_search=bool(experiment.document.search),
            whole=command(experiment.name, given),
            part=part,
            notes=list(map(markdown_text, notes)),
        )
