# robust-rllib run examples/residual_network.yaml
seeds: 2
base:
  env: CartPole-v1
  env_steps: 20_000
  algorithm: {type: ppo, minibatch_size: 500}
axes:
  method:
    perceptron: {}
    residual: {algorithm: {network: {type: "residual_network:Residual", blocks: {grid: [1, 2]}}}}
report: {compare: method, baseline: perceptron}
