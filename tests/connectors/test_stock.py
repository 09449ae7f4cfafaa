"""`with_rewards` on RLlib's own algorithms."""

import numpy as np
import pytest
from configs import learner_of
from numpy.testing import assert_array_equal
from ray.rllib.algorithms.dqn import DQNConfig
from ray.rllib.algorithms.ppo import PPOConfig
from ray.rllib.algorithms.sac import SACConfig

from robust_rllib import with_rewards
from robust_rllib.errors import InputError

PARTS = {"perturbation": {"type": "toys:AddHundred"}, "corrector": {"type": "toys:Spy"}}


def stock(kind, **env_config):
    config = kind().environment("toys:Count-v0", env_config=env_config | {"discrete": kind is DQNConfig})
    config.rl_module(model_config={"fcnet_hiddens": [8], "fusionnet_hiddens": [8]}).debugging(seed=0)
    config.reporting(min_time_s_per_iteration=0, min_sample_timesteps_per_iteration=300)
    config.env_runners(num_env_runners=0, num_envs_per_env_runner=2, rollout_fragment_length=25)
    if kind is PPOConfig:
        return config.training(train_batch_size_per_learner=50, minibatch_size=50, num_epochs=1)
    return config.training(train_batch_size_per_learner=16, num_steps_sampled_before_learning_starts=50)


@pytest.mark.parametrize(
    ("kind", "terminates"), [(PPOConfig, True), (PPOConfig, False), (DQNConfig, True), (SACConfig, False)]
)
def test_steps_are_perturbed_once_corrected_for_the_loss_and_evaluated_clean(build, kind, terminates, tmp_path):
    config = stock(kind, terminates=terminates).evaluation(evaluation_interval=1, evaluation_duration=2)
    algorithm = build(with_rewards(config, **PARTS))
    learner, batches = learner_of(algorithm), []
    compute_losses = learner.compute_losses
    learner.compute_losses = lambda **given: (batches.append(given["batch"]), compute_losses(**given))[1]
    result = algorithm.train()

    assert result["env_runners"]["episode_return_mean"] == 728
    assert result["env_runners"]["clean_return_mean"] == 28
    assert result["evaluation"]["env_runners"]["episode_return_mean"] == 28
    for fresh in learner.correction.corrector.shown:  # none of PPO's fake last steps
        assert_array_equal(fresh.rewards, fresh.observations[:, 0] + 101)
        assert_array_equal(fresh.next_observations, fresh.observations + 1)
        assert np.abs(fresh.actions).max() <= 1
    batch = batches[-1]["default_policy"]
    real = batch["loss_mask"] if kind is PPOConfig else slice(None)
    assert_array_equal(batch["rewards"][real], batch["obs"][real, 0] + 1)

    algorithm.save_to_path(tmp_path)
    restored = build(with_rewards(config, **PARTS))
    restored.restore_from_path(tmp_path)
    assert len(learner_of(restored).correction.corrector.shown) == len(learner.correction.corrector.shown) > 0


@pytest.mark.parametrize("terminates", [True, False])
@pytest.mark.parametrize(("kind", "replay"), [(PPOConfig, None), (DQNConfig, None), (SACConfig, "EpisodeReplayBuffer")])
def test_a_corrector_sees_real_ends_and_no_cut_of_a_fragment(build, kind, replay, terminates):
    config = stock(kind, terminates=terminates)
    if replay:
        config.training(replay_buffer_config={"type": replay, "capacity": 1000})
    algorithm = build(with_rewards(config, **PARTS | {"corrector": {"type": "toys:Watcher"}}))
    algorithm.train()
    corrector = learner_of(algorithm).correction.corrector
    assert corrector.shown[0].ends.any()
    for batch in corrector.shown + corrector.asked:
        step = batch.next_observations[:, 0]
        assert_array_equal(batch.terminated, (step == 7) & terminates)
        assert_array_equal(batch.truncated, (step == 7) & (not terminates))
        assert_array_equal(batch.previous_rewards, np.where((step > 1) & (kind is PPOConfig), step + 99, np.nan))


@pytest.mark.slow
def test_remote_runners_keep_separate_noise_across_iterations(build):
    config = stock(PPOConfig).env_runners(num_env_runners=2, num_envs_per_env_runner=1)
    algorithm = build(with_rewards(config, perturbation={"type": "gaussian", "sigma": 1}))
    rewards = []
    for _ in range(2):
        algorithm.train()
        for episodes in algorithm.env_runner_group.foreach_env_runner(
            lambda runner: runner.sample(), local_env_runner=False
        ):
            rewards += [round(reward % 1, 9) for episode in episodes for reward in episode.get_rewards()]
    assert len(set(rewards)) == len(rewards) == 100


@pytest.mark.slow
def test_a_restored_remote_runner_neither_repeats_its_noise_nor_starts_a_span_again(build, tmp_path):
    def errors(algorithm):
        [episodes] = algorithm.env_runner_group.foreach_env_runner(lambda each: each.sample(), local_env_runner=False)
        return {round(reward % 1, 9) for episode in episodes for reward in episode.get_rewards()}

    config = stock(PPOConfig).env_runners(num_env_runners=1, num_envs_per_env_runner=1)
    noise = {"type": "gaussian", "sigma": 1}
    later = {"type": "confined", "env_steps": [100, None], "steps": [noise]}
    for perturbation in (noise, later):
        original, restored = (build(with_rewards(config, perturbation=perturbation)) for _ in range(2))
        first = errors(original)
        original.train()
        restored.restore_from_path(original.save_to_path(tmp_path))
        assert len(errors(restored) - first) == 25
        original.stop(), restored.stop()


@pytest.mark.parametrize(
    ("config", "message"),
    [(DQNConfig().training(n_step=3), "n_step"), (PPOConfig().learners(num_learners=2), "several learners")],
)
def test_what_would_break_correction_is_refused(config, message):
    with pytest.raises(InputError, match=message):
        with_rewards(config, corrector={"type": "re"})


@pytest.mark.parametrize(("kind", "warns"), [(PPOConfig, False), (DQNConfig, True), (SACConfig, True)])
def test_gdrc_on_replayed_steps_alone_is_said_to_have_no_sliding_window(kind, warns, caplog):
    with_rewards(kind(), corrector={"type": "gdrc"})
    assert ("range covers the whole replay buffer" in caplog.text) == warns
