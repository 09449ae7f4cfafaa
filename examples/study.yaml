# robust-rllib run examples/study.yaml
name: pole
seeds: 2
base:
  env: CartPole-v1
  env_steps: 10_000
  algorithm: {type: ppo, train_batch_size: 1000}
  perturbation: {type: gaussian, sigma: {grid: [2, 8]}}
axes:
  method:
    uncorrected: {}
    auto: {corrector: {type: auto}}
report: {compare: method, baseline: uncorrected}
