# @package _global_
defaults:
  - override /control: forget
