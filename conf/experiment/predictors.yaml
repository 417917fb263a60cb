# @package _global_
# Every model under one search, and the transformer without each of our additions.
seed: 50
seeds: 5
train:
  cycles: 1000
eval:
  cycles: 1600
  curve_cycles: 64
  warm_up: 4
log:
  intervals: 1

cases:
  tiny: {model: tiny, label: tiny}
  bitwise: {model: bitwise, label: bitwise}
  gru: {model: gru, label: gru}
  ctw: {model: ctw, label: ctw}
  markov: {model: markov, label: markov}
  purr_puss: {model: purr_puss, label: purr_puss}
  stella: {model: stella, label: stella}
  mixture: {model: mixture, label: mixture}
  value_alone: {label: value head alone, search.nodes: 1}
  no_additions:
    evaluator: reward
    search: paper
    label: no additions
    train.explore_weight: 1
    train.recent: 1

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      env: cheese_maze
      case: tiny,bitwise,gru,ctw,markov,purr_puss,stella,mixture,value_alone,no_additions
