defaults:
  - override /evaluator@_global_.evaluator: leakback

_target_: planjax.models.PurrPuss
templates:  # the general first; naming an event type again goes one event further back
  - timing: [observation]
  - timing: [cycle]
  - timing: [cycle, cycle]
  - timing: [cycle, cycle, cycle, cycle]
  - timing: [action]
    threading: [observation, observation, observation, observation]
    kind: replacement
span: 16  # cycles over which a threading event is held
rows: 1024  # contexts for each template
slots: 12  # associations for each context and choice of outputs
sweeps: 4  # of leakback, in each round of learning
prior: 4.0
