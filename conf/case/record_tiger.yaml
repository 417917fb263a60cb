# @package _global_
defaults:
  - override /env: tiger

train:
  cycles: 10000
references: [[MC-AIXI-CTW, 10000, -0.1], [MC-AIXI-CTW, 25000, 1.0]]
