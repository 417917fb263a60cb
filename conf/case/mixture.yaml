# @package _global_
defaults:
  - override /model: mixture

label: mixture
