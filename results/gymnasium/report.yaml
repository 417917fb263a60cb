title: Does the default agent learn other people's environments?
caption: Three Gymnasium tasks through the adapter.
average: median
scores:
  CartPole-v1: [null, 500]
  popgym-RepeatPreviousEasy-v0: [null, 1]
rename:
  popgym-RepeatPreviousEasy-v0: RepeatPreviousEasy
