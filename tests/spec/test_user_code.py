"""What counts as a change to the user's code."""

import sys

import pytest

from robust_rllib.spec.trial import Setting
from robust_rllib.spec.user_code import UserCode, user_modules

FILES = {
    "plant/__init__.py": "import gymnasium\ngymnasium.register('Plant-v0', 'plant.model:Plant')\n",
    "plant/model.py": '"""A plant."""\nfrom . import units\n\ndef reward():\n    import tariffs\n    return 2 * 3\n',
    "plant/units.py": "import importlib\nimportlib.import_module('weather.sun')\nKELVIN = 273\n",
    "plant/plots.py": "COLOUR = 'red'\n",
    "tariffs.py": "PRICE = 1\nraise SystemExit\n",
    "weather/sun.py": "WATTS = 1361\n",
    "analysis.py": "import plant\n",
}


def digest(folder, edits):
    for name, text in (FILES | edits).items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(text if isinstance(text, bytes) else text.encode())
    return UserCode([str(folder)]).fingerprints(["plant"])["plant"]


@pytest.mark.parametrize(
    ("name", "old", "new"),
    [
        ("plant/__init__.py", "v0", "v1"),
        ("plant/model.py", "2 * 3", "2 * 3.0"),
        ("plant/model.py", "2 * 3", "2 * ("),
        ("plant/units.py", "273", "274"),
        ("tariffs.py", "1", "0"),
        ("weather/sun.py", "1361", "None"),
    ],
)
def test_an_edit_to_anything_that_it_reaches_counts(tmp_path, name, old, new):
    assert digest(tmp_path, {}) != digest(tmp_path, {name: FILES[name].replace(old, new)})
    assert "plant" not in sys.modules


@pytest.mark.parametrize(
    "edits",
    [
        {"plant/plots.py": "COLOUR = 'blue'\n", "analysis.py": ""},
        {"plant/model.py": FILES["plant/model.py"].replace("A plant.", "Ours.").replace("2 * 3", "(2*3)  # watts")},
        {"tariffs.py": b"\xef\xbb\xbfPRICE = 1\r\n\r\nraise SystemExit\r\n"},
        {"tariffs.py": FILES["tariffs.py"] + 'if __name__ == "__main__":\n    import analysis\n'},
    ],
    ids=["other files", "comments and layout", "saved on Windows", "a script's block"],
)
def test_what_cannot_change_a_result_does_not_count_and_neither_does_the_folder(tmp_path, edits):
    assert digest(tmp_path / "here", {}) == digest(tmp_path / "there", edits)


def test_a_fingerprint_is_stored_so_it_must_not_drift(tmp_path):
    assert digest(tmp_path, {}) == "c8c9e4c726f7d13a"


def test_an_installed_package_counts_only_where_a_trial_names_it(tmp_path):
    (installed := tmp_path / "site-packages").mkdir()
    (tmp_path / "own.py").write_text("import theirs")
    found = []
    for text in ("X = 1", "X = 2"):
        (installed / "theirs.py").write_text(text)
        found.append(UserCode([str(installed), str(tmp_path)]).fingerprints(["own", "theirs", "absent", "torch.nn"]))
    assert found[0].keys() == {"own", "theirs"}
    assert found[0]["own"] == found[1]["own"]
    assert found[0]["theirs"] != found[1]["theirs"]


def test_every_kind_of_part_names_its_module():
    setting = Setting(
        env="a:Plant-v0",
        wrappers=[{"type": "FlattenObservation"}, {"type": "b:Wrapper"}],
        algorithm={"type": "c:Config", "network": {"type": "d.nets:Net"}},
        perturbation={"type": "chain", "steps": [{"type": "gaussian", "sigma": 1}, {"type": "e:Noise"}]},
        corrector={"type": "f:Corrector"},
        env_steps=1,
    )
    assert user_modules(setting.to_dict()) == ["a", "b", "c", "d.nets", "e", "f"]


@pytest.mark.parametrize(
    ("files", "edited"),
    [
        ({"plant/__init__.py": "gymnasium.make('inner:lab/Inner-v0')"}, "inner.py"),
        (
            {"plant/__init__.py": "from .parts import *", "plant/parts/__init__.py": "__all__ = ['a']"},
            "plant/parts/a.py",
        ),
        ({"plant/__init__.py": "import plant.loose.deep.a"}, "plant/loose/deep/a.py"),
        ({"plant/__init__.py": "import_module('.plots', __package__)"}, "plant/plots.py"),
        ({"plant/__init__.py": "import_module(f'.{name}', __package__)"}, "plant/plots.py"),
        ({"plant/__init__.py": "LIB = HERE / 'lib'\nsys.path.insert(0, LIB)\nimport physics"}, "lib/physics.py"),
        ({"plant/__init__.py": "sys.path.append('../../common')\nimport physics"}, "../common/physics.py"),
    ],
)
def test_other_ways_to_import_count_too(tmp_path, files, edited):
    before = digest(tmp_path / "project", files | {edited: "GAIN = 1"})
    assert digest(tmp_path / "project", files | {edited: "GAIN = 100"}) != before


def test_what_an_import_does_to_the_path_changes_no_fingerprint(tmp_path, monkeypatch):
    files = {"plant/__init__.py": "sys.path.append(somewhere())\nimport physics", "far/physics.py": "GAIN = 1"}
    before = digest(tmp_path, files)
    monkeypatch.syspath_prepend(tmp_path / "far")
    assert digest(tmp_path, files) == before
    assert UserCode([str(tmp_path)]).unseen("plant") == ["physics"]
