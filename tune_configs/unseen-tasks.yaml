# PPO's returns on four tasks that no corrector was tuned on, under three sensor faults and none.
# It needs the `unseen` extra. Each task's noise is as large as its reward's standard deviation under a random policy,
# or in the sparse task a tenth of the goal's reward.
name: unseen-tasks
seeds: 5
base:
  env_steps: 30_000
  algorithm: {type: ppo, train_batch_size: 1000, lr: 1e-3}
axes:
  task:
    Reservoir: # raw units
      env: mo_gymnasium:water-reservoir-v0
      env_kwargs: {normalized_action: true}
      wrappers: [{type: "mo_gymnasium.wrappers:LinearReward"}] # the sum of its objectives
    DoorKey: # sparse
      env: minigrid:MiniGrid-DoorKey-5x5-v0
      wrappers: [{type: "minigrid.wrappers:ImgObsWrapper"}]
    DeepSea: # discrete
      env: mo_gymnasium:deep-sea-treasure-v0
      wrappers: [{type: "mo_gymnasium.wrappers:LinearReward"}]
    Pusher: {env: Pusher-v5}
  noise:
    none: {perturbation: {type: clean}}
    30% dropouts: {perturbation: {type: dropout, rate: 0.3}}
    spikes of 35: {perturbation: {type: heavy_tail, scale: 35}, only: {task: Reservoir}}
    spikes of 0.1: {perturbation: {type: heavy_tail, scale: 0.1}, only: {task: DoorKey}}
    spikes of 1.7: {perturbation: {type: heavy_tail, scale: 1.7}, only: {task: DeepSea}}
    spikes of 0.33: {perturbation: {type: heavy_tail, scale: 0.33}, only: {task: Pusher}}
    drift of 35: {perturbation: {type: drift, sigma: 35}, only: {task: Reservoir}}
    drift of 0.1: {perturbation: {type: drift, sigma: 0.1}, only: {task: DoorKey}}
    drift of 1.7: {perturbation: {type: drift, sigma: 1.7}, only: {task: DeepSea}}
    drift of 0.33: {perturbation: {type: drift, sigma: 0.33}, only: {task: Pusher}}
  method:
    uncorrected: {}
    clip: {corrector: {type: clip}}
    GDRC: {corrector: {type: gdrc}}
    auto: {corrector: {type: auto}}
    auto with 1% trusted: {corrector: {type: auto}, trusted: {rate: 0.01}}
report: {compare: method, baseline: uncorrected}
