# @package _global_
defaults:
  - override /env: gymnasium

env:
  id: CartPole-v1
train:
  cycles: 100000
eval:
  cycles: 8000
