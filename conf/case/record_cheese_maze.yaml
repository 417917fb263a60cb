# @package _global_
defaults:
  - override /env: cheese_maze

train:
  cycles: 2500
references: [[MC-AIXI-CTW, 2500, 1.19], [MC-AIXI-CTW, 25000, 1.27]]
