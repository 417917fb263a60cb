# @package _global_
defaults:
  - override /env: maze_1d

train:
  cycles: 250
references: [[MC-AIXI-CTW, 250, 0.49]]
