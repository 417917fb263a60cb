# @package _global_
defaults: [improvement, _self_]

seeds: 32
train:
  cycles: 64000
eval:
  cycles: 20000
evaluations: ["search.nodes=0,1,8,32,128,1024 checkpoint=all"]
