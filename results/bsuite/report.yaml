title: Can one agent remember, explore deeply and assign credit?
caption: Three of bsuite's tasks. Only the environment, the length of training and the context are set.
average: median
