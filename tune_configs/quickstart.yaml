# Under two minutes: what we recommend, on a robot arm whose reward has one of two faults.
# No algorithm is named, so each trial gets the recommended learner. The checks are answered by a simulated checker.
name: quickstart
seeds: 3
base:
  env: Reacher-v5
  env_steps: 30_000
axes:
  fault:
    spikes: # one reading in ten is a random number, which `auto` repairs by itself
      reward_range: [-100, 100]
      perturbation: {type: range_uniform, rate: 0.1}
    exploit: # a hard push sets off a success detector, and only checks can show that
      perturbation:
        type: confined
        actions: {0: [0.8, null]}
        steps: [{type: detector, false_positives: 1, bonus: 5}]
  method:
    uncorrected: {}
    auto: {corrector: {type: auto}}
    auto with 100 checks: {corrector: {type: auto}, trusted: {budget: 100}}
report: {compare: method, baseline: uncorrected}
