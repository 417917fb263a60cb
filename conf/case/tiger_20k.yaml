# @package _global_
defaults:
  - override /env: tiger

train:
  cycles: 20000
