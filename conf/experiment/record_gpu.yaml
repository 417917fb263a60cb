# @package _global_
defaults: [record, _self_]

seeds: 32
eval:
  curve_cycles: 20000
  lanes: 128
