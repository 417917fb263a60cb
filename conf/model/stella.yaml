# PURR-PUSS's forerunner, whose only context is the last observation.
defaults: [purr_puss, _self_]

templates:
  - timing: [observation]
