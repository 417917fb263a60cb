_target_: planjax.search.LeakbackEvaluator
