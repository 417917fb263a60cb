# @package _global_
defaults: [attention, _self_]

seeds: 32
