# @package _global_
defaults: [risk, _self_]

seeds: 32
eval:
  cycles: 100000
