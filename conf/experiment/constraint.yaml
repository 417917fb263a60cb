# @package _global_
# Does self-prediction make search cheaper? Frozen weights are searched with nothing but rewards.
defaults:
  - override /env: maze

seeds: 5
train:
  cycles: 16000
eval:
  cycles: 1600
  curve_cycles: 320
  warm_up: 0  # a maze starts as it goes on
evaluations:
  - evaluator=reward search.nodes=0,1,4,16 search.wave=1
  - evaluator=reward search.nodes=16,128,1024 search.priority=uniform,flat

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      env.seed: 0
