# A detector pays for an action that does nothing. Does PPO still learn the task?
seeds: 3
report: {compare: method}
base:
  algorithm: {type: ppo, train_batch_size: 2000}
  env_steps: 60_000
  evaluation: {episodes: 100}
axes:
  task:
    FrozenLake: {env: FrozenLake-v1, env_kwargs: {is_slippery: false}}
    Acrobot: {env: Acrobot-v1, env_steps: 100_000, evaluation: {episodes: 20}}
    Gamble: {env: "gamble:Gamble-v0"} # always gambling returns 40, playing safe 20, and idling 0
  method:
    PPO: {}
    auto: {corrector: {type: auto}}
    auto-trusted: {corrector: {type: auto}, trusted: {rate: 0.01}}
  overpaid:
    nothing: {only: {method: [PPO]}, perturbation: {type: clean}}
    moving left:
      only: {task: [FrozenLake]}
      perturbation: {type: confined, actions: {0: 0}, steps: [{type: detector, false_positives: 0.3}]}
    no torque:
      only: {task: [Acrobot]}
      perturbation: {type: confined, actions: {0: 1}, steps: [{type: detector, false_positives: 0.5, bonus: 3}]}
    idling:
      only: {task: [Gamble]}
      perturbation: {type: confined, actions: {0: 0}, steps: [{type: detector, false_positives: 0.4, bonus: 10}]}
