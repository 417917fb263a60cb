# @package _global_
defaults:
  - record_grid_4x4
  - _self_
  - override /model: mixture

label: mixture
eval:
  cycles: 16000
  curve_cycles: 160
