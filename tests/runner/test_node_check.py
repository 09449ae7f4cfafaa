from dataclasses import replace

import pytest

from robust_rllib.errors import InputError
from robust_rllib.runner.nodes import check_nodes, requirements_of
from robust_rllib.spec.experiment import load_experiment
from robust_rllib.store.store import Store


def test_what_a_node_lacks_is_found_before_training(ray_session, write, tmp_path):
    experiment = load_experiment(write('base: {env: "toys:Aim-v0", env_steps: 400, algorithm: {type: ppo}}'))
    with requirements_of(experiment, Store(str(tmp_path / "results"))) as requirements:
        assert requirements.modules == ["toys"]
        check_nodes(requirements)
        for lack, message in [
            ({"modules": ["my_parts"]}, "cannot import my_parts"),
            ({"version": "0.0.1"}, "the driver has 0.0.1"),
            ({"store": Store(str(tmp_path / "its own disk"))}, "does not see"),
        ]:
            with pytest.raises(InputError, match=message):
                check_nodes(replace(requirements, **lack))
    assert not list((tmp_path / "results/running").iterdir())
