# @package _global_
# Does self-prediction make search cheaper? Frozen weights are searched with nothing but rewards.
defaults:
  - override /env: maze

seed: 30
seeds: 5
train:
  cycles: 16000
eval:
  cycles: 8000
  curve_cycles: 160
  warm_up: 0  # a maze starts as it goes on
evaluations:
  - evaluator=reward evaluator.beyond=0 search.nodes=0,2,8,32
  - evaluator=reward evaluator.beyond=0 search.nodes=16,32 search.wave=1
  - evaluator=reward evaluator.beyond=0 search.nodes=32,1024 search.priority=uniform,flat eval.cycles=1600
  - evaluator=reward evaluator.beyond=0 search.nodes=8,32 search.priority=levin
  - evaluator=reward search.nodes=8,64

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      env.seed: 0
