# @package _global_
# Does planning migrate into prediction? Weights from along the life are played with each search.
seeds: 5
train:
  cycles: 16000
eval:
  cycles: 2000
  curve_cycles: 2000
log:
  intervals: 1
evaluations: ["search.nodes=0,1,8,32,128 checkpoint=all"]

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      env: maze,cheese_maze
