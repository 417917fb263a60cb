_target_: planjax.search.RewardEvaluator
