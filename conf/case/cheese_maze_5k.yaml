# @package _global_
defaults:
  - override /env: cheese_maze

train:
  cycles: 5000
