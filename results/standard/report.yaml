title: Does the default agent learn the tasks that others publish on?
caption: Only the environment and the length of training are set.
average: median
