_target_: planjax.search.ValueEvaluator
