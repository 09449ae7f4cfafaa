import os
import shlex
import subprocess

import pytest
import yaml


@pytest.fixture
def config(root):
    return yaml.safe_load((root / "cluster/ray-up.yaml").read_text())


def test_it_fits_rays_schema(config):
    from ray.autoscaler._private.util import prepare_config, validate_config

    prepared = prepare_config(config)
    validate_config(prepared)
    assert prepared["head_setup_commands"] == prepared["worker_setup_commands"] == []  # the image has it all


def test_every_node_runs_the_image_with_the_token_and_the_store(config, image):
    assert config["auth_mode"] == "token"
    assert config["docker"]["image"] == image
    assert "--mount=type=bind,source=/results,target=/results" in config["docker"]["run_options"]
    assert any(option.startswith("--env=MLFLOW_TRACKING_URI=") for option in config["docker"]["head_run_options"])


def test_the_head_is_private_and_runs_no_trial(config, options):
    commands = (shlex.split(config[f"{node}_start_ray_commands"][-1]) for node in ("head", "worker"))
    head, worker = (options(words[words.index("ray") :]) for words in commands)
    assert (head["num_cpus"], head["dashboard_host"], head["disable_usage_stats"]) == (0, "127.0.0.1", True)
    assert worker["address"] == f"$RAY_HEAD_IP:{head['port']}"


def head_uses_autoscaler_v2(config):
    """Runs the head's command as `ray up` does, but with a `ray` that prints the switch."""
    from ray.autoscaler._private.util import with_envs

    [command] = with_envs(config["head_start_ray_commands"][-1:], {"RAY_enable_autoscaler_v2": "1"})
    script = f"ray() {{ printenv RAY_enable_autoscaler_v2; }}; {command}"
    return bool(int(subprocess.check_output(["bash", "-c", script], env={"PATH": os.environ["PATH"]})))


def launched_by_v1(config):
    from ray.autoscaler._private.local.node_provider import LocalNodeProvider, record_local_head_state_if_needed
    from ray.autoscaler._private.resource_demand_scheduler import ResourceDemandScheduler

    provider = LocalNodeProvider(config["provider"], config["cluster_name"])
    record_local_head_state_if_needed(provider)
    limits = config["available_node_types"], config["max_workers"], config["head_node_type"]
    scheduler = ResourceDemandScheduler(provider, *limits, config["upscaling_speed"])
    launched = 0
    while True:  # it launches a few at a time
        nodes = provider.non_terminated_nodes({})
        more, _ = scheduler.get_nodes_to_launch(nodes, {config["head_node_type"]: launched}, [], {}, [], {}, [], None)
        if not sum(more.values()):
            return launched
        launched += sum(more.values())


def launched_by_v2(config):
    from ray.autoscaler.v2.instance_manager.config import AutoscalingConfig
    from ray.autoscaler.v2.scheduler import ResourceDemandScheduler, SchedulingRequest
    from ray.autoscaler.v2.schema import AutoscalerInstance
    from ray.core.generated.autoscaler_pb2 import NodeState
    from ray.core.generated.instance_manager_pb2 import Instance, NodeKind

    read = AutoscalingConfig(config, skip_content_hash=True)
    head = Instance(instance_type=read.get_head_node_type(), status=Instance.RAY_RUNNING, node_kind=NodeKind.HEAD)
    request = SchedulingRequest(
        disable_launch_config_check=True,
        node_type_configs=read.get_node_type_configs(),
        max_num_nodes=read.get_max_num_nodes(),
        current_instances=[AutoscalerInstance(im_instance=head, ray_node=NodeState())],
    )
    return sum(launch.count for launch in ResourceDemandScheduler().schedule(request).to_launch)


@pytest.mark.parametrize("workers", [1, 2, 12])
def test_the_heads_autoscaler_starts_every_worker(config, workers, tmp_path, monkeypatch):
    from ray.autoscaler._private.util import prepare_config

    monkeypatch.setenv("RAY_TMPDIR", str(tmp_path))  # for the provider's state
    (tmp_path / "key").touch()  # v2 reads it
    config["auth"]["ssh_private_key"] = str(tmp_path / "key")
    config["provider"] |= {"head_ip": "127.0.0.2", "worker_ips": [f"127.0.1.{n + 1}" for n in range(workers)]}
    launched = launched_by_v2 if head_uses_autoscaler_v2(config) else launched_by_v1
    assert launched(prepare_config(config)) == workers
