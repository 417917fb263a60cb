# @package _global_
defaults:
  - override /env: grid_4x4

train:
  cycles: 500
references: [[MC-AIXI-CTW, 500, 0.224], [MC-AIXI-CTW, 1000, 0.241]]
