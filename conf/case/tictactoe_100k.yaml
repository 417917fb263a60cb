# @package _global_
defaults:
  - override /env: tictactoe

train:
  cycles: 100000
