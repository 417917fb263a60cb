# @package _global_
defaults:
  - override /env: biased_rps

train:
  cycles: 500
references: [[MC-AIXI-CTW, 500, 0.236], [MC-AIXI-CTW, 1000, 0.244]]
