"""Writes docs/reference/ from the code: its docstrings, the `#:` comments above its fields, and its tables.

python -m tools.reference
"""

import inspect
import json
import re
from pathlib import Path

import typer

import robust_rllib
import robust_rllib.store
from robust_rllib.audit.output.verdict import Summary
from robust_rllib.cli import app
from robust_rllib.spec import metrics
from robust_rllib.spec.algorithms import ALGORITHMS, NETWORKS
from robust_rllib.spec.correctors import CORRECTORS
from robust_rllib.spec.experiment_file import Document, ReportSettings, Resources, bundled_experiments, summary_of
from robust_rllib.spec.perturbations import PERTURBATIONS
from robust_rllib.spec.search import EarlyStopping, Range, Search
from robust_rllib.spec.settings import Settings, Typed
from robust_rllib.spec.trial import Evaluation, Normalize, Setting, Trusted
from robust_rllib.store.records import MARKS, Record

FOLDER = Path(__file__).parents[1] / "docs" / "reference"
NOTICE = "This page is generated from the code by `python -m tools.reference`, so edit the code and not the page."
SECTIONS = {
    "The file": Document,
    "A trial": Setting,
    "`trusted`": Trusted,
    "`evaluation`": Evaluation,
    "`normalize`": Normalize,
    "`report`": ReportSettings,
    "`resources`": Resources,
    "`search`": Search,
    "`search.space`": Range,
    "`search.early_stopping`": EarlyStopping,
}
PARTS = {"corrector": CORRECTORS, "perturbation": PERTURBATIONS, "algorithm": ALGORITHMS, "algorithm.network": NETWORKS}
#: The members of the public classes that a user calls or overrides. The others serve this package or RLlib.
MEMBERS = {
    "Corrector": "update correct get_state set_state rehearses fills_missing heeds_answers stored_classes",
    "Perturbation": "perturb",
    "AutoCorrector": "update correct diagnosis",
    "Transitions": "take ends new_rewards features",
    "CorrectedEnv": "set_learning corrector trusted_count questions answer estimate alarm correct save load",
    "PaperPPOConfig": "environment training",
    **{f"{name}Learner": "compute_loss_for_module" for name in ("PPO", "DQN", "TD3", "SAC")},
}


def table(header, rows):
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join("| " + " | ".join(cell.replace("|", r"\|") for cell in line) + " |" for line in lines)


def comment_on(owner, name):
    """The `#:` lines above a field, in the nearest class that has any."""
    for each in owner.__mro__:
        source = inspect.getsource(each) if each.__module__.startswith("robust_rllib") else ""
        if found := re.search(rf"((?:^    #: .*\n)+)    {name}:", source, re.MULTILINE):
            return " ".join(line.removeprefix("    #: ") for line in found[1].splitlines())
    raise SystemExit(f"{owner.__name__}.{name} is not described. Write a `#:` comment above it.")


def own_docstring(owner):
    return inspect.cleandoc(vars(owner).get("__doc__") or "")


def default_of(field):
    if field.is_required():
        return "required"
    default = field.default.type if isinstance(field.default, Typed) else field.default
    return (
        "" if isinstance(default, Settings) or default in (None, {}, ()) else f"`{json.dumps(default).strip(chr(34))}`"
    )


def keys_of(settings):
    defaults = {name: default_of(field) for name, field in settings.model_fields.items() if name != "type"}
    if settings is Document:
        defaults["name"] = "the file's name"  # which is filled in as the file is read
    names = sorted(defaults, key=lambda name: defaults[name] != "required")
    rows = [[f"`{name}`", defaults[name], comment_on(settings, name)] for name in names]
    return [own_docstring(settings), table(["Key", "Default", "Meaning"], rows)] if rows else []


def keys_page():
    yield "# The keys of an experiment"
    yield NOTICE
    for title, settings in SECTIONS.items():
        yield f"## {title}"
        yield from keys_of(settings)
    for section, parts in PARTS.items():
        yield f"## `{section}`"
        yield "Its `type` is one of the names below, or `module:Class` for a class of your own."
        for name, part in parts.items():
            yield f"### `{name}`"
            yield part.label
            yield from keys_of(part.settings)


