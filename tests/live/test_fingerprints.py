"""When a part that a notebook defines counts as changed."""

import os
import subprocess
import sys

import pytest
from cells import SHRINK, WALK

from robust_rllib.spec.live_code.description import PYTHON
from robust_rllib.spec.live_code.parcel import Parcel
from robust_rllib.spec.live_script import NoSource, script_of
from robust_rllib.spec.trial import Setting
from robust_rllib.spec.user_code import UserCode
from robust_rllib.store.outdated import Origin

CORRECTOR, ENVIRONMENT = NAMES = "__main__:Shrink", "the environment Walk-v0"
SETTING = Setting(env="Walk-v0", env_steps=400, corrector={"type": CORRECTOR}).to_dict()


def today(names=NAMES):
    found = UserCode().fingerprints(names)
    assert all(each.endswith(PYTHON) for each in found.values()) and len(found) == len(names)
    return found


def changed_by(kernel, old, new):
    kernel.run(WALK, SHRINK)
    before = today()
    assert old in WALK + SHRINK
    kernel.restart().run(WALK.replace(old, new), SHRINK.replace(old, new))
    return [name for name, digest in today().items() if digest != before[name]]


@pytest.mark.parametrize(
    ("old", "new", "changed"),
    [
        ("* self.weight", "+ self.weight", CORRECTOR),
        ("floor=0.0", "floor=0.1", CORRECTOR),
        ("floor=0.0", "floor=0", CORRECTOR),
        ("by=0.5", "by=0.6", CORRECTOR),
        ("a_min=-limit(2), a_max=limit(2)", "a_max=-limit(2), a_min=limit(2)", CORRECTOR),
        ("KeyError", "ValueError", CORRECTOR),
        ("3.0 if", "4.0 if", CORRECTOR),
        ("share = 0.1", "share = 0.2", CORRECTOR),
        ("steps +=", "steps -=", CORRECTOR),
        ("steps: int = 0", "steps: int = 1", CORRECTOR),
        ("SOFT = 1", "SOFT = 2", CORRECTOR),
        ("0.25, 0.75", "0.75, 0.25", CORRECTOR),
        ("0.75])", "0.75], np.float32)", CORRECTOR),
        ('"middle"', '"centre"', CORRECTOR),
        ("WEIGHTS.sum()", "WEIGHTS.max()", CORRECTOR),
        ("return self.share", "return -self.share", CORRECTOR),
        ("STEP = 1.0", "STEP = 1.5", ENVIRONMENT),
        ("Discrete(2)", "Discrete(3)", ENVIRONMENT),
        ("Discrete(2)", "Discrete(2, seed=1)", ENVIRONMENT),
        ("max_episode_steps=10", "max_episode_steps=11", ENVIRONMENT),
        ('"gain": 2.0', '"gain": 3.0', ENVIRONMENT),
        ("Walk(**keys)", "Walk()", ENVIRONMENT),
    ],
)
def test_an_edit_changes_its_own_part_alone(kernel, old, new, changed):
    assert changed_by(kernel, old, new) == [changed]


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("# towards zero", "# another\n\n    # comment"),
        ("# towards zero", '"""A new docstring."""'),
        ('"""Of a batch."""', ""),
        ("Its docstring", "Another"),
        ("Halves", "Shrinks"),
        ("rewards * by, ", "\n            rewards * by,\n"),
        ("(rewards, by=0.5)", "(rewards: np.ndarray, by: float = 0.5)"),
        ("CACHE = {}", "CACHE = {}\nunrelated = 3\nclass Other(Corrector): pass"),
        ('kwargs={"gain": 2.0})', 'kwargs={"gain": 2.0})\nWalk.action_space.sample()'),
    ],
)
def test_what_changes_nothing(kernel, old, new):
    assert changed_by(kernel, old, new) == []


