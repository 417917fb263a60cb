# @package _global_
defaults:
  - override /model: purr_puss

label: purr_puss
