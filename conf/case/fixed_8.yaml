# @package _global_
defaults:
  - override /control: fixed

control:
  span: 8
