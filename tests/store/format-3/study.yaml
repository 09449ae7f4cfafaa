# The store beside this file was written in format 3 and must never be regenerated.
# Seed 0 is finished. Seed 1 has a checkpoint halfway.
seeds: 2
base:
  env: Pendulum-v1
  env_steps: 2000
  evaluation: {episodes: 2}
  keep_states: 10
  normalize: true
axes:
  method:
    PPO:
      algorithm: {type: ppo, hidden: [4], train_batch_size: 1000, policy_steps: 2, value_steps: 2, network: {type: "torch.nn:LazyLinear", out_features: 4}}
    SAC:
      algorithm: {type: sac, hidden: [4], warmup_steps: 500, train_every: 100, gradient_steps: 2}
