# The store beside this file was written in format 5 and must never be regenerated.
# Seed 0 is finished. Seed 1 has a checkpoint halfway.
seeds: 2
base:
  env: Pendulum-v1
  env_steps: 2000
  normalize: true
  evaluation: {episodes: 2}
  perturbation: {type: confined, actions: {0: [0, null]}, steps: [{type: delay, lag: 1}, {type: detector, false_positives: 1, bonus: 9}]}
  trusted: {rate: 0.05}
axes:
  method:
    PPO:
      algorithm: {type: ppo, hidden: [4], train_batch_size: 1000, policy_steps: 2, value_steps: 2}
      corrector: {type: auto}
    DDPG:
      algorithm: {type: ddpg, hidden: [4], warmup_steps: 500, train_every: 100, gradient_steps: 2, buffer_capacity: 1100}
      corrector: {type: trusted_only}
