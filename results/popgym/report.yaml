title: Does the default agent solve POPGym's memory tasks?
caption: Only the environment, the length of training, the context and the discount are set.
average: median
