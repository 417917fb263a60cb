# @package _global_
# Every model under one search, and the transformer without each of our additions.
seeds: 5
train:
  cycles: 1000
eval:
  cycles: 1600
  curve_cycles: 64
  warm_up: 4
log:
  intervals: 1

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      env: cheese_maze
      case: tiny,bitwise,gru,ctw,markov,purr_puss,stella,mixture,value_alone,no_additions
