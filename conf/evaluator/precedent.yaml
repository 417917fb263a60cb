_target_: planjax.search.PrecedentEvaluator
judged: null  # whether to read a judgement column; null does if there is one
