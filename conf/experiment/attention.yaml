# @package _global_
# Does the agent buy attention when it is worth its price, and only then?
defaults:
  - override /env: recall

seed: 50
seeds: 5
env:
  distance: 64
model:
  context: 72
train:
  cycles: 50000
eval:
  cycles: 20000
  curve_cycles: 500
log:
  intervals: 1

cases:
  span_cheap: {control: span, control.price: 0.002}
  full_attention: {control: 'off'}
  span_dear: {control: span, control.price: 0.03}
  fixed_3: {control: fixed, control.span: 3}
  fixed_14: {control: fixed, control.span: 14}

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      case: span_cheap,full_attention,span_dear,fixed_3,fixed_14
