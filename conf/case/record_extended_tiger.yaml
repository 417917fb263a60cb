# @package _global_
defaults:
  - override /env: extended_tiger

train:
  cycles: 25000
references: [[MC-AIXI-CTW, 25000, 3.6], [MC-AIXI-CTW, 50000, 4.0]]
