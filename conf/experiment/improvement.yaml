# @package _global_
# Does planning migrate into prediction? Weights from along the run are played with each search.
seed: 50
seeds: 5
train:
  cycles: 16000
eval:
  cycles: 1600
  curve_cycles: 1600
  warm_up: 0
log:
  intervals: 1
evaluations: ["search.nodes=0,1,8,32,128 checkpoint=all"]

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      env: maze
