"""A search's winners, as an experiment that confirms them on fresh seeds."""

import json
import shlex
import tempfile
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import yaml

from robust_rllib.reporting.caveats import provisos
from robust_rllib.reporting.results import Results
from robust_rllib.spec.experiment import Experiment, load_experiment
from robust_rllib.spec.secrets import masked
from robust_rllib.spec.trial import describe
from robust_rllib.store.plan import Plan

_HEADER = """\
# The winners of the search '{name}', chosen by mean {objective} over seeds {seeds}.
# The seeds here are fresh, so these results are free of the luck that the choice rewards.
"""


class WinnerFile(NamedTuple):
    masked: str  # as it is stored
    whole: str  # with any secret that the search's own file holds


def _as_yaml(keys: dict[str, Any]) -> str:
    plain = json.loads(json.dumps(keys))  # YAML cannot write a BareWord
    return yaml.safe_dump(plain, sort_keys=False, allow_unicode=True, default_flow_style=None)


def winner_name(experiment: Experiment) -> str:
    return f"{experiment.name[:93]}-winner"


def winner_path(experiment: Experiment) -> str:
    return f"winners/{winner_name(experiment)}.yaml"


def winner_file(plan: Plan) -> WinnerFile | None:
    """None if no cell has a candidate that can be ranked."""
    experiment, document = plan.experiment, plan.experiment.document
    assert document.search
    winners = [ranking[0].candidate for ranking in plan.rankings() if ranking]
    if not winners:
        return None
    keys: dict[str, Any] = {
        "name": winner_name(experiment),
        "seeds": list(document.search.fresh_seeds(experiment.seeds)),
        "axes": {"winner": {describe(winner.labels): winner.keys() for winner in winners}},
        **document.model_dump(
            include={"resources", "checkpoint_seconds", "stall_seconds", "keep_checkpoints"}, exclude_defaults=True
        ),
    }
    results = Results(plan)
    header = _HEADER.format(
        name=experiment.name, objective=" or ".join(results.objectives), seeds=list(experiment.seeds)
    )
    header += f"# The choice is provisional, since {amiss}.\n" if (amiss := provisos(results.outcomes)) else ""
    return WinnerFile(header + _as_yaml(masked(keys)), header + _as_yaml(keys))


def store_winner(plan: Plan) -> Experiment | None:
    """Writes that file into the store. Its `arguments` name it there."""
    text = winner_file(plan)
    if text is None:
        return None
    files, name = plan.store.files, winner_path(plan.experiment)
    files.write(name, text.masked.encode())
    with tempfile.TemporaryDirectory() as folder:  # the store need not be a local folder
        copy = Path(folder, Path(name).name)
        copy.write_text(text.whole, "utf-8")
        winner = load_experiment(str(copy))
    beside_the_search = replace(winner.source, path=plan.experiment.source.path)  # where its modules are
    return replace(winner, source=beside_the_search, arguments=shlex.quote(files.path(name)))
