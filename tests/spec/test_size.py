"""Experiments with very many keys."""

import cProfile
import pstats

import pytest

from robust_rllib.errors import InputError
from robust_rllib.spec.experiment import load_experiment

STUDY = """\
seeds: 2
base:
  env: Pendulum-v1
  env_steps: 4000
  algorithm: {{type: ppo}}
  env_kwargs: {base}
axes:
  one: {{A: {{env_kwargs: {one}}}}}
  other: {{B: {{env_kwargs: {other}}}}}
"""


def keys(prefix, count):
    return "{" + ", ".join(f"{prefix}{index}: 1" for index in range(count)) + "}"


@pytest.mark.parametrize("places", ["base one", "one other", "set", "base set", "one set", "flags"])
def test_work_grows_in_step_with_the_keys(write, places):
    def calls(count):
        given = {place: keys(place, count) for place in places.split()}
        path = write(STUDY.format(**{place: keys(place, 1) for place in ("base", "one", "other")} | given))
        sets = [f"env_kwargs={given['set']}"] if "set" in given else []
        sets += [f"env_kwargs.flag{index}=1" for index in range(count) if "flags" in given]
        with cProfile.Profile() as profile:
            [cell] = load_experiment(path, sets=sets).cells
        assert len(cell.setting.env_kwargs) >= count * len(given)
        return pstats.Stats(profile).total_calls

    assert calls(800) < 4.2 * calls(200)


@pytest.mark.parametrize(
    ("more", "sets"), [("", ["env_steps={grid: SWEEP}"]), ("search: {space: {env_steps: {grid: SWEEP}}}", [])]
)
@pytest.mark.parametrize("bulk", [keys("k", 1200), f"{{table: {[0] * 1200}}}"], ids=["keys", "list"])
def test_values_times_cells_are_limited(write, bulk, more, sets):
    sweep = str(list(range(1, 1001)))
    path = write(STUDY.format(base=bulk, one="{a: 1}", other="{b: 1}") + more.replace("SWEEP", sweep))
    with pytest.raises(
        InputError, match=r"line 6: base\.env_kwargs: .* the limit is 1,000,000. Put bulky data in a file"
    ):
        load_experiment(path, sets=[text.replace("SWEEP", sweep) for text in sets])
