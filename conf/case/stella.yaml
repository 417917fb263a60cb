# @package _global_
defaults:
  - override /model: stella

label: stella
