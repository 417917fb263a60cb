# @package _global_
defaults:
  - override /env: gymnasium

env:
  id: FrozenLake-v1
train:
  cycles: 100000
eval:
  cycles: 40000
