_target_: planjax.search.RewardEvaluator
beyond: null  # the reward of each cycle beyond the tree; null takes the running mean
