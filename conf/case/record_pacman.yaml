# @package _global_
defaults:
  - override /env: pacman

train:
  cycles: 125000
references: [["MC-AIXI-CTW, on its own maze", 25000, 0.3], ["MC-AIXI-CTW, on its own maze", 250000, 1.5]]
eval:
  cycles: 30000
