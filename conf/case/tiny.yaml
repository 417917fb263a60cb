# @package _global_
defaults:
  - override /model: tiny

label: tiny
