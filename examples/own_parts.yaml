# robust-rllib run examples/own_parts.yaml
seeds: 2
base:
  env: "my_parts:Thermostat-v0"
  env_steps: 12_000
  algorithm: {type: ppo, train_batch_size: 1000}
  perturbation: {type: "my_parts:Spikes", rate: 0.05}
axes:
  method:
    PPO: {}
    auto: {corrector: {type: auto}}
    winsorised: {corrector: {type: "my_parts:Winsorise", quantile: 0.9}}
report: {compare: method, baseline: PPO}
