# @package _global_
defaults:
  - override /control: span

control:
  price: 0.002
