# @package _global_
defaults:
  - override /model: gru

label: gru
