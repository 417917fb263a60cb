# @package _global_
label: value head alone
search:
  nodes: 1
