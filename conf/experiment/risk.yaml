# @package _global_
# What do worst-case, expected and best-case backups do to the spread of returns?
defaults:
  - override /env: gambles

seed: 50
seeds: 5
train:
  cycles: 3000
eval:
  curve_cycles: 320

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      search.risk: -1,0,1
