# @package _global_
defaults:
  - override /env: tictactoe

train:
  cycles: 100000
references: [[MC-AIXI-CTW, 100000, 0.41], [MC-AIXI-CTW, 500000, 0.6]]
