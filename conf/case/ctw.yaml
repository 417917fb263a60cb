# @package _global_
defaults:
  - override /model: ctw

label: ctw
