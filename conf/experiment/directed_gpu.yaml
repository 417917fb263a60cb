# @package _global_
defaults: [directed, _self_]

seeds: 32
model:
  width: 64
  layers: 4
  batch_tokens: 10000
history:
  cycles: 2000000
  updates: 20000
