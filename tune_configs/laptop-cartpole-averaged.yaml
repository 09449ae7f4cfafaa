# laptop-cartpole, scored by the last ten evaluations: DQN's last policy alone swings too much to order the methods.
# It is Table 6 of Chen et al., arXiv 2401.05710, with MRC added. SR's cells are those of Wang et al. (2020).
name: laptop-cartpole-averaged
seeds: 5
base:
  env: CartPole-v1
  reward_range: [-2, 2] # two bins, centred on -1 and +1
  env_steps: 50_000
  algorithm: {type: dqn}
  evaluation: {every: 1000, episodes: 2}
  perturbation: {type: gcm, bins: 2, rate: {grid: [0.1, 0.2, 0.3, 0.4]}}
axes:
  method:
    DQN: {}
    RE: {corrector: {type: re}}
    SR: {corrector: {type: sr, state_cells: [8, 10, 8, 10]}}
    SR_W: {corrector: {type: sr_w}}
    DRC: {corrector: {type: drc}}
    MRC: {corrector: {type: mrc}}
report: {compare: method, baseline: DQN, last_evaluations: 10}
