# @package _global_
defaults:
  - override /evaluator: reward
  - override /search: paper

label: no additions
train:
  explore_weight: 1
  recent: 1
