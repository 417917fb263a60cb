# @package _global_
defaults:
  - override /model: bitwise

label: bitwise
