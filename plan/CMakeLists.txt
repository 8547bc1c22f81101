sandlock_layer(plan USES base git policy rules protocol confine workspace image view project)
