"""What counts as a change to the user's code."""

import gc
import sys

import pytest

from robust_rllib.spec.trial import Setting
from robust_rllib.spec.user_code import UserCode, user_modules

MODEL = '"""A plant."""\nraise SystemExit\n\ndef reward():\n    return 2 * 3\n'


def digest(folder, text):
    (folder / "plant").mkdir(parents=True, exist_ok=True)
    (folder / "plant/model.py").write_bytes(text.encode())
    return UserCode([str(folder)]).fingerprints(["plant.model"])["plant.model"]


@pytest.mark.parametrize("new", ["2 * 3.0", "2 * 4", "2 * ("])
def test_an_edit_counts_and_nothing_is_imported(tmp_path, new):
    assert digest(tmp_path / "a", MODEL) != digest(tmp_path / "b", MODEL.replace("2 * 3", new))
    assert "plant.model" not in sys.modules


@pytest.mark.parametrize(
    "text",
    [
        MODEL.replace("A plant.", "Ours.").replace("2 * 3", "(2*3)  # watts"),
        "\ufeff" + MODEL.replace("\n", "\r\n"),
        MODEL + 'if __name__ == "__main__":\n    import analysis\n',
        MODEL + "stored_classes = ['scipy']\n",
    ],
    ids=["comments and layout", "saved on Windows", "a script's block", "what a checkpoint may hold"],
)
def test_what_cannot_change_a_result_does_not_count_and_neither_does_the_folder(tmp_path, text):
    assert digest(tmp_path / "here", MODEL) == digest(tmp_path / "there", text)


def test_what_is_not_at_hand_or_is_the_systems_has_no_fingerprint(tmp_path):
    names = ["absent", "torch.nn", "the package absent", "the package ", "the file /dev/zero", "the file /proc/uptime"]
    names += ["the file ~nobody-at-all/a", "the file a\0b", "the file " + "a" * 5000, f"the file {tmp_path}"]
    assert UserCode().fingerprints(names) == {}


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


def test_a_module_is_found_in_a_folder_that_was_missing_when_it_was_last_looked_for(tmp_path):
    assert UserCode([str(tmp_path / "later")]).fingerprints(["plant.model"]) == {}
    assert digest(tmp_path / "later", MODEL)


def test_another_thread_may_import_meanwhile(monkeypatch):
    """Any collection of garbage can let that thread run, and an import adds to this dictionary."""
    monkeypatch.setattr(sys, "path_importer_cache", cache := dict.fromkeys(map(str, range(10_000))))
    gc.callbacks.append(lambda *_: cache.setdefault(f"new-{len(cache)}"))
    thresholds = gc.get_threshold()
    gc.set_threshold(100)
    try:
        assert UserCode().fingerprints(["absent"]) == {}
    finally:
        gc.set_threshold(*thresholds)
        gc.callbacks.pop()