@pytest.mark.parametrize(
    "value",
    [
        "__import__('torch').full((2,), {})",
        "__import__('torch').nn.Parameter(__import__('torch').tensor({}.0))",
        "__import__('pandas').DataFrame({{'a': ['x'], 'b': [{}]}})",
        "__import__('collections').OrderedDict(a={})",
        "__import__('pydantic').create_model('Keys', size=(int, {}), __module__='__main__')",
        "np.random.default_rng({})",
        "np.array([None, {}])",
        "np.array(['2020-01-0{}'], 'datetime64[D]')",
        "functools.partial(np.add, {})",
        "(lambda size: lambda: size)({})",
    ],
)
def test_a_global_value_counts_by_its_content(kernel, value):
    def having(number):
        kernel.restart().run(f"VALUE = {value.format(number)}", "class Own:\n  def get(self): return VALUE")
        return today(["__main__:Own"])

    assert having(1) == having(1) != having(2)


def test_an_environment_follows_what_its_texts_name(kernel):
    outer = "gym.register('Own-v0', lambda: gym.make('Walk-v0'))\ngym.register('Own-v1', '__main__:Walk')"
    names = ["the environment Own-v0", "the environment Own-v1", "the environment Own"]
    kernel.run(WALK, outer)
    before = today(names)
    kernel.run("STEP = 2.0")
    assert not before.items() & today(names).items()
    assert not UserCode().fingerprints(["the environment CartPole-v1", "the environment ?", "__main__:Corrector"])


def test_a_script_has_the_fingerprints_of_its_cells_whatever_its_hash_seed(kernel):
    show = f"\nfrom robust_rllib.spec.user_code import UserCode\nprint(UserCode().fingerprints({NAMES}))"
    script = "\n".join(kernel.run(WALK, SHRINK).names["_ih"]) + show
    for seed in "12":
        options = {"env": os.environ | {"PYTHONHASHSEED": seed}, "text": True}
        assert subprocess.check_output([sys.executable, "-c", script], **options).strip() == str(today())


def test_another_python_cannot_tell():
    origin = Origin(code={CORRECTOR: "0a in Python 3.9"}, watched=True)
    assert origin.changes({CORRECTOR: "0b in Python 3.9"}) == ["the code of __main__:Shrink has changed"]
    assert "only Python 3.9 could tell" in origin.changes({CORRECTOR: f"0b in {PYTHON}"})[0]


def test_copies_stand_in_and_leave_the_originals_as_they_were(kernel):
    names = kernel.run(WALK, SHRINK).names
    before, original = today(), names["Shrink"]
    with Parcel.of(NAMES).standing_in():
        assert names["Shrink"] is not original
        kernel.run("gym.make('Walk-v0'); assert Shrink().weight == 1 and Walk.made == 1 and limit(2) == 3")
        assert today() == before
    assert names["Shrink"] is original and not names["CACHE"] and not names["Walk"].made and today() == before


def test_a_script_is_written_that_defines_the_same_parts(kernel):
    kernel.run(WALK, SHRINK, "this = 'is not needed'", SHRINK.replace("by=0.5", "by=0.7"), "STEP = np.float32(2) * 2")
    before, script = today(), script_of([SETTING])
    assert "# towards zero" in script and "not needed" not in script
    kernel.restart().names.clear()
    kernel.names.update(__name__="__main__", _ih=[])
    kernel.run(script)
    assert today() == before
    assert script_of([Setting(env="CartPole-v1", env_steps=400).to_dict()]) is None


@pytest.mark.parametrize(
    ("cell", "reason"),
    [
        ("Base.share = 0.3", "__main__:Shrink is no longer what its source defines"),
        ("STEP = np.random.default_rng(0)", "STEP holds an object of the type Generator"),
        ("_ih.clear()", "the source of .* is not available"),
        ("del Shrink", "__main__:Shrink is not defined"),
    ],
)
def test_why_no_script_can_be_written(kernel, cell, reason):
    kernel.run(WALK, SHRINK, cell)
    with pytest.raises(NoSource, match=reason):
        script_of([SETTING])
