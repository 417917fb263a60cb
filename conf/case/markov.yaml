# @package _global_
defaults:
  - override /model: markov

label: markov
