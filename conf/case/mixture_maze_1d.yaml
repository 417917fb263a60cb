# @package _global_
defaults:
  - record_maze_1d
  - _self_
  - override /model: mixture

label: mixture
eval:
  cycles: 16000
  curve_cycles: 160
