# @package _global_
defaults: [constraint, _self_]

seeds: 32
env:
  size: 8
train:
  cycles: 100000
eval:
  cycles: 8000
evaluations:
  - evaluator=reward evaluator.beyond=0 search.nodes=0,4,16,64,256 search.wave=1 search.priority=predicted,levin
  - evaluator=reward evaluator.beyond=0 search.nodes=16,128,1024,8192 search.priority=uniform,flat
