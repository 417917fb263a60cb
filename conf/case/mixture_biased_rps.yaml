# @package _global_
defaults:
  - record_biased_rps
  - _self_
  - override /model: mixture

label: mixture
eval:
  cycles: 16000
  curve_cycles: 160
