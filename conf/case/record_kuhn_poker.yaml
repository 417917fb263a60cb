# @package _global_
defaults:
  - override /env: kuhn_poker

train:
  cycles: 25000
references: [[MC-AIXI-CTW, 25000, 0.043], [MC-AIXI-CTW, 50000, 0.053]]
