# @package _global_
# Can a memory of 8 cycles carry a cue for 100? It has no summary to help.
defaults:
  - override /env: t_maze

seeds: 5
discount: 0.99
env:
  length: 100
model:
  width: 32
  summary: 0
  batch_tokens: 800
  weight_decay: 0.05
  reward_weight: 20
  early_decay: 0
  memory_decay: 0
  context_dropout: 0
search:
  nodes: 4
train:
  cycles: 300000
  lanes: 32
  steps: 16
  updates_per_cycle: 0.04
  history: 524288
  explore_share: 0.8
  open_share: 0.4
eval:
  cycles: 20000
  curve_cycles: 3000
evaluations: ["env.shortest=null eval.cycles=100000"]  # about 1,000 corridors of the full length

cases:
  forget: {control: forget}
  fixed_8: {control: fixed, control.span: 8}

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      case: forget,fixed_8
