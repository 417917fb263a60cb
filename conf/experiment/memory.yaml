# @package _global_
# Can a memory of 8 cycles carry a cue for 100? It has no summary to help.
defaults:
  - override /env: t_maze

seed: 50
seeds: 5
discount: 0.99
env:
  length: 100
model:
  summary: 0
train:
  cycles: 150000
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