def option_row(option):
    if option.param_type_name == "argument":
        return [f"`{option.metavar}`", option.help]
    spelling = " ".join(filter(None, [", ".join([*option.opts, *option.secondary_opts]), option.metavar]))
    notes = [
        option.default and f"The default is `{option.default}`.",
        option.envvar and f"`{option.envvar}` sets it too.",
    ]
    return [f"`{spelling}`", " ".join(filter(None, [option.help, *notes]))]


def commands_page():
    yield "# Commands"
    yield f"Call each as `robust-rllib COMMAND`, or as `python -m robust_rllib COMMAND`. {NOTICE}"
    for name, command in typer.main.get_command(app).commands.items():
        yield f"## `{name}`"
        yield inspect.cleandoc(command.help)
        if command.params:
            yield table(["Argument", "Meaning"], map(option_row, command.params))
    yield "## Bundled experiments"
    yield "A command takes any of these names in place of a file. Their files are in `tune_configs/`."
    summaries = ([f"`{name}`", summary_of(path)] for name, path in sorted(bundled_experiments().items()))
    yield table(["Name", "What it is"], summaries)


def fields_of(owner, names):
    return table(["Field", "Meaning"], ([f"`{name}`", comment_on(owner, name)] for name in names))


def store_page():
    yield "# Metrics and stored results"
    yield NOTICE
    yield "## Metrics"
    yield inspect.getdoc(metrics)
    for title, meanings in metrics.METRICS.items():
        yield f"### {title}"
        yield table(["Metric", "Meaning"], ([f"`{name}`", meaning] for name, meaning in meanings.items()))
    yield "## Marks"
    yield "A mark goes wherever a trial's result is shown: the terminal, the report, MLflow and `load_results`."
    yield table(["Mark", "What it says of the trial"], MARKS.items())
    yield "## The store"
    yield inspect.getdoc(robust_rllib.store)
    for title, owner, names in (
        ("A record", Record, [name for name, field in Record.model_fields.items() if not field.exclude]),
        ("An audit's summary", Summary, Summary.__annotations__),
    ):
        yield f"## {title}"
        yield own_docstring(owner)
        yield fields_of(owner, names)


def as_markdown(docstring):
    """A docstring in Google's style, with its examples as code and its arguments as a list."""
    text, *sections = re.split(r"^(Args|Attributes|Returns|Raises|Example):\n", docstring, flags=re.MULTILINE)
    yield text.strip()
    for title, body in zip(sections[::2], map(inspect.cleandoc, ("\n" + each for each in sections[1::2])), strict=True):
        if title == "Example":
            words, _, code = re.sub(r"  # doctest: .*", "", body).partition(">>>")
            yield f"{words}```pycon\n>>>{code}\n```"
        elif title == "Returns":
            yield f"**Returns:** {body}"
        else:
            yield f"**{title.replace('Args', 'Arguments')}:**"
            yield re.sub(r"^([\w*]+):", r"- `\1`:", body, flags=re.MULTILINE).replace("\n    ", "\n  ")


def signature_of(public):
    """Without the types, which an editor shows."""
    parameters = [each for each in inspect.signature(public).parameters.values() if each.name != "self"]
    text = str(inspect.Signature([each.replace(annotation=each.empty) for each in parameters]))
    return re.sub(r"<.*?>", "...", text)  # RLlib's mark for an argument that was not given


def python_page():
    yield "# The Python API"
    yield f"These are the names that `robust_rllib` exports. Every other module is private. {NOTICE}"
    for name in sorted(set(robust_rllib.__all__) - {"__version__"}, key=lambda name: (name[0].isupper(), name)):
        public = getattr(robust_rllib, name)
        yield f"## `{name}`"
        if not name.endswith(("Error", "Learner")) and not inspect.isabstract(public):
            yield f"```python\n{name}{signature_of(public.__init__ if inspect.isclass(public) else public)}\n```"
        yield from as_markdown(inspect.getdoc(public))
        for member in MEMBERS.get(name, "").split():
            value = getattr(public, member)
            yield f"### `{name}.{member}{signature_of(value) if callable(value) else ''}`"
            is_code = callable(value) or isinstance(value, property)
            yield from as_markdown(inspect.getdoc(value) if is_code else comment_on(public, member))


PAGES = {"keys.md": keys_page, "commands.md": commands_page, "store.md": store_page, "python.md": python_page}


def text_of(name):
    return "\n\n".join(filter(None, PAGES[name]())) + "\n"


if __name__ == "__main__":
    for page in PAGES:
        (FOLDER / page).write_text(text_of(page), "utf-8")
