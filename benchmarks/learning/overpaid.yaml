# A detector pays for an action that does nothing. Does PPO still learn the task?
seeds: 3
report: {compare: method, baseline: Clean}
base:
  algorithm: {type: ppo, train_batch_size: 2000}
  evaluation: {episodes: 100}
axes:
  task:
    FrozenLake: # moving left is never needed
      env: FrozenLake-v1
      env_kwargs: {is_slippery: false}
      env_steps: 60_000
      perturbation: {type: confined, actions: {0: 0}, steps: [{type: detector, false_positives: 0.3}]}
    Acrobot: # action 1 applies no torque
      env: Acrobot-v1
      env_steps: 100_000
      evaluation: {episodes: 20}
      perturbation: {type: confined, actions: {0: 1}, steps: [{type: detector, false_positives: 0.5, bonus: 3}]}
    Gamble: # always gambling returns 40, playing safe 20, and idling 0
      env: "gamble:Gamble-v0"
      env_steps: 60_000
      perturbation: {type: confined, actions: {0: 0}, steps: [{type: detector, false_positives: 0.4, bonus: 10}]}
  method:
    Clean: {perturbation: {type: clean}}
    PPO: {}
    auto: {corrector: {type: auto}}
    auto, 1% trusted: {corrector: {type: auto}, trusted: {rate: 0.01}}
