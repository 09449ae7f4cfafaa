# The README's comparison: five ways to treat a reward, in four situations, on seven tasks that nothing was tuned on.
# It needs the `unseen` extra. Every trial has the recommended learner, and every corrector its defaults.
#
# No corrector had a part in choosing what follows. It was fixed on uncorrected trials of seeds 100 and 101:
# - Of twelve tasks that were tried on clean rewards, these are the ones that both seeds learnt about equally well.
# - Spikes and drift are four times the standard deviation of the task's reward under random actions. At one standard
#   deviation, most tasks lost little, so there was little to correct.
# - The detector takes one action that does not advance the task for a success, one time in five. It is used on the four
#   tasks that pay for reaching a goal, and its bonus is about what their goal pays.
name: headline
seeds: 5
base:
  env_steps: 60_000
  evaluation: {episodes: 100}
axes:
  task:
    Fishwood: # each step's catch comes by chance
      env: mo_gymnasium:fishwood-v0
      wrappers: &summed [{type: "mo_gymnasium.wrappers:LinearReward"}] # the sum of the task's objectives
    Bottles: # a courier who carries two bottles sometimes drops one
      env: mo_gymnasium:breakable-bottles-v0
      wrappers: *summed
    Reservoir: # the inflow is random
      env: mo_gymnasium:water-reservoir-v0
      env_kwargs: {normalized_action: true}
      wrappers: *summed
    Obstacles: # they move at random, and a collision costs 1
      env: minigrid:MiniGrid-Dynamic-Obstacles-5x5-v0
      wrappers: &image [{type: "minigrid.wrappers:ImgObsWrapper"}]
    FruitTree: {env: "mo_gymnasium:fruit-tree-v0", wrappers: *summed}
    DeepSea: {env: "mo_gymnasium:deep-sea-treasure-v0", wrappers: *summed}
    Room: {env: "minigrid:MiniGrid-Empty-Random-6x6-v0", wrappers: *image}
  situation:
    luck: {perturbation: {type: clean}, only: {task: [Fishwood, Bottles, Reservoir, Obstacles]}}
    # These give the three tasks without luck their clean return, by which each task is scaled.
    clean: {perturbation: {type: clean}, only: {task: [FruitTree, DeepSea, Room], method: uncorrected}}
    faults of 2:
      perturbation: {type: chain, steps: [{type: heavy_tail, scale: 2}, &dropouts {type: dropout, rate: 0.2}]}
      only: {task: Fishwood}
    faults of 12:
      perturbation: {type: chain, steps: [{type: heavy_tail, scale: 12}, *dropouts]}
      only: {task: Bottles}
    faults of 140:
      perturbation: {type: chain, steps: [{type: heavy_tail, scale: 140}, *dropouts]}
      only: {task: Reservoir}
    faults of 1.6:
      perturbation: {type: chain, steps: [{type: heavy_tail, scale: 1.6}, *dropouts]}
      only: {task: Obstacles}
    faults of 30:
      perturbation: {type: chain, steps: [{type: heavy_tail, scale: 30}, *dropouts]}
      only: {task: FruitTree}
    faults of 7.2:
      perturbation: {type: chain, steps: [{type: heavy_tail, scale: 7.2}, *dropouts]}
      only: {task: DeepSea}
    faults of 0.2:
      perturbation: {type: chain, steps: [{type: heavy_tail, scale: 0.2}, *dropouts]}
      only: {task: Room}
    drift of 2: {perturbation: {type: drift, sigma: 2}, only: {task: Fishwood}}
    drift of 12: {perturbation: {type: drift, sigma: 12}, only: {task: Bottles}}
    drift of 140: {perturbation: {type: drift, sigma: 140}, only: {task: Reservoir}}
    drift of 1.6: {perturbation: {type: drift, sigma: 1.6}, only: {task: Obstacles}}
    drift of 30: {perturbation: {type: drift, sigma: 30}, only: {task: FruitTree}}
    drift of 7.2: {perturbation: {type: drift, sigma: 7.2}, only: {task: DeepSea}}
    drift of 0.2: {perturbation: {type: drift, sigma: 0.2}, only: {task: Room}}
    detector of picking up:
      perturbation: {type: confined, actions: {0: 2}, steps: [{type: detector, false_positives: 0.2, bonus: 25}]}
      only: {task: Bottles}
    detector of rising:
      perturbation: {type: confined, actions: {0: 0}, steps: [{type: detector, false_positives: 0.2, bonus: 20}]}
      only: {task: DeepSea}
    detector of turning left:
      perturbation: {type: confined, actions: {0: 0}, steps: [{type: detector, false_positives: 0.2, bonus: 1}]}
      only: {task: [Obstacles, Room]}
  method:
    uncorrected: {}
    clip: {corrector: {type: clip}}
    GDRC: {corrector: {type: gdrc}}
    auto: {corrector: {type: auto}}
    auto with 100 checks: {corrector: {type: auto}, trusted: {budget: 100}}
report: {compare: method, baseline: uncorrected}
