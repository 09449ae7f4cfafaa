"""What the package uses of Ray beyond its public interface. A failure here means that Ray has changed it."""

import ast
import inspect
import pickle
from pathlib import Path

import pytest
import torch
from configs import learner_of, small
from ray.rllib.algorithms.algorithm_config import AlgorithmConfig
from ray.rllib.connectors.connector_pipeline_v2 import ConnectorPipelineV2
from ray.rllib.core.learner.torch import torch_learner
from ray.rllib.core.learner.torch.torch_learner import TorchLearner
from ray.rllib.env.single_agent_env_runner import SingleAgentEnvRunner
from ray.tune.execution import class_cache
from ray.tune.experiment import Trial

import robust_rllib
from robust_rllib.connectors import ray_private

# RLlib documents these as the methods to override, despite their names.
DOCUMENTED = {"_forward_train", "_forward_inference", "_forward_exploration"}


@pytest.mark.parametrize(("name", "attribute"), ray_private.SETTINGS.items())
def test_a_setter_writes_each_private_setting(name, attribute):
    config, value = AlgorithmConfig(), {"a": 1} if name == "model_config" else object
    setter = {"learner_connector": config.learners, "model_config": config.rl_module}.get(name, config.env_runners)
    config.experimental(**{attribute: value}) if name.startswith("torch") else setter(**{name: value})
    assert getattr(config, attribute) == value


def test_the_methods_that_may_not_be_overridden_exist():
    assert all(callable(getattr(TorchLearner, name)) for name in ray_private.UPDATE_METHODS)
    assert all(callable(getattr(SingleAgentEnvRunner, name)) for name in ray_private.SAMPLE_METHODS)


def test_an_algorithm_has_its_pipelines_and_leaves_no_folder(build):
    before = set(Path.home().glob("ray_results/*"))
    algorithm = build(small("ppo", "Pendulum-v1"))
    assert set(Path.home().glob("ray_results/*")) == before
    assert isinstance(ray_private.learner_pipeline(learner_of(algorithm)), ConnectorPipelineV2)
    assert isinstance(ray_private.env_to_module_pipeline(algorithm.env_runner), ConnectorPipelineV2)
    asked = [(None, None), (["a"], None), (["b"], None), (None, ["a"])]
    assert [ray_private.is_wanted(algorithm, "a", *each) for each in asked] == [True, True, False, False]


def test_a_learner_that_is_given_the_cpu_for_a_gpu_takes_the_gpu(monkeypatch, ray_session):
    """As RLlib gives it in an actor that has reserved none itself."""
    monkeypatch.setattr(torch_learner, "get_device", lambda *_: torch.device("cpu"))
    moved = []
    monkeypatch.setattr(TorchLearner, "_map_module_to_device", lambda learner, _: moved.append(learner.device) or 1 / 0)
    config = small("ppo", "Pendulum-v1").learners(num_gpus_per_learner=0.5)
    with pytest.raises(ZeroDivisionError):
        config.build_algo()
    assert moved == [torch.device("cuda", 0)]


def test_a_trial_of_tunes_counts_failures_and_keeps_its_error(tmp_path, monkeypatch):
    assert isinstance(inspect.getattr_static(Trial, "pickled_error_file"), property)
    trial = Trial("PaperPPO", stub=True)
    trial.run_metadata.num_failures = 2
    assert trial.num_failures == 2
    ray_private.forget_failures(trial)
    assert trial.num_failures == 0
    (tmp_path / "error").write_bytes(pickle.dumps(ValueError("why")))
    monkeypatch.setattr(Trial, "pickled_error_file", str(tmp_path / "error"))
    assert ray_private.last_error(trial).args == ("why",)


def test_tune_reads_the_list_of_variables_that_it_copies(monkeypatch):
    assert inspect.getsource(class_cache).count("ENV_VARS_TO_PROPAGATE") > 1
    monkeypatch.setattr(class_cache, "ENV_VARS_TO_PROPAGATE", type(class_cache.ENV_VARS_TO_PROPAGATE)(["AWS_A", "B"]))
    ray_private.keep_from_actors("AWS_")
    assert list(class_cache.ENV_VARS_TO_PROPAGATE) == ["B"]


def test_no_other_file_names_a_private_attribute_of_rays(build):
    """That would also catch an attribute of ours that overwrites one of Ray's by chance."""
    algorithm = build(small("ppo", "Pendulum-v1"))
    learner = learner_of(algorithm)
    ours = (algorithm, algorithm.config, algorithm.env_runner, algorithm.learner_group, learner, learner.nets)
    classes = {base for each in ours for base in type(each).__mro__ if base.__module__.startswith("ray.")}

    def private_names(source):
        nodes = list(ast.walk(ast.parse(source)))
        names = {node.attr for node in nodes if isinstance(node, ast.Attribute)}
        names |= {node.name for node in nodes if isinstance(node, ast.FunctionDef)}
        return {name for name in names if name.startswith("_") and not name.endswith("__")}

    rays = set().union(*(private_names(inspect.getsource(each)) for each in classes)) - DOCUMENTED
    assert "_learner_connector" in rays
    found = {}
    for path in Path(robust_rllib.__file__).parent.rglob("*.py"):
        source = path.read_text("utf-8")
        if path.name != "ray_private.py" and (path.parent.name == "connectors" or "algorithms" in path.parts):
            found[path.name] = found.get(path.name, set()) | (private_names(source) & rays)
    assert not any(found.values()), {name: names for name, names in found.items() if names}
