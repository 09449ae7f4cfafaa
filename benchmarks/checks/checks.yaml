# Does a budget of checks cure an exploitable detector? `python -m benchmarks.checks.cure` trains this and prints the table.
# The checker is simulated. A return counts true successes, since steps cost nothing in evaluation.
seeds: 5
report: {compare: checks}
base:
  true_reward: truth
  env_steps: 30_000
  normalize: {observations: false}
  evaluation: {episodes: 50, deterministic: true, env_kwargs: {scored: true, mistakes: 0}}
axes:
  task:
    Dock:
      env: "benchmarks.checks.tasks:Dock-v0"
      algorithm: &ppo
        type: ppo
        hidden: [64, 64]
        num_envs: 8
        train_batch_size: 1000
        minibatch_size: 250
        lr: 1e-3
        policy_steps: 20
        value_steps: 20
        gamma: 0.95
        gae_lambda: 0.9
        max_kl: 0.03
    Shortcut:
      env: "benchmarks.checks.tasks:Shortcut-v0"
      env_steps: 20_000
      algorithm:
        type: dqn
        hidden: [64, 64]
        gamma: 0.95
        train_every: 100
        gradient_steps: 25
        corrector_interval: 1000
        exploration_steps: 10_000
        target_interval: 100
    Camera:
      env: "benchmarks.checks.tasks:Camera-v0"
      algorithm: *ppo
    Reach:
      env: "benchmarks.checks.tasks:Reach-v0"
      env_steps: 80_000
      normalize: {observations: true}
      algorithm: {<<: *ppo, gamma: 0.8, lr: 3e-3}
    Clutter:
      env: "benchmarks.checks.tasks:Clutter-v0"
      env_steps: 20_000
      algorithm:
        type: td3
        hidden: [64, 64]
        gamma: 0.9
        lr: 1e-3
        tau: 0.03
        exploration_noise: 0.5
        train_batch_size: 128
        warmup_steps: 5000
        train_every: 40
        gradient_steps: 6
    Judge:
      env: "benchmarks.checks.tasks:Judge-v0"
      env_steps: 20_000
      algorithm: {<<: *ppo, train_batch_size: 400, minibatch_size: 200}
  checks:
    honest: {env_kwargs: {honest: true}}
    none: {}
    100 steps: {corrector: {type: auto}, trusted: {budget: 100}}
    100 episodes: {corrector: {type: auto}, trusted: &episodes {budget: 100, per: episode, rounds: 5}}
    100 episodes with mistakes: {corrector: {type: auto}, trusted: *episodes, env_kwargs: {mistakes: 0.05}}
    honest with 100 steps: {corrector: {type: auto}, trusted: {budget: 100}, env_kwargs: {honest: true}}
    honest with 100 episodes and mistakes:
      {corrector: {type: auto}, trusted: *episodes, env_kwargs: {honest: true, mistakes: 0.05}}
